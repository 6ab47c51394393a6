"""Passes tensors as PyTorch tensors: views, with the spec's strides, of buffers that include the guards."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .._dtypes import DTYPES
from .._patches import Patches
from .arrays import Library
from .faults import Fault, install_line
from .launches import Launches
from .memory import Array, Memory, Place

RECOMPILE_LIMIT = 1000


def blas() -> str:
    found = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
    return found[1] if found else "unknown"


class Arrays(Library):
    title = f"PyTorch {torch.__version__} with {blas()} BLAS"
    allocators = ((torch, "empty"), (torch, "empty_like"), (torch, "empty_strided"), (torch.Tensor, "new_empty"))

    def __init__(self, kind: str, index: int, patches: Patches) -> None:
        super().__init__(kind, index, patches)
        self.launches, self.raises_limit = Launches(), False
        self.device = torch.device(kind, index) if kind == "cuda" else torch.device(kind)
        self.array_type = f"torch.Tensor on {self.device}"
        if kind == "cuda":
            if not torch.version.cuda:
                raise Fault("absent", f"this PyTorch has no CUDA: run `{install_line('torch')}` for one that has")
            self.device_count = torch.cuda.device_count()
            if index >= self.device_count:
                raise Fault("absent", f"PyTorch finds {self.device_count} CUDA devices: check NVIDIA's driver")
            patches.enter_context(torch.cuda.device(self.device))
            self.device_name = torch.cuda.get_device_name(self.device)

    @contextmanager
    def running(self, request: dict[str, Any] | None) -> Iterator[None]:
        with Patches() as patches:
            # A benchmark is of the config that the autotuner picks.
            if request and "repeats" not in request:
                self.launches.watch(request["launch"], patches)
            yield

    def notes(self) -> dict[str, Any]:
        return {"gpu_launches": self.launches.described()}

    def dtype(self, name: str) -> Any:
        return getattr(torch, DTYPES[name])

    def view(self, buffers: list[Array], place: Place) -> Array:
        elements = buffers[place.buffer].view(self.dtype(place.dtype))
        return elements.as_strided(place.shape, place.strides, place.start // elements.element_size()).detach()

    def lent(self, memory: Memory) -> list[Array]:
        """The part of each buffer that the device gets."""
        return memory.buffers

    def upload(self, memory: Memory, request: dict[str, Any]) -> dict[str, Array]:
        # Past its recompile limit, `torch.compile` silently runs eagerly, and the compiled kernel would go untested.
        if not self.raises_limit and (dynamo := sys.modules.get("torch._dynamo.config")):
            self.raises_limit = True
            for limit in ("recompile_limit", "accumulated_recompile_limit"):
                if hasattr(dynamo, limit):
                    self.patches.enter_context(dynamo.patch(limit, RECOMPILE_LIMIT))
        if memory.mirror is None:
            hosts = [torch.from_numpy(buffer) for buffer in self.lent(memory)]
            buffers = [torch.zeros(len(host), dtype=torch.uint8, device=self.device) for host in hosts]
            memory.mirror = buffers, hosts, {place.name: self.view(buffers, place) for place in memory.places}
        buffers, hosts, tensors = memory.mirror
        for buffer, host in zip(buffers, hosts):
            buffer.copy_(host)
        for tensor in tensors.values():
            tensor.requires_grad_(False).grad = None
        return dict(tensors)

    def download(self, memory: Memory, results: dict[str, Array]) -> None:
        buffers, hosts, _ = memory.mirror
        # Copy first: a result may be a view of the buffer that it is stored in.
        copies = {name: result.detach().clone() for name, result in results.items()}
        for place in memory.outputs:
            if place.name in copies:
                self.view(buffers, place).copy_(copies[place.name])
        for buffer, host in zip(buffers, hosts):
            host.copy_(buffer)

    def as_result(self, value: object) -> Array | None:
        return value if isinstance(value, torch.Tensor) and value.device == self.device else None

    def geometry(self, array: Array) -> object:
        return array.shape, array.stride(), array.dtype, array.data_ptr()

    def replace(self, owner: Any, name: str, allocator: Any) -> None:
        super().replace(owner, name, allocator)
        # TorchScript recognises built-in functions by identity, so the replacement must be registered too.
        torch.jit._builtins._register_builtin(allocator, f"aten::{name}")

    def fill(self, array: Array, byte: int) -> None:
        if not torch.compiler.is_compiling() and type(array) is torch.Tensor and array.layout == torch.strided:
            storage: Any = array.untyped_storage()
            storage.fill_(byte)

    def finish_other_streams(self) -> bool:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return bool(self.device.type == "cuda")
