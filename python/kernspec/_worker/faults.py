"""Faults: the errors that the worker reports to the engine instead of a result."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
import traceback
from typing import Any

# Modules whose pip package has a different name.
PACKAGES = {"cv2": "opencv-python", "sklearn": "scikit-learn", "PIL": "pillow", "yaml": "pyyaml", "jaxlib": "jax"}


class Fault(Exception):
    def __init__(self, kind: str, message: str, location: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.kind, self.location = kind, location

    def with_line(self, line: str) -> Fault:
        return Fault(self.kind, f"{str(self).replace(os.path.join(os.getcwd(), ''), '')}\n{line}", self.location)

    def described(self) -> dict[str, Any]:
        location = self.location and {**self.location, "file": shortened(self.location["file"])}
        return {"kind": self.kind, "message": str(self), "location": location}


def shortened(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def install_line(package: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", package])


def fault_of(error: BaseException, kind: str) -> Fault:
    """Converts an exception to a fault of `kind`. A `Fault` keeps its own kind, and a missing module is `absent`."""
    if isinstance(error, Fault):
        return error
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        remedy = install_line(PACKAGES.get(error.name, error.name))
        return Fault("absent", f"Python has no `{error.name}`: run `{remedy}`, or pick another with KERNSPEC_PYTHON")
    if isinstance(error, MemoryError) and kind == "crash":
        return Fault("limit", f"Python runs out of memory: {error}".removesuffix(": "))
    report = traceback.TracebackException.from_exception(error)
    own_files = (os.path.join(os.path.dirname(os.path.dirname(__file__)), ""), contextlib.__file__)
    user_frames = [frame for frame in report.stack if not frame.filename.startswith(own_files)]
    report.stack = traceback.StackSummary.from_list(user_frames or report.stack)
    return Fault(kind, "Python raised an exception\n" + "".join(report.format()).rstrip())
