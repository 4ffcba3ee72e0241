"""From a configuration to the model that it names."""

from collections.abc import Sequence

from ttsphere import cases
from ttsphere.cases import tracers
from ttsphere.config.options import Config
from ttsphere.errors import InputError
from ttsphere.models.damped_model import DampedModel
from ttsphere.models.diffusion_model import DiffusionModel
from ttsphere.models.model import Model
from ttsphere.models.sphere_model import SphereModel
from ttsphere.scheme.conduction import DiffusionProblem
from ttsphere.scheme.problem import Problem
from ttsphere.sphere.grid import Grid

DEMONSTRATION = "williamson6"
OWN_PROBLEM = "custom"
SHORT_RUN_DAYS = 1.0


def is_planar(config: Config) -> bool:
    return (config.case or "").startswith("planar")


def build_model(config: Config, problem: Problem | None = None) -> Model:
    if problem is not None:
        if config.case or config.init:
            raise InputError("give a problem, a case or a starting file, but only one of them")
        return _on_sphere(config, problem, OWN_PROBLEM, SHORT_RUN_DAYS)
    if config.init is not None:
        from ttsphere.cases import from_file

        problem, notes = from_file.build(
            config.init,
            grid=Grid(config.n, config.tiles_per_edge),
            planet=config.planet,
            flux=config.flux,
            level=config.level,
            time=config.time,
            orography=config.orography,
            smooth=config.smooth,
            balance=config.balance,
            tracer=config.tracer,
        )
        return _on_sphere(config, problem, config.init.stem, SHORT_RUN_DAYS, notes)
    if is_planar(config):
        from ttsphere.models.planar_model import PlanarModel

        if config.tracers:
            raise InputError("the planar cases carry no tracers; drop --tracers")
        return PlanarModel(config)
    name = config.case or DEMONSTRATION
    problem = cases.build(name, alpha=config.alpha, planet=config.planet, flux=config.flux)
    days = cases.CASES[name].default_days if config.case else SHORT_RUN_DAYS
    untilted = config.alpha != Config().alpha and not cases.CASES[name].tilted
    notes = [f"{name} has no tilt, so --alpha has no effect"] if untilted else []
    return _on_sphere(config, problem, name, days, notes)


def _on_sphere(
    config: Config, problem: Problem, name: str, days: float, notes: Sequence[str] = ()
) -> SphereModel:
    if config.tracers:
        problem = tracers.with_tracers(problem, tracers.shapes(config.tracers))
    return _model_of(config, problem)(config, problem, name, days, notes)


def _model_of(config: Config, problem: Problem) -> type[SphereModel]:
    if isinstance(problem, DiffusionProblem):
        return DiffusionModel
    return DampedModel if config.viscosity or config.hyperdiffusion else SphereModel
