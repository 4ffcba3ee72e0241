"""Restoring the little mass that is lost between levels, or when blocks are formed into cells."""

import numpy as np

from ttsphere.equations.equation import Equation
from ttsphere.tt_solver.blocks.composite import Composite


def restoring_shares(equation: Equation, fields: Composite, missing: np.ndarray) -> np.ndarray:
    """The share of its magnitude that each variable must gain in every cell.

    `missing` is what each lacks of its sum, in the units of `fields.totals`.
    """
    scales = np.array(equation.scales[: fields.fields])
    missing, sizes = scales * missing, scales * fields.mapped(abs).totals
    shares = np.zeros(fields.fields)
    for weights, slots in equation.invariants:
        own = np.isin(np.arange(fields.fields), slots)
        shares[own] = weights @ (missing - shares * sizes) / (weights @ (own * sizes) or np.inf)
    return shares
