"""Evaluates the formulas that give a spec's domain: shapes, conditions, ranges and `prepare`.

These formulas are valid Python with NumPy semantics. A bug here could change the inputs, but not make outputs agree.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .dtypes import Array, limits, rounded


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Cast(str):
    """`T`, which is both a dtype's name and the cast to it."""

    def __call__(self, values: Any) -> Array:
        return rounded(values, self)


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis=None, keepdims=False, **rest: function(
        x, axis=tuple(axis) if isinstance(axis, list) else axis, keepdims=keepdims, **rest
    )


def reduction_or_scalar(function: Callable[..., Any]) -> Callable[..., Any]:
    """`min` and `max` reduce a tensor, but on scalars they compare their arguments, as Python's do."""
    return lambda x, *rest, **named: reduction(function)(x, *rest, **named) if np.ndim(x) else function([x, *rest])


FUNCTIONS = {
    **vars(np),
    **{function.__name__: reduction(function) for function in (np.sum, np.mean, np.any, np.all)},
    "min": reduction_or_scalar(np.min),
    "max": reduction_or_scalar(np.max),
    "var": lambda x, axis=None, ddof=0, keepdims=False: reduction(np.var)(x, axis, keepdims, ddof=ddof),
    "argsort": lambda x, axis=-1: np.argsort(x, axis, kind="stable"),
    "log_softmax": lambda x: x - np.logaddexp.reduce(x, axis=-1, keepdims=True),
    "complex": lambda real, imag=0: real + 1j * imag,
    "numel": np.size,
    "popcount": lambda x: int(x).bit_count(),
    "largest": lambda dtype: float(limits(dtype).max),
    "tiny": lambda dtype: float(limits(dtype).tiny),
}


class Scope(dict[str, Any]):
    """Values by name. A derived dim or a `[let]` is evaluated when a formula needs it."""

    def __init__(self, values: Mapping[str, Any], formulas: Mapping[str, str]) -> None:
        super().__init__(values)
        self.formulas = formulas

    def __missing__(self, name: str) -> Any:
        return self.evaluate(self.formulas[name])

    def evaluate(self, formula: Any) -> Any:
        # `where` evaluates both branches, so the unused one may overflow or divide by zero.
        with np.errstate(all="ignore"):
            return eval(formula, FUNCTIONS, self) if isinstance(formula, str) else formula

    def evaluate_each(self, formulas: Any) -> list[Any]:
        return [np.asarray(self.evaluate(formula)).item() for formula in listed(formulas)]
