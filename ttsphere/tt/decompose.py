"""From a dense array to a train."""

from typing import Any

from ttsphere.errors import InputError
from ttsphere.tt import checks, sweeps
from ttsphere.tt.factorise import normalised, single_threaded
from ttsphere.tt.train import DEFAULT_TOL, Report, TensorTrain


@single_threaded
def from_dense(array: Any, tol: float = DEFAULT_TOL, max_rank: int | None = None) -> TensorTrain:
    """A train within `tol` of the array, relative and in the Frobenius norm (TT-SVD).

    `max_rank` overrides the tolerance. The result's `report` gives the error actually made.
    """
    checks.check_accuracy(tol, max_rank)
    array = checks.finite_array(array, "the array")
    if array.ndim == 0 or array.size == 0:
        raise InputError(
            f"the array needs at least one mode and one entry, not shape {array.shape}"
        )
    rest, exponent = normalised(array.reshape(1, -1))
    budget = sweeps.ErrorBudget(float(tol), array.ndim - 1, max_rank)
    cores = []
    for size in array.shape[:-1]:
        unfolded = rest.reshape(len(rest) * size, -1)
        basis = budget.basis(unfolded)
        cores.append(basis.reshape(len(rest), size, -1))
        rest = basis.T @ unfolded
    cores.append(rest[:, :, None].copy())
    return TensorTrain(sweeps.rescaled(cores, exponent), Report.of_truncation(budget.error, tol))
