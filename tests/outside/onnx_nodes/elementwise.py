"""Elementwise operators, conversions and reductions."""

from collections.abc import Iterator

import numpy as np

from ..catalogue import Number
from ..dtypes import NAMES, limits
from .node import Case, Inexpressible, Node, adapts, as_rows, need

UNARY = {
    **{name: f"elementwise.{name.lower()}" for name in ("Abs", "Neg", "Sqrt", "Erf")},
    **{name: f"math.{name.lower()}" for name in ("Exp", "Log", "Sin", "Cos", "Sign")},
    **{
        name: f"activation.{name.lower()}"
        for name in ("Relu", "Tanh", "Sigmoid", "Gelu", "Swish", "Elu", "Selu", "Softsign", "Softplus", "HardSwish")
    },
    "LeakyRelu": "activation.leaky_relu",
    "Reciprocal": "elementwise.recip",
    "Identity": "graph.Input",
}
# ONNX attributes that the catalogue's operation has no param for, with the only value that it supports.
FIXED_ATTRIBUTES: dict[str, dict[str, object]] = {"Gelu": {"approximate": b"none"}, "Swish": {"alpha": 1}}
BINARY = {
    **{name: f"elementwise.{name.lower()}" for name in ("Sub", "Div", "Pow", "Mod")},
    "Add": "math.add",
    "Mul": "math.mul",
    "Equal": "elementwise.eq",
    "Less": "elementwise.lt",
    "LessOrEqual": "elementwise.le",
    "Greater": "elementwise.gt",
    "GreaterOrEqual": "elementwise.ge",
}
# For each operator: the operation for two operands, and the reduction for any number of stacked operands.
VARIADIC = {
    "Max": ("elementwise.maximum", "reduction.max"),
    "Min": ("elementwise.minimum", "reduction.min"),
    "Sum": ("math.add", "reduction.sum"),
    "Mean": (None, "reduction.mean"),
}
REDUCTIONS = {
    **{f"Reduce{name}": f"reduction.{name.lower()}" for name in ("Sum", "Prod", "Mean", "Max", "Min")},
    "ReduceL1": "reduction.l1_norm",
    "ReduceL2": "reduction.l2_norm",
    "ReduceLogSumExp": "math.logsumexp",
    "ReduceSumSquare": "reduction.dot",
}


@adapts(*UNARY)
def unary(node: Node) -> Iterator[Case]:
    params: dict[str, Number] = {}
    if node.operator == "LeakyRelu":
        params = {"negative_slope": node.get("alpha", 0.01)}
    elif node.operator == "Elu":
        params = {"alpha": node.get("alpha", 1.0)}
    else:
        need(
            node.attributes.items() <= FIXED_ATTRIBUTES.get(node.operator, {}).items(),
            "another variant of an activation",
        )
    yield Case(UNARY[node.operator], x=node.inputs[0].ravel(), y=node.outputs[0].ravel(), **params)


@adapts("HardSigmoid")
def hard_sigmoid(node: Node) -> Iterator[Case]:
    need(np.allclose([node.get("alpha", 0.2), node.get("beta", 0.5)], [1 / 6, 0.5]), "another variant of an activation")
    yield Case("activation.hardsigmoid", x=node.inputs[0].ravel(), y=node.outputs[0].ravel())


@adapts(*BINARY)
def binary(node: Node) -> Iterator[Case]:
    need(not node.get("fmod"), "a remainder with the sign of the dividend")
    a, b = (x.ravel() for x in np.broadcast_arrays(*node.inputs))
    yield Case(BINARY[node.operator], a=a, b=b.astype(a.dtype), y=node.outputs[0].ravel())


@adapts(*VARIADIC)
def variadic(node: Node) -> Iterator[Case]:
    (of_two, of_many), operands, y = VARIADIC[node.operator], [x.ravel() for x in node.inputs], node.outputs[0].ravel()
    if of_two and len(operands) == 2:
        yield Case(of_two, a=operands[0], b=operands[1], y=y)
    else:
        yield Case(of_many, x=np.stack(operands, -1), y=y)


@adapts("Where")
def where(node: Node) -> Iterator[Case]:
    condition, a, b, y = (x.ravel() for x in (*node.inputs, *node.outputs))
    yield Case("elementwise.where", condition=condition, a=a, b=b, y=y)


@adapts("Cast", "CastLike")
def cast(node: Node) -> Iterator[Case]:
    x, y = node.inputs[0].ravel(), node.outputs[0].ravel()
    need(x.dtype in NAMES and y.dtype in NAMES, "a dtype that specs do not have")
    if y.dtype == np.float32:
        yield Case("elementwise.cast_to_f32", x=x, y=y)
    elif x.dtype == np.float32:
        # The catalogue's cast is defined only for values in the target dtype's range.
        fits = ~(np.abs(x.astype(np.float64)) > float(limits(NAMES[y.dtype]).max))
        yield Case("elementwise.cast_from_f32", x=x[fits], y=y[fits])
    else:
        raise Inexpressible("a cast neither to nor from f32")


@adapts("QuantizeLinear", "DequantizeLinear")
def quantisation(node: Node) -> Iterator[Case]:
    need(node.operator == "DequantizeLinear", "quantisation by a scale that is given")
    x, scale = node.inputs[:2]
    id = {"i8": "dequant.int8", "i4": "dequant.int4", "f8e4m3": "dequant.fp8"}.get(NAMES.get(x.dtype, ""), "")
    need(id and scale.size == 1 and not np.any(node.optional(2, 0)), "a zero point, or another quantised format")
    yield Case(id, x=x.reshape(1, -1), scales=scale.reshape(1, 1), block_size=x.size, y=node.outputs[0].reshape(1, -1))


@adapts(*REDUCTIONS)
def reduction(node: Node) -> Iterator[Case]:
    id, x, y = REDUCTIONS[node.operator], node.inputs[0], node.outputs[0].ravel()
    axes = list(node.optional(1, [])) or range(0 if node.get("noop_with_empty_axes") else x.ndim)
    rows = as_rows(x, axes)
    yield Case(id, a=rows, b=rows, y=y) if id == "reduction.dot" else Case(id, x=rows, y=y)


@adapts("ArgMax", "ArgMin")
def arg_extreme(node: Node) -> Iterator[Case]:
    x, axis, y = node.inputs[0], node.get("axis", 0), node.outputs[0].ravel()
    if node.get("select_last_index"):
        x, y = np.flip(x, axis), x.shape[axis] - 1 - y
    id = f"reduction.{node.operator.lower()}"
    yield Case(id, x=x.reshape(len(x), -1), axis=0, y=y) if axis == 0 else Case(id, x=as_rows(x, [axis]), y=y)


@adapts("CumSum")
def cumulative_sum(node: Node) -> Iterator[Case]:
    need(not node.get("exclusive"), "an exclusive running sum")
    x, y = (
        as_rows(t, [int(node.inputs[1])])[:, :: -1 if node.get("reverse") else 1]
        for t in (node.inputs[0], *node.outputs)
    )
    yield Case("reduction.cumsum", x=x, y=y)


@adapts("TopK")
def top_k(node: Node) -> Iterator[Case]:
    x, values, indices = (as_rows(t, [node.get("axis", -1)]) for t in (node.inputs[0], *node.outputs))
    k, largest = node.inputs[1].item(), bool(node.get("largest", 1))
    yield Case("reduction.topk", x=x, k=k, largest=largest, values=values, indices=indices)
