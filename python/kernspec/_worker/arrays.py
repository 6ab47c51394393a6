"""The interface that the worker needs from an array library: NumPy, PyTorch or JAX."""

from __future__ import annotations

import platform
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

from .._dtypes import DTYPES
from .._patches import Patches
from .conditions import Conditions
from .faults import Fault
from .memory import Array, Memory, Place


class Library(ABC):
    # The library's name and version.
    title: str
    # The type that a kernel must return, as error messages name it.
    array_type: str
    # The functions that return uninitialised memory, such as `np.empty`, as (module or class, attribute name).
    allocators: tuple[tuple[Any, str], ...] = ()

    def __init__(self, kind: str, index: int, patches: Patches) -> None:
        """`patches` undo what it changes in the process."""
        if kind == "cpu" and index > 0:
            raise Fault("absent", "the processor is one device, with the index 0")
        self.kind = kind
        # The name stays empty for the CPU, whose name the engine finds itself.
        self.device_name, self.device_count = "", 1
        self.dtypes, self.patches = list(DTYPES), patches

    @cached_property
    def conditions(self) -> Conditions:
        return Conditions(self)

    def running(self, request: dict[str, Any] | None) -> AbstractContextManager[None]:
        """Around the user's code: a launch, or with no `request` the import of its module."""
        return nullcontext()

    def notes(self) -> dict[str, Any]:
        """As in the engine's `ProgramNotes`."""
        return {}

    def files_read(self) -> list[str]:
        """The user's files that another process has read for it since the last call."""
        return []

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.device_name,
            "driver": f"{self.title}, Python {platform.python_version()}",
            "class": "hardware",
            "count": self.device_count,
            "dtypes": self.dtypes,
            "limits": {},
        }

    def checked(self, value: object, place: Place) -> Array:
        """`value` as an array. Raises a fault unless it has the type, shape and dtype of the output `place`."""
        array = self.as_result(value)
        if array is None:
            found = type(value).__name__ + (f" on {device}" if (device := getattr(value, "device", None)) else "")
            raise Fault("build", f"`{place.name}` came back as a {found}, not a {self.array_type}")
        if list(array.shape) != place.shape:
            raise Fault("build", f"`{place.name}` came back with the shape {list(array.shape)}, not {place.shape}")
        if array.dtype != self.dtype(place.dtype):
            advice = "convert it in the kernel, or give the output that `dtype`"
            raise Fault("build", f"`{place.name}` came back as {array.dtype}, not {place.dtype}: {advice}")
        return array

    @abstractmethod
    def dtype(self, name: str) -> Any: ...

    @abstractmethod
    def upload(self, memory: Memory, request: dict[str, Any]) -> dict[str, Array]:
        """Puts the launch's tensors on the device, and returns them by name."""

    @abstractmethod
    def download(self, memory: Memory, results: dict[str, Array]) -> None:
        """Makes `memory` what a caller would see now, with each of `results` stored in its output."""

    @abstractmethod
    def as_result(self, value: object) -> Array | None:
        """`value` as an array, or None unless it is an array of this library on this device."""

    @abstractmethod
    def geometry(self, array: Array) -> object:
        """The metadata that a kernel could change in place, such as the shape and the strides."""

    def replace(self, owner: Any, name: str, allocator: Any) -> None:
        self.patches.set(owner, name, allocator)

    def fill(self, array: Array, byte: int) -> None:
        """Sets every byte of an array that one of the `allocators` returned."""
        raise NotImplementedError

    def finish_other_streams(self) -> bool:
        """Synchronises the device. Returns False if the device has no streams."""
        return False

    def wait_for(self, results: object) -> None:
        """Blocks until `results` have been computed."""
        self.finish_other_streams()
