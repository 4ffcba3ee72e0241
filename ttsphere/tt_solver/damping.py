"""Damping in TT form. Each pass is one more stage on the step's own fibres."""

from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.fv_reference.diffusion import damp_fields
from ttsphere.scheme.damping import DampedTables, Damping
from ttsphere.scheme.laplacian import LINES, border_gain
from ttsphere.scheme.laplacian_lines import diffuse_lines
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.problem import Discretisation, Problem
from ttsphere.tt import fibres
from ttsphere.tt_solver import filled
from ttsphere.tt_solver.policy import RankPolicy
from ttsphere.tt_solver.solver import TTSolver
from ttsphere.tt_solver.step import TTState, ballast_for, edge_strips, linalg_for, with_mass


def damp(layout: Layout, tables: DampedTables, state: TTState) -> TTState:
    linalg, picks = linalg_for(layout), state.picks
    kept = np.array(layout.stencil.equation.conserved)
    ballast = ballast_for(tables.flow.ballast, state.bases)
    around = jnp.concatenate([jnp.maximum(picks - 1, 0), picks, picks + 1], axis=-1)

    def one_pass(current: tuple, strength: jax.Array) -> tuple[tuple, None]:
        factors, interpolators, mass = current
        sides = border_gain(layout, tables.geometry, edge_strips(linalg, factors, LINES))
        amounts = fibres.coefficients(linalg, factors, around).swapaxes(2, 3)
        windows = fibres.expand(linalg, amounts, factors.bases)
        values = jnp.stack(
            [
                diffuse_lines(
                    layout, tables.geometry, windows[:, run], lines, 1 - run, sides, strength
                )
                for run, lines in enumerate([picks[:, 1], picks[:, 0]])
            ],
            axis=1,
        )
        mass += (strength * sides.sum(axis=(1, 3)))[:, kept]
        return (*fibres.refit(linalg, factors, interpolators, values, picks, ballast), mass), None

    first = state.factors, fibres.interpolators(linalg, state.bases, picks), state.mass
    (factors, _, mass), _ = jax.lax.scan(one_pass, first, tables.strengths.swapaxes(0, 1))
    bases, core = with_mass(layout, tables.flow.areas, factors, mass)
    return state._replace(bases=bases, core=core, mass=mass)


class DampedTTSolver(TTSolver):
    def __init__(
        self, problem: Problem, discretisation: Discretisation, policy: RankPolicy, damping: Damping
    ) -> None:
        super().__init__(problem, discretisation, policy)
        self.damping = damping

    @cached_property
    def tables(self) -> DampedTables:  # type: ignore[override]
        return self.damping.tables(self.layout, super().tables)

    def _step(self, tables: Any, state: TTState) -> TTState:
        if self.forms_tiles(state):
            then = partial(damp_fields, self.layout, tables)
            return filled.step(self.layout, tables.flow, state, then)
        return damp(self.layout, tables, super()._step(tables.flow, state))
