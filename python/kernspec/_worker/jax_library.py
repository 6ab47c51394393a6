"""Maps formula functions to JAX's own operations. Each takes the arguments that `docs/formulas.md` lists."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from .formulas import Operations, axes_of, per_axis
from .memory import Array

# The operations that are tested on f16 and bf16 tensors. Each is one XLA operation, so it should round once.
# JAX builds the others from several operations, each of which rounds.
NARROW = (
    "add sub mul div neg abs sqrt rsqrt exp expm1 log log1p sin cos tan tanh erf minimum maximum sum max min mean "
    "matmul relu max_pool2d embedding"
)


def with_bias(y: Array, bias: Any, rank: int) -> Array:
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def batched(x: Array, rank: int, function: Any) -> Array:
    """Applies `function`, adding a batch axis if `x` has none: XLA's convolutions need one."""
    return function(x) if x.ndim == rank + 2 else function(x[None])[0]


def convolve(rank: int, x: Array, weight: Array, bias: Any, *options: Any) -> Array:
    stride, padding, dilation, groups = options
    pads = padding.upper() if isinstance(padding, str) else [(size, size) for size in per_axis(padding, rank)]
    conv = partial(
        lax.conv_general_dilated,
        rhs=weight,
        window_strides=per_axis(stride, rank),
        padding=pads,
        rhs_dilation=per_axis(dilation, rank),
        feature_group_count=groups,
    )
    return with_bias(batched(x, rank, conv), bias, rank)


def convolve_transposed(rank: int, x: Array, weight: Array, bias: Any, *options: Any) -> Array:
    stride, padding, extra, (groups, *_), dilation = (per_axis(option, rank) for option in options)
    sizes = weight.shape[2:]
    swapped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2).reshape(-1, len(weight) // groups, *sizes)
    starts = [(size - 1) * step - pad for size, step, pad in zip(sizes, dilation, padding)]
    conv = partial(
        lax.conv_general_dilated,
        rhs=jnp.flip(swapped, tuple(range(2, 2 + rank))),
        window_strides=(1,) * rank,
        padding=[(start, start + more) for start, more in zip(starts, extra)],
        lhs_dilation=stride,
        rhs_dilation=dilation,
        feature_group_count=groups,
    )
    return with_bias(batched(x, rank, conv), bias, rank)


def pool(x: Array, start: float, step: Any, window: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> Array:
    window, stride, padding, dilation = (per_axis(each, 2) for each in (window, stride or window, padding, dilation))
    pads = []
    for length, size, move, pad, gap in zip(x.shape[-2:], window, stride, padding, dilation):
        reach = (size - 1) * gap + 1
        last = (length + 2 * pad - reach + (move - 1 if ceil else 0)) // move
        last -= bool(ceil and last * move >= length + pad)
        pads.append((pad, max(pad, last * move + reach - length - pad)))
    ones = (1,) * (x.ndim - 2)
    windows, strides, all_pads = ones + window, ones + stride, [(0, 0)] * len(ones) + pads
    return lax.reduce_window(x, np.array(start, x.dtype), step, windows, strides, all_pads, None, ones + dilation)


def avg_pool2d(x: Array, window: Any, stride: Any, padding: Any, ceil: bool, counts_padding: bool) -> Array:
    sums, ones = pool(x, 0, lax.add, window, stride, padding, 1, ceil), jnp.ones(x.shape[-2:], x.dtype)
    if counts_padding:
        ones, padding = jnp.pad(ones, [(size, size) for size in per_axis(padding, 2)], constant_values=1), 0
    return sums / pool(ones, 0, lax.add, window, stride, padding, 1, ceil)[: sums.shape[-2], : sums.shape[-1]]


def attention(query: Array, key: Array, value: Array, mask: Any, _: float, *options: Any) -> Array:
    """JAX requires the shape `[batch, position, head, feature]`, and the same head size for keys and values."""
    is_causal, scale, enable_gqa = options
    shared = -3 if enable_gqa else -2
    leading = jnp.broadcast_shapes(*(x.shape[:shared] for x in (query, key, value)))
    query, key, value = (jnp.broadcast_to(x, leading + x.shape[shared:]) for x in (query, key, value))
    shape, width = (*query.shape[:-1], value.shape[-1]), max(query.shape[-1], value.shape[-1])
    scale = query.shape[-1] ** -0.5 if scale is None else scale

    def in_heads(x: Array) -> Array:
        return x.reshape(-1, *(1, *x.shape)[-3:])

    keywords = {}
    if mask is not None:
        mask = in_heads(jnp.broadcast_to(mask, (*query.shape[:-1], key.shape[-2])))
        keywords["mask" if mask.dtype == bool else "bias"] = mask
    padded = (jnp.pad(in_heads(x), [(0, 0)] * 3 + [(0, width - x.shape[-1])]) for x in (query, key, value))
    y = nn.dot_product_attention(*(x.swapaxes(1, 2) for x in padded), scale=scale, is_causal=is_causal, **keywords)
    y = y.swapaxes(1, 2)
    if mask is not None:
        # For a fully masked query, JAX returns the mean of the values. The formula gives zeros.
        visible = mask if mask.dtype == bool else mask != -np.inf
        y = jnp.where((jnp.tril(visible) if is_causal else visible).any(-1, keepdims=True), y, 0)
    return y[..., : shape[-1]].reshape(shape)


def layer_norm(x: Array, weight: Any, bias: Any, eps: float, axis: Any) -> Array:
    # By default `standardize` computes the variance as E[x²] - E[x]², which cancels when the mean is large.
    axes = axes_of(x, axis)
    return nn.standardize(x, axes, variance=x.var(axes, keepdims=True), epsilon=eps) * weight + bias


LIBRARY: Operations = {
    **{name: getattr(nn, name) for name in ("relu", "leaky_relu", "relu6", "elu", "selu", "mish", "silu")},
    **{f"conv{rank}d": partial(convolve, rank) for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": partial(convolve_transposed, rank) for rank in (1, 2, 3)},
    "hardsigmoid": nn.hard_sigmoid,
    "hardswish": nn.hard_swish,
    "softsign": nn.soft_sign,
    "logsigmoid": nn.log_sigmoid,
    "gelu": lambda x, form: nn.gelu(x, approximate=form == "tanh"),
    "softmax": lambda x, axis: nn.softmax(x, axes_of(x, axis)),
    "log_softmax": lambda x, axis: nn.log_softmax(x, axes_of(x, axis)),
    "logsumexp": lambda x, axis, keep: nn.logsumexp(x, axes_of(x, axis), keepdims=bool(keep)),
    "mean": lambda x, axis, keep: x.mean(axes_of(x, axis), keepdims=bool(keep)),
    "var": lambda x, axis, ddof, keep: x.var(axes_of(x, axis), ddof=ddof, keepdims=bool(keep)),
    "std": lambda x, axis, ddof, keep: x.std(axes_of(x, axis), ddof=ddof, keepdims=bool(keep)),
    "matmul": jnp.matmul,
    "einsum": lambda subscripts, *operands: jnp.einsum(subscripts, *(x for x in operands if x is not None)),
    "fft": lambda x, axis: jnp.fft.fft(x, axis=axis),
    "ifft": lambda x, axis: jnp.fft.ifft(x, axis=axis),
    "embedding": lambda x, weight: jnp.take(weight, x, 0),
    "layer_norm": layer_norm,
    "max_pool2d": lambda x, *options: pool(x, -np.inf, lax.max, *options),
    "avg_pool2d": avg_pool2d,
    "scaled_dot_product_attention": attention,
}
