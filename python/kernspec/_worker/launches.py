"""What a PyTorch function launches on its GPU, and the autotune config that it must use."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .._patches import Patches
from .faults import Fault, shortened

MOST_LISTED = 6
TUNING = "a case's second launch runs an autotuned kernel twice, as tuning does: one that updates a tensor needs `reset_to_zero` or `restore_value`"


@dataclass
class Launches:
    """Has the fields of the engine's `GpuLaunches`."""

    count: int | None = None
    fast_math: dict[str, Any] = field(default_factory=lambda: {"math": False, "tanh": False, "tensor_cores": "unused"})
    configs: int = 0
    last: list[str] = field(default_factory=list)
    is_interpreted: bool = False
    # Words on the config of the kernel that is being launched.
    config: str = ""
    has_tuned: bool = False

    def add(self, name: str) -> str:
        """Returns a line that says where it was launched."""
        self.count = None if self.count is None else self.count + 1
        line = f"`{name}` is launched at {callers_line()}{self.config}"
        if line not in self.last and len(self.last) < MOST_LISTED:
            self.last.append(line)
        return line

    def described(self) -> dict[str, Any]:
        return {**vars(self), "last": self.last + [TUNING] * (self.has_tuned and bool(self.last))}

    def watch(self, launch: dict[str, Any], patches: Patches) -> None:
        """For one call of the user's function."""
        self.last = []
        if interpreter := sys.modules.get("triton.runtime.interpreter"):
            interpret = interpreter.InterpretedFunction.run

            def noting(*args: Any, **kwargs: Any) -> Any:
                self.is_interpreted = True
                return interpret(*args, **kwargs)

            patches.set(interpreter.InterpretedFunction, "run", noting)
        if autotuner := sys.modules.get("triton.runtime.autotuner"):
            for kind in with_subclasses(autotuner.Autotuner):
                if "run" in vars(kind):
                    patches.set(kind, "run", self.choosing(kind.run, launch.get("config", 0), launch["variant"] == 1))

    def choosing(self, run: Any, position: int, is_first_use: bool) -> Any:
        """An autotuner's `run`, with the config at `position`, or the next one that fits the GPU."""
        from triton.compiler.errors import CompileTimeAssertionFailure
        from triton.runtime.errors import OutOfResources

        def run_chosen(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            if len(tuner.configs) < 2:
                return run(tuner, *args, **kwargs)
            tuner.nargs = dict(zip(tuner.arg_names, args))
            configs = list(tuner.prune_configs(kwargs))
            self.configs, start = max(self.configs, len(configs)), position % len(configs)
            for tried, config in enumerate(configs[start:] + configs[:start], 1):
                with Patches() as patches:
                    patches.set(self, "config", f", with autotune config {configs.index(config) + 1}: {config}")
                    if is_first_use and len(configs) > 1:
                        self.has_tuned = True
                        tune(tuner, config, args, kwargs)
                    patches.set(tuner, "configs", [config])
                    try:
                        return run(tuner, *args, **kwargs)
                    except (OutOfResources, CompileTimeAssertionFailure):
                        if tried == len(configs):
                            raise
            raise Fault("build", "an autotuned kernel has no config")

        return run_chosen


def tune(tuner: Any, config: Any, args: Any, kwargs: Any) -> None:
    """At its first use an autotuner times the kernel on the caller's own tensors, and undoes only what it is told to."""
    with Patches() as patches:
        tuner.nargs = dict(zip(tuner.arg_names, args))
        patches.set(tuner, "do_bench", lambda call, **_: call())
        tuner._bench(*args, config=config, **kwargs)
        tuner.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()}, reset_only=True)


def with_subclasses(kind: Any) -> Iterator[Any]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from with_subclasses(subclass)


def callers_line() -> str:
    libraries = [
        sys.modules[name].__file__ for name in ("kernspec", "torch", "triton", "contextlib") if name in sys.modules
    ]
    skipped = tuple(str(path).removesuffix("__init__.py") for path in libraries)
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(skipped):
        frame = frame.f_back
    return f"{shortened(frame.f_code.co_filename)}:{frame.f_lineno}"
