"""The pytest plugin: options for `kernspec.check`, and a test for each trial of the specs in a folder called `specs`.

pytest loads it for every project, so it imports `kernspec` only once it meets a spec.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest

DESCRIPTOR = pytest.StashKey[int]()


class RunningTest:
    """What `kernspec.check` asks of the test that calls it."""

    def __init__(self, item: pytest.Item) -> None:
        self.item, self.checks = item, 0
        self.error_descriptor = item.config.stash[DESCRIPTOR]

    def setting(self, name: str) -> str | None:
        value = self.item.config.getoption(f"kernspec_{name}")
        return None if value is None else str(value)

    def next_check(self) -> tuple[int, str | None]:
        """Its number within the test, and the case to replay in it."""
        self.checks += 1
        number, _, case = (self.setting("case") or "").rpartition("@")
        return self.checks, case or None if number in ("", str(self.checks)) else None

    def replay(self, number: int, case: str | None, seed: int, depth: str) -> str:
        path, separator, rest = self.item.nodeid.partition("::")
        words = ["pytest", os.path.relpath(self.item.config.rootpath / path) + separator + rest]
        flags = {"backend": self.setting("backend"), "seed": seed or None, "timeout": self.setting("timeout")}
        flags.update({"case": f"{number}@{case}"} if case else {"depth": depth})
        return shlex.join(
            [*words, *(f"--kernspec-{flag}={value}" for flag, value in flags.items() if value is not None)]
        )


running: RunningTest | None = None


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernspec")
    group.addoption("--kernspec-backend", metavar="NAMES", help="run specs on these backends, and checks on this GPU")
    group.addoption("--kernspec-seed", type=int, metavar="N", help="draw other sizes and values")
    group.addoption("--kernspec-depth", choices=["quick", "standard", "deep"], help="how many cases to run")
    group.addoption("--kernspec-case", metavar="ID", help="run one case, by the id that a failure gave")
    group.addoption("--kernspec-timeout", type=float, metavar="SECONDS", help="the time that one launch may take")
    group.addoption("--kernspec-bless", action="store_true", help="record the metrics of passing specs as goldens")


def pytest_configure(config: pytest.Config) -> None:
    # Output is not captured yet.
    config.stash[DESCRIPTOR] = descriptor = os.dup(2)
    config.add_cleanup(lambda: os.close(descriptor))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Iterator[None]:
    global running
    outer, running = running, RunningTest(item)
    yield
    running = outer


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    root = parent.config.rootpath
    inside = file_path.relative_to(root) if file_path.is_relative_to(root) else file_path
    if file_path.suffix != ".toml" or "specs" not in inside.parts[:-1] or file_path.name.startswith("."):
        return None
    from .specs import SpecFile

    return SpecFile.from_parent(parent, path=file_path)
