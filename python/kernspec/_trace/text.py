"""Writes Python values and symbolic sizes as formula text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import sympy
import torch

# Marks a symbolic size in text, until the sizes that must be equal are known and each gets its name.
SYMBOL = re.compile(r"§(\w+)")

INFIX = {
    "Add": "+",
    "Mul": "*",
    "And": "and",
    "Or": "or",
    **dict.fromkeys(("Pow", "FloatPow", "PowByNatural"), "**"),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), "//"),
    **dict.fromkeys(("Mod", "PythonMod"), "%"),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), "/"),
}
TEMPLATES = {
    "ToFloat": "({} * 1.0)",
    "OpaqueUnaryFn_sqrt": "sqrt({})",
    "OpaqueUnaryFn_log2": "log2({})",
    "Abs": "abs({})",
    "Not": "(not {})",
    "Identity": "{}",
    "TruncToInt": "i64({})",
    "RoundToInt": "i64(round({}))",
    **dict.fromkeys(("FloorToInt", "floor"), "i64(floor({}))"),
    **dict.fromkeys(("CeilToInt", "ceiling"), "i64(ceil({}))"),
}


class Untranslatable(Exception):
    """Says what formulas lack. The tracer adds the operator and the user's line."""


class Formula(str):
    """Text that is a formula already, and can be an operand as it stands."""

    __slots__ = ()


def of_size(expr: Any) -> str:
    kind = type(expr).__name__
    if expr.is_Symbol:
        return f"§{expr.name}"
    if expr.is_Integer or expr.is_Float or expr in (sympy.true, sympy.false):
        return render(int(expr) if expr.is_Integer else float(expr) if expr.is_Float else bool(expr))
    if expr.is_Rational:
        return f"({expr.p} / {expr.q})"
    parts = [of_size(part) for part in expr.args]
    if operator := INFIX.get(kind) or getattr(expr, "rel_op", None):
        return "(" + f" {operator} ".join(parts) + ")"
    if kind in ("Max", "Min"):
        return "".join(f"{kind.lower()}imum({part}, " for part in parts[:-1]) + parts[-1] + ")" * (len(parts) - 1)
    if kind in TEMPLATES:
        return TEMPLATES[kind].format(*parts)
    raise Untranslatable(f"formulas cannot compute the size {expr}")


def render(value: Any) -> str:
    if isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        return of_size(value.node.expr)
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(render, value)) + "]"
    if isinstance(value, complex):
        return f"complex({value.real!r}, {value.imag!r})"
    if isinstance(value, (int, float)):
        return f"({value!r})" if str(value).startswith("-") else repr(value)
    return repr(value) if type(value) is str else str(value)


def formula(template: str, *values: Any) -> Formula:
    return Formula("(" + template.format(*map(render, values)) + ")")


def call(function: str, *values: Any, **keywords: Any) -> Formula:
    named = [f"{keyword}={render(value)}" for keyword, value in keywords.items()]
    return Formula(f"{function}({', '.join([*map(render, values), *named])})")


def named(text: str, names: Mapping[str, str]) -> str:
    """Gives each symbolic size its name, and drops the outermost brackets."""
    text, depth = SYMBOL.sub(lambda symbol: names[symbol[1]], text), 0
    for letter in text[:-1]:
        depth += (letter == "(") - (letter == ")")
        if depth == 0:
            return text
    return text[1:-1] if text.startswith("(") else text
