"""A launch's buffers on the host, and the layouts of the tensors in them."""

from __future__ import annotations

import mmap
import os
from functools import cache, cached_property
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import DTYPES

# An array of NumPy, PyTorch or JAX.
Array = Any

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


class SharedFile:
    """The engine's memory, in which a launch's buffers need no copying."""

    def __init__(self, path: str) -> None:
        # In another PID namespace, the path could name another process's file.
        if not os.readlink(path).startswith("/memfd:kernspec"):
            raise FileNotFoundError(path)
        self.path = path
        self.file = open(path, "r+b", buffering=0)  # noqa: SIM115 - it lasts as long as the worker
        self.bytes: Array = np.zeros(0, np.uint8)

    def region(self, offset: int, size: int) -> Array:
        if offset + size > len(self.bytes):
            self.bytes = np.frombuffer(mmap.mmap(self.file.fileno(), 0), np.uint8)
        return self.bytes[offset : offset + size]


class Memory:
    def __init__(self, layout: list[dict[str, Any]], buffers: list[Array], path: str | None = None) -> None:
        """`path` is that of the engine's shared file, if the buffers are in it."""
        self.path = path
        self.buffers, self.places = buffers, [Place(**tensor) for tensor in layout]
        self.outputs = [place for place in self.places if place.is_output]
        self.bytes = [buffer.data for buffer in buffers]
        # The library's copy of these buffers on its device.
        self.mirror: Any = None
        # Whether the kernel has left its arrays' metadata alone, so that the next launch can have the same ones.
        self.is_reusable = True

    def view(self, place: Place) -> Array:
        dtype = numpy_dtype(place.dtype)
        strides = [stride * dtype.itemsize for stride in place.strides]
        return np.ndarray(place.shape, dtype, self.buffers[place.buffer], place.start, strides)

    @cached_property
    def views(self) -> dict[str, Array]:
        return {place.name: self.view(place) for place in self.places}

    def snapshot(self) -> list[bytes]:
        return [buffer.tobytes() for buffer in self.buffers]
