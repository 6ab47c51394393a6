"""References from `torch.nn.functional`: activations, norms, products, pooling, attention and losses."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.ao.quantization.fx._decomposed import dequantize_per_channel_group
from torch.nn import functional

from ..draw import Reference
from .source import SOURCE
from .tensors import unary


def convolution(function: Callable[..., Tensor]) -> Reference:
    return lambda x, weight, bias, stride, padding, dilation, groups: function(
        x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=groups
    )


@SOURCE.of("attention.sdpa", "attention.gqa")
def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale, enable_gqa=True)


@SOURCE.of("positional.rope")
def rope(x: Tensor, cos_table: Tensor, sin_table: Tensor, interleaved: bool, offset: int) -> Tensor:
    positions = (offset + torch.arange(x.shape[2])).expand(len(x), -1)
    return torch.onnx.ops.rotary_embedding(x, cos_table, sin_table, positions, interleaved=interleaved)


@SOURCE.of("math.dropout")
def dropout(x: Tensor, draws: Tensor, p: float) -> Tensor:
    """PyTorch cannot be given the draws, so its scaled value of each element is taken from 500 repeated dropouts."""
    torch.manual_seed(0)
    tries = functional.dropout(x.expand(500, -1), p)
    return torch.where(draws < p, 0, torch.where(x < 0, tries.amin(0), tries.amax(0)))


@SOURCE.of("train.loss.cross_entropy")
def cross_entropy(x: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Tensor:
    return functional.cross_entropy(x, target.long(), ignore_index=ignore_index, label_smoothing=label_smoothing)


@SOURCE.of("dequant.int8", "dequant.int4")
def dequantise(x: Tensor, scales: Tensor, block_size: int) -> object:
    return dequantize_per_channel_group(x, scales, None, -128, 127, x.dtype, block_size, scales.dtype)


def gradient(loss: Callable[..., Tensor], x: Tensor, *rest: object) -> Tensor:
    return torch.autograd.grad(loss(x.requires_grad_(), *rest), x)[0]


SOURCE.references |= {
    **{
        f"activation.{name}": unary(getattr(functional, name))
        for name in ("relu", "gelu", "tanh", "sigmoid", "selu", "softsign", "hardsigmoid", "hardswish")
    },
    "activation.swish": unary(functional.silu),
    "activation.swiglu": lambda gate, up: functional.silu(gate) * up,
    "activation.leaky_relu": lambda x, negative_slope: functional.leaky_relu(x, negative_slope),
    "activation.elu": lambda x, alpha: functional.elu(x, alpha),
    "activation.softplus": lambda x, beta, threshold: functional.softplus(x, beta, threshold),
    "math.softmax": lambda x: functional.softmax(x, -1),
    "math.layernorm": lambda x, weight, bias, eps: functional.layer_norm(x, weight.shape, weight, bias, eps),
    "math.rmsnorm": lambda x, weight, eps: functional.rms_norm(x, weight.shape, weight, eps),
    "math.groupnorm": lambda x, num_groups, weight, bias, eps: torch.group_norm(x, num_groups, weight, bias, eps),
    "normalization.log_softmax": lambda x, axis: functional.log_softmax(x, axis),
    "normalization.instancenorm": lambda x, weight, bias, eps: functional.instance_norm(
        x, weight=weight, bias=bias, eps=eps
    ),
    "normalization.batchnorm": lambda x, running_mean, running_var, weight, bias, training, eps: functional.batch_norm(
        x, running_mean, running_var, weight, bias, training, eps=eps
    ),
    "projection.linear": lambda x, weight, bias: functional.linear(x, weight, bias),
    "projection.fused_qkv": lambda x, weight, bias, q_features, kv_features: torch.split(
        functional.linear(x, weight, bias), [q_features, kv_features, kv_features], -1
    ),
    **{f"convolution.{name}": convolution(getattr(functional, name)) for name in ("conv1d", "conv2d", "conv3d")},
    "convolution.conv_transpose2d": lambda x, weight, bias, stride, padding, output_padding, groups, dilation: (
        functional.conv_transpose2d(x, weight, bias, stride, padding, output_padding, groups, dilation)
    ),
    "pooling.max_pool2d": lambda x, kernel_size, stride, padding, dilation, ceil_mode: functional.max_pool2d(
        x, kernel_size, stride, padding, dilation, ceil_mode
    ),
    "pooling.avg_pool2d": lambda x, kernel_size, stride, padding, ceil_mode, count_include_pad: functional.avg_pool2d(
        x, kernel_size, stride, padding, ceil_mode, count_include_pad
    ),
    "pooling.adaptive_avg_pool2d": lambda x, out_height, out_width: functional.adaptive_avg_pool2d(
        x, (out_height, out_width)
    ),
    "pooling.adaptive_max_pool2d": lambda x, out_height, out_width: functional.adaptive_max_pool2d(
        x, (out_height, out_width)
    ),
    "attention.mqa": lambda q, k, v, causal, scale: attention(q, k[:, None], v[:, None], causal, scale),
    "embedding.token": lambda indices, weight: functional.embedding(indices, weight),
    "index.embedding_bag": lambda indices, weight, offsets, average: functional.embedding_bag(
        indices, weight, offsets, mode="mean" if average else "sum"
    ),
    "losses.mae": lambda x, target: functional.l1_loss(x, target),
    "losses.huber": lambda x, target, delta: functional.huber_loss(x, target, delta=delta),
    "losses.binary_cross_entropy": lambda x, target: functional.binary_cross_entropy(x, target),
    "losses.kl_divergence": lambda x, target: functional.kl_div(x, target, reduction="batchmean"),
    "train.loss.mse": lambda x, target: functional.mse_loss(x, target),
    "train.loss.mse_grad": lambda x, target: gradient(functional.mse_loss, x, target),
    "train.loss.cross_entropy_grad": lambda x, target, ignore_index, label_smoothing: gradient(
        cross_entropy, x, target, ignore_index, label_smoothing
    ),
}
