"""What `torch.cuda` says of the virtual GPU: one A100."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from .._patches import Patches
from .tensors import CUDA

PROPERTIES = SimpleNamespace(
    name="NVIDIA A100 (kernspec's virtual GPU)",
    major=8,
    minor=0,
    total_memory=40 << 30,
    multi_processor_count=108,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=163 << 10,
    shared_memory_per_multiprocessor=164 << 10,
    L2_cache_size=40 << 20,
    warp_size=32,
    gcnArchName="",
    is_integrated=False,
    is_multi_gpu_board=False,
)


def nothing(*_: Any, **__: Any) -> None:
    pass


class Event(torch.Event):
    def __new__(cls, *_: Any, **__: Any) -> Any:
        return super().__new__(cls, "cpu")

    __init__ = wait = synchronize = nothing

    def record(self, stream: Any = None) -> None:
        self.time = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: Any) -> float:
        return float(1000 * (end.time - self.time))


class Stream(torch.Stream):
    # Zero for the default stream.
    cuda_stream = 1
    device = CUDA

    def __new__(cls, *_: Any, **__: Any) -> Any:
        return super().__new__(cls, "cpu")

    __init__ = wait_event = wait_stream = synchronize = nothing

    def query(self) -> bool:
        return True

    def record_event(self, event: Any = None) -> Any:
        return event or Event()

    def __enter__(self) -> Any:
        STREAMS.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        STREAMS.pop()


class DeviceGuard(nullcontext):  # type: ignore[type-arg]
    idx = 0

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()


# The default stream, and then each that is entered.
STREAMS = [Stream()]
STREAMS[0].cuda_stream = 0


@contextmanager
def on_stream(stream: Stream | None) -> Iterator[None]:
    with stream or STREAMS[-1]:
        yield


def install(patches: Patches) -> None:
    answers = {
        **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported", "is_tf32_supported"), True),
        **dict.fromkeys(("current_device", "memory_allocated", "max_memory_allocated", "memory_reserved"), 0),
        **dict.fromkeys(("init", "set_device", "synchronize", "empty_cache", "manual_seed", "manual_seed_all")),
        "is_current_stream_capturing": False,
        "device_count": 1,
        "default_stream": STREAMS[0],
        "get_device_name": PROPERTIES.name,
        "get_device_capability": (PROPERTIES.major, PROPERTIES.minor),
        "get_device_properties": PROPERTIES,
        "mem_get_info": (PROPERTIES.total_memory,) * 2,
    }
    for name, answer in answers.items():
        patches.set(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    for name in ("device", "device_of", "_DeviceGuard"):
        patches.set(torch.cuda, name, DeviceGuard)
    for name, value in {"Stream": Stream, "Event": Event, "stream": on_stream}.items():
        patches.set(torch.cuda, name, value)
    patches.set(torch.cuda, "current_stream", lambda *_, **__: STREAMS[-1])
    patches.set(torch._C, "_cuda_getCurrentRawStream", lambda *_: STREAMS[-1].cuda_stream)
    # PyTorch's own operators run on the CPU, and a recurrent layer would hand its weights to cuDNN.
    patches.set(torch._C, "_get_cudnn_enabled", lambda: False)
    patches.set(torch.version, "cuda", torch.version.cuda or "13.0")
