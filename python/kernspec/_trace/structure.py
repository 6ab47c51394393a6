"""Rules for operators that create, convert, reshape and cut tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from .._dtypes import name_of
from .guards import require
from .text import Formula, call, formula, render
from .values import Operand, is_float, number_as, rule, unsupported


def along(x: Any, axis: int, index: str) -> Formula:
    return Formula(f"{x}[{':, ' * axis}{index}]")


def narrowed(x: Any, axis: int, start: Any, length: Any) -> Formula:
    return along(x, axis, f"{render(start)}:{render(start + length)}")


@rule("alias clone contiguous lift_fresh lift_fresh_copy resolve_conj resolve_neg positive", moves=True)
def same(result: Any, x: Operand, **_: Any) -> Any:
    return x


@rule("detach", moves=True)
def detach(result: Any, x: Operand) -> Any:
    return call("detach", x) if is_float(x.dtype) else x


def converted(x: Any, dtype: torch.dtype) -> Any:
    """A cast to 16 bits or more only says that a kernel may round. One to 8 bits is part of the operation."""
    if not isinstance(x, Operand):
        return number_as(x, dtype)
    if x.dtype == dtype or is_float(x.dtype) and dtype.is_floating_point and dtype.itemsize > 1:
        return call("real", x) if x.dtype.is_complex and not dtype.is_complex else x
    is_wide = dtype.is_floating_point and dtype.itemsize > 1
    return call("f64" if is_wide else "complex" if dtype.is_complex else name_of(dtype), x)


@rule("to _to_copy type_as")
def convert(result: Any, x: Operand, *_: Any, **__: Any) -> Any:
    return converted(x, result.dtype)


@rule("copy fill")
def copy(result: Any, target: Operand, source: Any, non_blocking: bool = False) -> Formula:
    return call("broadcast_to", converted(source, target.dtype), target.shape)


def filled(result: Any, value: Any) -> Formula:
    return call("broadcast_to", number_as(value, result.dtype), result.shape)


for names, value in {"empty zeros": 0, "ones": 1}.items():
    variants = " ".join(f"{name} {name}_like new_{name}" for name in names.split())
    rule(variants, moves=True)(lambda result, *_, value=value, **__: filled(result, value))
rule("zero empty_strided empty_permuted", moves=True)(lambda result, *_, **__: filled(result, 0))
rule("full full_like new_full scalar_tensor")(lambda result, *arguments, **_: filled(result, arguments[-1]))


@rule("arange")
def arange(result: Any, *limits: Any, **_: Any) -> Any:
    return number_as(call("arange", *limits), result.dtype)


@rule("eye", moves=True)
def eye(result: Any, *_: Any, **__: Any) -> Formula:
    diagonal = formula("arange({})[:, None] == arange({})", *result.shape)
    return call("where", diagonal, number_as(1, result.dtype), number_as(0, result.dtype))


@rule("reshape _unsafe_view flatten unflatten unsqueeze view_as reshape_as ravel", moves=True)
def reshape(result: Any, x: Operand, *_: Any) -> Formula:
    return call("reshape", x, result.shape)


@rule("squeeze", moves=True)
def squeeze(result: Any, x: Operand, axes: Any = None) -> Formula:
    for axis in range(x.ndim) if axes is None or not x.ndim else axes if isinstance(axes, list) else [axes]:
        require(x.shape[axis] != 1)
    return reshape(result, x)


@rule("view", moves=True)
def view(result: Any, x: Operand, _: Any) -> Formula:
    return reshape(result, x) if result.dtype == x.dtype else reinterpreted(x, result)


def reinterpreted(x: Operand, result: Any) -> Formula:
    old, new = 8 * x.dtype.itemsize, 8 * result.dtype.itemsize
    if x.dtype.is_complex or result.dtype.is_complex:
        raise unsupported("bit cast of complex numbers")
    bits: Any = call("to_bits", x, name_of(x.dtype)) if is_float(x.dtype) else call("i64", x)
    if new < old:
        bits = formula("reshape({}[..., None] >> arange(0, {}, {}), {})", bits, old, new, result.shape)
    elif new > old:
        parts = call("reshape", formula("{} & {}", bits, 2**old - 1), [*result.shape, new // old])
        bits = formula("sum({} << arange(0, {}, {}), -1)", parts, new, old)
    return (
        call("from_bits", bits, name_of(result.dtype)) if is_float(result.dtype) else call(name_of(result.dtype), bits)
    )


@rule("expand expand_as broadcast_to", moves=True)
def expand(result: Any, x: Operand, *_: Any, **__: Any) -> Formula:
    return call("broadcast_to", x, result.shape)


@rule("permute", moves=True)
def permute(result: Any, x: Any, axes: Sequence[int]) -> Formula:
    return call("transpose", x, [axis % len(axes) for axis in axes])


def swapped(x: Any, rank: int, first: int, second: int) -> Formula:
    axes = list(range(rank))
    if rank:
        axes[first], axes[second] = axes[second], axes[first]
    return call("transpose", x, axes)


@rule("transpose t", moves=True)
def transpose(result: Any, x: Operand, first: int = 0, second: int = -1) -> Formula:
    return swapped(x, x.ndim, first, second)


@rule("slice", moves=True)
def slice_of(result: Any, x: Operand, axis: int = 0, start: Any = None, stop: Any = None, step: Any = 1) -> Formula:
    is_open = isinstance(stop, int) and stop >= 2**62
    ends = [start, None if is_open else stop]
    # The result's size is another formula where an end is out of bounds.
    for end in ends:
        if end is not None and (isinstance(end, torch.SymInt) or end != 0):
            require((end if end >= 0 else -end) <= x.shape[axis])
    return along(x, axis % x.ndim, ":".join("" if part is None else render(part) for part in [*ends, step]))


@rule("select", moves=True)
def select(result: Any, x: Operand, axis: int, index: Any) -> Formula:
    require((index + 1 if index >= 0 else -index) <= x.shape[axis])
    return along(x, axis % x.ndim, render(index))


def pieces(results: Sequence[Any], x: Operand, axis: int) -> list[Formula]:
    lengths = [result.shape[axis] for result in results]
    starts = itertools.accumulate(lengths, initial=0)
    return [narrowed(x, axis % x.ndim, start, length) for start, length in zip(starts, lengths)]


rule("chunk unsafe_chunk split unsafe_split split_with_sizes unsafe_split_with_sizes", moves=True)(
    lambda results, x, _, axis=0: pieces(results, x, axis)
)


@rule("unbind", moves=True)
def unbind(results: Sequence[Any], x: Operand, axis: int = 0) -> list[Formula]:
    return [along(x, axis % x.ndim, str(index)) for index in range(len(results))]


@rule("cat", moves=True)
def concatenate(result: Any, parts: Sequence[Operand], axis: int = 0) -> Formula:
    # PyTorch skips an empty vector, whatever the rank of the others.
    return call("concatenate", [part for part in parts if part.ndim == result.ndim], axis)


@rule("stack", moves=True)
def stack(result: Any, parts: Sequence[Operand], axis: int = 0) -> Formula:
    return call("stack", parts, axis)


@rule("flip", moves=True)
def flip(result: Any, x: Operand, axes: Sequence[int]) -> Any:
    return call("flip", x, axes) if x.ndim and axes else x


@rule("roll", moves=True)
def roll(result: Any, x: Any, shifts: Sequence[Any], axes: Sequence[int] = ()) -> Any:
    for shift, axis in itertools.zip_longest(shifts, axes):
        x = call("roll", x, shift, axis)
    return x


@rule("repeat", moves=True)
def tile(result: Any, x: Operand, counts: Sequence[Any]) -> Formula:
    lengths = [1] * (len(counts) - x.ndim) + list(x.shape)
    spaced = call("reshape", x, [size for length in lengths for size in (1, length)])
    return call(
        "reshape", call("broadcast_to", spaced, [size for pair in zip(counts, lengths) for size in pair]), result.shape
    )


@rule("repeat_interleave", moves=True)
def repeat_each(result: Any, x: Operand, count: Any = None, axis: int | None = None, **_: Any) -> Formula:
    if count is None or isinstance(count, Operand):
        raise unsupported("shapes that depend on data")
    return call("repeat", x, count, axis)


@rule("pad", moves=True)
def pad(result: Any, x: Operand, widths: Sequence[Any], mode: str = "constant", value: Any = None) -> Formula:
    sides, inner = [[0, 0] for _ in x.shape], Formula(x)
    for axis, before, after in zip(reversed(range(x.ndim)), widths[::2], widths[1::2]):
        sides[axis] = [max(width, 0) for width in (before, after)]
        if before < 0 or after < 0:
            if mode != "constant":
                raise unsupported("negative padding but in the constant mode")
            inner = narrowed(inner, axis, sides[axis][0] - before, result.shape[axis] - sum(sides[axis]))
        for width in sides[axis] if mode in ("reflect", "circular") else ():
            require(width + (mode == "reflect") <= x.shape[axis])
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return call("pad", inner, sides, mode, number_as(value or 0, x.dtype))


rule("constant_pad_nd", moves=True)(lambda result, x, widths, value=0: pad(result, x, widths, "constant", value))


@rule("unfold", moves=True)
def windows(result: Any, x: Operand, axis: int, size: int, step: int) -> Formula:
    axis %= x.ndim
    taken = call("take", x, formula("arange({})[:, None] * {} + arange({})", result.shape[axis], step, size), axis)
    return call("transpose", taken, [*range(axis + 1), *range(axis + 2, x.ndim + 1), axis + 1])


@rule("diagonal", moves=True)
def diagonal(result: Any, x: Operand, offset: int = 0, first: int = 0, second: int = 1) -> Formula:
    first, second = first % x.ndim, second % x.ndim
    rows, columns, others = (
        x.shape[first],
        x.shape[second],
        [axis for axis in range(x.ndim) if axis not in (first, second)],
    )
    require(rows - max(-offset, 0) <= columns - max(offset, 0))
    planes = call("reshape", call("transpose", x, [*others, first, second]), [*result.shape[:-1], -1])
    start = offset if offset >= 0 else -offset * columns
    return call("take", planes, formula("arange({}) * {} + {}", result.shape[-1], columns + 1, start), -1)


for name in ("tril", "triu"):
    rule(name, moves=True)(lambda result, x, diagonal=0, name=name: call(name, x, diagonal))
