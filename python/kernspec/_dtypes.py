"""kernspec's names for dtypes."""

from __future__ import annotations

from ._errors import Error

# Maps them to the names that NumPy, PyTorch and JAX share.
DTYPES = {
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "bool": "bool",
    "c64": "complex64",
    "c128": "complex128",
}
SHORT_NAMES = {long: short for short, long in DTYPES.items()}


def name_of(dtype: object) -> str:
    """The name of a dtype of NumPy or PyTorch."""
    if name := SHORT_NAMES.get(str(dtype).removeprefix("torch.")):
        return name
    raise Error(f"kernspec has no dtype for {dtype}: use one of {', '.join(SHORT_NAMES)}")


def is_float(name: str) -> bool:
    return name.startswith(("f", "bf", "c"))
