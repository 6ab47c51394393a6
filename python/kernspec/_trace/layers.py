"""Rules for products, convolutions, pools, norms, attention and losses. Kept whole, they have tighter bounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .elementwise import scaled
from .guards import require
from .structure import swapped
from .text import Formula, Untranslatable, call, formula
from .values import Operand, flat, rule, unsupported

REDUCTIONS = ["none", "mean", "sum"]
MOST_EINSUM_OPERANDS = 6

rule("matmul mm bmm mv dot")(lambda result, a, b: formula("{} @ {}", a, b))
rule("linear")(lambda result, x, weight, bias=None: call("linear", x, weight, bias))


@rule("addmm baddbmm addmv")
def product_with_addend(result: Any, addend: Operand, a: Operand, b: Operand, beta: Any = 1, alpha: Any = 1) -> Any:
    product = scaled(formula("{} @ {}", a, b), alpha)
    return product if beta == 0 else formula("{} + {}", product, scaled(addend, beta))


@rule("bilinear")
def bilinear(result: Any, a: Operand, b: Operand, weight: Operand, bias: Any = None) -> Formula:
    product = call("einsum", "...i,oij,...j->...o", a, weight, b)
    return product if bias is None else formula("{} + {}", product, bias)


@rule("addbmm")
def sum_of_products(result: Any, addend: Operand, a: Operand, b: Operand, beta: Any = 1, alpha: Any = 1) -> Formula:
    return formula("{} + {}", scaled(call("einsum", "bik,bkj->ij", a, b), alpha), scaled(addend, beta))


@rule("einsum")
def einsum(result: Any, subscripts: str, operands: Sequence[Operand], **_: Any) -> Any:
    return (
        call("einsum", subscripts.replace(" ", ""), *operands)
        if len(operands) <= MOST_EINSUM_OPERANDS
        else NotImplemented
    )


for name in (f"{kind}{rank}d" for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)):
    rule(name)(lambda result, *arguments, name=name: call(name, *arguments))


@rule("convolution")
def convolution(result: Any, x: Operand, weight: Operand, bias: Any, *geometry: Any) -> Formula:
    stride, padding, dilation, is_transposed, output_padding, groups = geometry
    rest = (output_padding, groups, dilation) if is_transposed else (dilation, groups)
    return call(f"conv{'_transpose' * is_transposed}{weight.ndim - 2}d", x, weight, bias, stride, padding, *rest)


def pooled(kind: str, rank: int, x: Operand, size: Sequence[Any], stride: Sequence[Any] = (), *rest: Any) -> Formula:
    if kind == "avg" and len(rest) > 3:
        raise unsupported("`divisor_override`")
    if rank > 1:
        return call(f"{kind}_pool{rank}d", x, size, stride or None, *rest)
    # A row is an image of height 1. Its padding comes first among the rest, and then any dilation.
    rest = tuple([min(at, 1), *item] if isinstance(item, list) else item for at, item in enumerate(rest))
    return formula(
        "{}[..., 0, :]",
        call(f"{kind}_pool2d", formula("{}[..., None, :]", x), [1, *size], [1, *(stride or size)], *rest),
    )


def adaptively_pooled(kind: str, x: Operand, size: Sequence[Any]) -> Formula:
    """A box's mean or maximum can be taken along the last two axes, and then along the one before."""
    function = f"adaptive_{kind}_pool2d"
    if len(size) == 1:
        return formula("{}[..., 0, :]", call(function, formula("{}[..., None, :]", x), [1, *size]))
    planes = call(function, x, size[-2:])
    if len(size) == 2:
        return planes
    return swapped(call(function, swapped(planes, x.ndim, -3, -2), [size[0], size[2]]), x.ndim, -3, -2)


for rank in (1, 2, 3):
    for kind in ("max", "avg"):
        rule(f"{kind}_pool{rank}d")(lambda result, *arguments, kind=kind, rank=rank: pooled(kind, rank, *arguments))
    rule(f"adaptive_avg_pool{rank}d")(lambda result, x, size: adaptively_pooled("avg", x, size))
    rule(f"adaptive_max_pool{rank}d")(lambda result, x, size: [adaptively_pooled("max", x, size), None])


def last_axes(shape: Sequence[Any]) -> Any:
    return -1 if len(shape) == 1 else list(range(-len(shape), 0))


@rule("layer_norm")
def layer_norm(
    result: Any, x: Operand, shape: Sequence[Any], weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Formula:
    return call("layer_norm", x, weight, bias, eps, last_axes(shape))


@rule("rms_norm")
def rms_norm(result: Any, x: Operand, shape: Sequence[Any], weight: Any = None, eps: float | None = None) -> Formula:
    usual = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    return call("rms_norm", x, weight, usual if eps is None else eps, last_axes(shape))


@rule("group_norm")
def group_norm(
    result: Any, x: Operand, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Formula:
    require(x.shape[1] % groups == 0)
    return call("group_norm", x, groups, weight, bias, eps)


for name in ("batch_norm", "instance_norm"):
    rule(name)(
        lambda result, x, weight, bias, mean, variance, uses_own, momentum, eps, _, name=name: call(
            name, x, mean, variance, weight, bias, uses_own, eps=eps
        )
    )


@rule("cosine_similarity")
def cosine_similarity(result: Any, a: Operand, b: Operand, axis: int = 1, eps: float = 1e-8) -> Formula:
    return call("cosine_similarity", a, b, axis, eps)


def refuse_draws(probability: float) -> None:
    if probability > 0:
        raise Untranslatable("its result is random: call `.eval()` on the module, or pass the mask as an argument")


@rule("dropout feature_dropout alpha_dropout feature_alpha_dropout", moves=True)
def dropout(result: Any, x: Operand, probability: float, is_training: bool) -> Operand:
    refuse_draws(probability * is_training)
    return x


@rule("scaled_dot_product_attention")
def attention(
    result: Any,
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Any = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    **keywords: Any,
) -> Formula:
    refuse_draws(dropout)
    require(query.shape[-1] == key.shape[-1])
    require(key.shape[-2] == value.shape[-2])
    # These must broadcast, which PyTorch may leave for its kernel to find.
    leading = -3 if keywords.get("enable_gqa") else -2
    torch.broadcast_shapes(*(operand.shape[:leading] for operand in (query, key, value)))
    if mask is not None:
        torch.broadcast_shapes(mask.shape, (*result.shape[:-1], key.shape[-2]))
    if keywords.get("enable_gqa"):
        require(query.shape[-3] % key.shape[-3] == 0)
        require(key.shape[-3] == value.shape[-3])
    return call("scaled_dot_product_attention", query, key, value, mask, is_causal=is_causal, **keywords)


def class_loss(
    name: str, x: Operand, target: Operand, weight: Any = None, reduction: int = 1, ignored: int = -100, *smoothing: Any
) -> Any:
    if target.dtype.is_floating_point:
        return NotImplemented
    classes = x.shape[min(1, x.ndim - 1)]
    target.indexes(classes, ignored)
    require(weight is None or weight.count == classes)
    if x.ndim <= 2:
        return call(name, x, target, weight, ignored, REDUCTIONS[reduction], *smoothing)
    rows = call("reshape", call("transpose", x, [0, *range(2, x.ndim), 1]), [-1, classes])
    loss = call(name, rows, flat(target), weight, ignored, REDUCTIONS[reduction], *smoothing)
    return loss if reduction else call("reshape", loss, target.shape)


rule("cross_entropy_loss")(lambda result, *arguments: class_loss("cross_entropy", *arguments))
rule("nll_loss nll_loss_nd")(lambda result, *arguments: class_loss("nll_loss", *arguments))
for name in ("mse_loss", "l1_loss", "huber_loss"):
    rule(name)(lambda result, x, target, how=1, *delta, name=name: call(name, x, target, REDUCTIONS[how], *delta))


@rule("binary_cross_entropy")
def binary_loss(result: Any, x: Operand, target: Operand, weight: Any = None, reduction: int = 1) -> Formula:
    return call("binary_cross_entropy", x, target, weight, REDUCTIONS[reduction])


@rule("binary_cross_entropy_with_logits")
def binary_loss_of_logits(
    result: Any, x: Operand, target: Operand, weight: Any = None, positive_weight: Any = None, reduction: int = 1
) -> Any:
    if positive_weight is not None:
        return NotImplemented
    return call("binary_cross_entropy_with_logits", x, target, weight, REDUCTIONS[reduction])
