"""What a check needs of a tensor, whether NumPy's or PyTorch's, and the files that hold one."""

from __future__ import annotations

import inspect
import io
import json
import keyword
import re
import struct
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ._dtypes import is_float, name_of

RESERVED = {"T", "pi", "inf", "nan", "autotune"}
SAFETENSORS_NAMES = {"f8e4m3": "F8_E4M3", "f8e5m2": "F8_E5M2"}
# Any offset within this many elements keeps a pointer's alignment.
ALIGNMENT = 256


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_module(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_torch(value)


def named_tensors(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The tensors in a value, or in its lists and dicts, in the order in which `mapped` visits them."""
    if is_tensor(value) or isinstance(value, np.generic) and not name:
        yield name, value
    elif isinstance(value, (Mapping, list, tuple)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from named_tensors(name and f"{name}_{key}", item)


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """`value` with each tensor changed."""
    if is_tensor(value):
        return change(value)
    if not any(named_tensors("any", value)):
        return value
    if isinstance(value, Mapping):
        return {key: mapped(change, item) for key, item in value.items()}
    items = [mapped(change, item) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def argument_names(function: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function.forward if is_module(function) else function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [it.name for it in parameters if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)]
    return [*named, *(f"x{position}" for position in range(len(named), count))][:count]


def fresh_name(wanted: str, taken: Any) -> str:
    """A name for formulas. `norm.weight` becomes `norm_weight`."""
    name = re.sub(r"\W", "_", wanted)
    name = name if name.isidentifier() else f"_{name}"
    while name in taken or name in RESERVED or keyword.iskeyword(name):
        name += "_"
    return name


def strides_of(tensor: Any) -> list[int]:
    return list(tensor.stride()) if is_torch(tensor) else [stride // tensor.itemsize for stride in tensor.strides]


def layout_of(tensor: Any, sizes: Sequence[Any]) -> dict[str, Any] | None:
    """Formulas that lay out a tensor of other `sizes` as this one is. `None` if it is packed."""
    strides, formulas = strides_of(tensor), ["0"] * len(sizes)
    offset = int(tensor.storage_offset()) % ALIGNMENT if is_torch(tensor) else 0
    if (
        any(stride < 0 for stride in strides)
        or not offset
        and (tensor.is_contiguous() if is_torch(tensor) else tensor.flags.c_contiguous)
    ):
        return None
    span, spanned = "1", 1
    for axis in sorted(range(len(sizes)), key=lambda axis: (strides[axis], -axis)):
        if strides[axis] == 0 and tensor.shape[axis] > 1:
            continue
        stride = max(strides[axis], spanned) if tensor.shape[axis] > 1 else spanned
        # A step, as in `x[::2]` or a chunk, or else padding.
        step = (
            span
            if stride == spanned
            else f"{span} * {stride // spanned}"
            if stride % spanned == 0
            else f"({span} + {stride - spanned})"
        )
        formulas[axis] = step.removeprefix("1 * ")
        span, spanned = f"{formulas[axis]} * ({sizes[axis]})".removeprefix("1 * "), stride * max(tensor.shape[axis], 1)
    return {"strides": formulas, "offset": offset or None}


def widened(tensor: Any) -> Any:
    """Its values as a NumPy array, in a dtype that NumPy has."""
    name = name_of(tensor.dtype)
    is_narrow = is_float(name) and name not in ("f32", "f64", "c64", "c128")
    if is_torch(tensor):
        return (tensor.float() if is_narrow else tensor).numpy(force=True)
    return tensor.astype(np.float32) if is_narrow else tensor


def npy_file(tensor: Any) -> bytes:
    np.save(file := io.BytesIO(), widened(tensor))
    return file.getvalue()


def safetensors_file(tensors: Mapping[str, Any]) -> bytes:
    header, parts, end = {}, [], 0
    for name, tensor in tensors.items():
        dtype, shape = name_of(tensor.dtype), list(tensor.shape)
        if is_torch(tensor):
            packed = (
                tensor.detach()
                .resolve_conj()
                .cpu()
                .reshape(-1)
                .clone(memory_format=sys.modules["torch"].contiguous_format)
            )
            tensor = packed.as_strided([len(packed)], [1]).view(sys.modules["torch"].uint8).numpy()
        parts.append(tensor.tobytes())
        # The format has no c128.
        dtype, shape = ("f64", [*shape, 2]) if dtype == "c128" else (dtype, shape)
        start, end = end, end + len(parts[-1])
        header[name] = {
            "dtype": SAFETENSORS_NAMES.get(dtype, dtype.upper()),
            "shape": shape,
            "data_offsets": [start, end],
        }
    text = json.dumps(header).encode()
    return b"".join([struct.pack("<Q", len(text)), text, *parts])
