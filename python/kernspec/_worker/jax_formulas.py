"""Runs formulas on XLA: each case is one function under `jax.jit`, with JAX's autodiff."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .formulas import DERIVATIVES, Evaluator, Operations, checked_results, slice_of
from .jax_arrays import Arrays
from .jax_library import LIBRARY, NARROW
from .memory import Array, Memory, numpy_dtype
from .stopwatch import Stopwatch

SAME_NAME = (
    "abs square sign floor ceil trunc round sqrt exp exp2 expm1 log log2 log1p sin cos tan tanh add mod fmod pow atan2 "
    "minimum maximum less less_equal equal not_equal where invert transpose concatenate"
)


def along_rows(function: Callable[..., Array]) -> Callable[[Array], Array]:
    return lambda x: function(x, axis=-1)


PRIMITIVES: Operations = {
    **{name: getattr(jnp, name) for name in SAME_NAME.split()},
    **{name: getattr(jnp, f"bitwise_{name}") for name in ("and", "or", "xor")},
    **{name: along_rows(getattr(jnp, name)) for name in ("sum", "prod", "max", "min", "argmax", "argmin")},
    **{name: along_rows(getattr(jnp, name)) for name in ("cumsum", "sort", "argsort")},
    "constant": lambda step, value: jnp.asarray(np.array(value).astype(numpy_dtype(step["dtype"]))),
    "arange": lambda step: jnp.arange(step["shape"][0]),
    "cast": lambda step, x: x.astype(numpy_dtype(step["dtype"])),
    "detach": lax.stop_gradient,
    "neg": jnp.negative,
    "rsqrt": lax.rsqrt,
    "erf": lax.erf,
    "sigmoid": jax.nn.sigmoid,
    "popcount": lax.population_count,
    "sub": jnp.subtract,
    "mul": jnp.multiply,
    "div": jnp.divide,
    "floor_div": jnp.floor_divide,
    "shift_left": jnp.left_shift,
    "shift_right": jnp.right_shift,
    "reshape": lambda step, x: x.reshape(step["shape"]),
    "broadcast_to": lambda step, x: jnp.broadcast_to(x, step["shape"]),
    "slice": slice_of,
    "take": lambda x, at: x[at],
    "scatter_add": lambda x, at, terms: x.at[at].add(terms),
    "bmm": jnp.matmul,
    "join_parts": lambda x: lax.complex(x[..., 0], x[..., 1]),
    "split_parts": lambda z: jnp.stack([z.real, z.imag], -1),
}
OPERATIONS = {**PRIMITIVES, **LIBRARY}


def pull_back(function: Callable[[Array], Array], x: Array, dy: Array) -> Array:
    return jax.vjp(function, x)[1](dy)[0]


@lru_cache(maxsize=16)
def compiled(formula: str) -> Callable[[list[Array]], list[Array]]:
    steps, results = json.loads(formula)
    function: Callable[[list[Array]], list[Array]] = jax.jit(
        lambda tensors: Evaluator(steps, tensors, OPERATIONS, pull_back).values_of(results, {})
    )
    return function


class Formulas:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        # A formula's integers have 64 bits. A spec promises f32 matmuls, and by default a GPU would use TF32.
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")

    def describe(self) -> dict[str, Any]:
        return {
            "name": "JAX",
            "version": jax.__version__,
            "fusion": True,
            "operations": [*OPERATIONS, *DERIVATIVES, "load"],
            "narrow": NARROW.split(),
        }

    def evaluate(self, request: dict[str, Any], memory: Memory, stopwatch: Stopwatch) -> None:
        function = compiled(json.dumps([request["steps"], request["results"]]))
        tensors = jax.block_until_ready([jax.device_put(view.copy()) for view in memory.views.values()])
        results = stopwatch.run(lambda: function(tensors))
        self.arrays.download(memory, checked_results(memory, results, self.arrays))
