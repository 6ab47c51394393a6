#!/usr/bin/env python3
"""Shows each fault that is listed as known for PyTorch or JAX, with nothing but that framework."""

import math
import sys
from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import torch
from torch import Tensor
from torch.nn import functional

# A name, what the framework gives, and what is right.
Finding = tuple[str, object, object]


def in_f16(name: str, operation: Callable[..., Tensor], *values: object) -> Finding:
    inputs = [torch.tensor(value, dtype=torch.float16) for value in values]
    nearest = operation(*(x.double() for x in inputs)).half()
    return name, operation(*inputs).flatten().tolist(), nearest.flatten().tolist()


def of_pytorch() -> Iterator[Finding]:
    q, k, v = [[[[0.5185547]]]], [[[[1.4023438], [0.9838867]]]], [[[[-0.7285156], [0.8574219]]]]
    yield in_f16("attention", partial(functional.scaled_dot_product_attention, scale=0.125), q, k, v)
    yield in_f16("conv_transpose2d", functional.conv_transpose2d, [[[[-0.7392578]]]], [[[[2.1171875]]]], [0.2590332])
    yield in_f16("rsqrt", torch.rsqrt, [1.828125])
    x, weight, bias = [[[[-0.7319336], [-0.5209961]]]], [1.921875], [-1.6015625]
    yield in_f16("batch_norm", lambda x, w, b: functional.batch_norm(x, None, None, w, b, True), x, weight, bias)
    yield in_f16("log_softmax", lambda x: x.log_softmax(-1), [[-0.8676758, 0.9848633]])


def of_jax() -> Iterator[Finding]:
    yield "log1p", f"{float(jnp.log1p(-0.41)):.15}", f"{math.log1p(-0.41):.15}"
    yield "power", jnp.power(jnp.array([2]), jnp.array([64])).item(), 0
    keys = jnp.array([0.0, 1.0]).reshape(2, 1, 1)
    weight = jax.nn.dot_product_attention(jnp.ones((1, 1, 1)), keys, keys).item()
    yield "attention", f"{weight:.12}", f"{1 / (1 + math.exp(-1)):.12}"
    largest = jax.grad(lambda x: jax.lax.reduce_window(x, -math.inf, jax.lax.max, [2], [1], "VALID", None, [2]).sum())
    try:
        yield "dilated maximum", largest(jnp.arange(3.0)).tolist(), [0, 0, 1]
    except NotImplementedError as error:
        yield "dilated maximum", error, [0, 0, 1]


def main() -> int:
    jax.config.update("jax_enable_x64", True)
    findings = [*of_pytorch(), *of_jax()]
    for name, found, right in findings:
        print(f"{name}: {found}, " + ("which is right: the fault is mended" if found == right else f"not {right}"))
    return any(found == right for _, found, right in findings)


if __name__ == "__main__":
    sys.exit(main())
