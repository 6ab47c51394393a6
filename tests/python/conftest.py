import sys

import pytest


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """A failure saves its case under the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERNSPEC_PYTHON", sys.executable)
