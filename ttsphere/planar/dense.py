"""The dense solver on the plane: every cell is stored and stepped."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.runge_kutta import STAGES, Stage, ssp_rk3
from ttsphere.native.kernel import cores
from ttsphere.planar import kernel
from ttsphere.planar.kernel import MARGIN, padded_width
from ttsphere.planar.scheme import GHOSTS, VARIABLES
from ttsphere.planar.setup import Setup

# Below this many cells a side, waking another thread takes longer than the work.
_WORTH_SHARING = 128


class DenseState(NamedTuple):
    patch: Any  # the scaled variables in the kernels' layout, with their ghost cells filled
    step: Any


def memory_needed(n: int) -> int:
    """Peak bytes: the state given, the one returned, two stages, and a copy."""
    return 5 * 8 * VARIABLES * (n + 2 * GHOSTS) * padded_width(n)


@dataclass(frozen=True)
class DenseSnapshot:
    setup: Setup
    fields: np.ndarray  # scaled: (variable, x, y)

    @property
    def mass(self) -> float:
        case = self.setup.case
        return case.side**2 * (case.depth + case.amplitude * float(self.fields[0].mean()))

    def sample(self, face: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.fields[:, rows[:, None], columns] * self.setup.case.scales[:, None, None]


class DenseSolver:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.compile_seconds = setup, 0.0
        self.notes: list[str] = []
        self._inside = np.s_[:, GHOSTS:-GHOSTS, MARGIN : MARGIN + setup.n]
        self._program: Any = None

    def start(self) -> DenseState:
        setup, n = self.setup, self.setup.n
        waves = setup.beyond or setup.exact
        left = waves.left if setup.beyond else waves.left[np.arange(-GHOSTS, n + GHOSTS) % n]
        right = waves.right[:, (np.arange(padded_width(n)) - MARGIN) % n]
        patch = left @ waves.core(0.0).transpose(1, 0, 2) @ right
        return self.restore({"patch": patch, "step": np.int64(0)})

    def restore(self, arrays: Mapping[str, Any]) -> DenseState:
        with jax.enable_x64(True):
            return DenseState._make(jnp.asarray(arrays[name]) for name in DenseState._fields)

    def snapshot(self, state: DenseState) -> DenseSnapshot:
        return DenseSnapshot(self.setup, np.asarray(state.patch)[self._inside])

    def advance(self, state: DenseState, steps: int) -> DenseState:
        if steps < 1:
            return state
        with jax.enable_x64(True):
            if self._program is None:
                began = time.perf_counter()
                self._program = jax.jit(self._run).lower(state, np.int64(0)).compile()
                self.compile_seconds += time.perf_counter() - began
            after, sound = self._program(state, np.int64(steps))
        if sound:
            return after
        # Checking every step would cost a pass over the state, so a failure is found by halving.
        if steps > 1:
            return self.advance(self.advance(state, steps // 2), steps - steps // 2)
        elevation = self.snapshot(state).fields[0]
        raise self.setup.failure(int(state.step) + 1, elevation, np.arange(self.setup.n))

    def _run(self, state: DenseState, steps: jax.Array) -> tuple[DenseState, jax.Array]:
        # The first step reads the caller's state; the rest work in the memory of its result.
        state = self._step(state, in_place=False)
        state = jax.lax.fori_loop(1, steps, lambda _, s: self._step(s, in_place=True), state)
        return state, jnp.all(abs(state.patch[0]) < self.setup.largest_elevation)

    def _step(self, state: DenseState, in_place: bool) -> DenseState:
        now, dt = self.setup.clock(state.step, jnp)
        ends = dict(zip(STAGES, [*(stage.time for stage in STAGES[1:]), 1.0], strict=True))

        def advance(current: jax.Array, stage: Stage) -> jax.Array:
            scalars = jnp.array([stage.weight, dt])
            source = self._source(now + stage.time * dt)
            outside = self._outside(now + ends[stage] * dt)
            if not self.setup.tuned:
                return self._plain_stage(current, state.patch, scalars, source, outside)
            patch = kernel.stage(
                self.setup.scheme,
                current,
                state.patch,
                scalars,
                source,
                threads=cores() if self.setup.n >= _WORTH_SHARING else 1,
                overwrite_start=in_place and stage == STAGES[-1],
            )
            return kernel.fill_ghosts(patch, self.setup.n, outside)

        return DenseState(ssp_rk3(advance, state.patch), state.step + 1)

    def _source(self, now: jax.Array) -> list[jax.Array]:
        if (waves := self.setup.source) is None:
            return []
        right = np.pad(waves.right, ((0, 0), (0, MARGIN)))
        return [jnp.tensordot(waves.left, waves.core(now, jnp), 1), jnp.asarray(right)]

    def _outside(self, now: jax.Array) -> jax.Array | None:
        if (waves := self.setup.beyond) is None:
            return None
        left = np.concatenate([waves.left[:GHOSTS], waves.left[-GHOSTS:]])
        return left @ waves.core(now, jnp).transpose(1, 0, 2) @ waves.right

    def _plain_stage(
        self,
        current: jax.Array,
        start: jax.Array,
        scalars: jax.Array,
        source: list[jax.Array],
        outside: jax.Array | None,
    ) -> jax.Array:
        scheme, n = self.setup.scheme, self.setup.n
        rates = scheme.convergence(current[..., MARGIN - GHOSTS : MARGIN + n + GHOSTS])
        if source:
            rates += jnp.einsum("xvk,ky->vxy", source[0], source[1][:, :n])
        old = list(current[self._inside]), list(start[self._inside])
        cells = jnp.stack(scheme.blend(*old, list(rates), *scalars))
        if outside is None:
            outside = jnp.concatenate([cells[:, -GHOSTS:], cells[:, :GHOSTS]], axis=1)
        rows = jnp.concatenate([outside[:, :GHOSTS], cells, outside[:, GHOSTS:]], axis=1)
        return rows[..., (np.arange(padded_width(n)) - MARGIN) % n]
