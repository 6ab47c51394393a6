"""Rules for operators that reduce, scan or sort along axes."""

from __future__ import annotations

import math
from typing import Any

import torch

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


for name in ["sum", "mean", "prod", "argmax", "argmin", "all", "any"]:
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


def prefixes(x: Operand, axis: int, padding: Any) -> Formula:
    """A new last axis, with each element's predecessors along `axis`."""
    axis, length = axis % x.ndim, x.shape[axis]
    rows = call("transpose", formula("{}[..., None]", x), [*range(axis), x.ndim, *range(axis + 1, x.ndim), axis])
    is_earlier = call(
        "reshape", formula("arange({0}) <= arange({0})[:, None]", length), [length, *[1] * (x.ndim - axis - 1), length]
    )
    return call("where", is_earlier, rows, padding)


def running(name: str, padding: float) -> Any:
    def translate(result: Any, x: Operand, axis: int) -> Any:
        if not x.ndim:
            return NotImplemented
        limits = None if x.dtype.is_floating_point else torch.iinfo(torch.int32 if x.dtype == torch.bool else x.dtype)
        value = call(
            name, prefixes(x, axis, padding if limits is None else limits.max if padding > 0 else -limits.max), -1
        )
        return value if name == "logsumexp" else [value, None]

    return translate


rule("cummax")(running("max", -math.inf))
rule("cummin")(running("min", math.inf))
rule("logcumsumexp")(running("logsumexp", -math.inf))


@rule("kthvalue")
def kth_smallest(result: Any, x: Operand, k: Any, axis: int = -1, keeps: bool = False) -> Any:
    if not x.ndim:
        return NotImplemented
    require(k <= x.shape[axis])
    return [call("reshape", call("take", call("sort", x, axis), k - 1, axis), result[0].shape), None]


@rule("cdist")
def distances(result: Any, a: Operand, b: Operand, order: float = 2.0, mode: Any = None) -> Formula:
    gaps = Operand(formula("{}[..., None, :] - {}[..., None, :, :]", a, b), [*result.shape, a.shape[-1]], a.dtype)
    require(a.shape[-1] == b.shape[-1])
    return norm(result, gaps, order, -1)


def first_in_order(x: Operand, count: Any, axis: int, descending: bool, is_stable: bool) -> list[Any]:
    if not x.ndim:
        return [x, 0]
    values, indices = (call(name, x, count, axis, descending) for name in ("topk", "argtopk"))
    return [values, indices if is_stable else Tied(indices, str(x), values, axis)]


@rule("sort")
def sort(result: Any, x: Operand, dim: int = -1, descending: bool = False, stable: bool | None = False) -> list[Any]:
    return first_in_order(x, x.shape[dim] if x.ndim else 1, dim, descending, bool(stable))


@rule("argsort")
def argsort(result: Any, x: Operand, *arguments: Any, **keywords: Any) -> Any:
    return sort(result, x, *arguments, **keywords)[1]


@rule("topk")
def topk(result: Any, x: Operand, count: Any, axis: int = -1, largest: bool = True, is_sorted: bool = True) -> Any:
    require(not x.ndim or count <= x.shape[axis])
    return first_in_order(x, count, axis, largest, False) if is_sorted else NotImplemented


for name in ("fft", "ifft"):
    rule(f"fft_{name}")(
        lambda result, x, length=None, axis=-1, scaling=None, name=name: (
            call(name, x, axis) if length is None and scaling in (None, "backward") else NotImplemented
        )
    )
