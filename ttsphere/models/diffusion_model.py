"""Thermal diffusion on the cubed sphere, as the time loop sees it."""

from collections.abc import Callable, Sequence

from jax.sharding import Mesh

from ttsphere.config.options import Config, flag
from ttsphere.errors import InputError
from ttsphere.models.model import Measurement
from ttsphere.models.sphere_model import SphereModel
from ttsphere.output.layout import Band
from ttsphere.scheme.conduction import heat_supplied
from ttsphere.scheme.problem import Problem
from ttsphere.scheme.solver import Snapshot
from ttsphere.tt_solver.diffusion import default_tolerance
from ttsphere.tt_solver.policy import SMALLEST_DEFAULT

FLOW_OPTIONS = ("reconstruction", "limiter", "flux", "viscosity", "hyperdiffusion")


class DiffusionModel(SphereModel):
    def __init__(
        self, config: Config, problem: Problem, name: str, days: float, notes: Sequence[str] = ()
    ) -> None:
        super().__init__(config, problem, name, days, notes)
        if config.degree:
            raise InputError("diffusion takes no --degree; drop it")
        self.notes += [
            f"diffusion has no flow, so {flag(option)} has no effect"
            for option in FLOW_OPTIONS
            if getattr(config, option) != getattr(Config(), option)
        ]

    def default_tolerance(self, dt: float, mesh: Mesh) -> float:
        floor = SMALLEST_DEFAULT["float32"] if self.config.precision == "float32" else 0.0
        return max(default_tolerance(self.grid), floor)

    def measure(
        self, snapshot: Snapshot, seconds: float, write: Callable[[Band], None] | None, errors: bool
    ) -> Measurement:
        found = super().measure(snapshot, seconds, write, errors)
        supplied = {"supplied": heat_supplied(snapshot, seconds)}
        return found._replace(diagnostics=found.diagnostics | supplied)
