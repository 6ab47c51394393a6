"""Passes a spec's tensors to a PyTorch function as if they were on a GPU, and runs what it launches on `cuda-sim`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import torch

from .._patches import Patches
from .._worker.faults import Fault, shortened
from .._worker.kernel import Binding
from .._worker.memory import Array, Memory, Place
from .._worker.torch_arrays import Arrays
from .device import VirtualGpu
from .simulator import Shared
from .sparse import SparseCall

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
        sparse_call = self.gpu.sparse_call
        try:
            with super().running(request), self.gpu.running(), sparse_call or nullcontext():
                yield
        finally:
            if sparse_call and sparse_call.obstacle:
                raise sparse_call.obstacle

    def upload(self, memory: Memory, request: dict[str, Any]) -> dict[str, Array]:
        # The simulator stops any access outside a storage, so that has no guards.
        self.extents = [slice(it["start"] - it["start"] % START_ALIGNMENT, it["end"]) for it in request["buffers"]]
        is_sparse = "sampled_share" in request["launch"] or any("is_sparse" in it for it in request.get("regions", ()))
        self.gpu.sparse_call, self.gpu.shared = None, {}
        tensors = self.share(memory, request) if is_sparse else super().upload(memory, request)
        inputs = (buffer for buffer, it in zip(memory.mirror[0], request["buffers"]) if it["role"] == "input")
        self.gpu.inputs.update(buffer.untyped_storage() for buffer in inputs)
        return tensors

    def share(self, memory: Memory, request: dict[str, Any]) -> dict[str, Array]:
        """The tensors of a sparse launch, which stay in the engine's memory."""
        if not memory.path:
            raise Fault("limit", "there is no shared memory for it")
        buffers = [torch.from_numpy(buffer) for buffer in self.lent(memory)]
        tensors = {place.name: self.view(buffers, place) for place in memory.places}
        memory.mirror, self.gpu.memory_path = (buffers, buffers, tensors), memory.path
        for buffer, region, size, extent in zip(buffers, request["regions"], request["sizes"], self.extents):
            self.gpu.shared[buffer.untyped_storage().data_ptr()] = Shared(region, size, extent.start)
        unclaimed = [tensors[place.name] for place in Binding.of(request, memory).missing]
        written = [buffer for buffer, it in zip(buffers, request["buffers"]) if it["role"] != "input"]
        self.gpu.sparse_call = SparseCall([it for it in unclaimed if it.is_contiguous()], written)
        return tensors

    def download(self, memory: Memory, results: dict[str, Array]) -> None:
        if not self.gpu.sparse_call:
            return super().download(memory, results)
        memory.is_reusable, tensors = False, memory.mirror[2]
        for name, result in results.items():
            if not (result.is_contiguous() and result.data_ptr() == tensors[name].data_ptr()):
                raise Fault("limit", f"`{name}` is not the first tensor of its size that the wrapper allocates")

    def fill(self, array: Array, byte: int) -> None:
        if not self.gpu.sparse_call:
            super().fill(array, byte)
        elif array.untyped_storage().data_ptr() not in self.gpu.shared:
            with torch._C._DisableTorchDispatch():
                super().fill(array, byte)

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
