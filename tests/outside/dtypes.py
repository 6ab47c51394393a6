"""Maps the dtypes of specs to NumPy's."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(bool),
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f8e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "i4": np.dtype(ml_dtypes.int4),
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
# Formulas are checked in double precision, where the error bounds are tightest.
WIDEST = {"f32": "f64", "c64": "c128"}


def is_float(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))


def is_complex(dtype: str) -> bool:
    return dtype.startswith("c")


def limits(dtype: str) -> Any:
    kind: Any = ml_dtypes.finfo if is_float(dtype) or is_complex(dtype) else ml_dtypes.iinfo
    return kind(DTYPES[dtype])


def widened(values: Array) -> Array:
    """Converts without loss to a dtype that safetensors can store. Complex values also need `as_pairs`."""
    if values.dtype.kind == "c":
        return values.astype(np.complex128)
    name = NAMES.get(values.dtype, "float")
    return values.astype(np.float64 if is_float(name) else np.int8 if name == "i4" else values.dtype)


def as_pairs(values: Array) -> Array:
    """Splits complex values along a new last axis of (real, imaginary). Other values are returned unchanged."""
    return np.stack([values.real, values.imag], -1) if values.dtype.kind == "c" else values


def from_pairs(pairs: Array) -> Array:
    """The inverse of `as_pairs`. Reinterprets the memory, since `re + 1j * im` would spread a NaN to both parts."""
    return np.ascontiguousarray(pairs, np.float64).view(np.complex128)[..., 0]


def rounded(values: Any, dtype: str) -> Array:
    return widened(np.asarray(values).astype(DTYPES[dtype]))
