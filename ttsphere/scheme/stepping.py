"""What both solvers do round their steps: compile once, run, and trace a failure to its step."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import jax

from ttsphere.scheme.health import failure
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.problem import Discretisation, Problem
from ttsphere.scheme.solver import Snapshot
from ttsphere.scheme.stencil import Stencil

State = TypeVar("State", bound=Any)


class ShardedSolver(ABC, Generic[State]):
    def __init__(self, problem: Problem, discretisation: Discretisation) -> None:
        self.problem, self.discretisation = problem, discretisation
        self.layout = Layout(
            Stencil.on(discretisation.grid, problem.equation, discretisation.reconstruction),
            discretisation,
        )
        self.compile_seconds = 0.0
        self.notes: list[str] = []
        self.programs: dict[Hashable, Any] = {}

    @abstractmethod
    def snapshot(self, state: State) -> Snapshot: ...

    @abstractmethod
    def _attempt(self, state: State, steps: int) -> tuple[State, bool]:
        """The state at most `steps` later, and whether it is faulty. If sound, exactly `steps`."""

    def advance(self, state: State, steps: int) -> State:
        if steps < 1:
            return state
        with jax.enable_x64(True):
            after, faulty = self._attempt(state, steps)
            if not faulty:
                return after
        # Checking every step would cost a pass over the state, so a failure is found by halving.
        if steps > 1:
            return self.advance(self.advance(state, steps // 2), steps - steps // 2)
        snapshots = self.snapshot(state), self.snapshot(after)
        setup = self.discretisation
        raise failure(self.problem.equation, setup.grid, *snapshots, int(state.step) + 1, setup.dt)

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _call(self, name: Hashable, function: Callable, arguments: tuple, results: Any) -> Any:
        """Run `function` on every device. It is compiled, on the clock, once for each `name`."""
        if name not in self.programs:
            began = time.perf_counter()
            sharded = self.layout.sharded(function, arguments, results)
            self.programs[name] = jax.jit(sharded).lower(*arguments).compile()
            self.compile_seconds += time.perf_counter() - began
        return jax.block_until_ready(self.programs[name](*arguments))
