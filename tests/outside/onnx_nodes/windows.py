"""Convolutions and pooling."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..dtypes import Array
from .node import Case, Node, adapts, need


def common_value(values: Iterable[int]) -> int:
    value, *others = set(values)
    need(not others, "a window, stride or padding that differs between axes or sides")
    return value


def geometry(node: Node, kernel: Iterable[int]) -> dict[str, int]:
    stride, dilation = common_value(node.get("strides", [1])), common_value(node.get("dilations", [1]))
    pads = node.get("pads", [0])
    if node.get("auto_pad", "").startswith("SAME"):
        sizes = [node.inputs[0].shape[2:], node.outputs[0].shape[2:]]
        large, small = sizes[::-1] if node.operator == "ConvTranspose" else sizes
        spare = [
            (out - 1) * stride + (size - 1) * dilation + 1 - length for length, out, size in zip(large, small, kernel)
        ]
        pads = [side for both in spare for side in (both // 2, both - both // 2)]
    return {"stride": stride, "padding": common_value(pads), "dilation": dilation}


def zero_bias(y: Array) -> Array:
    return np.zeros(y.shape[1], y.dtype)


@adapts("Conv")
def convolution(node: Node) -> Iterator[Case]:
    (x, weight), (y,) = node.inputs[:2], node.outputs
    params = geometry(node, weight.shape[2:]) | {"groups": node.get("group", 1)}
    yield Case(f"convolution.conv{x.ndim - 2}d", x=x, weight=weight, bias=node.optional(2, zero_bias(y)), y=y, **params)


@adapts("CausalConvWithState")
def causal_convolution(node: Node) -> Iterator[Case]:
    need(node.get("activation", "none") == "none", "an activation after a convolution")
    (x, weight), y = node.inputs[:2], node.outputs[0]
    past = node.optional(3, np.zeros((*x.shape[:2], weight.shape[2] - 1), x.dtype))
    x, bias = np.concatenate([past, x], -1), node.optional(2, zero_bias(y))
    yield Case("convolution.conv1d", x=x, weight=weight, bias=bias, groups=len(weight), y=y)


@adapts("ConvTranspose")
def transposed_convolution(node: Node) -> Iterator[Case]:
    need(node.inputs[0].ndim <= 4, "a window in three dimensions")
    params = geometry(node, node.inputs[1].shape[2:]) | {"groups": node.get("group", 1)}
    params["output_padding"] = common_value(node.get("output_padding", [0]))
    x, weight, y = (t.reshape(*t.shape[:2], -1, t.shape[-1]) for t in (*node.inputs, *node.outputs))
    yield Case("convolution.conv_transpose2d", x=x, weight=weight, bias=zero_bias(y), y=y, **params)


@adapts("MaxPool", "AveragePool")
def pool(node: Node) -> Iterator[Case]:
    x, y, kernel = node.inputs[0], node.outputs[0], node.get("kernel_shape")
    need(len(kernel) == 2, "pooling in other than two dimensions")
    params = geometry(node, kernel) | {"kernel_size": common_value(kernel), "ceil_mode": bool(node.get("ceil_mode"))}
    need(2 * params["padding"] <= params["kernel_size"], "more padding than half a pooling window")
    if node.operator == "MaxPool":
        yield Case("pooling.max_pool2d", x=x, y=y, **params)
    else:
        need(params.pop("dilation") == 1, "dilated average pooling")
        yield Case("pooling.avg_pool2d", x=x, y=y, count_include_pad=bool(node.get("count_include_pad")), **params)


@adapts("GlobalMaxPool", "GlobalAveragePool")
def global_pool(node: Node) -> Iterator[Case]:
    id = "pooling.adaptive_max_pool2d" if node.operator == "GlobalMaxPool" else "pooling.adaptive_avg_pool2d"
    yield Case(id, x=node.inputs[0], out_height=1, out_width=1, y=node.outputs[0])
