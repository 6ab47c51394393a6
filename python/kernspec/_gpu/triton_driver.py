"""A Triton driver for the virtual GPU. Triton compiles to PTX as it would for an A100, and the simulator runs that."""

from __future__ import annotations

import functools
import hashlib
import math
import re
import struct
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import ASTSource

from .._patches import Patches
from .._worker.faults import Fault
from .cuda_api import PROPERTIES, STREAMS
from .simulator import Buffer, scalar
from .tensors import CUDA, FIRST_ALLOCATION, address_of_slot

if TYPE_CHECKING:
    from .device import VirtualGpu

FLOATS = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32, "fp64": torch.float64}
# The simulator has no limit on registers. Wrappers ask, to compute an occupancy.
REGISTERS = 32


class VirtualIndex(int):
    """Device 0, but another key in Triton's caches than a real GPU's."""

    def __hash__(self) -> int:
        return hash(VirtualIndex)

    def __eq__(self, other: object) -> bool:
        return other == 0 if type(other) is int else other is self


INDEX = VirtualIndex(0)


def leaves(name: str, kind: Any, value: Any) -> Iterator[tuple[str, str, Any]]:
    """The values that become the kernel's parameters, each with its type."""
    if isinstance(kind, tuple):
        for position, (inner, item) in enumerate(zip(kind, value)):
            yield from leaves(f"{name}[{position}]", inner, item)
    elif kind.startswith("tensordesc"):
        from triton.backends.driver import decompose_descriptor, expand_signature

        for inner, item in zip(expand_signature([kind], None, ""), decompose_descriptor(value)):
            yield name, inner, item
    elif kind != "constexpr":
        yield name, kind, value


def encoded(kind: str, value: Any) -> bytes:
    if kind in FLOATS:
        return bytes(torch.tensor([value], dtype=FLOATS[kind]).view(torch.uint8).tolist())
    return struct.pack("<Q", int(value) % 2**64)[: max(int(kind[1:]) // 8, 1)]


@functools.lru_cache(maxsize=64)
def with_true_lines(ptx: str) -> str:
    """LLVM gives each line of inline assembly a source line of its own, as if the user had written it."""
    return re.sub(r"(?s)// begin inline asm.*?// end inline asm", lambda block: re.sub(r"\.loc\s.*", "", block[0]), ptx)


class Launcher:
    """Triton keeps one with each compiled kernel, so it outlives any one use of the virtual GPU."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.signature, self.metadata = source.signature, metadata

    def __call__(self, x: int, y: int, z: int, stream: Any, ptx: bytes, *rest: Any) -> None:
        from .device import VirtualGpu

        gpu, metadata = VirtualGpu.active, self.metadata
        if gpu is None:
            raise RuntimeError(f"`{metadata.name}` was compiled for the virtual GPU, which is not active")
        # The first four are metadata and hooks.
        given = [
            leaf for (name, kind), value in zip(self.signature.items(), rest[4:]) for leaf in leaves(name, kind, value)
        ]
        with gpu.launching(metadata.name) as simulator:
            source = {"language": "ptx", "path": f"the PTX of `{metadata.name}`", "text": with_true_lines(ptx.decode())}
            number, signature = gpu.build(metadata.hash, metadata.name, {**source, "is_tiled": True})
            if scratch := getattr(metadata, "global_scratch_size", 0):
                given.append(
                    ("scratch", "*i8", torch.full((x * y * z * scratch,), gpu.request["fill"], dtype=torch.uint8))
                )
            given += [("scratch", "*i8", None)] * (len(signature["parameters"]) - len(given))
            arguments, buffers = self.bind(gpu, given)
            if min(x, y, z) < 0:
                raise Fault("crash", f"the grid {(x, y, z)} has a negative size")
            geometry = {
                "groups": [int(x), int(y), int(z)],
                "block": [32 * metadata.num_warps, 1, 1],
                "shared": metadata.shared,
            }
            launch = {**gpu.request["launch"], "first_allocation": FIRST_ALLOCATION}
            if math.prod((x, y, z)):
                if gpu.sparse_call:
                    gpu.sparse_call.count_launch()
                simulator.launch(number, {**geometry, "arguments": arguments}, buffers, launch)

    @staticmethod
    def bind(gpu: VirtualGpu, given: list[tuple[str, str, Any]]) -> tuple[list[Any], list[Buffer]]:
        arguments, buffers, may_hold_addresses = [], dict[int, Buffer](), False
        for name, kind, value in given:
            # `triton.reinterpret` wraps a tensor.
            tensor = getattr(value, "base", value)
            if isinstance(tensor, torch.Tensor):
                if not gpu.tensors.is_on_gpu(tensor):
                    raise Fault(
                        "crash", f"`{name}` is a tensor on the CPU, which a GPU cannot read: give it a `device`"
                    )
                buffers.setdefault(gpu.tensors.slot_of(tensor.untyped_storage()), gpu.buffer(name, tensor))
                value = gpu.tensors.address_of(tensor)
                may_hold_addresses |= tensor.dtype in (torch.int64, torch.uint64)
            else:
                may_hold_addresses |= isinstance(value, int) and value >= address_of_slot(0)
            arguments.append(scalar(name, encoded("u64", value or 0) if kind.startswith("*") else encoded(kind, value)))
        for storage, slot in gpu.tensors.slots.items() if may_hold_addresses else ():
            buffers.setdefault(slot, Buffer("a tensor's bytes", "u8", storage))
        return arguments, [
            buffers.get(slot, Buffer("no argument", "u8", None)) for slot in range(max(buffers, default=-1) + 1)
        ]


def call_once(kernel_call: Any, quantiles: Any = None, **_: Any) -> Any:
    kernel_call()
    return [1.0] * len(quantiles) if quantiles else 1.0


def driver() -> Any:
    properties = {
        "max_shared_mem": PROPERTIES.shared_memory_per_block_optin,
        "max_num_regs": PROPERTIES.regs_per_multiprocessor,
        "multiprocessor_count": PROPERTIES.multi_processor_count,
        "warpSize": 32,
        "sm_clock_rate": 1410000,
        "mem_clock_rate": 1215000,
        "mem_bus_width": 5120,
    }
    capability = (PROPERTIES.major, PROPERTIES.minor)
    return SimpleNamespace(
        launcher_cls=Launcher,
        utils=SimpleNamespace(
            get_device_properties=lambda device: properties,
            # With no module, Triton asks no later driver to unload one.
            load_binary=lambda name, ptx, shared, device: (None, ptx, REGISTERS, 0, 1024),
        ),
        is_active=lambda: True,
        get_current_device=lambda: INDEX,
        set_current_device=lambda device: None,
        get_current_stream=lambda device=None: STREAMS[-1].cuda_stream,
        get_device_capability=lambda device=None: capability,
        get_current_target=lambda: GPUTarget("cuda", 10 * capability[0] + capability[1], 32),
        get_active_torch_device=lambda: CUDA,
        get_device_interface=lambda: torch.cuda,
        get_benchmarker=lambda: call_once,
    )


def install(gpu: VirtualGpu, patches: Patches) -> None:
    state = vars(triton.runtime.driver)
    patches.callback(state.update, dict(state))
    triton.runtime.driver.set_active(driver())
    hash_of, run, compile_kernel = ASTSource.hash, triton.JITFunction.run, triton.compiler.compile

    # The PTX stands in for the cubin, so its entry in Triton's cache must be one that no GPU gets. It also names its file.
    def own_hash(source: Any) -> str:
        return hashlib.sha256(f"kernspec {source.fn.fn.__code__.co_filename!r} {hash_of(source)}".encode()).hexdigest()

    def compile_apart(*args: Any, **kwargs: Any) -> Any:
        with gpu.compiling(), torch._C.DisableTorchFunction():
            return compile_kernel(*args, **kwargs)

    def run_or_detect(function: Any, *args: Any, **kwargs: Any) -> Any:
        if gpu.only_detects:
            with gpu.launching(function.__name__):
                pass
        # This first use of the device sets `compile`.
        function.device_caches[INDEX]
        with Patches() as meanwhile:
            meanwhile.set(function, "compile", compile_apart)
            return run(function, *args, **kwargs)

    patches.set(ASTSource, "hash", own_hash)
    patches.set(CUDABackend, "make_cubin", lambda backend, ptx, *_: ptx.encode())
    patches.set(triton.JITFunction, "run", run_or_detect)
