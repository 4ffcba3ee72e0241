"""Thermal diffusion on the cubed sphere, as the time loop sees it."""

from collections.abc import Callable, Sequence

from jax.sharding import Mesh

from ttsphere.errors import InputError
from ttsphere.scheme.conduction import heat_supplied
from ttsphere.scheme.problem import Problem
from ttsphere.scheme.solver import Snapshot, Solver
from ttsphere.simulation.config import Config, flag
from ttsphere.simulation.layout import Band
from ttsphere.simulation.model import Measurement
from ttsphere.simulation.sphere_model import SphereModel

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
        from ttsphere.tt_solver.diffusion import default_tolerance
        from ttsphere.tt_solver.policy import SMALLEST_DEFAULT

        floor = SMALLEST_DEFAULT["float32"] if self.config.precision == "float32" else 0.0
        return max(default_tolerance(self.grid), floor)

    def solver(self, backend: str, config: Config, mesh: Mesh) -> Solver:
        assert config.dt is not None
        discretisation = self._discretisation(config.dt, mesh)
        if backend == "dense":
            from ttsphere.fv_reference.diffusion import DenseDiffusionSolver

            return DenseDiffusionSolver(self.problem, discretisation)
        from ttsphere.tt_solver.diffusion import TTDiffusionSolver
        from ttsphere.tt_solver.policy import RankPolicy

        policy = RankPolicy(float(config.tol), config.max_rank, config.rank)
        return TTDiffusionSolver(self.problem, discretisation, policy)

    def measure(
        self, snapshot: Snapshot, seconds: float, write: Callable[[Band], None] | None, errors: bool
    ) -> Measurement:
        found = super().measure(snapshot, seconds, write, errors)
        supplied = {"supplied": heat_supplied(snapshot, seconds)}
        return found._replace(diagnostics=found.diagnostics | supplied)
