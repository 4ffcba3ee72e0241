"""Runs a pointwise JAX function on a kernel's vectors, by translating what JAX traced."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from ttsphere.native.builder import F64, HAS_AVX512, I1, I8, LANES, MASK, VECTOR, Code, Raw

_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")
_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_INTRINSICS = {
    "abs": "fabs",
    "sqrt": "sqrt",
    "exp": "exp",
    "log": "log",
    "sin": "sin",
    "cos": "cos",
}


def pointwise(code: Code, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, where the arguments and the result are pytrees of vectors."""
    vectors, structure = jax.tree.flatten(arguments)
    scalars = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct((), np.float64)] * len(vectors))
    with jax.enable_x64(True):
        traced, shape = jax.make_jaxpr(function, return_shape=True)(*scalars)
    return jax.tree.unflatten(jax.tree.structure(shape), _translate(code, traced, vectors))


def _constant(value: Any) -> Raw:
    if np.asarray(value).dtype == bool:
        return MASK([I1(bool(value))] * LANES)
    return VECTOR([F64(float(value))] * LANES)


def _translate(code: Code, traced: Any, inputs: Sequence[Raw]) -> list[Raw]:
    program = traced.jaxpr
    known = dict(zip(program.invars, inputs, strict=True))
    known.update(zip(program.constvars, map(_constant, traced.consts), strict=True))

    def read(atom: Any) -> Raw:
        return _constant(atom.val) if isinstance(atom, Literal) else known[atom]

    for equation in program.eqns:
        operands = [read(atom) for atom in equation.invars]
        if equation.primitive.name in _CALLS:
            inner = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            results = _translate(code, inner, operands)
        else:
            results = [_emit(code, equation.primitive.name, operands, equation.params)]
        known.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in program.outvars]


def _inverse_root(code: Code, x: Raw) -> Raw:
    """With AVX-512, by refining a 14-bit estimate: the divider would hold up everything else."""
    builder = code.ir
    if not HAS_AVX512:
        return builder.fdiv(_constant(1.0), _emit(code, "sqrt", [x], {}))
    guess = code.call("llvm.x86.avx512.rsqrt14.pd.512", VECTOR, x, VECTOR(None), I8(-1))
    miss = code.multiply_add(builder.fneg(builder.fmul(x, guess)), guess, _constant(1.0))
    series = code.multiply_add(miss, _constant(5 / 16), _constant(3 / 8))  # of (1 - miss)^(-1/2)
    series = code.multiply_add(miss, series, _constant(1 / 2))
    return code.multiply_add(builder.fmul(guess, miss), series, guess)


def _emit(code: Code, name: str, operands: list[Raw], options: dict[str, Any]) -> Raw:
    builder = code.ir
    if name in _ARITHMETIC:
        return getattr(builder, _ARITHMETIC[name])(*operands, flags=["contract", "nsz"])
    if name in _COMPARISONS:
        return builder.fcmp_ordered(_COMPARISONS[name], *operands)
    if name == "rsqrt":
        return _inverse_root(code, operands[0])
    if name in _INTRINSICS:
        return code.call(f"llvm.{_INTRINSICS[name]}.v{LANES}f64", VECTOR, *operands)
    if name in ("max", "min"):
        first_wins = builder.fcmp_ordered(">" if name == "max" else "<", *operands)
        return builder.select(first_wins, *operands)
    if name == "select_n":
        condition, no, yes = operands
        return builder.select(condition, yes, no)
    if name == "convert_element_type" and options["new_dtype"] == np.float64:
        return builder.uitofp(operands[0], VECTOR) if operands[0].type == MASK else operands[0]
    if name in ("integer_pow", "square"):
        exponent, power = options.get("y", 2), _constant(1.0)
        for _ in range(abs(exponent)):
            power = builder.fmul(power, operands[0])
        return power if exponent >= 0 else builder.fdiv(_constant(1.0), power)
    raise NotImplementedError(f"the CPU kernels cannot compile the JAX operation '{name}'")
