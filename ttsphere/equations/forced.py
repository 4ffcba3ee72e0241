"""An equation with a user's own tendency added, at every Runge-Kutta stage."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from dataclasses import fields as dataclass_fields
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

from ttsphere.equations import named
from ttsphere.equations.advection import Advection
from ttsphere.equations.base import Cell, Edge, Value, Values
from ttsphere.equations.named import Moving, Named, Place
from ttsphere.equations.shallow_water import ShallowWater
from ttsphere.errors import InputError

# From one cell's fields, its place and the time in seconds, to some fields' rates per second.
Tendency = Callable[[Named, Place, Value], Mapping[str, Value]]
FLOAT64 = "give float64 values, as with jnp.asarray(x, jnp.float64)"


@dataclass(frozen=True, eq=False)
class Forcing:
    """Equal only to itself: a function that reads a global must not find an old kernel."""

    function: Tendency
    changes: frozenset[str]

    @property
    def is_source(self) -> bool:
        """Whether it changes anything that the equation would otherwise conserve."""
        return bool(self.changes - {"u", "v"})


@dataclass(frozen=True)
class Forced:
    """Comes before an equation among a class's bases. The time is the last coefficient."""

    forcing: Forcing = field(kw_only=True)

    def coefficients(self, seconds: Value) -> Values:
        return [*super().coefficients(seconds), seconds]  # type: ignore[misc]

    def edge_flux(self, left: Values, right: Values, edge: Edge, coefficients: Values) -> Values:
        return super().edge_flux(left, right, edge, coefficients[:-1])  # type: ignore[misc]

    def tendency(self, fields: Values, cell: Cell, coefficients: Values, dt: Value) -> Values:
        own = super().tendency(fields, cell, coefficients[:-1], dt)  # type: ignore[misc]
        added = self.added(fields, cell.position, coefficients[-1])
        return [first + second for first, second in zip(own, added, strict=True)]

    def added(self: Any, fields: Values, position: Values, seconds: Value) -> Values:
        """The user's part of each variable's scaled rate, on cells of any shape."""

        def one_cell(fields: Values, position: Values) -> Values:
            place = Place(*position)
            rates = self.forcing.function(named.to_named(self, fields, place), place, seconds)
            scaled = named.scaled_rates(self, fields, rates, place)
            return [jnp.asarray(rate, fields[0].dtype) for rate in scaled]

        # The function sees one cell, so that it cannot depend on which cells a solver samples.
        arrays, everywhere = jnp.broadcast_arrays(*fields, *position), one_cell
        for _ in arrays[0].shape:
            everywhere = jax.vmap(everywhere)
        return everywhere(arrays[:-3], arrays[-3:])


@dataclass(frozen=True)
class ForcedAdvection(Forced, Advection):
    pass


@dataclass(frozen=True)
class ForcedShallowWater(Forced, ShallowWater):
    pass


def with_tendency(equation: Any, function: Tendency) -> ForcedAdvection | ForcedShallowWater:
    """Call it with float64 on. Raises InputError if the function does not suit the equation."""
    if type(equation) not in (Advection, ShallowWater):
        raise InputError("a tendency can be added only to advection or shallow water on the sphere")
    kind = ForcedAdvection if isinstance(equation, Advection) else ForcedShallowWater
    settings = {entry.name: getattr(equation, entry.name) for entry in dataclass_fields(equation)}
    return kind(**settings, forcing=Forcing(function, _checked_names(equation, function)))


def operations(program: Any) -> Iterator[Any]:
    """Every operation of a traced program, with those of the functions that it calls."""
    for operation in program.eqns:
        yield operation
        for inner in jaxprs_in_params(operation.params):
            yield from operations(inner)


def _checked_names(equation: Moving, function: Tendency) -> frozenset[str]:
    """The fields that the function changes."""
    allowed = named.evolving_names(equation)

    def one_cell(fields: Values, position: Values, seconds: Value) -> Named:
        place = Place(*position)
        given = named.to_named(equation, fields, place)
        try:
            rates = function(dict(given), place, seconds)
        except (TypeError, KeyError, AttributeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"the tendency failed ({type(error).__name__}: {cause}); it is called with "
                f"(fields, place, seconds) for one cell, whose fields are {', '.join(given)}, and "
                "must use jnp.cos and jnp.where, not NumPy, math or `if`"
            ) from error
        if not (isinstance(rates, Mapping) and rates and all(name in allowed for name in rates)):
            found = list(rates) if isinstance(rates, Mapping) else f"a {type(rates).__name__}"
            raise InputError(
                f"the tendency returned {found}; return a dict of rates for some of "
                f"{', '.join(allowed)}"
            )
        for name, rate in rates.items():
            if rate is None or np.shape(rate) or jnp.iscomplexobj(rate):
                raise InputError(
                    f"the tendency's rate of {name} is not one real number; it is called for one "
                    "cell at a time"
                )
        return dict(rates)

    one = jax.ShapeDtypeStruct((), np.float64)
    arguments = [one] * len(equation.scales), [one] * 3, one
    traced, rates = jax.make_jaxpr(one_cell, return_shape=True)(*arguments)
    used = [atom for each in operations(traced.jaxpr) for atom in each.invars]
    for atom in [*used, *traced.jaxpr.outvars]:
        if jnp.issubdtype(atom.aval.dtype, jnp.floating) and atom.aval.dtype != np.float64:
            raise InputError(f"the tendency computes with {atom.aval.dtype} values; {FLOAT64}")
    return frozenset(rates)
