"""Lets a Triton kernel read a spec's `defines`, although it may read only globals that are `constexpr`."""

from __future__ import annotations

import sys
from collections import ChainMap
from types import ModuleType
from typing import Any


def expose(module: ModuleType, defines: dict[str, Any]) -> None:
    """Only the jitted functions get the `constexpr` values. The module's other code keeps the plain ones."""
    triton, scope = sys.modules.get("triton"), vars(module)
    if triton is None:
        return
    constants = {name: triton.language.constexpr(value) for name, value in defines.items() if scope.get(name) is value}
    for function in list(scope.values()):
        # `triton.autotune` and `triton.heuristics` wrap the jitted function.
        while isinstance(function, (triton.runtime.Autotuner, triton.runtime.Heuristics)):
            function = function.fn
        if isinstance(function, triton.JITFunction) and function.__globals__ is scope:
            function.__globals__ = ChainMap(constants, scope)
