"""Runs a Python kernel's source as a module, and finds its entry points."""

from __future__ import annotations

import ast
import inspect
import linecache
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import triton_defines
from .arrays import Library
from .faults import Fault


def run_module(source: dict[str, Any], library: Library) -> ModuleType:
    """The text may be a mutant that differs from the file, so it goes in `linecache`, for Triton and tracebacks."""
    path, text = os.path.abspath(source["path"]), source["text"]
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    # Append, so that a kernel in `select.py` or `triton.py` does not shadow the library of that name.
    sys.path += [folder for folder in source["include"] if folder not in sys.path]
    module = ModuleType(f"kernel_under_test_{len(sys.modules)}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    defines = [(name, kind, value) for name, define in source["defines"] for kind, value in define.items()]
    for name, kind, value in defines:
        setattr(module, name, library.dtype(value) if kind == "type" else value)
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))  # noqa: S102 - running it is the point
    triton_defines.expose(module, {name: value for name, kind, value in defines if kind != "type"})
    return module


def fast_math(source: dict[str, Any], library: Library) -> dict[str, bool]:
    """The kernel's GPU code is compiled out of the worker's sight, so the spec says whether it has fast functions."""
    if unknown := [option for option in source["options"] if option != "--use_fast_math"]:
        raise Fault("build", f"{source['path']}: Python's only option is `--use_fast_math`: remove `{unknown[0]}`")
    is_fast = bool(source["options"]) and library.kind == "cuda"
    return {"math": is_fast, "tanh": is_fast}


def takes_arguments(parameters: ast.arguments) -> bool:
    return bool(parameters.posonlyargs or parameters.args or parameters.vararg)


def only_entry(source: dict[str, Any]) -> str:
    """The default entry point: the one public function that no other uses, such as a Triton kernel's wrapper."""
    statements = ast.parse(source["text"]).body
    # Ignore functions with no parameters, such as `main`: they are not kernels, and what they call is not a helper.
    functions = [node for node in statements if isinstance(node, ast.FunctionDef) and takes_arguments(node.args)]
    users = functions + [node for node in statements if isinstance(node, ast.ClassDef)]
    used = {node.id for user in users for node in ast.walk(user) if isinstance(node, ast.Name) and node.id != user.name}
    public = [function.name for function in functions if not function.name.startswith("_")]
    # With `fast = torch.compile(plain)`, `fast` is a candidate too, so that `plain` is not silently tested instead.
    wrappers = [
        target.id
        for node in statements
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
        if any(isinstance(inner, ast.Name) and inner.id in public and inner.id not in used for inner in node.value.args)
        for target in node.targets
        if isinstance(target, ast.Name)
    ]
    candidates = list(dict.fromkeys([name for name in public if name not in used] + wrappers))
    if len(candidates) != 1:
        choice = f"one of {', '.join(candidates)}" if candidates else "the function to call"
        raise Fault("build", f"{source['path']} has {len(candidates)} entry points: set `entry` to {choice}")
    return candidates[0]


def entry_point(module: ModuleType, name: str, argument_count: int) -> Callable[..., Any]:
    function = getattr(module, name, None)
    if not callable(function):
        known = ", ".join(key for key, value in vars(module).items() if callable(value)) or "none"
        raise Fault("build", f"{module.__file__} has no function `{name}`; it has {known}")
    if inspect.isfunction(function):
        signature = inspect.signature(function, follow_wrapped=False)
        try:
            signature.bind(*range(argument_count))
        except TypeError as error:
            advice = 'give `args` in its order, such as args = ["x", "y", "f32(eps)"]; by default they are the inputs'
            raise Fault("build", f"`{name}{signature}` gets {argument_count} arguments: {error}\n{advice}") from None
    found: Callable[..., Any] = function
    return found
