"""Calls a kernel with poisoned allocations and delayed threads, to expose uninitialised reads and missing joins."""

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

# glibc's `mallopt` option that fills newly allocated memory with a byte.
M_PERTURB = -6
# In seconds: the delay before a new thread starts, and the wait for a thread that the kernel left running.
THREAD_DELAY = 0.002
THREAD_GRACE = 0.25


class Conditions:
    """Patches the allocators. Create this before importing a kernel: JIT compilers record them at import."""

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
        # Poison `malloc` too, for compiled code. glibc fills with the low byte's complement, and 0 turns that off.
        if self.mallopt:
            self.mallopt(M_PERTURB, 0x100 | fill ^ 0xFF)
        try:
            return function(*arguments)
        finally:
            self.fill = None
            if self.mallopt:
                self.mallopt(M_PERTURB, 0)

    def finish_other_threads(self) -> bool:
        """Gives the threads that are still running time to write. Returns False if there are none."""
        others = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
        deadline = time.monotonic() + THREAD_GRACE
        for thread in others:
            # A thread that existed before the call is most likely idle in a pool, so wait only briefly.
            thread.join(THREAD_DELAY / len(others) if thread in self.known_threads else deadline - time.monotonic())
        return bool(others)


def start_late(*_: object) -> None:
    """A trace hook that delays a new thread once. Otherwise short work would finish early and hide a missing join."""
    sys.settrace(None)
    time.sleep(THREAD_DELAY)
