"""Finds the user's own modules among those that Python has imported."""

from __future__ import annotations

import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable


class UserModules:
    """Reports each file once. A kernel may import at any time, so the worker asks after every request."""

    def __init__(self) -> None:
        installed = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
        worker = os.path.dirname(os.path.dirname(__file__))
        folders = [*installed, *site.getsitepackages(), site.getusersitepackages(), worker]
        self.other_folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
        self.seen: set[str] = set(sys.modules)

    def newly_imported(self) -> list[str]:
        names = sys.modules.keys() - self.seen
        self.seen |= names
        # A lazy module may run code when an attribute is missing, so its dictionary is read instead.
        return self.users(getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in names)

    def involved_in(self, error: BaseException) -> list[str]:
        """A module that fails to import is not in `sys.modules`."""
        paths = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        return self.users([*paths, error.filename if isinstance(error, SyntaxError) else None])

    def users(self, paths: Iterable[object]) -> list[str]:
        files = {path for path in paths if isinstance(path, str) and os.path.isfile(path)}
        return sorted(path for path in files if not os.path.realpath(path).startswith(self.other_folders))
