"""Physics: schemes that see a whole column, and act between the steps of the dynamics."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.base import Given, Value, Values
from ttsphere.equations.equation import Equation
from ttsphere.equations.fields import Field, check_names
from ttsphere.equations.forced import Tendency, check_float64, is_read, read_given, with_tendency
from ttsphere.equations.named import Named, Place
from ttsphere.equations.water import EXCHANGES, KINDS
from ttsphere.errors import InputError

# Among the fields of a tendency that acts between steps: 1 on the lowest level, and 0 above it.
LOWEST = "(lowest)"
# Among the names of what a scheme changes: it reads the place, or its water may not add up.
PLACE, OPEN_BUDGET = "(place)", "(open budget)"


class Physics:
    """A scheme that changes one column over one step. See docs/physics.md.

    Subclass it and write `__call__`. A scheme with no diagnostics may be a plain function.
    """

    # Fields of its own. They start at zero, are kept in the state, and are written with the output.
    diagnostics: Sequence[Field] = ()
    # More fields for it to see, by name: each a file, a DataArray, or a function of (lon, lat).
    reads: Mapping[str, Any] = {}
    # Whether it varies with `place` on the planet's scale alone, so that coarse cells miss nothing.
    varies_smoothly = False
    # The kinds of water that it needs. Any that the start lacks begins at zero.
    water: Sequence[str] = ()
    # Whether the precipitation and evaporation explain every change that it makes in the water.
    conserves_water = False

    def __init_subclass__(cls) -> None:
        """A subclass may add water of its own, so it does not inherit that claim."""
        cls.conserves_water = vars(cls).get("conserves_water", False)

    def __call__(self, fields: Named, place: Place, seconds: Value, dt: Value) -> Named:
        """The new values of the fields that it changes, after a step of `dt` seconds.

        All values are in SI units. Those on levels are arrays, from the top down. `seconds` is the
        time at the step's end, which the dynamics have already reached. A field that is read from
        a file has its value at the step's middle.
        """
        raise NotImplementedError


Scheme = Callable[..., Mapping[str, Value]]


@dataclass(frozen=True, eq=False)
class Suite:
    """Schemes that act in turn. Equal only to itself, as a `Forcing` is."""

    schemes: tuple[Scheme, ...]
    diagnostics: tuple[Field, ...]
    given: tuple[Given, ...] = ()
    changes: frozenset[str] = frozenset()  # the names of the fields that they return
    reads_place: bool = False  # whether one may act on a few cells alone, by their place
    conserves_water: bool = True  # as in `Physics`, of all that change the water


def name_of(scheme: Any) -> str:
    return getattr(scheme, "__name__", type(scheme).__name__)


def listed(physics: Any) -> tuple[Scheme, ...]:
    """From what a user gives: nothing, one scheme or several."""
    schemes = () if physics is None else physics
    schemes = tuple(schemes) if isinstance(schemes, list | tuple) else (schemes,)
    for scheme in schemes:
        if isinstance(scheme, type):
            raise InputError(f"{scheme.__name__} is a class; give physics={scheme.__name__}()")
        if not callable(scheme):
            raise InputError(
                f"physics has a {type(scheme).__name__}; give a ttsphere.Physics, a function of "
                "(fields, place, seconds, dt), or a list of those"
            )
    return schemes


def reads_of(schemes: Sequence[Scheme]) -> dict[str, Any]:
    return {name: one for scheme in schemes for name, one in getattr(scheme, "reads", {}).items()}


def with_physics(
    equation: Any,
    schemes: Sequence[Scheme],
    given: tuple[Given, ...] = (),
    diagnostics: Sequence[Field] = (),
) -> Any:
    """The equation with these schemes, and their diagnostics among its variables.

    Call it with float64 on. Raises InputError if a scheme does not suit the equation.
    """
    if equation.needs_laplacian:
        raise InputError("physics can be added only to a flow on the sphere")
    # Schemes that declare the same diagnostic, such as the rain, share it.
    own = dict.fromkeys(one for scheme in schemes for one in getattr(scheme, "diagnostics", ()))
    own = dict.fromkeys(diagnostics) or own
    for field in own:
        if not isinstance(field, Field) or field.is_vector or field.carrier or field.fixed:
            raise InputError(
                "a diagnostic is a scalar with no carrier, such as ttsphere.Field('rain', 'kg m-2')"
            )
        if field.on_levels and not equation.levels:
            raise InputError(f"the diagnostic {field.name} is on levels, and this run has none")
    suite = Suite(tuple(schemes), tuple(replace(one, diagnostic=True) for one in own), given)
    equation, changes = replace(equation, physics=suite), set[str]()
    check_names(equation.state_fields)
    shapes = [(len(equation.scales), 1), (sum(one.slots for one in given), 1), (3, 1), (), ()]
    traced = jax.make_jaxpr(partial(applied, equation, changed=changes))(
        *(jax.ShapeDtypeStruct(shape, np.float64) for shape in shapes)
    )
    check_float64(traced, "the physics")
    suite = replace(suite, reads_place=PLACE in changes, conserves_water=OPEN_BUDGET not in changes)
    suite = replace(suite, changes=frozenset(changes - {PLACE, OPEN_BUDGET}))
    return replace(equation, physics=suite)


def with_forcing(
    equation: Any, tendency: Tendency, given: tuple[Given, ...], is_sudden: bool = True
) -> Any:
    """With a tendency added to the rates of every stage, or else to the physics.

    The second is for one that reads fields in the atmosphere, where they need a whole column. The
    equation must then have its physics already, which holds those fields.
    """
    if not (equation.levels and given):
        return with_tendency(equation, tendency, given, is_sudden)
    schemes = as_scheme(tendency), *equation.physics.schemes
    return with_physics(equation.dynamics, schemes, given, equation.physics.diagnostics)


def as_scheme(tendency: Tendency) -> Scheme:
    """Integrates it over the step on each level, by the midpoint rule."""

    def forcing(fields: Named, place: Place, seconds: Value, dt: Value) -> Named:
        pressure = fields["pressure"]
        aloft = {name: one for name, one in fields.items() if np.shape(one) == pressure.shape}
        ground = {name: one for name, one in fields.items() if not np.shape(one)}
        aloft["sigma"] = pressure / fields["surface_pressure"]
        aloft[LOWEST] = jnp.eye(len(pressure), dtype=pressure.dtype)[-1]

        def after(length: Value, now: Named, time: Value) -> Named:
            rates = jax.vmap(lambda own: tendency(ground | own, place, time))(aloft | now)
            return {name: fields[name] + length * rate for name, rate in rates.items()}

        return after(dt, after(dt / 2, {}, seconds - dt), seconds - dt / 2)

    return forcing


def takes_parameters(scheme: Scheme) -> bool:
    return "parameters" in inspect.signature(scheme).parameters


def with_parameters(equation: Any, parameters: Any) -> Any:
    """Each scheme that has an argument called `parameters` is given these."""
    schemes = tuple(
        partial(scheme, parameters=parameters) if takes_parameters(scheme) else scheme
        for scheme in equation.physics.schemes
    )
    return replace(equation, physics=replace(equation.physics, schemes=schemes))


def applied(
    equation: Equation,
    stored: Value,
    given: Value,
    position: Values,
    seconds: Value,
    dt: Value,
    changed: set[str] | None = None,
) -> jax.Array:
    """Every scaled slot after the physics, on cells of any shape.

    `changed` gathers the names that it changes, and PLACE if it reads that.
    """
    assert equation.physics
    shape, count = stored.shape, math.prod(stored.shape[1:])
    stored, place = stored.reshape(-1, count), Place(*(one.reshape(count) for one in position))
    slots = given.reshape(-1, count) if len(given) else []
    for scheme in equation.physics.schemes:
        seen = equation.to_named(stored, place, seconds) | equation.pressures(stored)
        seen.setdefault("gravity", jnp.full(count, equation.planet.gravity, stored.dtype))
        seen |= read_given(equation.physics.given, slots, seen, place, seconds - dt / 2)

        def one_column(fields: Named, position: Values, scheme: Scheme = scheme) -> Named:
            return _checked(equation, scheme, fields, Place(*position), seconds, dt)

        # A scheme sees one column, so that it cannot depend on how the sphere is cut into tiles.
        changes = jax.vmap(one_column, -1, -1)(seen, [place.x, place.y, place.z])
        stored = equation.after_physics(stored, changes, place).astype(stored.dtype)
        if changed is not None:
            changed.update(changes)
            is_wet = {*KINDS, *EXCHANGES} & set(changes)
            if is_wet and not getattr(scheme, "conserves_water", False):
                changed.add(OPEN_BUDGET)
            first = jax.tree.map(lambda one: one[..., 0], (seen, [place.x, place.y, place.z]))
            traced = jax.make_jaxpr(one_column)(*first)
            if not getattr(scheme, "varies_smoothly", False):
                changed.update(PLACE for one in traced.jaxpr.invars[-3:] if is_read(traced, one))
    return stored.reshape(shape)


def _checked(equation: Equation, scheme: Scheme, fields: Named, *rest: Any) -> Named:
    name, allowed = name_of(scheme), equation.evolving_names
    try:
        changes = scheme(dict(fields), *rest)
    except (TypeError, KeyError, AttributeError, NotImplementedError) as error:
        cause = str(error).partition("\n")[0]
        known = ", ".join(filter(str.isidentifier, fields))
        raise InputError(
            f"the physics {name} failed ({type(error).__name__}: {cause}); it is called with "
            f"(fields, place, seconds, dt) for one column, whose fields are {known}, "
            "and must use jax.numpy, not NumPy, math or `if`"
        ) from error
    if not (isinstance(changes, Mapping) and all(key in allowed for key in changes)):
        found = list(changes) if isinstance(changes, Mapping) else f"a {type(changes).__name__}"
        raise InputError(
            f"the physics {name} returned {found}; return a dict of new values for some of "
            f"{', '.join(allowed)}, and declare any other among its `diagnostics`"
        )
    for key, value in changes.items():
        wanted = np.shape(fields[key])
        if value is None or np.shape(value) != wanted or jnp.iscomplexobj(value):
            raise InputError(
                f"the physics {name} returned {key} with the shape {np.shape(value)}; in one "
                f"column it is real, with the shape {wanted}"
            )
    return dict(changes)
