"""Tensor trains in float64, for any number of dimensions. docs/tensor-trains.md is the guide.

Whatever chooses ranks runs eagerly, in NumPy and LAPACK. Whatever has fixed shapes also runs under
JAX's jit, vmap, shard_map and grad.
"""

from ttsphere.tt.decompose import from_dense
from ttsphere.tt.interpolation import ConvergenceWarning, cross, elementwise
from ttsphere.tt.pivots import maxvol
from ttsphere.tt.storage import from_tensorly, load, save, to_tensorly
from ttsphere.tt.train import Report, TensorTrain, full, outer

__all__ = [
    "ConvergenceWarning",
    "Report",
    "TensorTrain",
    "cross",
    "elementwise",
    "from_dense",
    "from_tensorly",
    "full",
    "load",
    "maxvol",
    "outer",
    "save",
    "to_tensorly",
]
