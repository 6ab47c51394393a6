"""The virtual GPU: turns its stand-ins on and off, and keeps account of what is launched."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import torch

from .._dtypes import SHORT_NAMES
from .._patches import Patches
from .._worker.faults import Fault
from .._worker.launches import Launches
from . import cuda_api
from .simulator import Buffer, Json, Shared, Simulator
from .sparse import SparseCall
from .tensors import DeviceTensors

PROGRESS_SECONDS = 0.25
TENSOR_CORES = ["unused", "used", "used-for8-bits"]


class LaunchAttempted(BaseException):
    """Ends a call that is made only to see whether it launches a kernel."""


class VirtualGpu:
    # The one whose stand-ins are on.
    active: VirtualGpu | None = None
    # That of `virtual_gpu()`, and what turns it off.
    opened: tuple[VirtualGpu, Patches] | None = None

    def __init__(self, on_progress: Callable[[], None] = lambda: None, only_detects: bool = False) -> None:
        self.on_progress, self.only_detects = on_progress, only_detects
        self.tensors, self.launches = DeviceTensors(), Launches(count=0)
        self.started: Simulator | None = None
        # The engine's request for the call that is running.
        self.request: Json = {"launch": {"variant": 0, "timeout": {"secs": 600, "nanos": 0}}, "fill": 0xFF}
        # The caller's storages that the kernel should only read.
        self.inputs: weakref.WeakSet[Any] = weakref.WeakSet()
        self.first_fault: Fault | None = None
        self.sparse_call: SparseCall | None = None
        # The engine's file of shared memory, and the storages that are in it, by address.
        self.memory_path: str | None = None
        self.shared: dict[int, Shared] = {}

    @property
    def simulator(self) -> Simulator:
        if not (self.started and self.started.is_running and self.started.memory_path == self.memory_path):
            self.close()
            self.started = Simulator(self.memory_path)
        return self.started

    def close(self) -> None:
        if self.started:
            self.started.close()
        self.started = None

    def install(self, patches: Patches) -> None:
        """Tensors are on the device only inside `self.tensors`."""
        patches.set(VirtualGpu, "active", self)
        patches.callback(self.close)
        self.tensors.install(patches)
        cuda_api.install(patches)
        if find_spec("triton"):
            # It is read as each kernel is defined.
            if interprets := os.environ.pop("TRITON_INTERPRET", None):
                patches.callback(os.environ.__setitem__, "TRITON_INTERPRET", interprets)
            from . import triton_driver

            triton_driver.install(self, patches)

    @contextmanager
    def present(self) -> Iterator[None]:
        with Patches() as patches:
            patches.enter_context(self.tensors)
            # Dynamo would trace the stand-ins, and Inductor would compile for the CPU.
            if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
                patches.enter_context(torch.compiler.set_stance("force_eager"))
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around a call that is judged. A fault counts even if the user's code catches it and carries on some other way."""
        self.first_fault = None
        with self.present():
            try:
                yield
            except Exception:
                if not self.first_fault:
                    raise
        if self.first_fault:
            raise self.first_fault

    @contextmanager
    def launching(self, name: str) -> Iterator[Simulator]:
        if self.only_detects:
            raise LaunchAttempted
        line = self.launches.add(name)
        try:
            if cuda_api.STREAMS[-1].cuda_stream:
                raise Fault("unsupported", "the virtual GPU cannot check the order of streams that Python makes")
            with torch._C.DisableTorchFunction():
                yield self.simulator
        except Fault as fault:
            fault = fault.with_line(line)
            self.first_fault = self.first_fault or fault
            raise fault from None

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Keeps the time that nvcc takes from counting against the kernel."""
        done = threading.Event()

        def report() -> None:
            while not done.wait(PROGRESS_SECONDS):
                self.on_progress()

        reporter = threading.Thread(target=report)
        reporter.start()
        try:
            yield
        finally:
            done.set()
            reporter.join()

    def buffer(self, name: str, tensor: torch.Tensor) -> Buffer:
        storage, dtype = tensor.untyped_storage(), SHORT_NAMES.get(str(tensor.dtype).removeprefix("torch."), "u8")
        role = "input" if storage in self.inputs else "updated"
        return Buffer(name, dtype, storage, role, self.shared.get(storage.data_ptr()))

    def build(self, key: object, entry: str, source: Json) -> tuple[int, Json]:
        number, signature = self.simulator.build(key, entry, source)
        seen, own = self.launches.fast_math, signature["fast_math"]
        seen.update(math=seen["math"] or own["math"], tanh=seen["tanh"] or own["tanh"])
        seen["tensor_cores"] = max(seen["tensor_cores"], own["tensor_cores"], key=TENSOR_CORES.index)
        return number, signature


@contextmanager
def virtual_gpu() -> Iterator[None]:
    """Makes the virtual GPU present, to import or build code that asks for a GPU before it is called."""
    with Patches() as patches:
        patches.enter_context(without_virtual_gpu())
        patches.set(VirtualGpu, "opened", (VirtualGpu(), patches.enter_context(Patches())))
        turn_on_opened()
        yield


def turn_on_opened() -> None:
    if VirtualGpu.opened:
        gpu, patches = VirtualGpu.opened
        gpu.install(patches)
        patches.enter_context(gpu.present())


@contextmanager
def without_virtual_gpu() -> Iterator[None]:
    """Inside `virtual_gpu()`, a check would take it for a real one."""
    with Patches() as patches:
        if VirtualGpu.opened:
            VirtualGpu.opened[1].close()
            patches.callback(turn_on_opened)
            patches.set(VirtualGpu, "opened", None)
        yield
