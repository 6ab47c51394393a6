"""The two ways in which a check does not pass."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._report import Report


class Error(Exception):
    """The kernel cannot be judged: the reference cannot be traced, an argument is wrong, or something is missing."""

    __module__ = "kernspec"


class Failure(AssertionError):
    """The kernel is wrong. `kind` is one of the manual's failure kinds, and `case` is the id that replays it."""

    __module__ = "kernspec"

    def __init__(self, message: str, kind: str = "", case: str | None = None, report: Report | None = None) -> None:
        super().__init__(message)
        self.kind, self.case, self.report = kind, case, report
