"""A call on tensors so large that only the pages which its kernel touches exist, and perhaps only some blocks run.

The simulator works on the engine's own memory. So each output that the wrapper allocates is given the engine's buffer,
and PyTorch may neither compute on a large tensor nor touch a result.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .._worker.faults import Fault
from .tensors import tensors_in

# As the engine's `MOST_HELD`.
MOST_ELEMENTS = 1 << 22
ALLOCATORS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "empty_permuted"}


class SparseCall(TorchDispatchMode):
    def __init__(self, unclaimed: list[torch.Tensor], written: list[torch.Tensor]) -> None:
        """`unclaimed` are the outputs that the wrapper is not given."""
        super().__init__()
        self.unclaimed, self.written = unclaimed, {it.untyped_storage().data_ptr() for it in written}
        self.launches = 0
        # It holds even if the wrapper catches the exception.
        self.obstacle: Fault | None = None

    def refuse(self, reason: str) -> Fault:
        self.obstacle = self.obstacle or Fault("limit", reason)
        return self.obstacle

    def count_launch(self) -> None:
        self.launches += 1
        if self.launches > 1:
            raise self.refuse("a later step needs every block of its first kernel")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        given = tensors_in([args, list(kwargs.values())])
        if name in ALLOCATORS or (not given and "device" in kwargs):
            given = [func(*args, **{**kwargs, "device": torch.device("meta")})]
            if name in ALLOCATORS and (output := self.claim(given[0])) is not None:
                return output
        # What the kernel wrote is incomplete, whichever tensor it is in.
        if self.launches and not func.is_view and name not in ALLOCATORS:
            raise self.refuse(f"its wrapper goes on to `{name}`, which needs every block of the kernel")
        if not func.is_view and any(self.is_out_of_reach(tensor) for tensor in given):
            raise self.refuse(f"its wrapper uses `{name}` on a large tensor or on a result")
        return func(*args, **kwargs)

    def is_out_of_reach(self, tensor: torch.Tensor) -> bool:
        return (
            tensor.numel() > MOST_ELEMENTS or not tensor.is_meta and tensor.untyped_storage().data_ptr() in self.written
        )

    def claim(self, wanted: torch.Tensor) -> torch.Tensor | None:
        for position, output in enumerate(self.unclaimed):
            if (output.dtype, output.numel()) == (wanted.dtype, wanted.numel()) and wanted.is_contiguous():
                return self.unclaimed.pop(position).view(wanted.shape).detach()
        return None
