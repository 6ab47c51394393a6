"""Writes results.tsv: what NumPy and PyTorch give for each line of formulas.txt.

Python itself evaluates each formula, so precedence and indexing are checked too. Run it after editing formulas.txt.
"""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

Array = NDArray[Any]
Function = Callable[..., Any]

FROM_NUMPY = """
    abs sign square sqrt exp exp2 expm1 log log2 log1p sin cos tan tanh floor ceil trunc round atan2 fmod pow minimum
    maximum isnan isinf clip where sum prod max min argmax argmin all any mean var std cumsum sort matmul einsum reshape
    transpose broadcast_to concatenate stack pad flip roll repeat take take_along_axis arange pi inf nan
    outer tril triu real imag conj angle cumprod
"""
FROM_TORCH = "rsqrt erf sigmoid numel scatter_add xlogy"
FROM_FUNCTIONAL = """
    relu leaky_relu relu6 hardtanh hardsigmoid hardswish elu selu softsign logsigmoid mish silu softplus gelu linear
    embedding one_hot scaled_dot_product_attention group_norm batch_norm instance_norm conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d max_pool2d avg_pool2d adaptive_max_pool2d adaptive_avg_pool2d
    interpolate mse_loss l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits kl_div nll_loss
    cross_entropy max_pool3d avg_pool3d dropout
"""
FLOATS = {
    **{f"f{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    "bf16": torch.bfloat16,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
}
INTEGERS = {f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}


def on_arrays(function: Function) -> Function:
    """Lets a PyTorch function take and return NumPy arrays."""

    def convert(value: Any) -> Any:
        return torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value

    def call(*arguments: Any, **keywords: Any) -> Array:
        return np.asarray(function(*map(convert, arguments), **{key: convert(keywords[key]) for key in keywords}))

    return call


def cast_to(dtype: str) -> Function:
    """Casts, then widens to the type that formulas compute in."""
    wide = "float64" if dtype.startswith("float") else "uint64" if dtype == "uint64" else "int64"
    return lambda x: np.asarray(x).astype(dtype).astype(wide)


def last_axes(x: torch.Tensor, axis: int | list[int]) -> torch.Size:
    return x.shape[min(axis) if isinstance(axis, list) else axis :]


def to_bits(x: torch.Tensor, dtype: str) -> torch.Tensor:
    width = 8 * FLOATS[dtype].itemsize
    bits = x.to(FLOATS[dtype]).view(getattr(torch, f"int{width}")).long()
    return bits if width == 64 else bits % 2**width


def functions() -> dict[str, Any]:
    library: dict[str, Function] = {
        "softmax": lambda x, axis=-1: functional.softmax(x, axis),
        "log_softmax": lambda x, axis=-1: functional.log_softmax(x, axis),
        "logsumexp": lambda x, axis=-1, keepdims=False: torch.logsumexp(x, axis, keepdims),
        "layer_norm": lambda x, *rest, axis=-1, **named: functional.layer_norm(x, last_axes(x, axis), *rest, **named),
        "rms_norm": lambda x, weight=None, eps=2**-23, axis=-1: functional.rms_norm(x, last_axes(x, axis), weight, eps),
        "cosine_similarity": lambda x1, x2, axis=-1, eps=1e-8: functional.cosine_similarity(x1, x2, axis, eps),
        "rel_entr": lambda x, y: functional.kl_div(y.log(), x, reduction="none"),
        "bf16": lambda x: x.bfloat16().double(),
        "f8e4m3": lambda x: x.to(torch.float8_e4m3fn).double(),
        "f8e5m2": lambda x: x.to(torch.float8_e5m2).double(),
        "i4": lambda x: (x + 8) % 16 - 8,
        "topk": lambda x, k, axis=-1, largest=True: x.topk(k, axis, largest).values,
        "argtopk": lambda x, k, axis=-1, largest=True: x.argsort(stable=True, dim=axis, descending=largest).narrow(
            axis, 0, k
        ),
        "to_bits": to_bits,
        "from_bits": lambda x, to: x.to(getattr(torch, f"int{8 * FLOATS[to].itemsize}")).view(FLOATS[to]).double(),
    }
    library |= {name: getattr(torch, name) for name in FROM_TORCH.split()}
    library |= {name: getattr(functional, name) for name in FROM_FUNCTIONAL.split()}
    casts = INTEGERS | {"f16": "float16", "f32": "float32", "f64": "float64"}
    return {
        **{name: getattr(np, name) for name in FROM_NUMPY.split()},
        **{name: on_arrays(function) for name, function in library.items()},
        **{name: cast_to(dtype) for name, dtype in casts.items()},
        "np": np,
        "complex": lambda real, imag=0: real + 1j * imag,
        "c64": lambda x: np.asarray(x).astype("complex64").astype("complex128"),
        "c128": lambda x: np.asarray(x).astype("complex128"),
        "fft": lambda x, axis=-1: np.fft.fft(x, axis=axis),
        "ifft": lambda x, axis=-1: np.fft.ifft(x, axis=axis),
        "bool": lambda x: np.asarray(x).astype(bool),
        "popcount": np.bitwise_count,
        "argsort": lambda x, axis=-1: np.argsort(x, axis, stable=True),
        "zeros": lambda shape: np.zeros(shape, "int64"),
        "ones": lambda shape: np.ones(shape, "int64"),
        "cdiv": lambda a, b: math.ceil(a / b),
        "may_round": lambda x, _dtype: x,
    }


def describe(value: Any) -> str:
    """Three tab-separated fields: the dtype that a formula computes `value` in, its shape and its elements."""
    array = np.asarray(value)
    dtype = {"b": "bool", "f": "f64"}.get(array.dtype.kind, "u64" if array.dtype == np.uint64 else "i64")
    elements = (f"{x:.12g}" if dtype == "f64" else str(int(x)) for x in array.flat)
    return "\t".join([dtype, " ".join(map(str, array.shape)), " ".join(elements)])


def results(lines: list[str]) -> Iterator[str]:
    random = np.random.default_rng(0)
    names = functions() | {
        "normal": lambda *shape: np.round(random.normal(size=shape), 2),
        "whole": lambda low, high, *shape: random.integers(low, high, shape, endpoint=True),
    }
    for line in lines:
        match line.split(" ", 3):
            case ["input", name, "=", python]:
                names[name] = np.asarray(eval(python, names))
                yield f"input\t{name}\t{describe(names[name])}"
            case ["let", name, "=", formula]:
                names[name] = eval(formula, names)
                yield f"let\t{name}\t{formula}"
            case _:
                formula, _, python = line.partition(" => ")
                yield f"case\t{formula}\t{describe(eval(python or formula, names))}"


def main() -> None:
    folder = Path(__file__).parent
    lines = [line for line in (folder / "formulas.txt").read_text().splitlines() if line and not line.startswith("#")]
    with np.errstate(all="ignore"):
        header = f"# From generate.py, with NumPy {np.__version__} and PyTorch {torch.__version__}."
        (folder / "results.tsv").write_text("\n".join([header, *results(lines), ""]))


if __name__ == "__main__":
    main()
