"""Advances some blocks of one level, as tiles of the dense solver.

A side with no neighbour among them sees its own cells mirrored. What that spoils stays within the
outermost blocks until the next regridding, which drops them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from ttsphere.fv_reference.step import DenseState, step
from ttsphere.fv_reference.whole import DenseTables, with_halo
from ttsphere.native.builder import round_up
from ttsphere.parallel.exchange import Schedule
from ttsphere.parallel.mesh import gather
from ttsphere.scheme.inputs import Interval, Series
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.problem import Problem
from ttsphere.scheme.step import FlowTables, flow_tables
from ttsphere.sphere.topology import SIDES, across
from ttsphere.tt_solver.blocks.composite import NO_BLOCKS, Blocks
from ttsphere.tt_solver.blocks.tree import Tree

FEWEST_PLACES, LONG = 32, 256


class LevelTables(NamedTuple):
    flow: FlowTables
    source: Any  # (tile, side), as in a `Schedule`, like the next
    reversed: Any
    fixed: Any
    given: Any


def places_for(blocks: int, devices: int, has_levels: bool) -> int:
    """Arrays come in few lengths, since each is a program to compile.

    Spare places are stepped too. So long arrays, and those of the atmosphere's costly blocks, come
    in four lengths for each doubling.
    """
    each = -(-max(blocks, 1 if has_levels else FEWEST_PLACES) // devices)
    whole = 1 << (each - 1).bit_length()
    return devices * (round_up(each, -(-whole // 8)) if has_levels or whole >= LONG else whole)


def _steps(layout: Layout, tables: LevelTables, fields: Any, first: Any, count: Any) -> jax.Array:
    source, backwards = (one.reshape(1, -1) for one in (tables.source, tables.reversed))
    is_shared = layout.discretisation.mesh.size > 1
    layout = replace(layout, links=Schedule([], [], source, backwards, is_shared), is_partial=True)
    own = layout.linear if any(field.varies for field in layout.stencil.equation.fields) else layout
    fixed = [
        with_halo(own, one, tables.flow.ghost_weights) for one in jax.tree.leaves(tables.fixed)
    ]
    dense = DenseTables(tables.flow, tuple(fixed), tables.given)
    state = DenseState(fields, first)
    return jax.lax.fori_loop(0, count, lambda _, now: step(layout, dense, now, True), state).fields


class Level:
    """It remembers the tables of the blocks that it last had, since few change at a time."""

    def __init__(
        self, problem: Problem, layout: Layout, tree: Tree, level: int, call: Callable[..., Any]
    ) -> None:
        self._problem, self._tree, self._level, self._call = problem, tree, level, call
        self._layout = layout
        self._own = replace(
            layout,
            discretisation=replace(layout.discretisation, grid=tree.grid(level)),
            coarsening=2 ** (tree.depth - level),
        )
        self._known: dict[Any, Blocks] = {}
        self._placed: tuple[Any, Any] = None, None

    def _kept(self, name: Any, numbers: np.ndarray, make: Callable[[np.ndarray], Any]) -> Any:
        self._known[name] = self._known.get(name, Blocks(NO_BLOCKS, None)).selected(numbers, make)
        return self._known[name].values

    def _sampled(self, function: Callable[[np.ndarray], np.ndarray], numbers: np.ndarray) -> Any:
        return sampled(self._tree, self._level, function, numbers)

    def _fixed(self, numbers: np.ndarray) -> np.ndarray:
        equation = self._problem.equation
        values = self._sampled(self._problem.initial, numbers)[:, equation.variables :]
        return values / np.array(equation.scales[equation.variables :])[:, None, None]

    def _line(self, series: Series, index: int, numbers: np.ndarray) -> np.ndarray:
        for name in [one for one in self._known if one[0] is series and one[1] < index - 1]:
            del self._known[name]
        slices = [
            self._kept((series, one), numbers, partial(self._sampled, series.read(one)))
            for one in series.slices(index)
        ]
        return np.concatenate(series.line(index, slices), axis=1)

    def _tables(self, numbers: np.ndarray, interval: Interval, dt: float) -> LevelTables:
        equation, inputs = self._problem.equation, self._problem.inputs
        flow = self._kept(
            ("flow", dt), numbers, lambda new: flow_tables(self._own, dt, new)._replace(dt=None)
        )
        for name in [one for one in self._known if one[0] == "flow" and one[1] != dt]:
            del self._known[name]
        beside = across(self._tree.count(self._level), numbers)
        places, is_linked = Blocks(numbers, None).places(beside.tile)
        own = np.arange(places.size).reshape(places.shape)
        flow = flow._replace(
            dt=dt,
            ghost_weights=flow.ghost_weights * is_linked[..., None, None, None],
            # Within a face, two blocks agree on the flux between them.
            outflow_shares=flow.outflow_shares * (is_linked & beside.folded)[..., None],
        )
        pairs = zip(inputs.series, interval, strict=True) if inputs else ()
        lines = [self._line(*pair, numbers) for pair in pairs]
        fixed = None
        if inputs and inputs.wind:
            fixed = lines.pop() / equation.speed
        elif len(equation.scales) > equation.variables:
            fixed = self._kept(("fixed",), numbers, self._fixed)
        source = np.where(is_linked, places * SIDES + beside.side, own).astype(np.int32)
        given = np.concatenate(lines, axis=1) if lines else None
        return LevelTables(flow, source, beside.reversed & is_linked, fixed, given)

    def _on_devices(self, tree: Any, count: int) -> Any:
        """Spare places repeat the first block."""
        places = places_for(
            count, self._layout.discretisation.mesh.size, bool(self._layout.stencil.levels)
        )
        order = np.where(np.arange(places) < count, np.arange(places), 0)
        return self._layout.place(
            jax.tree.map(lambda one: one[order] if np.ndim(one) else one, tree)
        )

    def advanced(
        self, blocks: Blocks, interval: Interval, dt: float, first: float, count: int
    ) -> Blocks:
        """After `count` steps, from the time `first` * dt."""
        numbers, layout = blocks.numbers, self._layout
        if not len(numbers):
            return blocks
        if (key := (numbers.tobytes(), interval, dt)) != self._placed[0]:
            self._placed = key, self._on_devices(self._tables(numbers, interval, dt), len(numbers))
        fields = self._on_devices(blocks.values, len(numbers))
        arguments = self._placed[1], fields, np.float64(first), np.int64(count)
        name = tuple(np.shape(one) for one in jax.tree.leaves(arguments))
        after = self._call(name, partial(_steps, layout), arguments, fields)
        return Blocks(numbers, gather(after)[: len(numbers)])


def sampled(tree: Tree, level: int, function: Callable, numbers: np.ndarray) -> np.ndarray:
    """A function of unit vectors on these blocks: (block, field, row, column)."""
    runs = np.array_split(numbers, 1 + len(numbers) // 64)
    return np.concatenate([function(tree.points(level, run)).swapaxes(0, 1) for run in runs])
