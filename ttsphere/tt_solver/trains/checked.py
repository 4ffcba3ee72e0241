"""The loop on the devices. It judges every step, and undoes one that it cannot vouch for.

Each verdict depends on the state alone, so how a run is cut up changes no bit.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ttsphere.equations.base import Value
from ttsphere.parallel.mesh import AXIS
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.solving.health import is_faulty
from ttsphere.tt import fibres
from ttsphere.tt.factors import ranks_of
from ttsphere.tt_solver.policy import SHRINK_EVERY
from ttsphere.tt_solver.report import fading
from ttsphere.tt_solver.trains import forcing_check, probes
from ttsphere.tt_solver.trains.allowance import (
    Allowance,
    Extent,
    Rule,
    allowance,
    cell_tails,
    modes_needed,
)
from ttsphere.tt_solver.trains.lines import linalg_for
from ttsphere.tt_solver.trains.step import NEVER, TTState

# A step is undone if it misses a cell by more than its allowance, and by this many times its
# weakest mode. A smaller miss is truncation, which the rank answers.
UNEXPLAINED = 10
# A step that is kept with a miss of more allowances than this is reported.
DOUBT_ABOVE = 30
# A forcing is sudden if the bases lack this share of it. Lines were then chosen without it.
SUDDEN = 0.3
# If an allowance changes by this factor in one step, the variables were weighed wrongly.
STALE = 30
# The share of an error at the grid's scale that outlives a step.
FADING = 0.95
# After a step that no retry could put right, this many are not undone for their misses.
RESPITE = 16

# From the allowances and a state to the next, and its `probes.Misses` or the rms lost.
Step = Callable[[Allowance, TTState], tuple[TTState, Any]]


class Orders(NamedTuple):
    """When the loop hands back to the host."""

    rule: Rule
    stop: Value
    bites_above: Value  # the need at which a rank that cannot grow has too few spare modes
    last_try: Value  # the step that is kept whatever it misses, or NEVER
    shrink_below: Value  # (tile,), as the next is
    grow_above: Value


class Evidence(NamedTuple):
    """By tile, from the last step tried: what the host needs for a retry."""

    needed: Any
    has_missed: Any
    extent: Any
    shapes: Any  # as in `probes.Findings`
    forcing: Any  # (tile, axis, line): `Sighting.new`, in allowances. None if it is not checked


class Outcome(NamedTuple):
    state: TTState
    evidence: Evidence
    may_shrink: Value  # whether some tile could, after the last step tried
    most_needed: Value
    is_undone: Value
    faulty: Value


def _extent(layout: Layout, state: TTState, added: jax.Array) -> Extent:
    """Taken where the sampled lines cross, since they pass through every feature.

    `added` is the most that a forcing added, which counts even if the step missed it.
    """
    rows = jnp.take_along_axis(state.bases, state.picks[:, :, None], axis=-1, mode="clip")
    values = jnp.einsum(
        "tai,tfab,tbj->ftij", rows[:, 0], state.core, rows[:, 1], precision="highest"
    )
    local = [values.max(axis=(1, 2, 3)), -values.min(axis=(1, 2, 3)), added]
    high, low, added = jax.lax.pmax(jnp.stack(local), AXIS)
    ranges, sizes = jnp.maximum(jnp.stack([high + low, jnp.maximum(high, low)]), added)
    before = Extent(*state.extent[0])
    return before._replace(range=ranges, magnitude=sizes, step=before.step + 1)


def _judged(
    layout: Layout, tables: Any, step: Step, is_sampled: bool, orders: Orders, outcome: Outcome
) -> Outcome:
    state, rule, equation = outcome.state, orders.rule, layout.stencil.equation
    size = layout.discretisation.grid.tile_size
    allowing = partial(allowance, equation, size, rule)
    before = allowing(Extent(*state.extent[0]))
    after, misses = step(before, state)

    added, sighting = jnp.zeros_like(before.cell), None
    if equation.forcing:
        trains = [state.factors, *tables.read]
        sighting = forcing_check.if_due(
            layout, tables.flow, trains, after.bases, after.picks, state.step
        )
        added = sighting.peak.max(axis=0)
    extent = _extent(layout, after, added)
    # A step that broke down must not spoil the judgement of its own redoing.
    extent = Extent(*jnp.where(jnp.isfinite(jnp.stack(extent)), jnp.stack(extent), state.extent[0]))
    allowed = allowing(extent)
    found = probes.findings(misses, allowed.cell, after.bases)
    amounts = cell_tails(after.factors, allowed)
    if is_sampled:
        seen = probes.seen_shares(linalg_for(layout), after.bases, after.picks)
        found = probes.with_unseen(found, after, seen, amounts)
    needed = modes_needed(after.factors, rule, allowed)

    last = ranks_of(state.bases)[:, None] - 1
    weakest = jnp.take_along_axis(amounts, last, axis=1)[:, 0]
    limit = jnp.fmax(1, UNEXPLAINED * weakest)
    has_missed, worst, new = found.worst > limit, found.worst, None
    if sighting and is_sampled:
        lacking = sighting.new.max(axis=(2, 3))
        is_sudden = (lacking > SUDDEN * sighting.peak) & (lacking > allowed.cell)
        unfitted = (sighting.unfitted / allowed.cell).max(axis=1)
        has_missed |= is_sudden.any(axis=1) | (unfitted > limit)
        new = (sighting.new / allowed.cell[:, None, None]).max(axis=1)
    has_missed &= is_sampled & (layout.discretisation.degree is None)
    is_stale = abs(jnp.log(allowed.weight / before.weight)).max() > jnp.log(STALE)

    local = [needed.max(), has_missed.any() | is_stale, jnp.isnan(after.core).any()]
    is_cramped = jnp.any(needed > orders.grow_above)
    local += [is_cramped, jnp.any(needed < orders.shrink_below)]
    most, amiss, broken, must_grow, may_shrink = jax.lax.pmax(
        jnp.array(local, dtype=jnp.int64), AXIS
    )
    first_doubt, given_up = state.doubt[:, :3], state.doubt[:, 3:]
    given_up = jnp.where(state.step == orders.last_try, state.step, given_up)
    is_resting = (given_up[0, 0] != NEVER) & (state.step <= given_up[0, 0] + RESPITE)
    is_undone = (must_grow > 0) | ((amiss > 0) & ~is_resting)

    is_first = ((worst > DOUBT_ABOVE) | (needed > orders.bites_above)) & (
        first_doubt[:, 0] == NEVER
    )
    here = jnp.column_stack([jnp.broadcast_to(after.step, worst.shape), found.place])
    left = fading(equation, state.extent[0, 1], extent.magnitude)
    left *= jnp.array([[1], [1], [FADING], [1]], state.error.dtype)
    after = after._replace(
        extent=jnp.broadcast_to(jnp.stack(extent), state.extent.shape),
        error=jnp.hypot(
            state.error * left,
            jnp.stack([0 * found.rms, found.lasting, found.rms, found.peak], 1),
        ),
        doubt=jnp.hstack([jnp.where(is_first[:, None], here, first_doubt), given_up]),
    )
    return Outcome(
        jax.tree.map(partial(jnp.where, is_undone), state, after),
        Evidence(needed.astype(jnp.int32), has_missed, after.extent, found.shapes, new),
        may_shrink > 0,
        jnp.where(is_undone, outcome.most_needed, jnp.maximum(most, outcome.most_needed)),
        is_undone,
        (broken > 0) & ~is_undone,
    )


def no_evidence(layout: Layout, is_sampled: bool, state: TTState) -> Evidence:
    tiles, _, _, size = state.bases.shape
    shapes = jnp.zeros((tiles, 2, probes.KEPT_LINES, size), state.core.dtype)
    forcing = None
    if is_sampled and layout.stencil.equation.forcing:
        lines = forcing_check.lattice(layout.discretisation.grid, 0)
        forcing = jnp.zeros((tiles, *lines.shape), state.core.dtype)
    flags = jnp.zeros(tiles, jnp.int32), jnp.zeros(tiles, bool)
    return Evidence(*flags, state.extent, shapes, forcing)


def run(
    layout: Layout, tables: Any, state: TTState, orders: Orders, step: Callable, is_sampled: bool
) -> Outcome:
    """`step` takes the layout and the tables, and is then a `Step`."""

    def unfinished(outcome: Outcome) -> jax.Array:
        now = outcome.state.step
        shrink = (now % SHRINK_EVERY == 0) & outcome.may_shrink
        return (now < orders.stop) & ~outcome.is_undone & ~shrink & ~outcome.faulty

    evidence, no = no_evidence(layout, is_sampled, state), jnp.bool_(False)
    first = Outcome(state, evidence, no, jnp.int64(0), no, no)
    judged = partial(_judged, layout, tables, partial(step, layout, tables), is_sampled, orders)
    outcome = jax.lax.while_loop(unfinished, judged, first)
    linalg, picks = linalg_for(layout), outcome.state.picks.clip(0, state.bases.shape[-1] - 1)
    groups = [outcome.state.factors, *(train.factors for train in tables.fixed)]
    samples = [fibres.sample(linalg, group, picks) for group in groups]
    fields = [values[:, :, f] for values in samples for f in range(values.shape[2])]
    return outcome._replace(faulty=outcome.faulty | is_faulty(layout.stencil.equation, fields))
