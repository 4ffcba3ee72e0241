"""A configuration with every default resolved: what `--dry-run` prints and the time loop runs."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import jax
from jax.sharding import Mesh

from ttsphere.config.options import Config
from ttsphere.equations.forced import Tendency
from ttsphere.errors import InputError
from ttsphere.models.build import OWN_PROBLEM, build_model, is_planar
from ttsphere.models.model import Model
from ttsphere.models.tendencies import add_tendency
from ttsphere.parallel import resources
from ttsphere.scheme.problem import Problem
from ttsphere.simulation.processes import choose_mesh
from ttsphere.simulation.recorder import layouts
from ttsphere.simulation.schedule import DAY, Schedule, make_schedule

Command = Literal["run", "compare"]


@dataclass(frozen=True)
class Plan:
    command: Command
    config: Config
    model: Model
    mesh: Mesh
    schedule: Schedule
    notes: list[str]

    @property
    def backends(self) -> tuple[str, ...]:
        return ("tt", "dense") if self.command == "compare" else (self.config.backend,)

    @property
    def memory_bytes(self) -> int:
        return sum(int(self.model.memory_needed(backend)) for backend in self.backends)

    def output_bytes(self, from_step: int = 0) -> int:
        """What the files of fields will grow by, before Zarr's compression."""
        return len(self.backends) * sum(
            layout.bytes(layout.fields) * self.schedule.outputs_from(from_step)
            + (layout.bytes(layout.fixed) if from_step == 0 else 0)
            for layout in layouts(self.config, self.model).values()
        )

    def check_size(self) -> None:
        """Raises InputError if the arrays exceed the memory, or a field its file format."""
        remedy = "lower --n or the rank"
        if "dense" in self.backends:
            remedy = "lower --n, or use `ttsphere run --backend tt --no-fields`"
        resources.check_memory(self.memory_bytes, self.mesh, remedy)
        for name, layout in layouts(self.config, self.model).items():
            if name.endswith(".nc"):
                from ttsphere.output import netcdf_stream

                netcdf_stream.check_size(layout)

    def describe(self) -> dict[str, Any]:
        return {
            "status": "dry-run",
            "configuration": self.config.model_dump(mode="json"),
            "dt": self.schedule.dt,
            "steps": self.schedule.steps,
            "days": self.schedule.seconds(self.schedule.steps) / DAY,
            "outputs": self.schedule.outputs_from(0),
            "memory_bytes": self.memory_bytes,
            "memory_available_bytes": resources.memory_available(self.mesh),
            "output_bytes": self.output_bytes(),
            "notes": self.notes,
        }


def make_plan(
    command: Command,
    config: Config,
    problem: Problem | None = None,
    tendency: Tendency | None = None,
) -> Plan:
    config = config.changed(devices=config.devices or jax.process_count())
    assert config.devices is not None
    mesh = choose_mesh(config.device_type, config.devices)
    if problem is not None:
        config = _agreeing_with(problem, config)
    elif is_planar(config):
        from ttsphere.models.planar_model import with_planar_defaults

        config = with_planar_defaults(config)
    model = build_model(config, problem)
    uses_tt = command == "compare" or config.backend != "dense"
    if tendency is not None:
        config = add_tendency(model, tendency, config, uses_tt)
    if command == "run" and config.backend == "auto":
        from ttsphere.models.switching import check_switchable

        check_switchable(model, config)
    if config.cores and not uses_tt:
        raise InputError("a dense run has no cores; drop --cores, or use --backend tt")
    if config.days is None and config.steps is None:
        config = config.changed(days=model.default_days)
    if config.init is None and model.name != OWN_PROBLEM:
        config = config.changed(case=model.name)
    schedule, notes = make_schedule(config, model.stable_step())
    config = config.changed(dt=schedule.dt, **_full_paths(config))
    if uses_tt and config.tol == "auto":
        config = config.changed(tol=model.default_tolerance(schedule.dt, mesh))
    return Plan(command, config, model, mesh, schedule, [*model.notes, *notes])


def _agreeing_with(problem: Problem, config: Config) -> Config:
    """A problem brings its own planet and flux, which the stored configuration must show."""
    if not isinstance(problem, Problem):
        raise InputError("`problem` takes what ttsphere.cases.from_functions returns")
    own = asdict(problem.equation.planet) | {"flux": getattr(problem.equation, "flux", config.flux)}
    for name in sorted(own.keys() & config.model_fields_set):
        if getattr(config, name) != own[name]:
            raise InputError(
                f"{name} is {getattr(config, name)}, but the problem was made with {own[name]}; "
                "set it where the problem is made"
            )
    return config.changed(**own)


def _full_paths(config: Config) -> dict[str, str]:
    """Inputs are remembered by their full paths, so that a run resumes from any directory."""
    inputs = {"init": config.init, "orography": config.orography}
    if config.tracer and ":" in config.tracer and Path(config.tracer.rpartition(":")[0]).exists():
        inputs["tracer"] = Path(config.tracer)
    return {name: str(path.absolute()) for name, path in inputs.items() if path}
