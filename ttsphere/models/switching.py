"""`--backend auto`: whichever solver the cost model says is faster at the present rank.

A choice depends only on the state and its step number, never on a clock, so a run gives the same
bits however it is cut up or resumed.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ttsphere.errors import InputError
from ttsphere.fv_reference.solver import DenseSolver
from ttsphere.models import costs, handover
from ttsphere.models.sphere_model import SphereModel
from ttsphere.models.work import dense_work
from ttsphere.parallel import resources
from ttsphere.scheme.solver import Snapshot
from ttsphere.tt.factorise import single_threaded
from ttsphere.tt_solver.policy import whole_from
from ttsphere.tt_solver.solver import TTSolver

# TT is left when its step takes this many dense steps' time, and taken up again below the second.
LEAVE_ABOVE, RETURN_BELOW = 1.1, 0.8
# Steps between choices. Finding the rank of a dense state costs a few steps, so it is rarer.
REVIEW_EVERY = {"tt": 16, "dense": 256}
# The share of the machine's memory that the dense solver may take.
DENSE_MEMORY_SHARE = 0.7
# The share of a TT step that passes over the padding too, and so follows the highest rank.
PADDING_SHARE = 0.3


def has_cost_model(model: Any) -> bool:
    return isinstance(model, SphereModel) and hasattr(model.problem.equation, "edge_flux")


def check_switchable(model: Any, cores: bool) -> None:
    if not has_cost_model(model):
        raise InputError(f"the costs of {model.name} are not modelled; use --backend tt or dense")
    if cores:
        raise InputError("--backend auto has no cores while it is dense; drop one of the two")


def backend_of(state: Any) -> str:
    return "tt" if hasattr(state, "core") else "dense"


class SwitchingSolver:
    """Its states and snapshots are those of the solver in use."""

    def __init__(self, tt: Any, dense: Any, dense_bytes: int) -> None:
        self.tt: TTSolver = tt
        self.dense: DenseSolver = dense
        self._notes: list[str] = []
        self._prices = costs.nearest_prices(costs.path_of(tt.layout))
        memory = resources.memory_available(tt.discretisation.mesh, installed=True)
        self._dense_fits = dense_bytes <= DENSE_MEMORY_SHARE * memory

    @property
    def compile_seconds(self) -> float:
        return self.tt.compile_seconds + self.dense.compile_seconds

    @property
    def peak_rank(self) -> int:
        return self.tt.peak_rank

    @property
    def notes(self) -> list[str]:
        self._notes += [n for n in self.tt.notes + self.dense.notes if n not in self._notes]
        return self._notes

    def relative_cost(self, rank: int, fixed_rank: int | None) -> float:
        """The time of a TT step over that of a dense one, by the model."""
        stencil, grid = self.tt.layout.stencil, self.tt.discretisation.grid
        compressed = costs.tt_seconds(self._prices, stencil, grid, rank, fixed_rank)
        return compressed / self._prices["dense"].seconds(dense_work(stencil, grid))

    def _cost(self, *ranks: int) -> float:
        """With one rank for all tiles, or one for each."""
        fixed = max((train.factors.core.shape[-1] for train in self.tt.tables.fixed), default=None)
        each = [self.relative_cost(int(rank), fixed) for rank in ranks]
        shared = 1.0 if max(ranks) >= whole_from(self.tt.size) else PADDING_SHARE
        return shared * max(each) + (1 - shared) * sum(each) / len(each)

    @cached_property
    def _hopeless(self) -> bool:
        """Whether no rank pays, whatever the fixed fields. Then TT is never set up."""
        lowest = self.tt.policy.capacities(self.tt.size)[0]
        return self._dense_fits and self.relative_cost(lowest, 1) > 1

    @cached_property
    def _rank_to_return(self) -> int:
        ranks = [] if self._hopeless else self.tt.policy.capacities(self.tt.size)
        return max((rank for rank in ranks if self._cost(rank) < RETURN_BELOW), default=0)

    def _say(self, action: str, state: Any) -> None:
        cost, rank = self._cost(*self.tt.ranks(state)), state.core.shape[-1]
        self.notes.append(f"{action}: at rank {rank} a TT step should take {cost:.2g} dense ones")

    def start(self) -> Any:
        if self._hopeless:
            self.notes.append("starting dense: on so small a grid, TT should be slower")
            return self.dense.start()
        state = self.tt.start()
        if self._cost(*self.tt.ranks(state)) > 1 and self._dense_fits:
            self._say("starting dense", state)
            self.tt.peak_rank = 0
            self.tt.notes.clear()
            return self.dense.start()
        self._say("starting in TT", state)
        return state

    def advance(self, state: Any, steps: int) -> Any:
        stop = int(state.step) + steps
        while (step := int(state.step)) < stop:
            if step and step % REVIEW_EVERY[backend_of(state)] == 0:
                state = self._reviewed(state, step)
            every = REVIEW_EVERY[backend_of(state)]
            state = self._solver_of(state).advance(state, min(stop - step, every - step % every))
        return state

    @single_threaded
    def _reviewed(self, state: Any, step: int) -> Any:
        if backend_of(state) == "dense":
            if not (most := self._rank_to_return):
                return state
            compressed = handover.to_tt(self.dense.snapshot(state), self.tt, step, most)
            if compressed is None:
                return state
            self._say(f"step {step}, switching to TT", compressed)
            return compressed
        if self._cost(*self.tt.ranks(state)) <= LEAVE_ABOVE:
            return state
        if not self._dense_fits:
            if (note := "dense should be faster, but does not fit in memory") not in self.notes:
                self.notes.append(note)
            return state
        self._say(f"step {step}, switching to dense", state)
        return handover.to_dense(self.tt.snapshot(state), self.dense, step)

    def _solver_of(self, state: Any) -> Any:
        return self.tt if backend_of(state) == "tt" else self.dense

    def snapshot(self, state: Any) -> Snapshot:
        return self._solver_of(state).snapshot(state)

    def restore(self, arrays: Mapping[str, Any]) -> Any:
        return (self.tt if "core" in arrays else self.dense).restore(arrays)
