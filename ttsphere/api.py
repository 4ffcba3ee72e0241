"""`run`, `compare` and `resume`, for Python and for the command line."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ttsphere.config.file import Source, load_config
from ttsphere.equations.forced import Tendency
from ttsphere.errors import InputError, RunFailed
from ttsphere.faults import machine_faults
from ttsphere.output.directory import stored_config
from ttsphere.scheme.problem import Problem
from ttsphere.simulation import launch
from ttsphere.simulation.loop import Callback, Loop
from ttsphere.simulation.plan import Command, make_plan
from ttsphere.simulation.processes import is_leader
from ttsphere.simulation.signals import Interrupted
from ttsphere.simulation.summary_text import describe

if TYPE_CHECKING:
    import xarray

Callbacks = Callback | Iterable[Callback] | None


@dataclass(frozen=True)
class Result:
    """Where a run wrote, and its summary.json. A comparison's halves are `tt` and `dense`."""

    directory: Path
    summary: dict[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return describe(self.summary)

    @property
    def tt(self) -> "Result":
        return self._half("tt")

    @property
    def dense(self) -> "Result":
        return self._half("dense")

    def _half(self, backend: str) -> "Result":
        if backend not in self.summary:
            raise AttributeError(f"only the result of a comparison has `{backend}`")
        return Result(self.directory / backend, self.summary[backend])

    def dataset(self) -> "xarray.Dataset":
        """The fields on the cube if they were written, or else on the map. Read on demand."""
        import xarray

        if "tt" in self.summary:
            raise InputError("a comparison has two datasets; use .tt.dataset() or .dense.dataset()")
        for name in ("fields.nc", "fields.zarr", "latlon.nc"):
            if (self.directory / name).exists():
                return xarray.open_dataset(self.directory / name)
        raise InputError(f"{self.directory} holds no fields; drop no_fields, or give latlon")

    def diagnostics(self) -> "xarray.Dataset":
        """diagnostics.csv, or a comparison's comparison.csv, along the dimension `days`."""
        import numpy as np
        import xarray

        name = "comparison.csv" if "tt" in self.summary else "diagnostics.csv"
        table = np.genfromtxt(self.directory / name, dtype=None, delimiter=",", names=True, ndmin=1)
        return xarray.Dataset({key: ("days", table[key]) for key in table.dtype.names or ()})


@machine_faults()
def run(
    config: Source | Problem = None,
    *,
    problem: Problem | None = None,
    tendency: Tendency | None = None,
    callbacks: Callbacks = (),
    progress: bool = True,
    **options: Any,
) -> Result:
    """Run one simulation. `config` is a YAML file, a mapping or a Config; `options` override it.

    `problem` stands in for a case, and may be given first: see `ttsphere.cases.from_functions`.
    Each callback, or a lone one, is given a Frame at every output time.
    Raises InputError before any work, and RunFailed during it.
    `tendency(fields, place, seconds)` adds rates of your own: see docs/tendencies.md.
    Ctrl-C saves a checkpoint, and then raises KeyboardInterrupt.
    """
    return _start("run", config, problem, tendency, callbacks, progress, options)


@machine_faults()
def compare(
    config: Source | Problem = None,
    *,
    problem: Problem | None = None,
    tendency: Tendency | None = None,
    callbacks: Callbacks = (),
    progress: bool = True,
    **options: Any,
) -> Result:
    """Run TT and dense in lockstep from one start. The arguments are those of `run`."""
    return _start("compare", config, problem, tendency, callbacks, progress, options)


@machine_faults()
def resume(
    directory: str | os.PathLike[str],
    *,
    problem: Problem | None = None,
    tendency: Tendency | None = None,
    callbacks: Callbacks = (),
    progress: bool = True,
    **options: Any,
) -> Result:
    """Continue a run or a comparison. `days` or `steps` is the new total.

    `devices`, `device_type` and `checkpoint_every` may change too. A run that began from a
    `problem`, or with a `tendency`, needs it again.
    """
    config = stored_config(Path(directory), options)
    with ExitStack() as locks, _one_blas_thread():
        arguments = config, problem, tendency, locks, progress, _listed(callbacks)
        return _finish(launch.take_up(Path(directory), *arguments))


def _start(
    command: Command,
    config: Source | Problem,
    problem: Problem | None,
    tendency: Tendency | None,
    callbacks: Callbacks,
    progress: bool,
    options: dict[str, Any],
) -> Result:
    if isinstance(config, Problem):
        if problem is not None:
            raise InputError(f"two problems are given; call ttsphere.{command}(problem=...)")
        config, problem = None, config
    watchers = _listed(callbacks)
    plan = make_plan(command, load_config(config, **options), problem, tendency)
    with ExitStack() as locks, _one_blas_thread():
        return _finish(launch.begin(plan, locks, progress, watchers))


def _listed(callbacks: Callbacks) -> list[Callback]:
    if callbacks is None:
        return []
    found = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, found)):
        raise InputError("a callback is a function of one frame; give callbacks=[f], not f(...)")
    return found


def _finish(loop: Loop) -> Result:
    try:
        loop.run()
    except (RunFailed, Interrupted) as stop:
        vars(stop)["summary"] = loop.summary
        raise
    if loop.plan.command == "compare" and is_leader():
        from ttsphere.plots import comparison_plot

        try:
            comparison_plot.draw(loop.directory)
        except OSError as error:
            raise RunFailed(f"the run is complete, but its picture is not: {error}") from None
    return Result(loop.directory, loop.summary)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """For the length of a run only. JAX factorises with SciPy's BLAS, so that is loaded first."""
    if os.environ.get("OPENBLAS_NUM_THREADS") == "1":
        yield
        return
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, user_api="blas"):
        yield
