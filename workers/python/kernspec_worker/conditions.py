"""What a kernel is called under, so that memory it never wrote and work it never waited for change its result."""

from __future__ import annotations

import ctypes
import functools
import platform
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from .arrays import Library

M_PERTURB = -6
# In seconds: how late a new thread starts, and how long one that is left running gets to show its work.
THREAD_DELAY = 0.002
THREAD_GRACE = 0.25


class Conditions:
    """It must exist before a kernel is imported, since compilers note the allocators as they load."""

    def __init__(self, library: Library) -> None:
        self.fill: int | None = None
        self.known_threads: set[threading.Thread] = set()
        self.mallopt = ctypes.CDLL(None).mallopt if platform.libc_ver()[0] == "glibc" else None
        for owner, name in library.allocators:
            library.replace(owner, name, self.poisoning(getattr(owner, name), library))

    def poisoning(self, allocate: Callable[..., Any], library: Library) -> Callable[..., Any]:
        @functools.wraps(allocate)
        def poisoned(*args: Any, **kwargs: Any) -> Any:
            array = allocate(*args, **kwargs)
            if self.fill is not None:
                library.fill(array, self.fill)
            return array

        return poisoned

    def call(self, function: Callable[..., Any], arguments: list[Any], fill: int) -> Any:
        self.fill, self.known_threads = fill, set(threading.enumerate())
        threading.settrace(start_late)
        # This reaches compiled code too. glibc fills with the complement of the low byte, and takes 0 for off.
        if self.mallopt:
            self.mallopt(M_PERTURB, 0x100 | fill ^ 0xFF)
        try:
            return function(*arguments)
        finally:
            self.fill = None
            if self.mallopt:
                self.mallopt(M_PERTURB, 0)

    def finish_other_threads(self) -> bool:
        """Gives any that are still running the time to write. False if there are none."""
        others = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
        deadline = time.monotonic() + THREAD_GRACE
        for thread in others:
            # One that was there before is most likely an idle member of a pool.
            thread.join(THREAD_DELAY / len(others) if thread in self.known_threads else deadline - time.monotonic())
        return bool(others)


def start_late(*_: object) -> None:
    """A new thread's first and only trace event. Short work would otherwise be over before its starter goes on."""
    sys.settrace(None)
    time.sleep(THREAD_DELAY)
