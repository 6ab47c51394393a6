"""A client of the engine's own `cuda-sim` worker. It builds PTX and launchers there, and lends them tensors' storage."""

from __future__ import annotations

import ctypes
import json
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

from .._program import program
from .._worker.faults import Fault

Json = dict[str, Any]
SHARE_OF_TIMEOUT = 0.9


@dataclass
class Shared:
    """Where a storage is in the engine's memory: at `start` in a buffer of `size` bytes, which has this `region`."""

    region: Json
    size: int
    start: int


@dataclass
class Buffer:
    name: str
    dtype: str
    # The storage of a tensor on the CPU. `None` for a place that holds nothing.
    storage: Any
    # As in the engine's `backend::Role`.
    role: str = "updated"
    shared: Shared | None = None

    @property
    def size(self) -> int:
        return 0 if self.storage is None else int(self.storage.nbytes())

    def bytes(self) -> Any:
        return (ctypes.c_char * self.size).from_address(self.storage.data_ptr()) if self.size else bytearray()

    def described(self) -> Json:
        start = self.shared.start if self.shared else 0
        layout = {"shape": [self.size], "strides": [1], "offset": 0, "start": start, "end": start + self.size}
        return {"name": self.name, "dtype": self.dtype, "role": self.role, **layout}


def scalar(name: str, data: bytes) -> Json:
    return {"name": name, "value": {"scalar": {"dtype": "u8", "bytes": list(data)}}}


class Simulator:
    def __init__(self, memory_path: str | None) -> None:
        self.memory_path = memory_path
        ours, theirs = socket.socketpair()
        # nvcc may be among this interpreter's packages.
        environment = {"KERNSPEC_PYTHON": sys.executable, **os.environ, "KERNSPEC_WORKER": "1"}
        with ours, theirs:
            self.process = subprocess.Popen([program()], stdin=theirs.fileno(), env=environment)
            self.stream = ours.makefile("rwb")
        # Each built program's number and signature, by a key of the caller's.
        self.programs: dict[object, tuple[int, Json]] = {}
        self.files_read: list[str] = []
        setup = {"index": 0, "sanitize": False, "precompiled": True}
        self.ask({"open": {"protocol": 1, "backend": "cuda-sim", "setup": setup, "memory": memory_path}})

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.stream.close()

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def ask(self, request: Json, buffers: Any = ()) -> Json:
        try:
            for data in [json.dumps(request).encode() + b"\n", *(buffer.bytes() for buffer in buffers)]:
                self.stream.write(data)
            self.stream.flush()
            while "read" in (reply := json.loads(self.stream.readline())):
                self.files_read += reply["read"]
            for buffer in buffers if "launched" in reply else ():
                self.stream.readinto(buffer.bytes())
        except (OSError, ValueError):
            raise Fault("crash", f"the virtual GPU's process ended, with status {self.process.wait()}") from None
        except BaseException:
            # An interruption leaves a reply on its way.
            self.process.kill()
            self.process.wait()
            raise
        if fault := reply.get("fault"):
            raise Fault(fault["kind"], fault["message"], fault.get("location"))
        answer: Json = next(iter(reply.values()))
        return answer

    def build(self, key: object, entry: str, source: Json) -> tuple[int, Json]:
        if key not in self.programs:
            entries = [{"name": entry, "dtype": "f32", "arguments": []}]
            source = {"entries": entries, "defines": [], "options": [], "include": [], **source}
            built = self.ask({"build": {"program": len(self.programs), "source": source}})
            self.programs[key] = len(self.programs), built["signatures"][0]
        return self.programs[key]

    def launch(self, number: int, one_pass: Json, buffers: list[Buffer], launch: Json) -> None:
        """`launch` has the variant and the timeout of the engine's own request."""
        seconds = SHARE_OF_TIMEOUT * (launch["timeout"]["secs"] + launch["timeout"]["nanos"] / 1e9)
        timeout = {"secs": int(seconds), "nanos": int(seconds % 1 * 1e9)}
        one_pass = {"groups": [1, 1, 1], "block": None, "axes": 3, "shared": 0, **one_pass}
        request = {"program": number, "launch": {**launch, "passes": [one_pass], "timeout": timeout}}
        described = {
            "buffers": [buffer.described() for buffer in buffers],
            "sizes": [(buffer.shared or buffer).size for buffer in buffers],
            "regions": [buffer.shared.region if buffer.shared else {"offset": 0, "capacity": 0} for buffer in buffers],
        }
        self.ask({"launch": {**request, **described}}, [buffer for buffer in buffers if not buffer.shared])

    def lines(self) -> list[Any]:
        return [
            line for number, _ in self.programs.values() for line in self.ask({"notes": {"program": number}})["lines"]
        ]
