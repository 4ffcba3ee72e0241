"""The compressed solver on the plane. The state is one train over (x, variable, y)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ttsphere import tt
from ttsphere.equations.runge_kutta import STAGES, Stage, ssp_rk3
from ttsphere.planar.linear import LinearTendency
from ttsphere.planar.sampled import SampledTendency
from ttsphere.planar.scheme import VARIABLES
from ttsphere.planar.setup import Setup
from ttsphere.tt.factorise import single_threaded

# A rounding never tries to resolve less than this share of the state.
ROUND_OFF = 1e-14


class TTState(NamedTuple):
    left: np.ndarray
    middle: np.ndarray
    right: np.ndarray
    step: np.ndarray

    @property
    def train(self) -> tt.TensorTrain:
        return tt.TensorTrain(self[:3])


def memory_needed(n: int, rank: int) -> int:
    """Peak bytes, most of them the strips of a sampled stage."""
    return 8 * 200 * rank * n


@dataclass(frozen=True)
class TTSnapshot:
    setup: Setup
    train: tt.TensorTrain  # in SI units

    @property
    def rank(self) -> int:
        return max(self.train.ranks)

    @property
    def needed(self) -> list[int]:
        return [self.rank]

    @property
    def stored_values(self) -> int:
        return self.train.stored

    @property
    def mass(self) -> float:
        case = self.setup.case
        return case.side**2 * (case.depth + float(self.train[:, 0].sum()) / self.setup.n**2)

    def sample(self, face: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.train[rows, :, columns].to_dense().swapaxes(0, 1)


class TTSolver:
    """Rounds after every stage. `tol` is the rms of the scaled state that one rounding may drop."""

    def __init__(self, setup: Setup, tol: float, max_rank: int | None = None) -> None:
        self.setup, self.tol, self.max_rank, self.peak_rank = setup, tol, max_rank, 0
        self.notes: list[str] = []
        self.tendency = (
            LinearTendency(setup) if setup.scheme.is_linear else SampledTendency(setup, max_rank)
        )

    @property
    def compile_seconds(self) -> float:
        return getattr(self.tendency, "compile_seconds", 0.0)

    def start(self) -> TTState:
        return self._state(self._round(self.setup.exact.train(0.0)), 0)

    def restore(self, arrays: Mapping[str, Any]) -> TTState:
        return TTState._make(np.array(arrays[name]) for name in TTState._fields)

    def snapshot(self, state: TTState) -> TTSnapshot:
        middle = state.middle * self.setup.case.scales[:, None]
        return TTSnapshot(self.setup, tt.TensorTrain([state.left, middle, state.right]))

    @single_threaded
    def advance(self, state: TTState, steps: int) -> TTState:
        for _ in range(steps):
            state = self._step(state)
        return state

    def _state(self, train: tt.TensorTrain, step: int) -> TTState:
        # One memory order, so that a restored state takes the same path through BLAS.
        return TTState._make([*map(np.ascontiguousarray, train.cores), np.array(step)])

    def _step(self, state: TTState) -> TTState:
        start, step = state.train, int(state.step)
        now, dt = self.setup.clock(step)

        def advance(current: tt.TensorTrain, stage: Stage) -> tt.TensorTrain:
            atol = 0.5 * max(self.tol * self.setup.n, ROUND_OFF * np.linalg.norm(current.cores[-1]))
            seed = len(STAGES) * step + STAGES.index(stage)
            rates = self.tendency(current, now + stage.time * dt, atol / dt, seed)
            moved = stage.weight * (current + dt * rates)
            result = self._round(moved if stage.weight == 1 else moved + (1 - stage.weight) * start)
            self._check(result, state)
            return result

        return self._state(ssp_rk3(advance, start), step + 1)

    def _round(self, train: tt.TensorTrain) -> tt.TensorTrain:
        rounded = train.round(ROUND_OFF, self.max_rank, atol=self.tol * self.setup.n)
        self.peak_rank = max(self.peak_rank, *rounded.ranks)
        assert rounded.report is not None
        if not rounded.report.converged:
            self._note(f"the rank reached its cap of {self.max_rank}, so --tol was not kept")
        if getattr(self.tendency, "unconverged", False):
            self._note("cross approximation of the fluxes fell short of --tol at some stages")
        if rounded.stored >= VARIABLES * self.setup.n**2:
            self._note("the rank has filled the domain, so the train is no smaller than dense")
        return rounded

    def _check(self, train: tt.TensorTrain, before: TTState) -> None:
        """The cores are left-orthogonal, so the last has the norm, and no entry can exceed it."""
        limit, n = self.setup.largest_elevation, self.setup.n
        if np.linalg.norm(train.cores[-1]) < limit:
            return
        cells = np.unique(np.linspace(0, n - 1, 256).astype(int))
        if not abs(train[cells, 0, cells].to_dense()).max() < limit:
            elevation = before.train[cells, 0, cells].to_dense()
            raise self.setup.failure(int(before.step) + 1, elevation, cells)

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
