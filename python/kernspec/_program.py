"""Finds the engine, which the wheel installs beside this package."""

from __future__ import annotations

import os
import shutil
from importlib.metadata import distributions

from ._errors import Error


def program() -> str:
    if named := os.environ.get("KERNSPEC_BINARY"):
        return named
    for installed in distributions(name="kernspec"):
        for file in installed.files or ():
            if file.name in ("kernspec", "kernspec.exe"):
                return os.path.normpath(str(file.locate()))
    if found := shutil.which("kernspec"):
        return found
    raise Error("the `kernspec` program is not installed: install the wheel, or name the program in KERNSPEC_BINARY")
