"""A launch's buffers on the host, and the layouts of the tensors in them."""

from __future__ import annotations

from functools import cache, cached_property
from importlib import import_module
from io import BufferedReader
from typing import Any, NamedTuple

import numpy as np

# An array of NumPy, PyTorch or JAX.
Array = Any

# Maps kernspec's dtype names to the names that NumPy, PyTorch and JAX share.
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
ALIGNMENT = 256


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    is_extension = name == "bf16" or name.startswith("f8")
    return np.dtype(getattr(import_module("ml_dtypes"), DTYPES[name]) if is_extension else DTYPES[name])


class Place(NamedTuple):
    """A tensor's layout in the launch's buffers. `start` is in bytes, and `strides` are in elements."""

    name: str
    dtype: str
    shape: list[int]
    strides: list[int]
    buffer: int
    start: int
    is_output: bool


def aligned(size: int) -> Array:
    """`size` zeroed, aligned bytes. Libraries pick code paths by alignment, so it must not vary between launches."""
    padded = np.zeros(size + ALIGNMENT, np.uint8)
    start = -padded.__array_interface__["data"][0] % ALIGNMENT
    return padded[start : start + size]


class Memory:
    def __init__(self, layout: list[dict[str, Any]], sizes: list[int]) -> None:
        self.layout, self.sizes = layout, sizes
        self.places = [Place(**tensor) for tensor in layout]
        self.outputs = [place for place in self.places if place.is_output]
        # Every size is a multiple of the alignment.
        self.bytes = aligned(sum(sizes))
        self.buffers = [self.bytes[sum(sizes[:number]) :][:size] for number, size in enumerate(sizes)]
        # The library's copy of these buffers on its device.
        self.mirror: Any = None

    def read(self, stream: BufferedReader) -> None:
        stream.readinto(self.bytes)

    def view(self, place: Place) -> Array:
        dtype = numpy_dtype(place.dtype)
        strides = [stride * dtype.itemsize for stride in place.strides]
        return np.ndarray(place.shape, dtype, self.buffers[place.buffer], place.start, strides)

    @cached_property
    def views(self) -> dict[str, Array]:
        return {place.name: self.view(place) for place in self.places}
