"""How a run lies on its devices: what a step needs to know while it is being traced."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from ttsphere.native.kernel import cores
from ttsphere.parallel.exchange import Schedule, schedule
from ttsphere.parallel.mesh import BY_TILE, EVERYWHERE, distribute
from ttsphere.scheme.fluxes.stencil import Stencil
from ttsphere.scheme.fluxes.volumes import Volumes
from ttsphere.scheme.problem import Discretisation
from ttsphere.scheme.sides import halo


@dataclass(frozen=True)
class Layout:
    stencil: Stencil
    discretisation: Discretisation
    links: Schedule | None = None  # where the tiles are not the grid's own, in their usual places
    is_partial: bool = False  # whether they cover only a part of the sphere
    coarsening: int = 1  # how many times wider their cells are than those of the run's own grid

    @property
    def plan(self) -> Schedule:
        setup = self.discretisation
        return self.links or schedule(setup.grid.tiles_per_edge, setup.mesh.size)

    @property
    def threads(self) -> int:
        """For each device's compiled kernels; 0 where the step runs in plain JAX."""
        setup = self.discretisation
        return -(-cores() // len(setup.mesh.local_devices)) if setup.tuned else 0

    @property
    def dynamics(self) -> "Layout":
        """For the equation without its physics."""
        return replace(self, stencil=replace(self.stencil, equation=self.stencil.equation.dynamics))

    @property
    def linear(self) -> "Layout":
        """For the halo of a wind that varies."""
        stencil = replace(self.stencil, reconstruction=self.stencil.reconstruction.linear)
        return replace(self, stencil=stencil)

    @jax.named_scope("halo")
    def exchange(self, strips: jax.Array, weights: jax.Array) -> jax.Array:
        tiled = self.discretisation.grid.tiles_per_edge > 1
        if isinstance(method := self.stencil.method, Volumes):
            return halo.exchange(strips, weights, self.plan, tiled, method)
        return halo.ghost_lines(strips, weights, self.plan, tiled, self.threads)

    def place(self, tree: Any) -> Any:
        """Put host arrays on the mesh, floats in the run's precision."""

        def one(value: Any) -> jax.Array:
            array = np.asarray(value)
            if array.dtype.kind == "f":
                array = array.astype(self.discretisation.precision, copy=False)
            return distribute(array, self.discretisation.mesh)

        return jax.tree.map(one, tree)

    def sharded(self, function: Callable[..., Any], arguments: tuple, results: Any) -> Callable:
        """`function` on each device's tiles. The examples tell scalars from arrays by tile."""
        inputs, outputs = jax.tree.map(
            lambda leaf: BY_TILE if np.ndim(leaf) else EVERYWHERE, (arguments, results)
        )
        mesh = self.discretisation.mesh
        return jax.shard_map(
            function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False
        )
