"""What a worker answers with, where it has no result."""

import os
import shlex
import sys
import traceback

# Where pip's name is not the module's.
PACKAGES = {"cv2": "opencv-python", "sklearn": "scikit-learn", "PIL": "pillow", "yaml": "pyyaml", "jaxlib": "jax"}


class Fault(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def install_line(package: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", package])


def fault_of(error: BaseException, kind: str) -> Fault:
    """`kind` is for an exception that means nothing more particular."""
    if isinstance(error, Fault):
        return error
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        remedy = install_line(PACKAGES.get(error.name, error.name))
        return Fault("absent", f"Python has no `{error.name}`: run `{remedy}`, or pick another with KERNSPEC_PYTHON")
    report = traceback.TracebackException.from_exception(error)
    theirs = [frame for frame in report.stack if os.path.dirname(frame.filename) != os.path.dirname(__file__)]
    report.stack = traceback.StackSummary.from_list(theirs or report.stack)
    return Fault(kind, "Python raised an exception\n" + "".join(report.format()).rstrip())
