"""Passes tensors as NumPy arrays, which are views of the launch's buffers."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import Library
from .memory import Array, Memory, numpy_dtype


class Arrays(Library):
    title = f"NumPy {np.__version__}"
    array_type = "NumPy array"
    allocators = ((np, "empty"), (np, "empty_like"))

    def dtype(self, name: str) -> Any:
        return numpy_dtype(name).type

    def upload(self, memory: Memory, request: dict[str, Any]) -> dict[str, Array]:
        return memory.views

    def download(self, memory: Memory, results: dict[str, Array]) -> None:
        # Copy first: one result may be a view of the buffer that another is stored in.
        copies = {name: result.copy() for name, result in results.items()} if len(results) > 1 else results
        for place in memory.outputs:
            if place.name in copies:
                (memory.views[place.name] if memory.is_reusable else memory.view(place))[...] = copies[place.name]

    def as_result(self, value: object) -> Array | None:
        return np.asarray(value) if hasattr(value, "__array__") else None

    def geometry(self, array: Array) -> object:
        return array.shape, array.strides, array.dtype

    def fill(self, array: Array, byte: int) -> None:
        if type(array) is np.ndarray and not array.dtype.hasobject and array.itemsize:
            array.ravel("K").view(np.uint8).fill(byte)
