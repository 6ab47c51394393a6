"""A reference as the tables of a spec."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ._dims import Dims, entry_for
from ._problem import Problem
from ._tensors import fresh_name


@dataclass
class Output:
    name: str
    formula: str
    # `None` for a formula's default.
    dtype: str | None = None
    shape: list[str] = field(default_factory=list)
    # An output predicate, where several results are right.
    check: str | None = None
    # The input that the reference overwrites with it.
    replaces: str | None = None


@dataclass
class IndexedAxis:
    length: str
    ignored: int | None
    distinct_along: Sequence[int] | None


@dataclass
class Operation:
    dims: dict[str, Any]
    # The example's size for each dim that is not derived.
    example_dims: dict[str, int]
    shapes: dict[str, list[Any]]
    outputs: list[Output]
    require: list[str] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    lets: dict[str, str] = field(default_factory=dict)
    # The tensors that the reference has of its own.
    constants: dict[str, Any] = field(default_factory=dict)
    indexed: dict[str, list[IndexedAxis]] = field(default_factory=dict)
    # Groups of dims that the trace has fixed, though the reference may take other sizes, as it does in a loop.
    unrolled: list[list[str]] = field(default_factory=list)


def result_names(count: int, taken: Any) -> list[str]:
    return [fresh_name("y" if count == 1 else f"y{position}", taken) for position in range(count)]


def of_formulas(problem: Problem, dims: Dims) -> Operation:
    entries = {name: entry_for(name, sizes) for name, sizes in dims.sizes.items()}
    listed = {name: entry if is_exact else list(dims.sizes[name]) for name, (entry, is_exact) in entries.items()}
    names = result_names(len(problem.formulas), [*problem.names, *listed, *problem.numbers])
    outputs = [Output(name, formula) for name, formula in zip(names, problem.formulas)]
    params = {name: value for name, value in problem.numbers.items() if name not in listed}
    return Operation(listed, dict(dims.examples), dims.axes, outputs, params=params)
