"""Fixtures that the Python suites share. They test the `kernspec` program that KERNSPEC_BINARY names."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def kernspec(repository):
    """A function that runs kernspec, and fails the test unless its exit code is one of `exits`."""
    if not os.environ.get("KERNSPEC_BINARY"):
        pytest.fail("set KERNSPEC_BINARY to the kernspec program to test", pytrace=False)
    binary = Path(os.environ["KERNSPEC_BINARY"]).resolve()

    def run(*arguments, cwd=repository, exits=(0,)):
        done = subprocess.run([binary, *arguments], cwd=cwd, capture_output=True, encoding="utf-8", check=False)
        if done.returncode not in exits:
            pytest.fail(f"kernspec exited with {done.returncode}:\n{done.stdout}{done.stderr}", pytrace=False)
        return done.stdout

    return run
