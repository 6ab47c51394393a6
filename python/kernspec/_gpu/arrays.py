"""Passes a spec's tensors to a PyTorch function as if they were on a GPU, and runs what it launches on `cuda-sim`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import torch

from .._patches import Patches
from .._worker.faults import Fault, shortened
from .._worker.memory import Array, Memory, Place
from .._worker.torch_arrays import Arrays
from .device import VirtualGpu

# As in the engine's `backend::START_ALIGNMENT`, or a divisor of it.
START_ALIGNMENT = 256


class SimulatedArrays(Arrays):
    def __init__(self, index: int, patches: Patches, on_progress: Callable[[], None]) -> None:
        if index > 0 or os.name != "posix":
            raise Fault("absent", "cuda-sim has one device, and runs Python kernels on Linux and macOS")
        super().__init__("cpu", index, patches)
        self.gpu = VirtualGpu(on_progress)
        self.gpu.install(patches)
        self.kind, self.launches, self.array_type = "cuda", self.gpu.launches, "torch.Tensor on cuda:0"
        self.extents: list[slice] = []

    def describe(self) -> dict[str, Any]:
        try:
            compiler = f", Triton {version('triton')}"
        except PackageNotFoundError:
            compiler = ""
        driver = f"PyTorch {torch.__version__}{compiler}"
        return {**super().describe(), "name": "Virtual GPU", "driver": driver, "class": "diagnostic"}

    @contextmanager
    def running(self, request: dict[str, Any] | None) -> Iterator[None]:
        self.gpu.request = request or self.gpu.request
        with super().running(request), self.gpu.running():
            yield

    def upload(self, memory: Memory, request: dict[str, Any]) -> dict[str, Array]:
        # The simulator stops any access outside a storage, so that has no guards.
        self.extents = [slice(it["start"] - it["start"] % START_ALIGNMENT, it["end"]) for it in request["buffers"]]
        tensors = super().upload(memory, request)
        inputs = (buffer for buffer, it in zip(memory.mirror[0], request["buffers"]) if it["role"] == "input")
        self.gpu.inputs.update(buffer.untyped_storage() for buffer in inputs)
        return tensors

    def lent(self, memory: Memory) -> list[Array]:
        return [buffer[extent] for buffer, extent in zip(memory.buffers, self.extents)]

    def view(self, buffers: list[Array], place: Place) -> Array:
        return super().view(buffers, place._replace(start=place.start - self.extents[place.buffer].start))

    def as_result(self, value: object) -> Array | None:
        return value if isinstance(value, torch.Tensor) and self.gpu.tensors.is_on_gpu(value) else None

    def notes(self) -> dict[str, Any]:
        lines = self.gpu.started.lines() if self.gpu.started and self.gpu.started.is_running else None
        return {
            **super().notes(),
            "lines": lines and [[{**place, "file": shortened(place["file"])}, ran] for place, ran in lines],
        }

    def files_read(self) -> list[str]:
        paths = self.gpu.started.files_read if self.gpu.started else []
        return [paths.pop() for _ in range(len(paths))]
