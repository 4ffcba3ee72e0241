"""Output that follows from declarations alone: a user's equation, and the physics' diagnostics."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ttsphere.equations.equation import Equation
from ttsphere.equations.fields import Field
from ttsphere.equations.water import EXCHANGES
from ttsphere.io.diagnostics.differences import Patch, curl, eastward_and_northward

VORTICITY = {"units": "s-1", "long_name": "relative vorticity"}


def attributes_of(field: Field) -> dict[str, dict[str, str]]:
    """For each name under which it is written."""
    about = field.long_name or field.name.replace("_", " ")
    directions = ("eastward ", "northward ") if field.is_vector else ("",)
    standard = {"standard_name": field.standard_name} if field.standard_name else {}
    return {
        name: {"units": field.units, "long_name": direction + about} | standard
        for name, direction in zip(field.names, directions, strict=False)
    }


@dataclass(frozen=True)
class _Unscaled(Equation):
    """Takes apart a state that is in SI units."""

    declared: tuple[Field, ...]

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.declared


@dataclass(frozen=True)
class Declared:
    """Every evolving field of an equation without levels, and the vorticity of its first vector.

    Its `values` are the slots without their carriers, then what is conserved, then the vorticity.
    """

    fields: tuple[Field, ...]
    radius: float

    @cached_property
    def _state(self) -> Equation:
        return _Unscaled(self.fields)

    @property
    def _evolving(self) -> list[Field]:
        return [field for field in self.fields if not field.fixed]

    @property
    def _wind(self) -> Field | None:
        return next((field for field in self._evolving if field.is_vector), None)

    @property
    def _others(self) -> list[Field]:
        """The conserved fields after the first."""
        return [field for field in self._evolving[1:] if field.conserved and field.names]

    @property
    def variables(self) -> dict[str, dict[str, str]]:
        own = {name: about for one in self._evolving for name, about in attributes_of(one).items()}
        return own | ({"vorticity": VORTICITY} if self._wind and "vorticity" not in own else {})

    def masses(self, totals: np.ndarray) -> dict[str, float]:
        return {_mass(one): float(totals[self._state.slot(one.name)]) for one in self._others}

    def with_derivatives(self, fields: np.ndarray, patch: Patch) -> np.ndarray:
        state, parts = self._state, self._state.split(list(fields))
        own = {f.name: np.array(parts[f.name]) / state.carrier_of(f, parts) for f in self._evolving}
        contents = [state.content(list(fields)), *(parts[one.name][0] for one in self._others)]
        vorticity = [curl(own[self._wind.name], patch) / self.radius] if self._wind else []
        return np.stack([*np.concatenate(list(own.values())), *contents, *vorticity])

    def contents(self, values: np.ndarray) -> dict[str, np.ndarray]:
        names = ["mass", *map(_mass, self._others)]
        return dict(zip(names, values[self._state.variables :], strict=False))

    def named(self, values: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        found = {"vorticity": values[-1]}
        for field in self._evolving:
            own = values[list(self._state.slots(field))]
            seen = eastward_and_northward(own, points) if field.is_vector else own
            found.update(zip(field.names, seen, strict=False))
        return {name: found[name] for name in self.variables}

    def densities(self, values: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        return {}


def _mass(field: Field) -> str:
    return "mass_" + field.name.removeprefix("tracer_")


@dataclass(frozen=True)
class WithDiagnostics:
    """The quantities of the dynamics, and then the physics' diagnostics as they are stored."""

    dynamics: Any
    fields: tuple[Field, ...]
    slots: tuple[tuple[int, ...], ...]  # of each, on every level

    @property
    def _own(self) -> list[int]:
        return [slot for slots in self.slots for slot in slots]

    @property
    def variables(self) -> dict[str, dict[str, str]]:
        own = {name: about for one in self.fields for name, about in attributes_of(one).items()}
        return self.dynamics.variables | own

    def masses(self, totals: np.ndarray) -> dict[str, float]:
        own = {one.name: slots[0] for one, slots in zip(self.fields, self.slots, strict=True)}
        found = self.dynamics.masses(np.delete(totals, self._own, axis=0))
        budget = (name for name in EXCHANGES if name in own and "water" in found)
        return found | {name: float(totals[own[name]]) for name in budget}

    def with_derivatives(self, fields: np.ndarray, patch: Patch) -> np.ndarray:
        values = self.dynamics.with_derivatives(np.delete(fields, self._own, axis=0), patch)
        return np.concatenate([values, fields[self._own]])

    def contents(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return self.dynamics.contents(values[: -len(self._own)])

    def named(self, values: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        first = len(values) - len(self._own)
        found = self.dynamics.named(values[:first], points)
        for field, slots in zip(self.fields, self.slots, strict=True):
            own, first = values[first : first + len(slots)], first + len(slots)
            found[field.name] = own if field.on_levels else own[0]
        return found

    def densities(self, values: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        return self.dynamics.densities(values[: -len(self._own)], points)
