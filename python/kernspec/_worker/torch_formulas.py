"""Runs formulas on PyTorch, in eager mode and with its autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .formulas import DERIVATIVES, Evaluator, Operations, Step, checked_results, slice_of
from .memory import Array, Memory
from .stopwatch import Stopwatch
from .torch_arrays import Arrays
from .torch_library import LIBRARY, NARROW

SAME_NAME = (
    "neg abs square floor ceil trunc round sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tan tanh erf sigmoid "
    "add sub mul div fmod pow atan2 minimum maximum less less_equal not_equal where detach"
)


def popcount(x: Array) -> Array:
    return sum((x >> bit) & 1 for bit in range(64))


PRIMITIVES: Operations = {
    **{name: getattr(torch, name) for name in SAME_NAME.split()},
    **{name: getattr(torch, f"bitwise_{name}") for name in ("and", "or", "xor")},
    # PyTorch's `sign` of NaN is 0, and a formula's is NaN.
    "sign": lambda x: torch.where(x.isnan(), x.detach(), x.sign()),
    "invert": torch.bitwise_not,
    "popcount": popcount,
    "shift_left": torch.bitwise_left_shift,
    "shift_right": torch.bitwise_right_shift,
    "floor_div": torch.floor_divide,
    "mod": torch.remainder,
    "equal": torch.eq,
    "reshape": lambda step, x: x.reshape(step["shape"]),
    "broadcast_to": lambda step, x: x.expand(step["shape"]),
    "transpose": torch.permute,
    "slice": slice_of,
    "concatenate": torch.cat,
    "take": torch.take,
    "scatter_add": lambda x, at, terms: x.scatter_add(0, at, terms),
    "bmm": torch.bmm,
    "sum": lambda x: x.sum(-1),
    "prod": lambda x: x.prod(-1),
    "max": lambda x: x.amax(-1),
    "min": lambda x: x.amin(-1),
    "argmax": lambda x: x.argmax(-1),
    "argmin": lambda x: x.argmin(-1),
    "cumsum": lambda x: x.cumsum(-1),
    "sort": lambda x: x.sort(stable=True).values,
    "argsort": lambda x: x.sort(stable=True).indices,
    "join_parts": lambda x: torch.complex(x[..., 0], x[..., 1]),
    "split_parts": lambda z: torch.view_as_real(z.resolve_conj()),
}


def pull_back(function: Callable[[Array], Array], x: Array, dy: Array) -> Array:
    # Inside another derivative, autograd must record this one too.
    is_nested = torch.is_grad_enabled()
    with torch.enable_grad():
        variable = x.clone() if x.requires_grad else x.detach().requires_grad_()
        y = function(variable)
        if not y.requires_grad:
            return torch.zeros_like(x)
        return torch.autograd.grad(y, variable, dy, create_graph=is_nested, materialize_grads=True)[0]


class Formulas:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        # PyTorch can store u64, but has almost no arithmetic on it.
        arrays.dtypes.remove("u64")
        # A spec promises f32, and by default cuDNN convolves in TF32.
        torch.backends.cudnn.allow_tf32 = False
        # By default cuBLAS may add up the parts of a 16-bit product in 16 bits.
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        self.operations: Operations = {
            **PRIMITIVES,
            **LIBRARY,
            "constant": self.constant,
            "arange": lambda step: torch.arange(step["shape"][0], device=arrays.device),
            "cast": lambda step, x: x.to(arrays.dtype(step["dtype"])),
        }

    def constant(self, step: Step, value: float) -> Array:
        widest = torch.float64 if isinstance(value, float) else torch.int64
        return torch.tensor(value, dtype=widest, device=self.arrays.device).to(self.arrays.dtype(step["dtype"]))

    def describe(self) -> dict[str, Any]:
        return {
            "name": "PyTorch",
            "version": torch.__version__,
            "fusion": False,
            "operations": [*self.operations, *DERIVATIVES, "load"],
            "narrow": NARROW.split(),
        }

    def evaluate(self, request: dict[str, Any], memory: Memory, stopwatch: Stopwatch) -> None:
        evaluator = Evaluator(
            request["steps"], list(self.arrays.upload(memory, request).values()), self.operations, pull_back
        )
        with torch.no_grad():
            results = stopwatch.run(lambda: evaluator.values_of(request["results"], {}))
        self.arrays.download(memory, checked_results(memory, results, self.arrays))
