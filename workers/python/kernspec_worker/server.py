"""The worker's main loop: answers the engine's requests until the socket closes."""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module
from io import BufferedReader
from typing import TYPE_CHECKING, Any

from .faults import fault_of
from .user_files import UserFiles

if TYPE_CHECKING:
    from .arrays import Library
    from .kernel import Kernel
    from .memory import Memory

Json = dict[str, Any]

# Maps the first word of a backend's name to the framework's module.
FRAMEWORKS = {"xla": "jax", "torch": "torch"}


class Worker:
    """Imports only the standard library before `open`, so that a missing package is reported as a fault."""

    def __init__(self, incoming: BufferedReader) -> None:
        self.incoming = incoming
        self.library: Library
        self.kernels: dict[int, Kernel] = {}
        self.memory: Memory | None = None
        self.evaluate: Any = None

    def open(self, request: Json) -> Json:
        backend, setup = request["backend"], request["setup"]
        framework = FRAMEWORKS.get(backend.split("-")[0])
        module = framework or setup["arrays"]
        import_module(module)
        platform = "cuda" if backend.endswith("cuda") else "cpu"
        self.library = import_module(f"{__package__}.{module}_arrays").Arrays(platform, setup["index"])
        opened = {}
        if framework:
            formulas = import_module(f"{__package__}.{module}_formulas").Formulas(self.library)
            opened["framework"], self.evaluate = formulas.describe(), formulas.evaluate
        return {**opened, "device": self.library.describe()}

    def build(self, request: Json) -> Json:
        from .kernel import Kernel

        kernel = self.kernels[request["program"]] = Kernel(request["source"], self.library)
        common = {"parameters": None, "block": None, "fast_math": kernel.fast_math}
        return {"signatures": [{"entry": name, **common} for name in kernel.names]}

    def receive(self, request: Json) -> Memory:
        from .memory import Memory

        # While the layouts are unchanged, reuse the arrays with new values, as a training loop would.
        if not self.memory or (self.memory.layout, self.memory.sizes) != (request["tensors"], request["sizes"]):
            self.memory = Memory(request["tensors"], request["sizes"])
        self.memory.read(self.incoming)
        return self.memory

    def answer(self, verb: str, request: Json) -> tuple[Json, bytes]:
        if verb == "open":
            return {"opened": self.open(request)}, b""
        if verb == "build":
            return {"built": self.build(request)}, b""
        from .stopwatch import Stopwatch

        memory, stopwatch = self.receive(request), Stopwatch(request, self.library)
        run = self.evaluate if verb == "evaluate" else self.kernels[request["program"]].launch
        state = run(request, memory, stopwatch)
        return {"launched": stopwatch.reading}, state


def serve() -> None:
    # Compilers that a kernel starts must not inherit the socket.
    socket = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Several workers share the CPU, so OpenMP threads that spin-wait would starve each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    with open(socket, "rb") as incoming, open(socket, "wb", closefd=False) as outgoing:
        worker, files = Worker(incoming), UserFiles()
        for line in incoming:
            ((verb, request),) = json.loads(line).items()
            read = []
            try:
                answer, payload = worker.answer(verb, request)
            except BaseException as error:  # noqa: BLE001 - a kernel may raise anything, even SystemExit
                fault = fault_of(error, {"open": "absent", "build": "build"}.get(verb, "crash"))
                answer, payload = {"fault": {"kind": fault.kind, "message": str(fault)}}, b""
                read = files.involved_in(error)
            sys.stdout.flush()
            if read := read + files.newly_used():
                outgoing.write(json.dumps({"read": read}).encode() + b"\n")
            outgoing.write(json.dumps(answer).encode() + b"\n")
            outgoing.write(payload)
            outgoing.flush()
