"""Every public function, given arguments of the wrong kind or of extreme size."""

import inspect
import math
from contextlib import suppress

import jax
import numpy as np
import pytest

from ttsphere import tt
from ttsphere.errors import InputError
from ttsphere.tt import qtt

X = tt.outer([np.arange(1.0, 5), np.ones(4)]) + 1.0
A = tt.laplacian(X.shape)
ACCURACY = {"tol": 1e-8, "max_rank": 3}
SAMPLING = {**ACCURACY, "atol": 0.0, "hints": [[0, 0]], "start": X, "budget": 999, "seed": 0}
SAMPLING["check_samples"] = 10
GRID = {"spacing": 1.0, "boundary": "dirichlet"}
BITS = {"shape": (4, 4), "interleaved": False}
ALONG = {**BITS, "axis": 0, "boundary": "periodic"}

# A good call of each, with every argument.
CALLS = [
    (tt.TensorTrain, {"cores": X.cores, "report": X.round().report}),
    (tt.TTOperator, {"cores": A.cores, "offsets": A.offsets, "report": X.round().report}),
    (tt.cross, {"function": lambda i: i[:, 0], "shape": (4, 4), **SAMPLING}),
    (tt.elementwise, {"function": np.exp, "trains": X, **SAMPLING}),
    (tt.diagonal, {"coefficient": X}),
    (tt.from_dense, {"array": np.eye(3), **ACCURACY}),
    (tt.from_matrix, {"matrix": np.eye(3)}),
    (tt.from_tensorly, {"tensor": X.cores}),
    (tt.to_tensorly, {"train": X}),
    (tt.full, {"shape": (2, 2), "value": 1.0}),
    (tt.identity, {"shape": (2, 2)}),
    (tt.kron, {"operators": A}),
    (tt.laplacian, {"shape": (4, 4), **GRID}),
    (tt.save, {"path": "x.npz", "train": X}),
    (tt.load, {"path": "x.npz"}),
    (tt.maxvol, {"matrix": np.eye(3), "bound": 1.1}),
    (tt.outer, {"vectors": [np.ones(2)]}),
    (tt.round_conservative, {"train": X, "weights": [X], **ACCURACY}),
    (tt.round_fixed, {"train": X, "rank": 2, "tol": 0.0}),
    (tt.round_product, {"first": X, "second": X, "seed": 0, **ACCURACY}),
    (tt.round_sum, {"trains": [X, X], "weights": [1, 2], "seed": 0, **ACCURACY}),
    (tt.solve_helmholtz, {"source": X, "shift": 1.0, **GRID, **ACCURACY}),
    (tt.solve_poisson, {"source": X, **GRID, **ACCURACY}),
    (tt.stencil, {"weights": [1, -2, 1], "size": 4, "boundary": "neumann"}),
    (qtt.difference, {"kind": "second", "spacing": 1.0, **ALONG}),
    (qtt.shift, {"offset": 1, **ALONG}),
    (qtt.stencil, {"weights": {1: 1.0}, **ALONG}),
    (qtt.fold, {"field": X, "interleaved": True, **ACCURACY}),
    (qtt.unfold, {"train": qtt.fold(X), **BITS}),
    (qtt.to_bits, {"indices": [[1, 2]], **BITS}),
    (qtt.from_bits, {"bits": [[0, 1, 1, 0]], **BITS}),
    (X.evaluate, {"indices": [[1, 2]]}),
    (X.inner, {"other": X}),
    (X.sum, {"weights": [np.ones(4), None]}),
    (X.sum, {"axis": 0}),
    (X.mean, {"axis": 0}),
    (X.orthogonalise, {"centre": 0}),
    (X.round, {"atol": 0.0, **ACCURACY}),
    (X.transpose, {"axes": (1, 0), "tol": 1e-8}),
    (X.__getitem__, {"key": 0}),
    (X.__pow__, {"exponent": 2}),
    *(
        (one, {"other": 2.0})
        for one in (X.__add__, X.__sub__, X.__rsub__, X.__mul__, X.__truediv__)
    ),
    *((one, {"other": A}) for one in (A.__add__, A.__sub__, A.__matmul__)),
    (A.__mul__, {"factor": 2.0}),
    (A.__truediv__, {"divisor": 2.0}),
    (A.round, ACCURACY),
    (A.along, {"axis": 0, "shape": (4, 4, 2)}),
]
# No argument can be one of these.
NONSENSE = [object(), 1j, ["a", "b"], [[[1]], [1, 2]], {"a": 1}, {1, 2}, [A, A], np.array([1j, 2j])]
# Some can be one of these.
MISPLACED = [None, "text", True, -1, 0, 1.5, math.nan, math.inf, 10**30, [], [0.5], X, A, [X]]
MISPLACED += [np.array(2), np.ones(2), np.ones((4, 4)), np.ones((4, 4), int), slice(0.5), len]


def call(function, arguments):
    """By position up to a starred argument, which gets one value."""
    parameters, named = inspect.signature(function).parameters, dict(arguments)
    kinds = [parameter.kind for parameter in parameters.values()]
    starred = inspect.Parameter.VAR_POSITIONAL
    leading = list(parameters)[: kinds.index(starred) + 1] if starred in kinds else []
    return function(*[named.pop(name) for name in leading], **named)


def test_every_public_function_is_tried_with_every_argument():
    tried = {function: set(arguments) for function, arguments in CALLS}
    for module in (tt, qtt):
        for name in set(module.__all__) - {"qtt", "Report", "ConvergenceWarning"}:
            function = getattr(module, name)
            assert tried[function] == set(inspect.signature(function).parameters), name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("function", "good"), CALLS, ids=[f.__qualname__ for f, _ in CALLS])
def test_a_wrong_argument_gets_one_line(function, good, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tt.save("x.npz", X)
    call(function, good)
    for name in good:
        for value in NONSENSE:
            with pytest.raises(InputError, match=r"\A.*\Z"):
                call(function, {**good, name: value})
                pytest.fail(f"{name}={value!r} was accepted")
        for value in MISPLACED:
            if not (name == "function" and callable(value)):
                with suppress(InputError):  # any other error fails the test
                    call(function, {**good, name: value})


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: X / 0, "by zero"),
        (lambda: 1 / X, "elementwise"),
        (lambda: 2**X, "elementwise"),
        (lambda: X**0.5, "elementwise"),
        (lambda: X**-1, "elementwise"),
        (lambda: X**40, "2\\^31 entries"),
        (lambda: X.sum(0), "write axis="),
        (lambda: X.sum([None, None], axis=0), "not both"),
        (lambda: X.mean((0, -2)), "twice"),
        (lambda: X.mean(keepdims=True), "no keepdims"),
        (lambda: X.transpose(0), "each of the 2 modes"),
        (lambda: X.round(max_rank=True), "whole number"),
        (lambda: X[np.array([2**64 - 1], np.uint64)], "within it"),
        (lambda: X.evaluate(np.array([[2**64 - 1, 0]], np.uint64)), "outside"),
        (lambda: tt.from_dense(X), "plain numbers"),
        (lambda: np.asarray(tt.full((10,) * 30, 1.0)), "limit"),
        (lambda: tt.full((10**12,), 1.0), "at most 2\\^31"),
        (lambda: tt.TTOperator([np.ones((1, 4, 1, 1))], [[0.5]]), "whole number"),
        (lambda: tt.laplacian((4, 4), 1e-200), "spacing"),
        (lambda: tt.load(0), "name of a file"),
        (lambda: qtt.from_bits(np.ones(64, int), (2**64,)), "2\\^63"),
        (lambda: qtt.to_bits([-1], (2**64,)), "2\\^63"),
        (lambda: tt.round_sum([tt.full((2,), 1e308)] * 2), "range of float64"),
        (lambda: tt.round_fixed(tt.outer([np.full(4, 1e200)] * 2) + 1, 1), "range of float64"),
        (lambda: tt.TensorTrain((X * math.inf).cores, X.round().report), "range of float64"),
    ],
)
def test_the_cause_is_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_the_largest_indices_are_exact():
    shape, last = (2**63, 2**63), [2**63 - 1] * 2
    assert qtt.from_bits(np.ones(126, int), shape).tolist() == last
    assert qtt.to_bits(last, shape).all()
    assert qtt.to_bits([-1, -1], shape).all()
    assert qtt.to_bits([5], (2**70,)).tolist() == [0] * 67 + [1, 0, 1]


@pytest.mark.parametrize("boundary", ["periodic", "neumann", "dirichlet"])
def test_a_far_offset_does_not_overflow(boundary):
    far, near = (tt.stencil({k: 1.0}, 5, boundary) for k in (2**63 - 1, 2**63 % 10 + 9))
    np.testing.assert_array_equal(far.to_dense(), near.to_dense())


def shifted(train, power):
    """Every core times 2^power."""
    return tt.TensorTrain(np.ldexp(core, power) for core in train.cores)


def unshifted(train, power):
    """The dense values over 2^power, whichever cores hold that."""
    powers = [math.frexp(abs(core).max())[1] for core in train.cores]
    cores = [np.ldexp(core, -p) for core, p in zip(train.cores, powers, strict=True)]
    return np.ldexp(tt.TensorTrain(cores).to_dense(), sum(powers) - power)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("power", [-1000, -600, 300, 600, 1000])
@pytest.mark.parametrize(
    ("approximate", "degree"),
    [
        (lambda x: x.round(), 1),
        (lambda x: x.transpose(1, 0, 2), 1),
        (lambda x: tt.round_sum([x, x, 0 * x], [1, 2, 3]), 1),
        (lambda x: tt.round_product(x, x), 2),
        (lambda x: tt.round_conservative(x, x, 0.3), 1),
        (lambda x: tt.solve_helmholtz(x, 1.0), 1),
        (lambda x: qtt.fold(x, interleaved=True), 1),
    ],
)
def test_values_beyond_float64_are_right_or_refused(samples, error, approximate, degree, power):
    x = samples.train((2, 4, 8), 3)
    if degree * abs(power) > 1023:  # then no core can hold its share
        with pytest.raises(InputError, match="range of float64"):
            approximate(shifted(x, power))
    else:
        found = approximate(shifted(x, power))
        assert found.report.converged
        assert error(unshifted(found, 3 * degree * power), approximate(x)) < 1e-9


def test_sums_are_kept_in_a_train_whose_norm_is_near_the_end_of_float64():
    x, ones = 1.0 + tt.outer([np.linspace(0.9, 1.1, 10)] * 330), tt.full((10,) * 330, 1.0)
    assert tt.round_conservative(x, ones, max_rank=1).mean() == pytest.approx(x.mean(), rel=1e-12)


def test_cross_and_maxvol_reach_the_end_of_float64(samples, error):
    values = 1 / (1.0 + np.add.outer(np.arange(90), np.arange(90)))
    y = tt.cross(lambda i: np.ldexp(values, 1023)[tuple(i.T)], values.shape)
    assert y.report.converged
    assert error(unshifted(y, 1023), values) < 1e-8
    matrix = samples.random.uniform(-1, 1, (30, 5))
    rows, coefficients = tt.maxvol(np.ldexp(matrix, 1024))
    assert error(coefficients @ matrix[rows], matrix) < 1e-13


@pytest.mark.parametrize("rank", [1, 2])
def test_a_traced_rounding_of_nan_has_no_small_error(rank):
    with jax.enable_x64(True):
        assert np.isnan(jax.jit(lambda s: tt.round_fixed(X * s, rank)[1])(math.nan))
