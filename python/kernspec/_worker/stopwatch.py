"""Times a kernel or a formula, for a request that has `repeats`."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .arrays import Library


class Stopwatch:
    def __init__(self, request: dict[str, Any], library: Library) -> None:
        self.repeats: int | None = request.get("repeats")
        self.library = library
        # The fields to add to the `launched` answer. Empty unless the request is timed.
        self.reading: dict[str, Any] = {}

    def run(self, work: Callable[[], Any]) -> Any:
        """Calls `work`, or times `repeats` calls of it, and returns the last result."""
        if self.repeats is None:
            return work()
        self.library.wait_for(None)
        start = time.perf_counter()
        for _ in range(self.repeats):
            result = work()
        self.library.wait_for(result)
        self.reading = {"timing": {"seconds": time.perf_counter() - start, "clock": "host"}}
        return result
