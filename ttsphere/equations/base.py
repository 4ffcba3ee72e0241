"""What an equation must provide, and the geometry it is given.

Equations work on the unit sphere in scaled variables. Their pointwise functions use plain
arithmetic only, so that the same code runs on JAX arrays and compiles into the CPU kernels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

Value = Any  # a scalar or an array, traced or not
Values = Sequence[Value]


@dataclass(frozen=True)
class Planet:
    radius: float = 6.37122e6  # m
    gravity: float = 9.80616  # m/s^2
    rotation: float = 7.292e-5  # rad/s


class Given(NamedTuple):
    """A field, in SI units, that a forcing reads in its own cell."""

    name: str
    is_wind: bool = False  # three Cartesian components, read as NAME_u and NAME_v
    varies: bool = False  # its values at time zero are followed by their slopes, per second

    @property
    def slots(self) -> int:
        return (3 if self.is_wind else 1) * (1 + self.varies)


def on_line(slots: Values, seconds: Value) -> Values:
    """A field that varies, at this time."""
    count = len(slots) // 2
    return [slots[c] + seconds * slots[count + c] for c in range(count)]


@dataclass(frozen=True, eq=False)
class Forcing:
    """Equal only to itself: a function that reads a global must not find an old kernel."""

    function: Callable[..., Any]  # a `forced.Tendency`
    changes: frozenset[str]  # the names of the fields that it gives rates for
    given: tuple[Given, ...] = ()
    is_sudden: bool = True  # whether it may put a new feature anywhere at any step


class Edge(NamedTuple):
    normal: Values  # unit vector from the left cell to the right one
    length: Value
    ends: tuple[Values, Values]  # unit vectors; the normal points to the right of first -> second
    # Added to field 0 where it acts on one cell and not as a flux. Zero except on a cube edge.
    correction: Value = None


class Side(NamedTuple):
    """One of a cell's two directions: what `edge_flux` gave at its two edges, and their normals."""

    low: Values
    high: Values
    low_normal: Values
    high_normal: Values


class Cell(NamedTuple):
    position: Values
    inverse_area: Value
    sides: tuple[Side, Side]

    def convergence(self, index: int) -> Value:
        """Net inflow of flux number `index`, per unit area."""
        first, second = (side.low[index] - side.high[index] for side in self.sides)
        return (first + second) * self.inverse_area


class Equation(Protocol):
    """A conservation law. Its fields are the evolving variables, then any fixed ones.

    Flux i is that of variable i. Variable 0 is the height or the scalar, and is conserved.
    """

    @property
    def planet(self) -> Planet: ...

    @property
    def forcing(self) -> Forcing | None: ...

    @property
    def variables(self) -> int:
        """How many of the fields evolve."""

    @property
    def conserved(self) -> tuple[int, ...]:
        """The variables that change by their fluxes alone."""

    @property
    def passive(self) -> tuple[int, ...]:
        """The variables that the flow merely carries."""

    @property
    def scales(self) -> tuple[float, ...]:
        """The SI size of one scaled unit of each field."""

    @property
    def speed(self) -> float:
        """The unit of velocity, in m/s."""

    def coefficients(self, seconds: Value) -> Values:
        """The scalars that the pointwise functions need at this time."""

    def content(self, fields: Values) -> Value:
        """What is conserved, per unit area: linear in the fields."""

    def signal_speed(self, fields: Values) -> Value:
        """The fastest signal in m/s, from fields in SI units."""

    def faults(self, fields: Values) -> dict[str, Value]:
        """Where finite, scaled fields are unphysical, under a description of each fault."""


class VolumeEquation(Equation, Protocol):
    """One that the second-order scheme can solve."""

    def edge_flux(self, left: Values, right: Values, edge: Edge, coefficients: Values) -> Values:
        """Fluxes through the whole edge, then whatever else `tendency` needs from it."""

    def tendency(self, fields: Values, cell: Cell, coefficients: Values, dt: Value) -> Values:
        """The rate of change of each variable."""


def dot(a: Values, b: Values) -> Value:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Values, b: Values) -> Values:
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
