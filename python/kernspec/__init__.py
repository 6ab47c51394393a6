"""Tells you whether a compute kernel is right: `kernspec.check(kernel, reference, x)`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _extension_hook
from ._errors import Error, Failure

if TYPE_CHECKING:
    from ._check import check
    from ._gpu.device import virtual_gpu
    from ._record import Call, Recording, record
    from ._report import Report

__all__ = ["Call", "Error", "Failure", "Recording", "Report", "check", "record", "virtual_gpu"]

# The engine's workers import this package too, before NumPy or PyTorch is known to be installed.
_MODULES = {
    **dict.fromkeys(("Call", "Recording", "record"), "_record"),
    "check": "_check",
    "Report": "_report",
    "virtual_gpu": "_gpu.device",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


_extension_hook.install()
