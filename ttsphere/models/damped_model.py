"""A flow with viscosity or hyperdiffusion, as the time loop sees it."""

from collections.abc import Sequence

from ttsphere.config.options import Config
from ttsphere.errors import InputError
from ttsphere.models.sphere_model import SphereModel
from ttsphere.scheme.damping import momentum_only
from ttsphere.scheme.problem import Problem


class DampedModel(SphereModel):
    def __init__(
        self, config: Config, problem: Problem, name: str, days: float, notes: Sequence[str] = ()
    ) -> None:
        if config.degree:
            raise InputError("--degree does not work with damping; drop one of the two")
        super().__init__(config, problem, name, days, notes)
        flow, both = super().stable_step(), self.stable_step()
        if both < flow:
            self.notes.append(
                f"damping limits the step to {both:.4g} s, where the flow allows {flow:.4g} s"
            )
        if momentum_only(problem.equation):
            self.notes.append("with tracers over a bed, only momentum is damped")
        if problem.exact:
            self.notes.append("errors are measured from the exact solution without damping")

    def stable_step(self) -> float:
        step = min(super().stable_step(), self.damping.stable_step(self.grid, self.radius))
        if not step > 0:
            raise InputError("the damping is too strong for any time step; weaken it")
        return step
