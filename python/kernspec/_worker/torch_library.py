"""Maps formula functions to PyTorch's own operations. Each takes the arguments that `docs/formulas.md` lists."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
from torch.nn import functional

from .formulas import Operations, axes_of, per_axis
from .memory import Array

SAME_ARGUMENTS = (
    "relu leaky_relu relu6 hardtanh hardsigmoid hardswish elu selu softsign logsigmoid mish silu softplus "
    "max_pool2d avg_pool2d adaptive_avg_pool2d adaptive_max_pool2d embedding"
)

# The operations that are tested on f16 and bf16 tensors. Each is one kernel, which should compute in f32 and round
# once. PyTorch builds the others from several kernels.
NARROW = (
    "add sub mul div neg abs square sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tan tanh erf sigmoid minimum "
    "maximum sum max min cumsum mean var std matmul linear relu leaky_relu relu6 hardtanh hardsigmoid hardswish elu "
    "selu logsigmoid mish silu softplus gelu softmax log_softmax layer_norm group_norm batch_norm conv1d conv2d conv3d "
    "conv_transpose1d conv_transpose2d conv_transpose3d max_pool2d avg_pool2d adaptive_avg_pool2d adaptive_max_pool2d "
    "embedding scaled_dot_product_attention"
)


def has_shape(value: Any, shape: Any) -> bool:
    return isinstance(value, torch.Tensor) and tuple(value.shape) == tuple(shape)


def is_number(value: Any, number: int) -> bool:
    return not isinstance(value, torch.Tensor) and value == number


def on_last_axes(x: Array, axis: Any, function: Callable[[Array, Any], Array]) -> Array:
    """Moves the named axes last, calls `function` with that tensor and their shape, and moves them back."""
    axes = axes_of(x, axis)
    last = tuple(range(x.ndim - len(axes), x.ndim))
    return function(x.movedim(axes, last), [x.shape[each] for each in axes]).movedim(last, axes)


def across(function: Callable[[Array, int], Array], x: Array, axis: Any) -> Array:
    if isinstance(axis, int):
        return function(x, axis)
    return on_last_axes(x, axis, lambda x, shape: function(x.flatten(-len(shape)), -1).reshape(x.shape))


def affine(normalise: Callable[[Any, Any], Array], shape: Any, weight: Any, bias: Any, trailing: int = 0) -> Array:
    """PyTorch takes a weight and a bias of exactly `shape`, or none. Any others are applied afterwards."""
    if (has_shape(weight, shape) or is_number(weight, 1)) and (has_shape(bias, shape) or is_number(bias, 0)):
        return normalise(*(value if has_shape(value, shape) else None for value in (weight, bias)))
    weight, bias = (v[(..., *[None] * trailing)] if isinstance(v, torch.Tensor) else v for v in (weight, bias))
    return normalise(None, None) * weight + bias


def layer_norm(x: Array, weight: Any, bias: Any, eps: float, axis: Any, is_rms: bool = False) -> Array:
    axes = axes_of(x, axis)

    def normalise(weight: Any, bias: Any) -> Array:
        if is_rms:
            return on_last_axes(x, axis, lambda x, shape: functional.rms_norm(x, shape, weight, eps))
        return on_last_axes(x, axis, lambda x, shape: functional.layer_norm(x, shape, weight, bias, eps))

    are_last = axes[0] == x.ndim - len(axes)
    return affine(normalise, x.shape[axes[0] :] if are_last else [-1], weight, bias)


def by_channel(x: Array, weight: Any, bias: Any, normalise: Callable[[Any, Any], Array]) -> Array:
    return affine(normalise, x.shape[1:2], weight, bias, x.ndim - 2)


def batch_norm(x: Array, mean: Any, var: Any, weight: Any, bias: Any, training: bool, _: float, eps: float) -> Array:
    # In training PyTorch would write to the running statistics.
    mean, var = (None, None) if training else (mean.detach(), var.detach())
    return by_channel(x, weight, bias, lambda w, b: functional.batch_norm(x, mean, var, w, b, bool(training), eps=eps))


def instance_norm(
    x: Array, mean: Any, var: Any, weight: Any, bias: Any, use_input_stats: bool, _: float, eps: float
) -> Array:
    if not use_input_stats:
        return batch_norm(x, mean, var, weight, bias, False, 0, eps)
    return by_channel(x, weight, bias, lambda w, b: functional.instance_norm(x, weight=w, bias=b, eps=eps))


def promoted(*operands: Array) -> list[Array]:
    """The operands in one common dtype: PyTorch's matmuls refuse a mixture of real and complex."""
    present = [operand for operand in operands if operand is not None]
    return [operand.to(reduce(torch.promote_types, [each.dtype for each in present])) for operand in present]


def linear(x: Array, weight: Array, bias: Any) -> Array:
    x, weight = promoted(x, weight)
    if has_shape(bias, weight.shape[:-1]) and bias.dtype == x.dtype:
        return functional.linear(x, weight, bias)
    return functional.linear(x, weight) if is_number(bias, 0) else functional.linear(x, weight) + bias


def convolve(rank: int, x: Array, weight: Array, bias: Any, *options: Any) -> Array:
    stride, padding, dilation, groups = options
    padding = padding if isinstance(padding, str) else per_axis(padding, rank)
    function = getattr(functional, f"conv{rank}d")
    return function(x, weight, bias, per_axis(stride, rank), padding, per_axis(dilation, rank), groups)


def attention(query: Array, key: Array, value: Array, mask: Any, _: float, *options: Any) -> Array:
    is_causal, scale, enable_gqa = options
    # PyTorch takes a mask or `is_causal`, but not both.
    if mask is not None and is_causal:
        causal = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool, device=query.device).tril()
        mask, is_causal = mask & causal if mask.dtype == torch.bool else mask.where(causal, -torch.inf), False
    # In f32, this CUDA kernel builds each product from three in TF32.
    torch.backends.cuda.enable_mem_efficient_sdp(query.dtype != torch.float32)
    return functional.scaled_dot_product_attention(
        query, key, value, mask, is_causal=bool(is_causal), scale=scale, enable_gqa=bool(enable_gqa)
    )


def plain_loss(function: Callable[..., Array], x: Array, target: Array, *options: Any) -> Array:
    return function(*torch.broadcast_tensors(x, target), **dict(zip(("reduction", "delta"), options)))


def weighted_loss(function: Callable[..., Array], x: Array, target: Array, weight: Any, reduction: str) -> Array:
    weight = None if is_number(weight, 1) else torch.as_tensor(weight, dtype=x.dtype, device=x.device)
    return function(*torch.broadcast_tensors(x, target), weight, reduction=reduction)


def class_loss(function: Callable[..., Array], x: Array, target: Array, weight: Any, *options: Any) -> Array:
    weight = None if is_number(weight, 1) else torch.as_tensor(weight, dtype=x.dtype, device=x.device)
    keywords = dict(zip(("ignore_index", "reduction", "label_smoothing"), options))
    return function(x, target, weight if weight is None else weight.expand(x.shape[-1]), **keywords)


LIBRARY: Operations = {
    **{name: getattr(functional, name) for name in SAME_ARGUMENTS.split()},
    **{f"conv{rank}d": partial(convolve, rank) for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": getattr(functional, f"conv_transpose{rank}d") for rank in (1, 2, 3)},
    "gelu": lambda x, form: functional.gelu(x, approximate=form),
    "softmax": partial(across, torch.softmax),
    "log_softmax": partial(across, torch.log_softmax),
    "logsumexp": lambda x, axis, keep: torch.logsumexp(x, axes_of(x, axis), bool(keep)),
    "mean": lambda x, axis, keep: x.mean(axes_of(x, axis), bool(keep)),
    "var": lambda x, axis, ddof, keep: x.var(axes_of(x, axis), correction=ddof, keepdim=bool(keep)),
    "std": lambda x, axis, ddof, keep: x.std(axes_of(x, axis), correction=ddof, keepdim=bool(keep)),
    "matmul": lambda a, b: torch.matmul(*promoted(a, b)),
    "einsum": lambda subscripts, *operands: torch.einsum(subscripts, *promoted(*operands)),
    "linear": linear,
    "fft": lambda x, axis: torch.fft.fft(x, dim=axis),
    "ifft": lambda x, axis: torch.fft.ifft(x, dim=axis),
    "layer_norm": layer_norm,
    "rms_norm": lambda x, weight, eps, axis: layer_norm(x, weight, 0, eps, axis, is_rms=True),
    "group_norm": lambda x, groups, weight, bias, eps: by_channel(
        x, weight, bias, lambda weight, bias: torch.group_norm(x, groups, weight, bias, eps)
    ),
    "batch_norm": batch_norm,
    "instance_norm": instance_norm,
    "cosine_similarity": functional.cosine_similarity,
    "interpolate": functional.interpolate,
    "scaled_dot_product_attention": attention,
    "mse_loss": partial(plain_loss, functional.mse_loss),
    "l1_loss": partial(plain_loss, functional.l1_loss),
    "huber_loss": partial(plain_loss, functional.huber_loss),
    "kl_div": lambda x, target, how, is_log: functional.kl_div(x, target, reduction=how, log_target=bool(is_log)),
    "binary_cross_entropy": partial(weighted_loss, functional.binary_cross_entropy),
    "binary_cross_entropy_with_logits": partial(weighted_loss, functional.binary_cross_entropy_with_logits),
    "nll_loss": partial(class_loss, functional.nll_loss),
    "cross_entropy": partial(class_loss, functional.cross_entropy),
}
