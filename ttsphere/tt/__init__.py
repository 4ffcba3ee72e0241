"""Tensor trains in float64, for any number of dimensions. docs/tensor-trains.md is the guide.

Whatever chooses ranks runs eagerly, in NumPy and LAPACK. Whatever has fixed shapes also runs under
JAX's jit, vmap, shard_map and grad.
"""

from ttsphere.tt import qtt
from ttsphere.tt.conservative import round_conservative
from ttsphere.tt.decompose import from_dense
from ttsphere.tt.fixed import round_fixed
from ttsphere.tt.helmholtz import solve_helmholtz, solve_poisson
from ttsphere.tt.interpolation import ConvergenceWarning, cross, elementwise
from ttsphere.tt.operators import TTOperator, diagonal, identity, kron
from ttsphere.tt.pivots import maxvol
from ttsphere.tt.randomised import round_product, round_sum
from ttsphere.tt.stencils import from_matrix, laplacian, stencil
from ttsphere.tt.storage import from_tensorly, load, save, to_tensorly
from ttsphere.tt.train import Report, TensorTrain, full, outer

__all__ = [
    "ConvergenceWarning",
    "Report",
    "TTOperator",
    "TensorTrain",
    "cross",
    "diagonal",
    "elementwise",
    "from_dense",
    "from_matrix",
    "from_tensorly",
    "full",
    "identity",
    "kron",
    "laplacian",
    "load",
    "maxvol",
    "outer",
    "qtt",
    "round_conservative",
    "round_fixed",
    "round_product",
    "round_sum",
    "save",
    "solve_helmholtz",
    "solve_poisson",
    "stencil",
    "to_tensorly",
]
