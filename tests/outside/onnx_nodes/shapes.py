"""Operators that move elements."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from ..dtypes import Array
from .node import Case, Inexpressible, Node, adapts, around, need


def need_nonnegative(indices: Array) -> None:
    need(indices.min() >= 0, "a negative index")


@adapts("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def reshape(node: Node) -> Iterator[Case]:
    x = around(node.inputs[0], 1)
    yield Case("shape.reshape", x=x, y=node.outputs[0].reshape(-1, x.shape[2]))


@adapts("Transpose")
def transpose(node: Node) -> Iterator[Case]:
    (x,), (y,) = node.inputs, node.outputs
    axes = list(range(x.ndim))
    order = node.get("perm", axes[::-1])
    for first, second in combinations_with_replacement(axes, 2):
        if order == axes[:first] + axes[second:] + axes[first:second]:
            batch, rows = int(np.prod(x.shape[:first])), int(np.prod(x.shape[first:second]))
            yield Case("shape.transpose", x=x.reshape(batch, rows, -1), y=y.reshape(batch, -1, rows))
            return
    need(order == [1, 0, 2], "a permutation other than a swap of two runs of axes")
    yield Case("shape.merge_heads", x=x[None], y=y.reshape(1, len(y), -1))
    yield Case("shape.view_as_heads", x=x.reshape(1, len(x), -1), heads=len(y), head_dim=x.shape[2], y=y[None])


@adapts("Concat")
def concat(node: Node) -> Iterator[Case]:
    a, b, y = (around(x, node.get("axis")) for x in (*node.inputs, *node.outputs))
    yield Case("shape.concat", a=a, b=b, y=y)


@adapts("Split")
def split(node: Node) -> Iterator[Case]:
    x, a, *rest = (around(x, node.get("axis", 0)) for x in (node.inputs[0], *node.outputs))
    b = np.concatenate(rest, 1)
    yield Case("shape.split", x=x, a_len=a.shape[1], b_len=b.shape[1], a=a, b=b)


@adapts("Slice")
def cut(node: Node) -> Iterator[Case]:
    (x, starts, stops), (y,) = node.inputs[:3], node.outputs
    axes, steps = node.optional(3, np.arange(len(starts))), node.optional(4, np.ones_like(starts))
    cuts = zip(axes.tolist(), starts.tolist(), stops.tolist(), steps.tolist())
    (axis, start, stop, step), *others = (each for each in cuts if each[1:] != (0, x.shape[each[0]], 1))
    need(not others, "a slice along several axes")
    yield Case("shape.slice", x=around(x, axis), start=start, stop=stop, step=step, y=around(y, axis))


@adapts("Resize", "Upsample")
def resize(node: Node) -> Iterator[Case]:
    x, y = node.inputs[0], node.outputs[0]
    is_plain = node.get("mode") == "nearest" and not {"nearest_mode", "coordinate_transformation_mode"} & {
        *node.attributes
    }
    factor = y.shape[2] // x.shape[2]
    need(
        is_plain and y.shape[2:] == (factor * x.shape[2], factor * x.shape[3]), "a resize other than integer upsampling"
    )
    yield Case("shape.upsample_nearest2d", x=x, scale_factor=factor, y=y)


@adapts("Gather")
def embed(node: Node) -> Iterator[Case]:
    (x, indices), axis = node.inputs, node.get("axis", 0)
    need_nonnegative(indices)
    weight = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
    y = np.moveaxis(node.outputs[0].reshape(int(np.prod(x.shape[:axis])), indices.size, -1), 1, 0)
    yield Case("embedding.token", weight=weight, indices=indices.reshape(1, -1), y=y.reshape(1, indices.size, -1))


@adapts("GatherElements", "Scatter", "ScatterElements")
def by_element(node: Node) -> Iterator[Case]:
    (x, index, *source), (y,), axis = node.inputs, node.outputs, node.get("axis", 0)
    need_nonnegative(index)
    along = {"length": x.shape[axis], "axis": -1 if axis else 0}
    if not source:
        yield Case("index.gather", x=x, index=index, y=y, **along)
    elif node.get("reduction"):
        raise Inexpressible("a scatter that combines")
    else:
        yield Case("index.scatter", x=x, index=index, src=source[0], y=y, **along)
