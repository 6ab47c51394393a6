"""The settings of a check that its call leaves out. They come from the pytest plugin, or else from the environment."""

from __future__ import annotations

import os
import sys
from typing import Any


def plugin() -> Any:
    """The plugin's view of the test that is running, if one is."""
    return getattr(sys.modules.get("pytest_kernspec"), "running", None)


def setting(name: str, default: str = "") -> str:
    return str(plugin() and plugin().setting(name) or os.environ.get(f"KERNSPEC_{name.upper()}") or default)
