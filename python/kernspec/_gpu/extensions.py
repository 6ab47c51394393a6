"""Builds what `torch.utils.cpp_extension` is given for the virtual GPU, and calls its functions there.

`engine/backend/cuda/launcher/torch/extension.h` reads the requests and writes the replies.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .._errors import Error
from .._worker.faults import Fault
from .device import VirtualGpu
from .simulator import Buffer, Json, scalar

# In the order of the stand-in's `ScalarType`.
SCALAR_TYPES = [
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
    "bool",
    "bfloat16",
    "float8_e5m2",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "uint16",
    "uint32",
    "uint64",
]
REPLY_BYTES = 1 << 16
# What PyTorch's own build passes to nvcc.
NVCC_FLAGS = ["--expt-relaxed-constexpr", "--extended-lambda"]


def listed(sources: Any) -> list[str]:
    return (
        []
        if not sources
        else [os.fspath(sources)]
        if isinstance(sources, (str, os.PathLike))
        else list(map(os.fspath, sources))
    )


def inline_files(arguments: Mapping[str, Any]) -> dict[str, str]:
    """Each file's lines are numbered as in the caller's own text."""
    name, functions = arguments["name"], arguments.get("functions")
    binding = [f'm.def("{each}", torch::wrap_pybind_function({each}));' for each in dict.fromkeys(listed(functions))]
    module = ["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {", *binding, "}"] if functions is not None else []
    headers = {"cpp": ["torch/extension.h"], "cu": ["torch/types.h", "cuda.h", "cuda_runtime.h"]}
    texts = {"cpp": [*listed(arguments["cpp_sources"]), *module], "cu": listed(arguments.get("cuda_sources"))}
    return {
        f"{name}.{kind}": "\n".join([*(f"#include <{header}>" for header in headers[kind]), "#line 1", *text])
        for kind, text in texts.items()
        if text
    }


def files_on_disk(arguments: Mapping[str, Any]) -> dict[str, str]:
    files = {}
    for path in map(os.path.abspath, listed(arguments["sources"])):
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            files[path] = file.read()
    return files


class Extension:
    """It is built when a function is first called."""

    def __init__(self, files: dict[str, str], arguments: Mapping[str, Any]) -> None:
        self.__name__ = name = arguments["name"]
        if not arguments.get("is_python_module", True):
            raise Error(f"the virtual GPU cannot load `{name}` into `torch.ops`: bind it with `PYBIND11_MODULE`")

        def flags(key: str) -> list[str]:
            return [word for flag in listed(arguments.get(key)) for word in shlex.split(flag)]

        macros = [flag for flag in flags("extra_cflags") if flag.startswith(("-D", "-I"))]
        self._source = {
            "language": "cuda",
            "path": "kernspec_extension.cu",
            "text": "#include <kernspec/extension.h>\n",
            "options": [
                "-DKERNSPEC_EXTENSION",
                *NVCC_FLAGS,
                *macros,
                *flags("extra_cuda_cflags"),
                *flags("extra_ldflags"),
            ],
            "include": [os.path.abspath(folder) for folder in [".", *listed(arguments.get("extra_include_paths"))]],
            "launcher": {"linked": [{"path": path, "text": text} for path, text in files.items()], "setup": None},
        }
        self._result_bytes = 1 << 16

    def __getattr__(self, function: str) -> Any:
        if function.startswith("__"):
            raise AttributeError(function)

        def call(*args: Any, **kwargs: Any) -> Any:
            return self._call(function, *args, **kwargs)

        call.__name__ = function
        return call

    def _call(self, function: str, /, *args: Any, **kwargs: Any) -> Any:
        if not (gpu := VirtualGpu.active):
            raise RuntimeError(
                f"with no GPU, `{self.__name__}` runs only in `kernspec.check` or `kernspec.virtual_gpu()`"
            )
        with gpu.launching(f"{self.__name__}.{function}") as simulator:
            if gpu.sparse_call:
                raise gpu.sparse_call.refuse("an extension that Python loads needs all of its tensors")
            if self not in simulator.programs:
                with gpu.compiling():
                    gpu.build(self, "kernspec_extension", self._source)
            call = Call(gpu, function, args, kwargs)
            while (needed := call.run(simulator.programs[self][0], self._result_bytes)) > self._result_bytes:
                self._result_bytes = 2 * needed
            return call.read()


class Call:
    def __init__(self, gpu: VirtualGpu, function: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.gpu, self.buffers = gpu, list[Buffer]()
        words = [word for value in (function, args, list(kwargs.items())) for word in self.words(value)]
        storages = [f"{it.size} {int(it.storage not in gpu.tensors.on_host)}" for it in self.buffers]
        self.request = " ".join(map(str, [len(storages), *storages, *words]))
        self.storages = [buffer.storage for buffer in self.buffers]
        self.reply: Iterator[str]

    def words(self, value: Any) -> Iterable[object]:
        if isinstance(value, torch.Tensor):
            storage = value.untyped_storage()
            position = next((at for at, it in enumerate(self.buffers) if it.storage is storage), len(self.buffers))
            if position == len(self.buffers):
                self.buffers.append(self.gpu.buffer(f"tensor {position + 1}", value))
            geometry = [*self.words(value.shape), *self.words(value.stride())]
            return ["T", position, scalar_type(value.dtype), value.storage_offset(), *geometry]
        if isinstance(value, (list, tuple)):
            return ["L", len(value), *(word for item in value for word in self.words(item))]
        if isinstance(value, str):
            return ["S", len(value.encode()), *value.encode()]
        if isinstance(value, torch.dtype):
            return ["D", scalar_type(value)]
        if hasattr(value, "__index__"):
            return ["B" if isinstance(value, bool) else "I", int(value)]
        if hasattr(value, "__float__"):
            return ["F", float(value).hex()]
        if value is not None:
            raise Fault("unsupported", f"the virtual GPU cannot pass a {type(value).__name__} to an extension")
        return ["N"]

    def run(self, number: int, result_bytes: int) -> int:
        """Returns the room that the results need. If they did not have it, nothing has changed."""
        reply = torch.zeros(REPLY_BYTES, dtype=torch.uint8)
        results = torch.full((result_bytes,), self.gpu.request["fill"], dtype=torch.uint8)
        copies = [Buffer(it.name, it.dtype, it.storage.clone(), it.role) for it in self.buffers]
        own = [
            Buffer("the reply", "u8", reply.untyped_storage(), "initialised-scratch"),
            Buffer("the result's bytes", "u8", results.untyped_storage(), "output"),
        ]
        # The first buffer's data picks the poison, so the caller's come first.
        order = [len(copies), len(copies) + 1, *range(len(copies))]
        arguments: list[Json] = [
            scalar("request", self.request.encode()),
            *({"name": "", "value": {"buffer": at}} for at in order),
        ]
        self.gpu.simulator.launch(number, {"arguments": arguments}, copies + own, self.gpu.request["launch"])
        self.reply = iter(reply.numpy().tobytes().partition(b"\0")[0].decode().split())
        made = [[int(next(self.reply)) for _ in range(3)] for _ in range(int(next(self.reply)))]
        needed = max((start + size for start, size, _ in made), default=0)
        if needed <= result_bytes:
            for buffer, copy in zip(self.buffers, copies):
                buffer.storage.copy_(copy.storage)
            for start, size, is_on_gpu in made:
                storage = self.gpu.tensors.placed(
                    results[start : start + size].clone(), bool(is_on_gpu), []
                ).untyped_storage()
                self.storages.append(storage)
        return needed

    def read(self) -> Any:
        kind = next(self.reply)
        if kind == "N":
            return None
        word = next(self.reply)
        if kind == "T":
            dtype, offset = getattr(torch, SCALAR_TYPES[int(next(self.reply))]), int(next(self.reply))
            return torch.empty(0, dtype=dtype).set_(self.storages[int(word)], offset, self.read(), self.read())
        if kind == "S":
            return bytes(int(next(self.reply)) for _ in range(int(word))).decode()
        if kind in "LU":
            return (list if kind == "L" else tuple)(self.read() for _ in range(int(word)))
        if kind == "D":
            return getattr(torch, SCALAR_TYPES[int(word)])
        return float.fromhex(word) if kind == "F" else bool(int(word)) if kind == "B" else int(word)


def scalar_type(dtype: torch.dtype) -> int:
    if (name := str(dtype).removeprefix("torch.")) not in SCALAR_TYPES:
        raise Fault("unsupported", f"the virtual GPU cannot pass {dtype} to an extension")
    return SCALAR_TYPES.index(name)
