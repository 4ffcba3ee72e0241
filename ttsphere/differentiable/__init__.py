"""Runs as JAX functions of their start and their parameters: see docs/gradients.md."""

from ttsphere.differentiable.simulator import Simulator, Trajectory
from ttsphere.equations.named import Place

__all__ = ["Place", "Simulator", "Trajectory"]
