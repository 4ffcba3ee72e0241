"""The tendency of the linear upwind schemes, as a compressed stencil over (x, variable, y)."""

from collections.abc import Sequence

import numpy as np

from ttsphere import tt
from ttsphere.planar.scheme import GHOSTS, VARIABLES
from ttsphere.planar.setup import Setup


class LinearTendency:
    """The sum over a and b of stencils[a] along x, couplings[a, b], and stencils[b] along y.

    The three stencils are the identity, the transport and the damping.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup, equation = setup, setup.scheme.equation
        transport, damping = setup.scheme.stencils()
        self.stencils = np.array([np.eye(len(damping))[len(damping) // 2], transport, damping])
        unit = np.eye(VARIABLES)

        def matrix(rows: Sequence[np.ndarray]) -> np.ndarray:
            return np.array(np.broadcast_arrays(*rows))

        self.couplings = np.zeros((3, 3, VARIABLES, VARIABLES))
        self.couplings[0, 0] = matrix(equation.rotation(list(unit)))
        self.couplings[1, 0], self.couplings[0, 1] = (
            matrix(equation.flux(list(unit), k)) for k in (0, 1)
        )
        self.couplings[2, 0] = self.couplings[0, 2] = unit
        self.operator = self._operator()
        if setup.beyond is not None:
            # What the ghost cells add to the cells near x's ends is a train with fixed outer cores.
            ghosts = setup.beyond.left.copy()
            ghosts[GHOSTS:-GHOSTS] = 0
            ghosts = tt.TensorTrain([ghosts[None], np.eye(ghosts.shape[1])[:, :, None]])
            reached = [
                (
                    tt.stencil(list(weights), ghosts.shape[0], "dirichlet").along(0, ghosts.shape)
                    @ ghosts
                ).to_dense()
                for weights in self.stencils[1:]
            ]
            self._inflow_left = np.concatenate(reached, axis=1)[None, GHOSTS:-GHOSTS]

    def _operator(self) -> tt.TTOperator:
        kinds = "periodic" if self.setup.case.periodic else "dirichlet", "periodic"
        x, y = ([tt.stencil(list(w), self.setup.n, kind) for w in self.stencils] for kind in kinds)
        row = np.arange(VARIABLES)[:, None]
        diagonals = self.couplings[:, :, row, (row + row.T) % VARIABLES].transpose(0, 2, 3, 1)
        cores = [
            np.concatenate([one.cores[0] for one in x], axis=3),
            diagonals,
            np.concatenate([one.cores[0] for one in y], axis=0),
        ]
        return tt.TTOperator(cores, [x[0].offsets[0], range(VARIABLES), y[0].offsets[0]])

    def inflow(self, now: float) -> tt.TensorTrain | None:
        """What the exact ghost cells add to the tendency."""
        if (waves := self.setup.beyond) is None:
            return None
        core = (self.couplings[1:, 0, None] @ waves.core(now)).reshape(
            -1, VARIABLES, len(waves.right)
        )
        return tt.TensorTrain([self._inflow_left, core, waves.right[:, :, None]])

    def __call__(self, state: tt.TensorTrain, now: float, atol: float, seed: int) -> tt.TensorTrain:
        inflow = self.inflow(now)
        return self.operator @ state if inflow is None else self.operator @ state + inflow
