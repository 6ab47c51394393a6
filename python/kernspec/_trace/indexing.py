"""Rules for operators that read or write at the indices in a tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from .guards import require
from .structure import converted, narrowed
from .text import Formula, call, formula
from .values import Operand, flat, number_as, overwritten, positions, rule, unsupported


@rule("embedding", moves=True)
def embedding(result: Any, table: Operand, ids: Operand, padding_index: int = -1, *_: Any) -> Formula:
    ids.indexes(table.shape[0])
    rows = call("take", table, ids, 0)
    is_padding = formula("({} == {})[..., None]", ids, padding_index)
    return call("where", is_padding, call("detach", rows), rows) if padding_index >= 0 else rows


@rule("index_select", moves=True)
def index_select(result: Any, x: Operand, axis: int, index: Operand) -> Formula:
    index.indexes(x.shape[axis])
    return call("take", x, flat(index), axis)


def cut_to(x: Any, shape: Sequence[Any], wanted: Sequence[Any], but: int | None = None) -> Any:
    """The corner of `x` that has the `wanted` lengths. Equal lengths are taken to be equal in every case."""
    for axis, (length, part) in enumerate(zip(shape, wanted)):
        if axis != but and length != part:
            require(part <= length)
            x = narrowed(x, axis, 0, part)
    return x


@rule("gather", moves=True)
def gather(result: Any, x: Operand, axis: int, index: Operand, **_: Any) -> Formula:
    index.indexes(x.shape[axis])
    return call("take_along_axis", cut_to(x, x.shape, index.shape, axis % x.ndim), index, axis)


@rule("take", moves=True)
def take(result: Any, x: Operand, index: Operand) -> Formula:
    index.indexes(x.count)
    return call("take", x, index)


def indexed(x: Any, shape: Sequence[Any], indices: Sequence[Operand | None], distinct: bool = False) -> Formula:
    """NumPy's advanced indexing."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise unsupported("shapes that depend on data: use `torch.where` in place of a mask as an index")
    for axis, index in given.items():
        index.indexes(shape[axis], distinct_along=range(index.ndim) if distinct and len(given) == 1 else None)
    axes = list(given)
    if len(axes) == 1:
        return call("take", x, given[axes[0]], axes[0])
    place: Any = 0
    for axis, index in given.items():
        place = formula("{0} * {1} + {2} + ({2} < 0) * {1}", place, shape[axis], index)
    # Indexed axes that are apart go to the front.
    before = list(range(axes[0])) if axes[-1] - axes[0] < len(axes) else []
    after = [axis for axis in range(len(shape)) if axis not in before + axes]
    merged = [
        *(shape[axis] for axis in before),
        math.prod(shape[axis] for axis in axes),
        *(shape[axis] for axis in after),
    ]
    return call("take", call("reshape", call("transpose", x, before + axes + after), merged), place, len(before))


@rule("index _unsafe_index", moves=True)
def index(result: Any, x: Operand, indices: Sequence[Operand | None]) -> Formula:
    return indexed(x, x.shape, indices)


def shape_at(x: Operand, indices: Sequence[Operand | None]) -> Any:
    stand_ins = [None if index is None else torch.empty(index.shape, dtype=index.dtype) for index in indices]
    return torch.ops.aten.index(torch.empty(x.shape), stand_ins).shape


@rule("index_put _unsafe_index_put")
def index_put(
    result: Any, x: Operand, indices: Sequence[Operand | None], values: Operand, adds: bool = False
) -> Formula:
    *leading, mask = indices
    if mask is not None and mask.dtype == torch.bool and not any(leading) and values.ndim == 0:
        spread = call("reshape", mask, [*mask.shape, *[1] * (x.ndim - len(leading) - mask.ndim)])
        return call("where", spread, formula("{} + {}", x, values) if adds else converted(values, x.dtype), x)
    places = indexed(positions(x.shape), x.shape, indices, distinct=not adds and values.ndim > 0)
    shape = shape_at(x, indices)
    torch.broadcast_shapes(values.shape, shape)
    if not adds:
        return overwritten(x, places, shape, values)
    return call(
        "reshape", call("scatter_add", flat(x), 0, flat(places), flat(call("broadcast_to", values, shape))), x.shape
    )


@rule("index_fill")
def index_fill(result: Any, x: Operand, axis: int, index: Operand, value: Any) -> Formula:
    indices = [*[None] * (axis % x.ndim), index]
    return overwritten(
        x, indexed(positions(x.shape), x.shape, indices), shape_at(x, indices), converted(value, x.dtype)
    )


@rule("scatter_add")
def scatter_add(result: Any, x: Operand, axis: int, index: Operand, terms: Operand) -> Formula:
    index.indexes(x.shape[axis])
    cut_to(x, x.shape, index.shape, axis % x.ndim)
    return call("scatter_add", x, axis, index, cut_to(terms, terms.shape, index.shape))


@rule("scatter")
def scatter(result: Any, x: Operand, axis: int, index: Operand, values: Any, reduce: str | None = None) -> Formula:
    if reduce is not None:
        raise unsupported(f"scatter with `reduce={reduce!r}`")
    is_tensor = isinstance(values, Operand)
    index.indexes(x.shape[axis], distinct_along=[axis % x.ndim] if is_tensor else None)
    places = call("take_along_axis", cut_to(positions(x.shape), x.shape, index.shape, axis % x.ndim), index, axis)
    values = Operand(str(cut_to(values, values.shape, index.shape)), index.shape, x.dtype) if is_tensor else values
    return overwritten(x, places, index.shape, values if is_tensor else number_as(values, x.dtype))


@rule("scatter_reduce")
def scatter_reduce(
    result: Any, x: Operand, axis: int, index: Operand, terms: Operand, how: str, include_self: bool = True
) -> Formula:
    if how not in ("sum", "mean"):
        raise unsupported(f"scatter that takes the {how}")
    counts = call("scatter_add", call("zeros", x.shape), axis, index, 1)
    start = replace(x, text=x.text if include_self else call("where", formula("{} > 0", counts), 0, x))
    sums = scatter_add(result, start, axis, index, terms)
    divide = "{} / {}" if x.dtype.is_floating_point else "{} // {}"
    return sums if how == "sum" else formula(divide, sums, formula("maximum({} + {}, 1)", counts, int(include_self)))


@rule("isin")
def is_among(result: Any, x: Any, known: Any, invert: bool = False, **_: Any) -> Formula:
    return formula("any({}[..., None] == {}, -1) != {}", x, flat(known), invert)


@rule("one_hot")
def one_hot(result: Any, x: Operand, classes: Any = -1) -> Formula:
    x.indexes(classes)
    return call("one_hot", x, classes)
