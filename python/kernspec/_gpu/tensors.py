"""Makes CPU tensors behave as CUDA's. A tensor is on the virtual GPU unless it was made on the host while that is active."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._patches import Patches

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
# The simulator puts allocation `n` in the middle of window `16 + n`, as its `memory/address.rs` says.
FIRST_ALLOCATION, WINDOW_BITS = 1008, 40
# These take tensors from both devices.
MIXING = [
    "copy_",
    "__getitem__",
    "__setitem__",
    "index_put",
    "index_put_",
    "_has_compatible_shallow_copy_type",
    "__set__",
    "backward",
    "grad",
    "is_same_size",
    "view_as",
    "reshape_as",
    "expand_as",
    "tensor_split",
    "__setstate__",
    "is_set_to",
    "result_type",
]


def tensors_in(values: Any) -> list[torch.Tensor]:
    if isinstance(values, torch.Tensor):
        return [values]
    return [tensor for value in values for tensor in tensors_in(value)] if isinstance(values, (list, tuple)) else []


def is_gpu(device: Any) -> bool:
    return isinstance(device, int) or torch.device(device).type == "cuda"


def address_of_slot(slot: int) -> int:
    return (16 + FIRST_ALLOCATION + slot) << WINDOW_BITS | 1 << WINDOW_BITS - 1


class DeviceTensors(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.on_host: weakref.WeakSet[Any] = weakref.WeakSet()
        # The storages whose addresses have been taken. A slot is used again once its storage is freed.
        self.slots: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self.was_asked_for_cuda = self.was_read_by_host = False
        self.properties: dict[str, Callable[[bool], Any]] = {
            "is_cuda": lambda is_on_gpu: is_on_gpu,
            "is_cpu": lambda is_on_gpu: not is_on_gpu,
            "device": lambda is_on_gpu: CUDA if is_on_gpu else CPU,
            "get_device": lambda is_on_gpu: 0 if is_on_gpu else -1,
        }

    def install(self, patches: Patches) -> None:
        run_backward = torch.autograd._engine_run_backward  # type: ignore[attr-defined]

        # A mode is off while it handles a call, and `backward` is a call that runs the user's code.
        def backward_on_device(*args: Any, **kwargs: Any) -> Any:
            with self:
                return run_backward(*args, **kwargs)

        patches.set(torch.autograd, "_engine_run_backward", backward_on_device)

    def is_on_gpu(self, tensor: torch.Tensor) -> bool:
        return tensor.layout != torch.strided or not (tensor.is_meta or tensor.untyped_storage() in self.on_host)

    def slot_of(self, storage: Any) -> int:
        if storage not in self.slots:
            self.slots[storage] = min(set(range(len(self.slots) + 1)) - set(self.slots.values()))
        return self.slots[storage]

    def address_of(self, tensor: torch.Tensor) -> int:
        start = address_of_slot(self.slot_of(tensor.untyped_storage()))
        return start + int(tensor.storage_offset() * tensor.element_size())

    def placed(self, result: Any, is_on_gpu: bool, but: list[torch.Tensor]) -> Any:
        if not is_on_gpu:
            old = [tensor.untyped_storage() for tensor in but if tensor.layout == torch.strided]
            new = (tensor.untyped_storage() for tensor in tensors_in(result) if tensor.layout == torch.strided)
            self.on_host.update(storage for storage in new if not any(storage is each for each in old))
        return result

    def moved(self, tensor: torch.Tensor, to_gpu: bool, **options: Any) -> Any:
        options["copy"] = options.get("copy") or self.is_on_gpu(tensor) != to_gpu
        return self.placed(tensor.to(**options), to_gpu, [tensor])

    def to(self, tensor: torch.Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
        if args and isinstance(args[0], torch.Tensor):
            return self.moved(tensor, self.is_on_gpu(args[0]), dtype=args[0].dtype, copy=copy)
        args = tuple(CUDA if type(value) is int else value for value in args)
        device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
        if device is not None and device.type not in ("cpu", "cuda"):
            return tensor.to(*args, **kwargs)
        to_gpu = self.is_on_gpu(tensor) if device is None else is_gpu(device)
        return self.moved(tensor, to_gpu, dtype=dtype, copy=copy, memory_format=memory_format or torch.preserve_format)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" and hasattr(func.__self__, "__name__") else name
        if name in self.properties and args and isinstance(args[0], torch.Tensor) and not args[0].is_meta:
            self.was_asked_for_cuda |= name == "is_cuda"
            return self.properties[name](self.is_on_gpu(args[0]))
        if func is torch.Tensor.to:
            return self.to(*args, **kwargs)
        if func is torch.Tensor.type_as:
            return self.to(*args)
        if func in (torch.Tensor.cuda, torch.Tensor.cpu):
            return self.moved(args[0], name == "cuda")
        if name in ("pin_memory", "record_stream"):
            return args[0] if name == "pin_memory" else None
        if name == "data_ptr" and self.is_on_gpu(args[0]):
            return self.address_of(args[0])
        if name in ("numpy", "__array__") and self.is_on_gpu(args[0]) and not kwargs.get("force"):
            self.was_read_by_host = True
            raise TypeError("can't convert cuda:0 device type tensor to numpy: copy it to the host with `.cpu()` first")
        given = tensors_in([args, list(kwargs.values())])
        on_gpu = [self.is_on_gpu(tensor) for tensor in given]
        if kwargs.get("device") is not None and (is_gpu(kwargs["device"]) or torch.device(kwargs["device"]) == CPU):
            to_gpu = is_gpu(kwargs["device"])
            if name in ("as_tensor", "asarray") and given and on_gpu[0] != to_gpu:
                return self.moved(given[0], to_gpu, dtype=kwargs.get("dtype"))
            return self.placed(func(*args, **{**kwargs, "device": CPU, **self.unpinned(kwargs)}), to_gpu, given)
        if any(on_gpu) and name not in MIXING and any(it.ndim and not there for it, there in zip(given, on_gpu)):
            raise RuntimeError(f"Expected all tensors to be on the same device, but `{name}` got cuda:0 and cpu")
        if any(on_gpu) and (operator := with_python_kernel(func)):
            keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
            if operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.Autograd):
                keys = keys.add(torch._C.DispatchKey.AutogradCUDA)
            with self:
                return operator.redispatch(keys, *args, **kwargs)
        return self.placed(func(*args, **{**kwargs, **self.unpinned(kwargs)}), any(on_gpu), given)

    @staticmethod
    def unpinned(kwargs: dict[str, Any]) -> dict[str, bool]:
        return {"pin_memory": False} if kwargs.get("pin_memory") else {}


def with_python_kernel(func: Any) -> Any:
    """The operator, if it is a custom one that Python implements. PyTorch would pick its CPU kernel, and leave the mode off."""
    if isinstance(func, torch._ops.OpOverloadPacket) and len(func.overloads()) == 1:
        func = getattr(func, func.overloads()[0])
    if not isinstance(func, torch._ops.OpOverload) or func.namespace in ("aten", "prims"):
        return None
    start = func.name().replace("::", "/") + "/"
    keys = ("CUDA", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "")
    return func if any(start + key in torch.library._impls for key in keys) else None
