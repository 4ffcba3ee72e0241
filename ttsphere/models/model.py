"""All that the time loop and the files know about what is being solved."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from jax.sharding import Mesh

from ttsphere.config.options import Config
from ttsphere.output.layout import Band, Layout
from ttsphere.scheme.solver import Solver


class Measurement(NamedTuple):
    # Columns of diagnostics.csv, `mass` first. `supplied`, if present, is what sources have added.
    diagnostics: dict[str, float]
    gross_mass: float  # the integral of the conserved field's size: what a drift is relative to
    errors: dict[str, float] | None  # l1, l2 and linf, if asked for and if there is a truth
    gross_tracers: Mapping[str, float] = {}  # as `gross_mass`, for each column `mass_NAME`


class Model(Protocol):
    """A problem on its grid. `backend` is "tt" or "dense", and a snapshot is that solver's.

    A TT snapshot must have `rank`, `needed` (a count for each tile) and `stored_values`, and a
    TT solver `peak_rank`.
    """

    name: str
    default_days: float
    notes: list[str]  # what the user must be told before the run
    dense_values: int  # how many numbers the dense state holds
    layout: Layout  # of fields.nc

    def stable_step(self) -> float: ...

    def fingerprint(self) -> list[float]:
        """A few numbers, of order one or more, that change if the starting state does."""

    def default_tolerance(self, dt: float, mesh: Mesh) -> float: ...

    def memory_needed(self, backend: str) -> int:
        """Peak bytes of the solver's arrays."""

    def solver(self, backend: str, config: Config, mesh: Mesh) -> Solver:
        """`config` now has its `dt` and a numeric `tol`."""

    def measure(
        self, snapshot: Any, seconds: float, write: Callable[[Band], None] | None, errors: bool
    ) -> Measurement:
        """One pass over the state, which also hands every band of the fields to `write`."""

    def difference(self, tt: Any, dense: Any) -> float:
        """The area-weighted l2 norm of TT less dense, over that of dense."""

    def map_layout(self, size: str) -> Layout:
        """The layout of latlon.nc. Raises InputError if the model has no latitudes."""

    def map_bands(self, snapshot: Any, size: str) -> Iterator[Band]: ...

    def save_cores(self, snapshot: Any, path: Path, step: int, seconds: float) -> None: ...
