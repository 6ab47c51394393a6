"""Rules for operators that work element by element."""

from __future__ import annotations

import math
from typing import Any

from .text import Formula, call, formula
from .values import Operand, is_float, number_as, rule

SAME_NAME = """
    sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tan tanh erf floor ceil trunc sigmoid silu mish hardsigmoid hardswish
    selu square sign isnan isinf atan2 fmod leaky_relu softplus xlogy angle
"""
TEMPLATES = {
    "reciprocal": "1 / {}",
    "log10": f"log({{}}) * {1 / math.log(10)!r}",
    "erfc": "1 - erf({})",
    "sinh": "(expm1({0}) - expm1(-{0})) / 2",
    "cosh": "(exp({0}) + exp(-{0})) / 2",
    "atan": "atan2({}, 1)",
    "asin": "atan2({0}, sqrt((1 - {0}) * (1 + {0})))",
    "acos": "atan2(sqrt((1 - {0}) * (1 + {0})), {0})",
    "atanh": "(log1p({0}) - log1p(-{0})) / 2",
    "asinh": "sign({0}) * log1p(abs({0}) + square({0}) / (1 + sqrt(1 + square({0}))))",
    "acosh": "log1p({0} - 1 + sqrt(({0} - 1) * ({0} + 1)))",
    "copysign": "where(atan2({1}, -1) < 0, -abs({0}), abs({0}))",
    "signbit": "atan2({}, -1) < 0",
    "fmax": "where(isnan({1}) or {0} >= {1}, {0}, {1})",
    "fmin": "where(isnan({1}) or {0} <= {1}, {0}, {1})",
    "hypot": "sqrt(square({}) + square({}))",
    "frac": "{0} - trunc({0})",
    "log_sigmoid": "logsigmoid({})",
    "isfinite": "not (isnan({0}) or isinf({0}))",
    "mul": "{} * {}",
    "true_divide": "{} / {}",
    "floor_divide": "{} // {}",
    "remainder": "{} % {}",
    "logical_not": "not {}",
    "logical_and": "{} and {}",
    "logical_or": "{} or {}",
    "logical_xor": "bool({}) != bool({})",
    "bitwise_not": "~{}",
    "bitwise_and __and__": "{} & {}",
    "bitwise_or __or__": "{} | {}",
    "bitwise_xor __xor__": "{} ^ {}",
    "bitwise_left_shift __lshift__": "{} << {}",
    "bitwise_right_shift __rshift__": "{} >> {}",
    "complex": "complex({}, {})",
    "polar": "complex({0} * cos({1}), {0} * sin({1}))",
    **{
        name: f"{{}} {sign} {{}}"
        for name, sign in zip(["eq", "ne", "lt", "le", "gt", "ge"], ["==", "!=", "<", "<=", ">", ">="])
    },
}
SELECTING = {"neg": "-{}", "maximum": "maximum({}, {})", "minimum": "minimum({}, {})", "relu": "relu({})"}

for name in SAME_NAME.split():
    rule(name)(lambda result, *operands, name=name: call(name, *operands))
for names, template in {**TEMPLATES, **SELECTING}.items():
    rule(names, names in SELECTING)(lambda result, *operands, template=template: formula(template, *operands))


def scaled(x: Any, factor: Any) -> Any:
    return x if isinstance(factor, (int, float)) and factor == 1 else formula("{} * {}", x, factor)


@rule("add")
def add(result: Any, a: Any, b: Any, alpha: Any = 1) -> Formula:
    return formula("{} + {}", a, scaled(b, alpha))


@rule("sub")
def subtract(result: Any, a: Any, b: Any, alpha: Any = 1) -> Formula:
    return formula("{} - {}", a, scaled(b, alpha))


@rule("rsub")
def subtract_from(result: Any, a: Any, b: Any, alpha: Any = 1) -> Formula:
    return subtract(result, b, a, alpha)


@rule("div")
def divide(result: Any, a: Any, b: Any, rounding_mode: str | None = None) -> Formula:
    truncating = "trunc({} / {})" if is_float(result.dtype) else "({0} - fmod({0}, {1})) // {1}"
    return formula({None: "{} / {}", "floor": "{} // {}", "trunc": truncating}[rounding_mode], a, b)


@rule("pow")
def power(result: Any, base: Any, exponent: Any) -> Formula:
    # PyTorch computes these as such, and their bounds are tighter.
    known = {0.5: "sqrt({})", -0.5: "rsqrt({})", -1: "1 / {}", 1: "{}", 3: "square({0}) * {0}"}
    if isinstance(exponent, (int, float)) and exponent in known:
        return formula(known[exponent], base)
    return call("pow", base if isinstance(base, Operand) else number_as(base, result.dtype), exponent)


@rule("abs")
def magnitude(result: Any, x: Operand) -> Formula:
    return call("abs", x)


@rule("round")
def round_to(result: Any, x: Operand, decimals: int = 0) -> Formula:
    return formula("round({0} * {1}) / {1}", x, 10.0**decimals) if decimals else call("round", x)


@rule("clamp clip clamp_min")
def clamp(result: Any, x: Operand, low: Any = None, high: Any = None) -> Formula:
    return call("clip", x, low, high)


@rule("clamp_max")
def clamp_from_above(result: Any, x: Operand, high: Any) -> Formula:
    return call("minimum", x, high)


@rule("hardtanh")
def hardtanh(result: Any, x: Operand, low: Any = -1, high: Any = 1) -> Formula:
    return call("clip", x, low, high)


@rule("gelu")
def gelu(result: Any, x: Operand, approximate: str = "none") -> Formula:
    return call("gelu", x, approximate)


@rule("elu")
def elu(result: Any, x: Operand, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Any:
    return scaled(call("elu", x, alpha), scale) if input_scale == 1 else NotImplemented


@rule("celu")
def celu(result: Any, x: Operand, alpha: Any = 1.0) -> Formula:
    return formula("elu({0} / {1}) * {1}", x, alpha)


@rule("where")
def where(result: Any, condition: Operand, *branches: Any) -> Any:
    return call("where", condition, *branches) if branches else NotImplemented


@rule("masked_fill")
def masked_fill(result: Any, x: Operand, mask: Operand, value: Any) -> Formula:
    return call("where", mask, number_as(value, result.dtype), x)


@rule("lerp")
def lerp(result: Any, start: Operand, end: Operand, weight: Any) -> Formula:
    # Kernels may start from either end, so the bound has the terms of both.
    return formula("{0} + {2} * {1} - {2} * {0} + ({1} - {1})", start, end, weight)


@rule("conj _conj conj_physical", moves=True)
def conjugate(result: Any, x: Operand) -> Formula:
    return call("conj", x)


@rule("view_as_real", moves=True)
def as_pairs(result: Any, x: Operand) -> Formula:
    return formula("stack([real({0}), imag({0})], -1)", x)


@rule("view_as_complex", moves=True)
def from_pairs(result: Any, x: Operand) -> Formula:
    return formula("complex({0}[..., 0], {0}[..., 1])", x)
