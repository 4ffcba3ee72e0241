"""What a run starts from: a case, a file, winds alone, or any output of an earlier run."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ttsphere.cases import tracers
from ttsphere.config.options import Config, make_config
from ttsphere.config.reading import Reading
from ttsphere.equations.advection import Advection, Stream
from ttsphere.equations.base import Planet, Value, Values
from ttsphere.errors import InputError
from ttsphere.output.layout import NOMINAL, Epoch
from ttsphere.scheme.problem import Problem
from ttsphere.sphere.grid import Grid

SHORT_RUN_DAYS = 1.0


class Start(NamedTuple):
    problem: Problem
    name: str
    days: float = SHORT_RUN_DAYS
    notes: tuple[str, ...] = ()
    epoch: Epoch = NOMINAL
    units: str = ""  # of an advected tracer
    level: float | None = None  # in hPa
    is_nominal: bool = False  # its date counts from a run that had none
    winds: tuple[Path, ...] = ()  # files whose winds are still to replace the problem's


Restart = Callable[[Reading, Grid], Start]  # makes any start from its options


def _windless(planet: Planet) -> Problem:
    return Problem(Advection(1.0, 1.0, None, planet), lambda at: np.zeros((4, *at.shape[1:])))


def file_start(options: Reading, grid: Grid, planet: Planet, restart: Restart) -> Start:
    if options.init is None:
        name = re.sub(r"<xarray.*|[*?]", "", options.winds[0].stem).strip("_-.")
        return Start(_windless(planet), name or "winds", winds=options.winds)
    from ttsphere.models.cores_dataset import as_dataset
    from ttsphere.readers import memory

    if (dataset := as_dataset(options.init, options.time)) is None:
        return _from_file(options, grid, options.init, options.time, restart)
    with memory.holding({"cores": dataset}):
        start = _from_file(options, grid, Path(memory.stand_in("cores")), None, restart)
    return start._replace(
        notes=(f"the start is formed from {dataset.attrs['source']}", *start.notes)
    )


def _from_file(
    options: Reading, grid: Grid, path: Path, time: str | None, restart: Restart
) -> Start:
    from ttsphere.cases import earlier_run, from_file
    from ttsphere.readers import open_source

    name = "xarray" if options.init.name.startswith("<xarray") else options.init.stem
    with open_source(path) as source:
        is_own, is_nominal = "ttsphere_version" in source.attributes, earlier_run.is_nominal(source)
        if is_own and "tracer" in source.variables and "u" not in source.variables:
            start = _advected(options, grid, source, time, restart)
            return start._replace(name=name, is_nominal=is_nominal)
        if is_own and "temperature" in source.variables and "u" not in source.variables:
            raise InputError(f"{source.name} is a run of diffusion, which can only be resumed")
    if options.winds:
        raise InputError(
            f"with --winds, --init takes an earlier run of advection, which {source.name} is not; "
            "give a tracer as --tracer FILE:VAR"
        )
    loaded = from_file.load(
        path,
        grid=grid,
        planet=options.asked.planet,
        flux=options.asked.flux,
        level=options.level,
        time=time,
        orography=options.orography,
        smooth=options.smooth,
        balance=options.balance,
        tracer=options.tracer,
        select=options.select,
        flow_only=options.flow_only,
        tracers=tracers.shapes(options.tracers or ()),
    )
    epoch = Epoch(*loaded.date) if loaded.date else NOMINAL
    details = tuple(loaded.notes), epoch, loaded.units, loaded.level, is_nominal
    return Start(loaded.problem, name, SHORT_RUN_DAYS, *details)


@dataclass(frozen=True)
class Later:
    """A stream function, from some time on."""

    stream: Stream
    seconds: float

    def coefficients(self, seconds: Value) -> Values:
        return self.stream.coefficients(seconds + self.seconds)

    def value(self, point: Values, coefficients: Values) -> Value:
        return self.stream.value(point, coefficients)


def _advected(
    options: Reading, grid: Grid, source: Any, time: str | None, restart: Restart
) -> Start:
    """An earlier run's tracer. Its output has no winds, so they come from where that run's did."""
    from ttsphere.cases.file_fields import Pick, Wish
    from ttsphere.forcing.timelines import Date, seconds_of

    if options.asked.tracer:
        raise InputError(f"{source.name} brings its own tracer; drop --tracer or --init")
    pick = Pick.of(source["tracer"], Wish(time=time))
    data, epoch = pick.read(), Epoch(*pick.date) if pick.date else NOMINAL
    scalar = data.grid.interpolate(data.values, 3 if grid.order == 2 else 5)
    notes, winds = [*pick.notes, f"tracer: the earlier run's {pick}"], options.winds
    flow = _windless(options.asked.planet)
    if not winds:
        before = _origin(json.loads(source.attributes.get("configuration", "{}")), source.name)
        if before.winds:
            winds = before.winds
            options.settle("winds", [str(path) for path in winds])
            for name in ("level", "select", "smooth", "balance"):
                options.default_to(name, getattr(before, name))
        else:
            flow = restart(Reading(before.changed(planet=options.asked.planet)), grid).problem
        notes.append("the winds are those of the earlier run; --winds gives others")
    equation = flow.equation
    assert isinstance(equation, Advection)
    if equation.stream:
        elapsed = seconds_of(Date(*epoch)) - seconds_of(Date(*NOMINAL))
        equation = replace(equation, stream=Later(equation.stream, elapsed))

    def initial(points: np.ndarray) -> np.ndarray:
        return np.stack([scalar(points), *flow.initial(points)[1:]])

    problem = Problem(replace(equation, peak=float(abs(data.values).max()) or 1.0), initial)
    units = pick.variable.units if pick.variable.units != "1" else ""
    return Start(problem, "", SHORT_RUN_DAYS, tuple(notes), epoch, units, winds=winds or ())


def _origin(configuration: dict[str, Any], name: str) -> Config:
    """The options of the first run in a line of branches, or of the last that named its winds."""
    from ttsphere.models.cores_dataset import configuration_of

    seen = []
    while not (
        configuration.get("winds") or configuration.get("case") or configuration.get("tracer")
    ):
        if not (init := configuration.get("init")) or init in seen:
            raise InputError(
                f"the winds of {name} came from Python, and its output has none; add --winds FILE"
            )
        seen.append(init)
        configuration = configuration_of(Path(init))
    return make_config({k: v for k, v in configuration.items() if k in Config.model_fields})
