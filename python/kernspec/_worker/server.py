"""The worker's main loop: answers the engine's requests until the socket closes."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, BinaryIO

from .._patches import Patches
from .faults import fault_of
from .stopwatch import Stopwatch
from .user_files import UserFiles

if TYPE_CHECKING:
    from .arrays import Library
    from .kernel import Kernel
    from .memory import Array, Memory, SharedFile

Json = dict[str, Any]

# Maps the first word of a backend's name to the framework's module.
FRAMEWORKS = {"xla": "jax", "torch": "torch"}
STAGE_HEADER = 64


def open_library(backend: str, setup: Json, patches: Patches, on_progress: Callable[[], None]) -> Library:
    """`on_progress` says that the time so far went on compiling. `patches` undo what the library changes."""
    module = FRAMEWORKS.get(backend.split("-")[0]) or setup["arrays"]
    import_module(module)
    if backend == "cuda-sim":
        from .._gpu.arrays import SimulatedArrays

        return SimulatedArrays(setup["index"], patches, on_progress)
    kind = "cuda" if backend.endswith("cuda") else "cpu"
    library: Library = import_module(f"{__package__}.{module}_arrays").Arrays(kind, setup["index"], patches)
    return library


class Worker:
    """Imports only the standard library before `open`, so that a missing package is reported as a fault."""

    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self.incoming, self.outgoing = incoming, outgoing
        self.library: Library
        self.kernels: dict[int, Kernel] = {}
        self.shared: SharedFile | None = None
        self.memory: Memory | None = None
        self.memory_key: object = None
        self.evaluate: Any = None
        self.patches = Patches()

    def open_library(self, request: Json) -> Library:
        return open_library(request["backend"], request["setup"], self.patches, self.restart_clock)

    def restart_clock(self) -> None:
        """The engine's timeout counts from the last message."""
        self.send({"read": []})

    def open(self, request: Json) -> Json:
        self.library, opened = self.open_library(request), {}
        if framework := FRAMEWORKS.get(request["backend"].split("-")[0]):
            formulas = import_module(f"{__package__}.{framework}_formulas").Formulas(self.library)
            opened["framework"], self.evaluate = formulas.describe(), formulas.evaluate
        if "memory" in request:
            from .memory import SharedFile

            with suppress(OSError):
                self.shared = SharedFile(request["memory"])
        return {**opened, "device": self.library.describe(), "maps_memory": self.shared is not None}

    def load(self, source: Json) -> Kernel:
        from .kernel import Kernel

        return Kernel.of_source(source, self.library)

    def build(self, request: Json) -> Json:
        kernel = self.kernels[request["program"]] = self.load(request["source"])
        common = {"parameters": None, "block": None, "fast_math": kernel.fast_math}
        return {"signatures": [{"entry": name, **common} for name in kernel.names]}

    def memory_for(self, request: Json, regions: list[Json] | None) -> Memory:
        sizes = request["sizes"]
        # While the layouts are unchanged, reuse the arrays with new values, as a training loop would.
        if not (self.memory and self.memory.is_reusable and self.memory_key == (request["tensors"], sizes, regions)):
            from .memory import Memory, aligned

            if regions and self.shared:
                buffers = [self.shared.region(region["offset"], size) for region, size in zip(regions, sizes)]
                self.memory = Memory(request["tensors"], buffers, self.shared.path)
            else:
                self.memory = Memory(request["tensors"], [aligned(size) for size in sizes])
            self.memory_key = request["tensors"], sizes, regions
        return self.memory

    def before_launch(self, request: Json) -> None:
        """For a worker that times its launches itself."""

    def run_series(self, entries: list[Json], regions: list[Json]) -> None:
        """As in the engine's `worker/series.rs`."""
        assert self.shared
        *regions, last = regions
        stage = memoryview(self.shared.region(last["offset"], last["capacity"]))
        finished, start = stage[:8].cast("Q"), STAGE_HEADER
        for entry in entries:
            request = entry["request"]["launch"]
            kernel, memory, stopwatch = self.kernels[request["program"]], None, Stopwatch(request, self.library)
            for repeat in entry["repeats"]:
                if not (memory and memory.is_reusable):
                    memory = self.memory_for(request, regions)
                request["launch"]["variant"], request["fill"] = repeat["variant"], repeat["fill"]
                staged = []
                for buffer in memory.bytes:
                    buffer[:] = part = stage[start : (start := start + len(buffer))]
                    staged.append(part)
                self.before_launch(request)
                kernel.launch(request, memory, stopwatch)
                for part, buffer in zip(staged, memory.bytes):
                    part[:] = buffer
                finished[0] += 1

    def answer(self, verb: str, request: Json) -> tuple[Json, list[Array]]:
        if verb == "open":
            return {"opened": self.open(request)}, []
        if verb == "build":
            return {"built": self.build(request)}, []
        if verb == "notes":
            return {"notes": self.library.notes()}, []
        if verb == "series":
            self.run_series(request["entries"], request["regions"])
            return {"launched": {}}, []
        memory = self.memory_for(request, request.get("regions"))
        for buffer in () if "regions" in request else memory.buffers:
            self.incoming.readinto(buffer)  # type: ignore[attr-defined]
        self.before_launch(request)
        stopwatch = Stopwatch(request, self.library)
        run = self.evaluate if verb == "evaluate" else self.kernels[request["program"]].launch
        run(request, memory, stopwatch)
        return {"launched": stopwatch.reading}, [] if "regions" in request else memory.buffers

    def send(self, message: Json, buffers: Any = ()) -> None:
        self.outgoing.write(json.dumps(message).encode() + b"\n")
        for buffer in buffers:
            self.outgoing.write(buffer)
        self.outgoing.flush()


def fault_message(error: BaseException, verb: str) -> Json:
    return {"fault": fault_of(error, {"open": "absent", "build": "build"}.get(verb, "crash")).described()}


def serve() -> None:
    # Compilers that a kernel starts must not inherit the socket.
    socket = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Several workers share the CPU, so OpenMP threads that spin-wait would starve each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    with open(socket, "rb") as incoming, open(socket, "wb", closefd=False) as outgoing:
        worker, files = Worker(incoming, outgoing), UserFiles()
        for line in incoming:
            ((verb, request),) = json.loads(line).items()
            read = []
            try:
                answer, buffers = worker.answer(verb, request)
            except BaseException as error:  # noqa: BLE001 - a kernel may raise anything, even SystemExit
                answer, buffers, read = fault_message(error, verb), [], files.involved_in(error)
            sys.stdout.flush()
            if read := read + files.newly_used() + (worker.library.files_read() if worker.kernels else []):
                worker.send({"read": read})
            worker.send(answer, buffers)
