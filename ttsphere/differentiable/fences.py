"""Optimisation barriers round the fluxes, for gradients on the CPU.

Without them XLA repeats a flux's adjoint for every cell that the flux reads. XLA drops them too
early unless it has the flag in docs/gradients.md, and they then change nothing.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax

from ttsphere.equations.base import Edge, Equation, Values
from ttsphere.scheme.stencil import Stencil


def _fenced(values: Values) -> Values:
    return [jax.lax.optimization_barrier(value) for value in values]


@dataclass(frozen=True)
class _Fluxes:
    equation: Equation

    def __getattr__(self, name: str) -> Any:
        return getattr(self.equation, name)

    def edge_flux(self, left: Values, right: Values, edge: Edge, coefficients: Values) -> Values:
        return _fenced(self.equation.edge_flux(_fenced(left), _fenced(right), edge, coefficients))


class FencedStencil(Stencil):
    def at_edge(self, *arguments: Any) -> Values:  # type: ignore[override]
        inner = replace(self, equation=_Fluxes(self.equation))  # type: ignore[arg-type]
        return Stencil.at_edge(inner, *arguments)
