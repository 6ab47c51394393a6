"""Elementwise functions, reductions, shapes and indices."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ..draw import Reference
from ..dtypes import DTYPES
from .source import SOURCE


def unary(function: Callable[[Tensor], Tensor]) -> Reference:
    return lambda x: function(x)


def binary(function: Callable[[Tensor, Tensor], Tensor]) -> Reference:
    return lambda a, b: function(a, b)


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, DTYPES[name].name)
    return dtype


@SOURCE.of("math.add")
def add(a: Tensor, b: Tensor) -> Tensor:
    # PyTorch cannot add u32, but can narrow to it.
    return torch.add(a.long(), b.long()).to(a.dtype) if a.dtype == torch.uint32 else torch.add(a, b)


SOURCE.references |= {
    **{f"math.{name}": unary(getattr(torch, name)) for name in ("exp", "log", "sin", "cos", "sign")},
    **{f"elementwise.{name}": unary(getattr(torch, name)) for name in ("neg", "abs", "square", "sqrt", "rsqrt", "erf")},
    **{f"math.{name}": binary(getattr(torch, name)) for name in ("mul", "matmul", "outer")},
    **{
        f"elementwise.{name}": binary(getattr(torch, name))
        for name in ("sub", "div", "pow", "atan2", "minimum", "maximum", "eq", "ne", "lt", "le", "gt", "ge")
    },
    "elementwise.recip": unary(torch.reciprocal),
    "elementwise.mod": binary(torch.remainder),
    "elementwise.where": lambda condition, a, b: torch.where(condition, a, b),
    "elementwise.cast_from_f32": lambda x, dtype: x.float().to(torch_dtype(dtype)),
    "elementwise.cast_to_f32": lambda x, dtype: x.to(torch_dtype(dtype)).float(),
    "graph.Input": unary(torch.clone),
    "physics.fft": unary(torch.fft.fft),
    "physics.ifft": unary(torch.fft.ifft),
    "math.logsumexp": lambda x, axis: torch.logsumexp(x, axis),
    "reduction.sum": lambda x: torch.sum(x, -1),
    "reduction.dot": binary(torch.linalg.vecdot),
    "reduction.prod": lambda x, axis: torch.prod(x, axis),
    "reduction.mean": lambda x, axis: torch.mean(x, axis),
    "reduction.max": lambda x, axis: torch.amax(x, axis),
    "reduction.min": lambda x, axis: torch.amin(x, axis),
    "reduction.argmax": lambda x, axis: torch.argmax(x, axis),
    "reduction.argmin": lambda x, axis: torch.argmin(x, axis),
    "reduction.variance": lambda x, axis, correction: torch.var(x, axis, correction=correction),
    "reduction.stddev": lambda x, axis, correction: torch.std(x, axis, correction=correction),
    "reduction.l1_norm": lambda x, axis: torch.linalg.vector_norm(x, 1, axis),
    "reduction.l2_norm": lambda x, axis: torch.linalg.vector_norm(x, 2, axis),
    "reduction.cumsum": lambda x, axis: torch.cumsum(x, axis),
    "reduction.sort": lambda x, descending: torch.sort(x, descending=descending),
    "reduction.topk": lambda x, k, largest: torch.topk(x, k, largest=largest),
    "sampling.greedy": lambda x: torch.argmax(x, -1),
    "shape.reshape": lambda x: torch.flatten(x, 0, 1),
    "shape.transpose": lambda x: torch.transpose(x, 1, 2),
    "shape.concat": lambda a, b: torch.cat([a, b], 1),
    "shape.split": lambda x, a_len, b_len: torch.split(x, [a_len, b_len], 1),
    "shape.slice": lambda x, start, stop, step: x[:, start:stop:step],
    "shape.last_token": lambda x: torch.select(x, 1, -1),
    "shape.view_as_heads": lambda x, heads: torch.stack(torch.chunk(x, heads, -1), 1),
    "shape.merge_heads": lambda x: torch.cat(torch.unbind(x, 1), -1),
    "shape.upsample_nearest2d": lambda x, scale_factor: functional.interpolate(x, scale_factor=scale_factor),
    "index.gather": lambda x, index, axis: torch.gather(x, axis, index.long()),
    "index.scatter": lambda x, index, src, axis: torch.scatter(x, axis, index.long(), src),
    "index.masked_fill": lambda x, mask, value: torch.masked_fill(x, mask, value),
    "masking.apply": lambda x, mask: torch.masked_fill(x, ~mask, -torch.inf),
    "masking.causal": lambda x, offset: torch.masked_fill(x, torch.ones_like(x).tril(offset) == 0, -torch.inf),
    "vsa.permute": lambda x, shift: torch.roll(x, shift, -1),
    "vsa.inverse_permute": lambda x, shift: torch.roll(x, -shift, -1),
    "vsa.similarity": lambda a, b, eps: functional.cosine_similarity(a, b, -1, eps),
}
