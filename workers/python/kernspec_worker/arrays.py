"""What a worker needs of an array library."""

from __future__ import annotations

import platform
from abc import ABC, abstractmethod
from typing import Any

from .faults import Fault
from .memory import DTYPES, Array, Memory, Place


class Library(ABC):
    # With its version.
    title: str
    # What a kernel's results must be, for messages.
    array_type: str
    # The functions that give memory as they find it, each as its owner and its name.
    allocators: tuple[tuple[Any, str], ...] = ()

    def __init__(self, kind: str, index: int) -> None:
        if kind == "cpu" and index > 0:
            raise Fault("absent", "the processor is one device, with the index 0")
        # The engine names the processor itself.
        self.device_name, self.device_count = "", 1
        self.dtypes = list(DTYPES)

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
    def upload(self, memory: Memory) -> dict[str, Array]:
        """Each tensor by name, on the device."""

    @abstractmethod
    def download(self, memory: Memory, results: dict[str, Array]) -> bytes:
        """Every buffer as a caller would see it now, with each result in its output's place."""

    @abstractmethod
    def as_result(self, value: object) -> Array | None:
        """None for what is no array of this library on this device."""

    @abstractmethod
    def geometry(self, array: Array) -> object:
        """All that a kernel can change of an array, but for its values."""

    def replace(self, owner: Any, name: str, allocator: Any) -> None:
        setattr(owner, name, allocator)

    def fill(self, array: Array, byte: int) -> None:
        """Sets every byte of what one of the `allocators` gave."""
        raise NotImplementedError

    def finish_other_streams(self) -> bool:
        """Waits for the whole device. False where it has no streams."""
        return False

    def wait_for(self, results: object) -> None:
        """Returns once they have been computed."""
        self.finish_other_streams()
