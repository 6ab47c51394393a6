"""Where there is no GPU, has `torch.utils.cpp_extension` build CUDA for the virtual one.

A generated module calls `load_inline` as it is imported, which is before any check. This file imports nothing of PyTorch
until that module is imported.
"""

from __future__ import annotations

import functools
import inspect
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

MODULE = "torch.utils.cpp_extension"


def redirected(build: Any) -> Any:
    @functools.wraps(build)
    def load(*args: Any, **kwargs: Any) -> Any:
        import torch

        from ._gpu import extensions
        from ._gpu.device import VirtualGpu

        given = inspect.signature(build).bind(*args, **kwargs).arguments
        files = extensions.files_on_disk(given) if "sources" in given else extensions.inline_files(given)
        if any(path.endswith(".cu") for path in files) and (VirtualGpu.active or not torch.cuda.is_available()):
            return extensions.Extension(files, given)
        return build(*args, **kwargs)

    return load


def redirect(module: Any) -> None:
    module.load, module.load_inline = redirected(module.load), redirected(module.load_inline)


class Finder:
    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == MODULE else None
        if spec and spec.loader:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (run(module), redirect(module))[0]  # type: ignore[method-assign, func-returns-value]
        return spec


@functools.cache
def install() -> None:
    if MODULE in sys.modules:
        redirect(sys.modules[MODULE])
    else:
        sys.meta_path.insert(0, Finder())
