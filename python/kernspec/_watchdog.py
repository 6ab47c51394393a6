"""Stops a kernel that does not return. It runs in the caller's own thread, so that closures and debuggers work."""

from __future__ import annotations

import ctypes
import faulthandler
import signal
import threading
import time
from typing import Any

POLL_SECONDS = 0.25
# How long native code gets to come back to Python, before the process ends with every thread's traceback.
GRACE_SECONDS = 10
# Where that goes. The pytest plugin sets it to one that is not captured.
last_words_descriptor = 2


class Overdue(BaseException):
    """Raised in the kernel."""


class Watchdog:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.deadline: float | None = None
        self.caller, self.done = threading.current_thread(), threading.Event()
        self.thread = threading.Thread(target=self.watch, name="kernspec watchdog", daemon=True)
        # Unlike an exception from another thread, a signal also ends a `sleep` or a wait.
        self.has_signal = self.caller is threading.main_thread()

    def __enter__(self) -> Watchdog:  # noqa: PYI034 - Python 3.9 has no `Self`
        self.handler = signal.signal(signal.SIGUSR2, self.interrupt) if self.has_signal else None
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.deadline = None
        self.done.set()
        self.thread.join()
        faulthandler.cancel_dump_traceback_later()
        if self.has_signal:
            signal.signal(signal.SIGUSR2, self.handler or signal.SIG_DFL)

    def start(self) -> None:
        self.deadline = time.monotonic() + self.seconds

    def stop(self) -> None:
        self.deadline = None

    def remaining(self) -> float:
        deadline = self.deadline
        return self.seconds if deadline is None else deadline - time.monotonic()

    def interrupt(self, *_: Any) -> None:
        if self.remaining() <= 0:
            raise Overdue

    def watch(self) -> None:
        while True:
            # Native code that holds the GIL stops this thread too, so the last resort is always armed.
            last_resort = max(self.remaining() + GRACE_SECONDS, 0.01)
            faulthandler.dump_traceback_later(last_resort, exit=True, file=last_words_descriptor)
            if self.done.wait(min(POLL_SECONDS, self.seconds / 20)):
                return
            if self.remaining() <= 0 and self.caller.ident is not None:
                if self.has_signal:
                    signal.pthread_kill(self.caller.ident, signal.SIGUSR2)
                else:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(self.caller.ident), ctypes.py_object(Overdue)
                    )
