"""Records the arguments that a function or a module gets while a real model runs."""

from __future__ import annotations

import functools
import math
import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import _toml
from ._errors import Error
from ._patches import Patches
from ._problem import state_of
from ._tensors import (
    argument_names,
    fresh_name,
    is_module,
    is_torch,
    mapped,
    named_tensors,
    safetensors_file,
    strides_of,
)


@dataclass
class Call:
    """The arguments of one call, as they were before it."""

    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def tensors(self) -> list[Any]:
        return [tensor for _, tensor in named_tensors("any", (self.args, self.kwargs))]

    @property
    def geometry(self) -> list[Any]:
        return [(tensor.dtype, tuple(tensor.shape), strides_of(tensor)) for tensor in self.tensors()]

    @property
    def size(self) -> int:
        return sum(math.prod(tensor.shape) for tensor in self.tensors())


def copy_of(tensor: Any) -> Any:
    """It keeps the strides, which `clone` does only where there are no gaps."""
    if not is_torch(tensor):
        return np.copy(tensor)
    torch, offset = sys.modules["torch"], tensor.storage_offset() % 256
    extent = (
        1 + sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride())) if tensor.numel() else 0
    )
    with torch.inference_mode(False):
        memory = tensor.detach().as_strided([offset + extent], [1], tensor.storage_offset() - offset).clone()
        return memory.as_strided(tensor.shape, tensor.stride(), offset)


class Recording(Sequence[Call]):
    """A few calls whose tensors differ in shape, strides or dtype, the largest first."""

    def __init__(self, function: Any, keep: int) -> None:
        self._function, self._keep = function, keep
        self._calls: list[Call] = []
        # How many calls there were in all.
        self.seen = 0

    def __getitem__(self, position: Any) -> Any:
        return self._calls[position]

    def __len__(self) -> int:
        return len(self._calls)

    def _note(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.seen += 1
        call = Call(args, kwargs)
        if any(call.geometry == known.geometry for known in self._calls):
            return
        self._calls.append(call)
        self._calls.sort(key=lambda it: -it.size)
        # The largest and the smallest say the most.
        if len(self._calls) > self._keep:
            del self._calls[-2 if self._keep > 1 else -1]
        if any(known is call for known in self._calls):
            call.args, call.kwargs = mapped(copy_of, (tuple(args), dict(kwargs)))

    def save(self, stem: str | os.PathLike[str]) -> str:
        """Writes each call as `STEM-1.safetensors` and so on. Returns the `[[example]]` tables for a spec beside them.

        Tensors have the names of the arguments. A module's parameters and buffers are there too, under their own.
        """
        stem, examples = Path(stem), []
        stem.parent.mkdir(parents=True, exist_ok=True)
        for number, call in enumerate(self._calls, 1):
            named = [*zip(argument_names(self._function, len(call.args)), call.args), *call.kwargs.items()]
            tensors = {inner: tensor for name, value in named for inner, tensor in named_tensors(name, value)}
            swapped = {fresh_name(name, ()): "transposed" for name, it in tensors.items() if is_transposed(it)}
            tensors.update(state_of(self._function) if is_module(self._function) else {})
            path = stem.with_name(f"{stem.name}-{number}.safetensors")
            path.write_bytes(safetensors_file(tensors))
            examples.append({"file": path.name, "layouts": swapped})
        return _toml.document({"example": examples})


def is_transposed(tensor: Any) -> bool:
    return tensor.ndim > 1 and min(tensor.shape[-2:]) > 1 and strides_of(tensor)[-2:] == [1, tensor.shape[-2]]


def owner_of(name: str, within: Any) -> tuple[Any, str]:
    *path, last = name.split(".")
    try:
        owner = pkgutil.resolve_name(".".join(path)) if within is None else functools.reduce(getattr, path, within)
        getattr(owner, last)
    except (AttributeError, ImportError, ValueError) as error:
        advice = "name a function with its module, or a part of a model with `within=model`"
        raise Error(f"cannot find `{name}` to record ({error}): {advice}") from None
    return owner, last


@contextmanager
def record(target: Any, within: Any = None, keep: int = 3) -> Iterator[Recording]:
    """Records the calls of a module, or of what a name with dots leads to.

    That is a function, as in `record("torch.nn.functional.layer_norm")`, or a part of a model, as in
    `record("transformer.h.0.ln_1", within=model)`. A function is replaced where it is named, so name it where it is used.
    """
    if not (isinstance(target, str) or is_module(target)) or keep < 1:
        raise Error(
            'record a module, or a function by its name, as in "package.module.function", and keep at least 1 call'
        )
    owner, name = owner_of(target, within) if isinstance(target, str) else (None, "")
    function = getattr(owner, name) if name else target
    recording = Recording(function, keep)

    @functools.wraps(function, updated=())
    def recorded(*args: Any, **kwargs: Any) -> Any:
        recording._note(args, kwargs)
        return function(*args, **kwargs)

    with Patches() as patches:
        if is_module(function):
            hook = function.register_forward_pre_hook(lambda _, *call: recording._note(*call), with_kwargs=True)
            patches.callback(hook.remove)
        else:
            patches.set(owner, name, recorded)
        yield recording
