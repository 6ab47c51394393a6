"""Calls a kernel with poisoned allocations and delayed threads, to expose uninitialised reads and missing joins."""

from __future__ import annotations

import ctypes
import functools
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .arrays import Library

# glibc's `mallopt` option that fills newly allocated memory with a byte.
M_PERTURB = -6
# In seconds: the delay before a new thread starts, and the wait for a thread that the kernel left running.
THREAD_DELAY = 0.002
THREAD_GRACE = 0.25
# A thread that is older than the kernel, such as a notebook's, is waited for at one launch in so many.
BYSTANDER_PERIOD = 16


class Conditions:
    """Patches the allocators. Create this before importing a kernel: JIT compilers record them at import."""

    def __init__(self, library: Library) -> None:
        self.fill: int | None = None
        self.known_threads: set[threading.Thread] = set()
        self.bystanders, self.calls = set(threading.enumerate()), 0
        self.mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
        library.patches.set(threading, "_trace_hook", start_late)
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
        # Poison `malloc` too, for compiled code. glibc fills with the low byte's complement, and 0 turns that off.
        if self.mallopt:
            self.mallopt(M_PERTURB, 0x100 | fill ^ 0xFF)
        try:
            return function(*arguments)
        finally:
            self.fill = None
            if self.mallopt:
                self.mallopt(M_PERTURB, 0)

    def has_other_threads(self) -> bool:
        self.calls += 1
        return threading.active_count() > 1 and bool(self.other_threads())

    def other_threads(self) -> list[threading.Thread]:
        ignored = self.bystanders if self.calls % BYSTANDER_PERIOD else {threading.current_thread()}
        return [thread for thread in threading.enumerate() if thread not in ignored]

    def finish_other_threads(self) -> None:
        """Gives the threads that are still running time to write."""
        others = self.other_threads()
        deadline = time.monotonic() + THREAD_GRACE
        for thread in others:
            # A thread that existed before the call is most likely idle in a pool, so wait only briefly.
            thread.join(THREAD_DELAY / len(others) if thread in self.known_threads else deadline - time.monotonic())


def start_late(*_: object) -> None:
    """A trace hook that delays a new thread once. Otherwise short work would finish early and hide a missing join."""
    sys.settrace(None)
    time.sleep(THREAD_DELAY)
