"""Tensors as JAX arrays. Those have no strides and cannot be written to, so they are copies."""

from __future__ import annotations

import os
from typing import Any

import jax
import numpy as np

from .._patches import Patches
from .arrays import Library
from .faults import Fault, install_line
from .memory import Array, Memory, numpy_dtype


class Arrays(Library):
    title = f"JAX {jax.__version__}"
    array_type = "jax.Array"

    def __init__(self, kind: str, index: int, patches: Patches) -> None:
        super().__init__(kind, index, patches)
        # By default JAX takes 75% of a GPU's memory, which starves the other workers. `jax.devices` reads the variable.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        # JAX would otherwise open any GPU that it finds, even for the CPU's arrays.
        jax.config.update("jax_platforms", kind)
        try:
            devices = jax.devices(kind)
        except (RuntimeError, AssertionError):
            raise Fault("absent", f"JAX finds no CUDA device: run `{install_line('jax[cuda13]')}`") from None
        if index >= len(devices):
            raise Fault("absent", f"JAX finds {len(devices)} CUDA devices")
        self.device = devices[index]
        jax.config.update("jax_default_device", self.device)
        if kind == "cuda":
            self.device_name, self.device_count = self.device.device_kind, len(devices)

    def dtype(self, name: str) -> Any:
        return numpy_dtype(name).type

    def upload(self, memory: Memory, request: dict[str, Any]) -> dict[str, Array]:
        # The switch also changes what `arange` and `argmax` give, so it is on only where a tensor needs it.
        if any(place.dtype in ("f64", "i64", "u64", "c128") for place in memory.places):
            jax.config.update("jax_enable_x64", True)
        return {name: jax.device_put(view.copy(), self.device) for name, view in memory.views.items()}

    def download(self, memory: Memory, results: dict[str, Array]) -> None:
        for name, result in results.items():
            memory.views[name][...] = np.asarray(result)

    def as_result(self, value: object) -> Array | None:
        return value if isinstance(value, jax.Array) else None

    def geometry(self, array: Array) -> object:
        return array.is_deleted()

    def wait_for(self, results: object) -> None:
        jax.block_until_ready(results)
