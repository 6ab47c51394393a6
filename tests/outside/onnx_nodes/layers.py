"""Norms, products and attention."""

from collections.abc import Iterator

import numpy as np

from ..dtypes import Array
from .node import Case, Inexpressible, Node, adapts, as_rows, need


@adapts("Softmax", "LogSoftmax")
def softmax(node: Node) -> Iterator[Case]:
    x, y = (as_rows(t, [node.get("axis", -1)]) for t in (*node.inputs, *node.outputs))
    yield Case("math.softmax" if node.operator == "Softmax" else "normalization.log_softmax", x=x, y=y)


@adapts("LayerNormalization", "RMSNormalization")
def row_norm(node: Node) -> Iterator[Case]:
    x, *affine = node.inputs
    axes = range(node.get("axis", -1) % x.ndim, x.ndim)
    id = "math.layernorm" if node.operator == "LayerNormalization" else "math.rmsnorm"
    named = {name: tensor.ravel() for name, tensor in zip(("weight", "bias"), affine)}
    yield Case(id, x=as_rows(x, axes), eps=node.get("epsilon", 1e-5), y=as_rows(node.outputs[0], axes), **named)


@adapts("InstanceNormalization", "GroupNormalization", "BatchNormalization")
def channel_norm(node: Node) -> Iterator[Case]:
    named = dict(zip(("x", "weight", "bias", "running_mean", "running_var"), node.inputs), y=node.outputs[0])
    id, params = {
        "InstanceNormalization": ("normalization.instancenorm", {}),
        "GroupNormalization": ("math.groupnorm", {"num_groups": node.get("num_groups")}),
        "BatchNormalization": ("normalization.batchnorm", {"training": bool(node.get("training_mode"))}),
    }[node.operator]
    yield Case(id, eps=node.get("epsilon", 1e-5), **params, **named)


@adapts("MatMul")
def matmul(node: Node) -> Iterator[Case]:
    a, b = np.atleast_2d(node.inputs[0]), node.inputs[1]
    b = b[:, None] if b.ndim == 1 else b
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    c = node.outputs[0].reshape(*batch, a.shape[-2], b.shape[-1])
    yield from (Case("math.matmul", a=a[at], b=b[at], c=c[at]) for at in np.ndindex(batch))


@adapts("Einsum")
def einsum(node: Node) -> Iterator[Case]:
    x, y = node.inputs[0], node.outputs[0]
    match node.get("equation").replace(" ", ""):
        case "bij,bjk->bik":
            yield from matmul(node)
        case "i,i":
            yield Case("reduction.dot", a=x[None], b=node.inputs[1][None], y=y[None])
        case "ij->i":
            yield Case("reduction.sum", x=x, y=y)
        case "ij->ji":
            yield Case("shape.transpose", x=x[None], y=y[None])
        case _:
            raise Inexpressible("another contraction")


@adapts("Gemm")
def linear(node: Node) -> Iterator[Case]:
    need(node.get("alpha", 1) == node.get("beta", 1) == 1, "a scaled product or bias")
    (a, b), (y,) = node.inputs[:2], node.outputs
    x, weight = a.T if node.get("transA") else a, b if node.get("transB") else b.T
    biases = np.broadcast_to(node.optional(2, np.float32(0)), y.shape)
    for rows in [slice(None)] if (biases == biases[0]).all() else [slice(row, row + 1) for row in range(len(y))]:
        yield Case("projection.linear", x=x[rows], weight=weight, bias=biases[rows][0], y=y[rows])


def by_head(x: Array, heads: int) -> Array:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


@adapts("Attention", "FlexAttention")
def attention(node: Node) -> Iterator[Case]:
    is_altered = len(node.inputs) > 3 or node.attributes.keys() & {"softcap", "score_mod", "prob_mod"}
    need(not is_altered, "attention with a mask, a cap or other changes to its scores")
    q, y = (by_head(x, node.get("q_num_heads")) for x in (node.inputs[0], node.outputs[0]))
    k, v = (by_head(x, node.get("kv_num_heads")) for x in node.inputs[1:])
    id, head_dim = "attention.sdpa" if q.shape[1] == k.shape[1] else "attention.gqa", q.shape[3]
    params = {"causal": bool(node.get("is_causal")), "scale": node.get("scale", head_dim**-0.5)}
    # Values that are longer than the keys are taken in two parts, which may overlap.
    for start in sorted({0, v.shape[3] - head_dim}):
        part = np.s_[..., start : start + head_dim]
        yield Case(id, q=q, k=k, v=v[part], y=y[part], **params)


@adapts("RotaryEmbedding")
def rope(node: Node) -> Iterator[Case]:
    """Each sequence has its own positions, so each becomes a case. Features that are not rotated are left out."""
    rotated = slice(node.get("rotary_embedding_dim") or None)
    x, y = (by_head(t, node.get("num_heads"))[:, None, ..., rotated] for t in (node.inputs[0], node.outputs[0]))
    cos, sin = (table[node.optional(3, ...)] for table in node.inputs[1:3])
    interleaved = bool(node.get("interleaved"))
    for at in range(len(x)):
        yield Case("positional.rope", x=x[at], cos_table=cos[at], sin_table=sin[at], interleaved=interleaved, y=y[at])
