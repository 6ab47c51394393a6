"""Runs each trial of a spec as a test, through the command line."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from kernspec._program import program

# Each test would overwrite the last one's report. pytest has its own, and its own ways to split a run.
NOT_INHERITED = ("KERNSPEC_REPORT", "KERNSPEC_JUNIT", "KERNSPEC_SHARD")
NOTHING_RAN = 3


def engine(config: pytest.Config, *words: str) -> subprocess.CompletedProcess[str]:
    environment = {"KERNSPEC_PYTHON": sys.executable, **os.environ, "NO_COLOR": "1"}
    if backends := config.getoption("kernspec_backend"):
        environment["KERNSPEC_BACKEND"] = backends
    environment = {name: value for name, value in environment.items() if name not in NOT_INHERITED}
    return subprocess.run(
        [program(), *words], env=environment, capture_output=True, encoding="utf-8", errors="replace", check=False
    )


class SpecFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        listed = engine(self.config, "list", os.path.relpath(self.path), "--json")
        if listed.returncode:
            raise self.CollectError(listed.stderr or listed.stdout)
        for trial in json.loads(listed.stdout):
            yield Trial.from_parent(
                self, name=trial["name"].removeprefix(trial["spec"] + "::").replace("::", "-"), trial=trial
            )


class Trial(pytest.Item):
    def __init__(self, *, trial: dict[str, Any], **keywords: Any) -> None:
        super().__init__(**keywords)
        self.trial = trial

    def runtest(self) -> None:
        if reason := self.trial.get("ignored"):
            pytest.skip(reason)
        settings = {name: self.config.getoption(f"kernspec_{name}") for name in ("seed", "depth", "case", "timeout")}
        flags = [f"--{name}={value}" for name, value in settings.items() if value is not None]
        flags += ["--bless"] * self.config.getoption("kernspec_bless")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report.json")
            done = engine(
                self.config,
                "test",
                os.path.relpath(self.path),
                f"--trial={self.trial['name']}",
                f"--report={path}",
                *flags,
            )
            trials = json.loads(path.read_bytes())["trials"] if path.exists() else []
        status, reason = (trials[0]["status"], trials[0].get("reason", "")) if trials else (None, "")
        if status == "ignored" and done.returncode == NOTHING_RAN:
            pytest.skip(reason)
        if done.returncode or not trials:
            pytest.fail((done.stdout + done.stderr).strip(), pytrace=False)
        if status == "known":
            pytest.xfail(reason)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.trial["name"]
