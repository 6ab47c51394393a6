"""Rules for operators that reduce, scan or sort along axes."""

from __future__ import annotations

import math
from typing import Any

from .guards import require
from .text import Formula, call, formula
from .values import Operand, Tied, rule


def reduced(function: str, x: Any, rank: int, axes: Any, keeps: bool, **keywords: Any) -> Formula:
    """PyTorch reduces every axis if none is named, and lets a scalar have axis 0."""
    if rank == 0 or axes is None or axes == []:
        return call(function, x, **keywords, **({"keepdims": True} if keeps and rank else {}))
    return call(function, x, axis=axes, **keywords, **({"keepdims": True} if keeps else {}))


def reduction(function: str) -> Any:
    return lambda result, x, axes=None, keeps=False, **_: reduced(function, x, x.ndim, axes, keeps)


for name in "sum mean prod argmax argmin all any".split():
    rule(name)(reduction(name))
rule("amax", moves=True)(reduction("max"))
rule("amin", moves=True)(reduction("min"))


def extreme(name: str) -> Any:
    def translate(result: Any, x: Operand, axis: Any = None, keeps: bool = False) -> Any:
        if isinstance(axis, Operand):
            return call(f"{name}imum", x, axis)
        value = reduced(name, x, x.ndim, axis, keeps)
        return value if axis is None else [value, reduced(f"arg{name}", x, x.ndim, axis, keeps)]

    return translate


for name in ("max", "min"):
    rule(name)(extreme(name))


def spread(function: str, with_mean: bool) -> Any:
    def translate(
        result: Any, x: Operand, axes: Any = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None
    ) -> Any:
        if isinstance(axes, bool):
            axes, unbiased = None, axes
        ddof = int(unbiased) if correction is None else correction
        # With no degrees of freedom, PyTorch warns that the result means nothing.
        require(math.prod(x.shape[axis] for axis in axes or range(x.ndim)) > math.floor(ddof))
        value = reduced(function, x, x.ndim, axes, keepdim, ddof=ddof)
        return [value, reduced("mean", x, x.ndim, axes, keepdim)] if with_mean else value

    return translate


for name in ("var", "std"):
    rule(name)(spread(name, False))
    rule(f"{name}_mean")(spread(name, True))


@rule("linalg_vector_norm norm")
def norm(result: Any, x: Operand, order: Any = 2, axes: Any = None, keeps: bool = False, **_: Any) -> Formula:
    def over(function: str, template: str) -> Formula:
        return reduced(function, formula(template, x, order), x.ndim, axes, keeps)

    if order in (2, None):
        return call("sqrt", over("sum", "square(abs({}))" if x.dtype.is_complex else "square({})"))
    plain = {
        0: ("sum", "f64({} != 0)"),
        1: ("sum", "abs({})"),
        math.inf: ("max", "abs({})"),
        -math.inf: ("min", "abs({})"),
    }
    return over(*plain[order]) if order in plain else call("pow", over("sum", "pow(abs({}), {})"), 1 / order)


@rule("logsumexp")
def logsumexp(result: Any, x: Operand, axes: Any, keeps: bool = False) -> Any:
    return call("logsumexp", x, axes, keeps) if x.ndim else x


for name in ("softmax", "log_softmax", "cumsum", "cumprod"):
    rule(f"{name} _{name}")(
        lambda result, x, axis, *_, name=name, **__: (
            call(name, x, axis) if x.ndim else formula(f"{name}({{}}[None])[0]", x)
        )
    )


def first_in_order(x: Operand, count: Any, axis: int, descending: bool, is_stable: bool) -> list[Any]:
    values, indices = (call(name, x, count, axis, descending) for name in ("topk", "argtopk"))
    return [values, indices if is_stable else Tied(indices, str(x), values, axis)]


@rule("sort")
def sort(result: Any, x: Operand, dim: int = -1, descending: bool = False, stable: bool | None = False) -> list[Any]:
    return first_in_order(x, x.shape[dim], dim, descending, bool(stable))


@rule("argsort")
def argsort(result: Any, x: Operand, *arguments: Any, **keywords: Any) -> Any:
    return sort(result, x, *arguments, **keywords)[1]


@rule("topk")
def topk(result: Any, x: Operand, count: Any, axis: int = -1, largest: bool = True, is_sorted: bool = True) -> Any:
    require(count <= x.shape[axis])
    return first_in_order(x, count, axis, largest, False) if is_sorted else NotImplemented


for name in ("fft", "ifft"):
    rule(f"fft_{name}")(
        lambda result, x, length=None, axis=-1, scaling=None, name=name: (
            call(name, x, axis) if length is None and scaling in (None, "backward") else NotImplemented
        )
    )
