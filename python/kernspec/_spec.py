"""Assembles the spec of a check, with the files that it names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from . import _toml
from ._dims import for_each_tensor
from ._dtypes import is_float, name_of
from ._errors import Error
from ._operation import IndexedAxis, Operation
from ._problem import Input, Problem
from ._tensors import fresh_name, layout_of, npy_file, safetensors_file, widened

# The first of these that a tensor has becomes `T`, which decides the promised precision.
PRECISIONS = ["bf16", "f16", "f32", "c64", "f64", "c128"]


@dataclass
class Options:
    """The arguments of `check` that become keys of the spec."""

    ranges: Any
    allow: Any
    layouts: Any
    tolerance: Mapping[str, Any] | None
    clobbers: Sequence[str]
    deterministic: bool
    fast_math: bool


@dataclass
class Spec:
    tables: dict[str, Any]
    # Without its `source`.
    kernel: dict[str, Any]
    example_dims: dict[str, int] | None
    example: dict[str, Any] = field(repr=False)
    fixed: dict[str, Any] = field(repr=False)

    def write(self, path: Path, kernel: Mapping[str, Any] | None) -> None:
        """Its other files go beside it, under names that start with its own."""
        files = {f"{path.stem}.{name}.npy": npy_file(values) for name, values in self.fixed.items()}
        inputs = {
            name: {**table, **({"values": f"{path.stem}.{name}.npy"} if name in self.fixed else {})}
            for name, table in self.tables["inputs"].items()
        }
        examples = []
        if self.example_dims is not None:
            files[f"{path.stem}.safetensors"] = safetensors_file(self.example)
            examples.append({"file": f"{path.stem}.safetensors", "dims": self.example_dims})
        kernels = [] if kernel is None else [{**self.kernel, **kernel}]
        files[path.name] = _toml.document(
            {**self.tables, "inputs": inputs, "kernel": kernels, "example": examples}
        ).encode()
        for name, contents in files.items():
            path.with_name(name).write_bytes(contents)


def scale_of(values: Any) -> list[float]:
    """Other values for a parameter. One that has a single sign, such as a variance, keeps it."""
    parts = np.concatenate([values.real.ravel(), values.imag.ravel()]) if np.iscomplexobj(values) else values
    finite = parts[np.isfinite(parts)]
    low, high = float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))
    if finite.size and (low > 0 or high < 0):
        return sorted([min(low, high, key=abs) / 2, max(low, high, key=abs) * 2])
    reach = float(np.abs(finite).max(initial=0)) or 1.0
    return [-reach, reach]


def integer_keys(
    name: str, values: Any, axes: Sequence[IndexedAxis], shape: Sequence[Any], given: Any
) -> dict[str, Any]:
    ignored = next((axis.ignored for axis in axes if axis.ignored is not None and (values == axis.ignored).any()), None)
    counted = values if ignored is None else values[values != ignored]
    low, high = given or ((int(counted.min()), int(counted.max())) if counted.size else (0, 0))
    if not axes:
        return {"range": [low, high]}
    length = axes[0].length
    for other in {axis.length: None for axis in axes[1:] if axis.length != length}:
        length = f"minimum({length}, {other})"
    ends = [f"clip({end}, -({length}), {length} - 1)" for end in (low, high)]
    if along := next((axis.distinct_along for axis in axes if axis.distinct_along), None):
        # Two writes to one place may land in either order.
        order = (
            f"argsort({name}, {along[0]})"
            if len(along) == 1
            else f"reshape(argsort({name}, None), [{', '.join(map(str, shape))}])"
        )
        return {"range": ends, "prepare": f"({order} + max({name}, {list(along)}, True)) % ({length})"}
    if ignored is not None and ignored < 0 and not given:
        return {"range": [-1, ends[1]], "prepare": f"where({name} < 0, {ignored}, {name})"}
    return {"range": ends}


def input_table(each: Input, operation: Operation, given_range: Any) -> dict[str, Any]:
    shape = operation.shapes.get(each.name, list(each.example.shape))
    layout = layout_of(each.example, shape)
    table = {
        "shape": shape,
        "dtype": each.dtype,
        "layouts": layout and [layout],
        "range": given_range and list(given_range),
    }
    if each.is_buffer or each.dtype == "bool":
        return table
    if not is_float(each.dtype):
        return {
            **table,
            **integer_keys(each.name, widened(each.example), operation.indexed.get(each.name, ()), shape, given_range),
        }
    return {**table, "range": scale_of(widened(each.example))} if each.path and not given_range else table


def spec_of(problem: Problem, operation: Operation, options: Options, has_example: bool) -> Spec:
    ranges = for_each_tensor("ranges", options.ranges, problem)
    if wrong := [name for name, ends in ranges.items() if not isinstance(ends, (tuple, list)) or len(ends) != 2]:
        raise Error(f"the range of `{wrong[0]}` is {ranges[wrong[0]]!r}: give `(low, high)`, or `None` for the default")
    inputs = {it.name: input_table(it, operation, ranges.get(it.name)) for it in problem.inputs}
    outputs = {
        it.name: {"answer" if it.check else "value": it.formula, "check": it.check, "dtype": it.dtype}
        for it in operation.outputs
    }
    if problem.backward:
        add_gradients(problem, operation, inputs, outputs)
    passed = list(inputs)
    keys = {
        "range": ranges,
        **{key: for_each_tensor(key, getattr(options, key), problem) for key in ("allow", "layouts")},
    }
    if unknown := [name for names in [*keys.values(), options.clobbers] for name in names if name not in inputs]:
        raise Error(f"no tensor is called `{unknown[0]}`: the names are {', '.join(inputs)}")
    for key, by_name in keys.items():
        for name, value in by_name.items():
            inputs[name][key] = inputs[name].get(key) or value if key == "range" else value
    for name, tensor in operation.constants.items():
        inputs[name] = {"shape": list(tensor.shape), "dtype": name_of(tensor.dtype)}
    dtypes = [table["dtype"] for table in [*inputs.values(), *outputs.values()]]
    tables = {
        "dtypes": [next((dtype for dtype in PRECISIONS if dtype in dtypes), dtypes[0])],
        "require": operation.require or None,
        "dims": operation.dims,
        "params": operation.params,
        "inputs": inputs,
        "let": operation.lets,
        "outputs": outputs,
        "tolerance": options.tolerance,
    }
    kernel = {
        "arrays": "torch" if problem.is_torch else "numpy",
        "args": passed,
        "inplace": {it.name: it.replaces for it in operation.outputs if it.replaces},
        # A module may keep statistics in its buffers.
        "clobbers": [*options.clobbers, *(it.name for it in problem.state if it.is_buffer)] or None,
        "deterministic": options.deterministic,
        "options": ["--use_fast_math"] if options.fast_math else None,
    }
    example = {it.name: it.example for it in problem.inputs if not it.is_buffer}
    fixed = {**operation.constants, **{it.name: it.example for it in problem.state if it.is_buffer}}
    return Spec(tables, kernel, operation.example_dims if has_example else None, example, fixed)


def add_gradients(problem: Problem, operation: Operation, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
    if problem.formulas or any(it.replaces for it in operation.outputs):
        raise Error("`backward=True` needs a PyTorch reference that leaves its arguments unchanged")
    seeds = {}
    for result in (it for it in operation.outputs if is_float(it.dtype or "")):
        seeds[result.formula, result.name] = seed = fresh_name(f"grad_{result.name}", [*inputs, *operation.lets])
        # Autograd picks its strides: after a sum they are zero, and after a transpose they are swapped.
        layouts = ["packed", "any"] if result.shape else None
        inputs[seed] = {"shape": result.shape, "dtype": result.dtype, "layouts": layouts}
    for each in (it for it in problem.inputs if it.has_gradient):
        total = " + ".join(f"vjp({formula}, {each.name}, {seed})" for (formula, _), seed in seeds.items())
        outputs[fresh_name(f"grad_{each.name}", [*inputs, *outputs, *operation.lets])] = {
            "value": total,
            "dtype": each.dtype,
        }
