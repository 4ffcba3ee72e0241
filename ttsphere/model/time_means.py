"""Means of the stored fields over every step of an interval, by the trapezoidal rule.

A dense state is summed in the solver's own loop, and blocks as blocks. Trains are rounded together
every few steps, so no N x N array is formed. If the form changes, an interval has two sums.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ttsphere.fv_reference.solver import DenseSnapshot
from ttsphere.fv_reference.step import DenseState
from ttsphere.parallel.mesh import distribute, gather
from ttsphere.tt import round_sum
from ttsphere.tt.factorise import single_threaded
from ttsphere.tt.factors import Factors, from_train
from ttsphere.tt_solver.blocks.composite import Composite
from ttsphere.tt_solver.blocks.solver import BlockState
from ttsphere.tt_solver.trains.reshaping import extent_of
from ttsphere.tt_solver.trains.snapshot import tile_trains
from ttsphere.tt_solver.trains.step import TTState

# So many states wait to be rounded together; on large tiles, fewer, to spare memory.
BATCH, LARGE_BATCH, LARGE_TILE = 32, 8, 1024
# A mean of r modes a state may have this many times r, and this many more.
GROWTH, SPARE_MODES = 4, 64
ROUND_OFF = 1e-13


class TimeMean:
    """Steps a solver, and keeps the sum since the interval began."""

    def __init__(self, solver: Any, stride: int) -> None:
        self.solver, self.stride = solver, stride
        self.notes: list[str] = []
        self._blocks: Composite | None = None
        self._is_positive: Any = True  # of each variable, in every state that `_blocks` sums
        self._whole: jax.Array | None = None
        self._terms: list[Factors] = []

    @property
    def _dense(self) -> Any:
        return getattr(self.solver, "dense", self.solver)

    @property
    def _tt(self) -> Any:
        return getattr(self.solver, "trains", self.solver)

    def advance(self, state: Any, steps: int) -> Any:
        """As the solver's. The steps must not pass the interval's end."""
        before = self._whole, self._blocks, self._is_positive, list(self._terms)
        try:
            return self._advanced(state, steps)
        except BaseException:  # the caller keeps `state`, and may save it with these sums
            self._whole, self._blocks, self._is_positive, self._terms = before
            raise

    def _advanced(self, state: Any, steps: int) -> Any:
        step, stop = int(state.step), int(state.step) + steps
        if step % self.stride == 0:
            self._add(state, 0.5)
        while step < stop and isinstance(state, TTState | BlockState):
            state, step = self.solver.advance(state, 1), step + 1
            self._add(state, 1.0)
        if step < stop:
            after, self._whole = self._dense.advance_summing(
                DenseState(*state[:2]), self._sum(), stop - step
            )
            state = state._replace(**after._asdict())
        return state

    def close(self, state: Any) -> Any:
        """The mean of the interval that ends at `state`, as a snapshot. Every process calls it."""
        self._add(state, -0.5)
        last, whole, blocks = self.solver.snapshot(state), self._whole, self._blocks
        sums = [self._rounded()] if self._terms else []
        positive = np.flatnonzero(self._is_positive).tolist()
        self._whole, self._blocks, self._is_positive, self._terms = None, None, True, []
        if whole is None and blocks:
            variables = blocks.mapped(lambda values: values / self.stride)
            return replace(last, variables=variables, positive=positive)
        if whole is None:
            mean = Factors(sums[0].bases, sums[0].core / self.stride)
            return replace(last, groups=[mean, *last.groups[1:]])
        total = gather(whole) + sum(map(_expanded, sums))
        total += blocks.formed(last.grid, positive) if blocks else 0
        fixed = [_expanded(one) if isinstance(one, Factors) else one for one in last.groups[1:]]
        return DenseSnapshot(last.equation, last.grid, [total / self.stride, *fixed])

    def saved(self) -> dict[str, Any]:
        sums: dict[str, Any] = {f"term_{i}": term._asdict() for i, term in enumerate(self._terms)}
        sums |= self._blocks.arrays | {"is_positive": self._is_positive} if self._blocks else {}
        return sums | ({} if self._whole is None else {"whole": gather(self._whole)})

    def restore(self, arrays: Mapping[str, Any]) -> None:
        count = sum(name.startswith("term_") for name in arrays)
        self._terms = [Factors(**arrays[f"term_{i}"]) for i in range(count)]
        self._whole = self._placed(arrays["whole"]) if "whole" in arrays else None
        if any(name.startswith("blocks_") for name in arrays):
            self._blocks = self.solver.blocks.composite(arrays)
            self._is_positive = np.asarray(arrays.get("is_positive", False))

    def _placed(self, array: np.ndarray) -> jax.Array:
        with jax.enable_x64(True):
            return distribute(array, self._dense.discretisation.mesh)

    def _sum(self) -> jax.Array:
        grid, count = self._dense.discretisation.grid, self._dense.problem.equation.variables
        shape = grid.tile_count, count, grid.tile_size, grid.tile_size
        return self._placed(np.zeros(shape)) if self._whole is None else self._whole

    def _add(self, state: Any, weight: float) -> None:
        if isinstance(state, BlockState):
            snapshot = self.solver.snapshot(state)
            term = snapshot.variables.mapped(lambda values: weight * values)
            self._is_positive = self._is_positive & np.isin(range(term.fields), snapshot.positive)
            self._blocks = self._blocks + term if self._blocks else term
            return
        if not isinstance(state, TTState):
            self._whole = self._placed(gather(self._sum()) + weight * gather(state.fields))
            return
        bases, core = self._tt.on_host(state).factors
        self._terms.append(Factors(bases, weight * core))
        if len(self._terms) > (BATCH if bases.shape[-1] <= LARGE_TILE else LARGE_BATCH):
            self._terms = [self._rounded()]

    @single_threaded
    def _rounded(self) -> Factors:
        """The terms' sum. It loses what one step's rounding may, so the mean loses far less."""
        terms, size = self._terms, self._terms[-1].bases.shape[-1]
        most = min(size, GROWTH * self._tt.peak_rank + SPARE_MODES)
        usual = self._tt.policy.tol * size
        # Each variable is weighed by what it may lose, so that no tracer's unit matters.
        units = (
            self._tt.prepared.norms_allowed(self._tt.prepared.extent(extent_of(terms[-1])))[
                :, None, None
            ]
            / usual
        )
        terms = [Factors(bases, core / units) for bases, core in terms]
        allowed = usual * min(1.0, _variation(terms[-1]))
        norms = sum(np.sqrt(np.sum(term.core**2, axis=(1, 2, 3))) for term in terms)
        tolerances = np.clip(allowed / np.where(norms, norms, 1.0), ROUND_OFF, 0.1)
        by_tile = zip(*map(tile_trains, terms), strict=True)
        trains = [
            round_sum(own, tol=float(tol), max_rank=most)
            for own, tol in zip(by_tile, tolerances, strict=True)
        ]
        rank = max(max(train.ranks) for train in trains)
        note = f"a time mean has reached its cap of {most} modes, so it may miss the tolerance"
        if rank == most < size and not self.notes:
            self.notes.append(note)
        bases, core = map(np.stack, zip(*(from_train(t, rank) for t in trains), strict=True))
        return Factors(bases, core * units)


def _variation(factors: Factors) -> float:
    """The rms of the fields about their own means: a faint wave on a deep layer must survive."""
    bases, core = factors
    rows, columns = bases.mean(axis=-1).swapaxes(0, 1)
    means = np.einsum("ta,tfab,tb->f", rows, core, columns) / len(core)
    square = np.sum(core**2) / (len(core) * bases.shape[-1] ** 2)
    return float(np.sqrt(max(square - np.sum(means**2), 0.0)))


def _expanded(factors: Factors) -> np.ndarray:
    bases, core = factors
    return bases[:, None, 0].mT @ core @ bases[:, None, 1]
