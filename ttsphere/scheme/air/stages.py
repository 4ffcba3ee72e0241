"""Runs the programs of one stage on every tile, with the exchanges between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.base import Value, Values
from ttsphere.equations.levels import GAMMA, GAS_CONSTANT
from ttsphere.equations.primitive import (
    HEAT,
    SLOWEST_WAVES,
    WAVE_SHARE,
    WAVE_TEMPERATURE,
    Primitive,
)
from ttsphere.native.planes import Reordered
from ttsphere.native.programs import run_on_tiles
from ttsphere.parallel.exchange import swap
from ttsphere.parallel.mesh import AXIS
from ttsphere.scheme.air import corrections, fast_waves, sound, stage
from ttsphere.scheme.air.fast_waves import BY_FIELD, Modes, strips_like
from ttsphere.scheme.fluxes.metric import cell_geometry, unpack
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.problem import COURANT
from ttsphere.sphere.grid import END_WEIGHTS, Grid


class AirTables(NamedTuple):
    """Every array has the tile as its first axis."""

    levels: Value  # (level, entry of a `Level`)
    modes: Modes
    wave_frequency: Value  # the highest that the modes have left, scaled, in air at TEMPERATURE


def air_tables(layout: Layout, dt: float, tiles: int) -> AirTables:
    """On the host.

    A grid that stands in for a finer one has that one's sponge, and slows the waves as that does
    if its step allows. The two then solve the same equations.
    """
    air, setup, coarsening = layout.stencil.equation, layout.discretisation, layout.coarsening
    assert isinstance(air, Primitive)
    finer = min(max(coarsening * setup.dt / dt, 1), coarsening)
    grid = Grid(round(setup.grid.n * finer), order=setup.grid.order)
    allowed = COURANT[grid.order] * air.planet.radius * grid.spacing / math.sqrt(2) / dt
    limit = max(SLOWEST_WAVES, WAVE_SHARE * allowed) / math.sqrt(GAS_CONSTANT * WAVE_TEMPERATURE)
    limit = math.inf if air.short_steps else limit
    modes, frequency = fast_waves.slowed_modes(air.vertical, limit, grid.n, bool(layout.threads))
    if air.short_steps:
        frequency = math.sqrt(GAMMA * fast_waves.largest_eigenvalue(setup.grid.n))
    levels = air.vertical.table._replace(viscosity=air.vertical.table.viscosity / coarsening)
    tables = AirTables(np.stack(levels, axis=1), modes, np.array(frequency))
    return jax.tree.map(lambda one: np.broadcast_to(one, (tiles, *one.shape)), tables)


class Cells(NamedTuple):
    fields: jax.Array  # (tile, variable, row, column)
    strips: jax.Array  # (tile, side, line, variable, along)


def _on_every_tile(numbers: Values, fields: jax.Array) -> jax.Array:
    return jnp.tile(jnp.array(numbers, fields.dtype), (len(fields), 1))


@dataclass(frozen=True)
class Stages:
    """The parts of a stage, on a device's tiles."""

    layout: Layout
    flow: Any  # a FlowTables
    ground: Any  # its `fields` and their `halo`
    read: jax.Array | None
    step: jax.Array
    limited: tuple[int, ...]  # among a level's variables, those whose transports are wanted

    @property
    def air(self) -> Primitive:
        assert isinstance(self.layout.stencil.equation, Primitive)
        return self.layout.stencil.equation

    @property
    def scaled_step(self) -> jax.Array:
        return self.flow.dt * (self.air.speed / self.air.planet.radius)

    @cached_property
    def side_shares(self) -> jax.Array:
        """The rate in an outermost cell, for each unit of mismatch: (tile, side, 1, along)."""
        size = self.ground.fields.shape[-1]
        table = self.flow.metric[..., :size].transpose(1, 2, 0, 3)
        lines = [
            cell_geometry(unpack(table[axis, ..., end, None]), unpack(table[1 - axis]))[1]
            for axis in (0, 1)
            for end in (0, -1)
        ]
        return jnp.stack(lines, axis=1)[:, :, None] / float(2 * END_WEIGHTS[0])

    @jax.named_scope("fluxes")
    def advanced(
        self,
        base: jax.Array,
        state: Cells,
        share: Value,
        when: Value,
        weights: Values,
        is_last: bool,
    ) -> dict:
        """`share` and `when` are fractions of the step, and `weights` a row of `sound.WEIGHTS`.

        The last stage takes the base's memory, or else gives the transports that are to be limited.
        """
        air, flow, tables = self.air, self.flow, self.flow.air
        (tiles, _, size, _), modes = base.shape, tables.modes.to_modes.shape[1]
        seconds = (self.step + when) * flow.dt
        moment = [
            share * self.scaled_step,
            1 / self.scaled_step,
            seconds,
            *air.coefficients(seconds),
        ]
        given = {
            "state": state.fields,
            "halo": Reordered(self.layout.exchange(state.strips, flow.ghost_weights), BY_FIELD),
            "ground": self.ground.fields,
            "ground_halo": Reordered(self.ground.halo, BY_FIELD),
            "metric": flow.metric,
            "outflow_shares": flow.outflow_shares,
            "levels": tables.levels,
            "to_modes": tables.modes.to_modes,
            "moment": _on_every_tile(moment, base),
        }
        limited, in_place = self.limited * is_last, is_last and not self.limited
        given |= {"base": base} | ({} if self.read is None else {"read": self.read})

        def empty(*shape: int) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((tiles, *shape), base.dtype)

        out = {
            "state": base if in_place else empty(*base.shape[1:]),
            "outflow": Reordered(empty(4, air.levels * (air.per_level - 2), size), (1, 0, 2)),
            "limits": empty(2, size, size),
        }
        if modes:
            out |= {"modes": empty(3 * modes, size, size), "strips": strips_like(base, 3 * modes)}
        if air.nonhydrostatic:
            given["weights"] = _on_every_tile(weights, base)
            out["sound"] = empty(air.levels * sound.WIDTH, size, size)
        if count := air.levels * len(limited):
            out |= {"rows": empty(count, size + 1, size), "columns": empty(count, size, size + 1)}
        constants = air, modes, limited
        return run_on_tiles(stage.advance, constants, (size, size), given, out, self.layout.threads)

    def without_fast_waves(
        self, fields: jax.Array, with_strips: Callable[[jax.Array], Cells]
    ) -> jax.Array:
        """A start, without the short waves in its columns' convergence.

        A slowed wave turns those into several times the swing in pressure that a true one
        would. Balanced flow has next to none, but any wind that is laid over mountains has plenty.
        """
        air, (tiles, _, *size) = self.air, fields.shape
        levels = fields[:, 1:].reshape(tiles, air.levels, air.per_level, *size)
        shares = air.vertical.table.share.astype(fields.dtype)[:, None, None, None]
        column = with_strips(jnp.sum(shares * levels[:, :, :HEAT], axis=1))
        (push,) = fast_waves.pushes(self.layout, self.flow, *column)
        masses = air.vertical.masses(fields[:, :1]).swapaxes(0, 1)
        wind = push / jnp.sum(shares * masses, axis=1)
        levels = levels.at[:, :, :HEAT].add(masses * wind[:, None])
        return fields.at[:, 1:].set(levels.reshape(tiles, -1, *size))

    def no_transports(self, base: jax.Array) -> tuple[jax.Array, jax.Array] | None:
        (tiles, _, size, _), count = base.shape, self.air.levels * len(self.limited)
        rows = jnp.zeros((tiles, count, size + 1, size), base.dtype)
        return (rows, rows.mT) if count else None

    def corrected(self, state: Cells, result: dict, share: Value, weights: Values) -> Cells:
        """The next stage's state, from what `advanced` made of this one's."""
        air, flow, tables, layout = self.air, self.flow, self.flow.air, self.layout
        fields, outflow = result["state"], result["outflow"]
        tiles, variables, size, _ = fields.shape
        with jax.named_scope("mass"):
            gains = (outflow + swap(outflow, layout.plan)) * (
                share * self.scaled_step * self.side_shares
            )
            given = {
                "strips": Reordered(state.strips, (1, 2, 0, 3)),
                "gains": Reordered(gains.astype(fields.dtype), (1, 0, 2)),
                "levels": tables.levels,
            }
            out: dict = {"changes": jax.ShapeDtypeStruct((tiles, variables, 4, size), fields.dtype)}
            given = run_on_tiles(corrections.on_sides, air, (4, size), given, out, layout.threads)
        given |= {
            "levels": tables.levels,
            "to_levels": tables.modes.to_levels,
            "before": state.fields,
        }
        if air.nonhydrostatic:
            given |= self._eliminated(state, result, share, weights)
        modes = tables.modes.to_levels.shape[1]
        if modes:
            pushes = fast_waves.pushes(layout, flow, result["modes"], result["strips"])
            given |= {f"push{mode}": one for mode, one in enumerate(pushes)}
        constants, out = (air, modes), {"state": fields, "strips": strips_like(fields, variables)}
        with jax.named_scope("waves"):
            found = run_on_tiles(
                corrections.apply, constants, (size, size), given, out, layout.threads
            )
        return Cells(found["state"], found["strips"])

    @jax.named_scope("sound")
    def _eliminated(self, state: Cells, result: dict, share: Value, weights: Values) -> dict:
        fields, own = result["state"], 1 - sum(weights) if self.air.short_steps else 1.0
        given = {
            "state": fields,
            "before": state.fields,
            "levels": self.flow.air.levels,
            "stage": _on_every_tile([share * self.scaled_step, own], fields),
        }
        out, shape = {"sound": result["sound"]}, fields.shape[2:]
        return run_on_tiles(sound.eliminate, self.air, shape, given, out, self.layout.threads)

    def courant_number(self, limits: jax.Array) -> jax.Array:
        """The step times the highest frequency in any cell, from a stage's `limits`."""
        shares = 1.0 if self.air.short_steps else float(self.air.vertical.table.share.sum())
        warmth = jnp.sqrt(limits[:, 1] / shares)
        waves = self.flow.air.wave_frequency[:, None, None] * warmth
        frequency = limits[:, 0] + jnp.hypot(waves, *self.air.coefficients(0.0))
        return jax.lax.pmax(jax.lax.stop_gradient(jnp.max(frequency) * self.scaled_step), AXIS)
