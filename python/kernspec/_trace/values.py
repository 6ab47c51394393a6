"""What the tracer knows of each tensor, and what rules are given and give back."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from .guards import example_of, require
from .text import Formula, Untranslatable, call, formula


@dataclass
class IndexUse:
    """An input indexes an axis of `length` elements."""

    length: Any
    ignored: int | None = None
    # The axes of the input along which no index may repeat.
    distinct_along: Sequence[int] | None = None


@dataclass
class Provenance:
    """Where an integer tensor comes from, which limits the axes that it may index."""

    # It only moves the elements of an input, and this list collects that input's uses.
    uses: list[IndexUse] | None = None
    # Each element is below this size.
    limit: Any = None
    # It is computed from integers that the caller gives.
    is_given: bool = False


@dataclass
class Operand:
    """A tensor as a rule sees it. It prints as its formula."""

    text: str
    shape: Sequence[Any]
    dtype: torch.dtype
    provenance: Provenance = field(default_factory=Provenance)

    def __str__(self) -> str:
        return self.text

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> Any:
        return math.prod(self.shape)

    def indexes(self, length: Any, ignored: int | None = None, distinct_along: Sequence[int] | None = None) -> None:
        """Keeps every case's indices within an axis."""
        if self.provenance.uses is not None:
            self.provenance.uses.append(IndexUse(length, ignored, distinct_along))
            if distinct_along is not None:
                require(math.prod(self.shape[axis] for axis in distinct_along) <= length)
        elif self.provenance.limit is not None:
            require(self.provenance.limit <= length)
        elif self.provenance.is_given:
            require(length >= example_of(length))


@dataclass
class Tied:
    """Indices that PyTorch leaves open at a tie. Any are right that are distinct and pick `values` from `source`."""

    text: Formula
    source: str
    values: str
    axis: int


@dataclass
class Rule:
    """`translate` takes the result, which has only shapes and dtypes, and then the operator's arguments."""

    translate: Callable[..., Any]
    # It only moves or selects elements, so it commutes with rounding.
    moves: bool


RULES: dict[str, Rule] = {}
Translate = TypeVar("Translate", bound=Callable[..., Any])


def rule(names: str, moves: bool = False) -> Callable[[Translate], Translate]:
    """Registers a function for some of ATen's operators. It may return `NotImplemented`, to have one decomposed."""

    def register(translate: Translate) -> Translate:
        RULES.update(dict.fromkeys(names.split(), Rule(translate, moves)))
        return translate

    return register


def is_float(dtype: torch.dtype) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def number_as(value: Any, dtype: torch.dtype) -> Any:
    """A formula's numbers have a kind and no dtype."""
    if isinstance(value, (int, float)):
        return float(value) if is_float(dtype) else bool(value) if dtype == torch.bool else int(value)
    return call("f64", value) if dtype.is_floating_point else value


def flat(x: Any) -> Formula:
    return call("reshape", x, [-1])


def positions(shape: Sequence[Any]) -> Formula:
    """Each element's place in row-major order."""
    return call("reshape", call("arange", math.prod(shape)), shape)


def overwritten(base: Operand, places: Any, shape: Sequence[Any], values: Any) -> Formula:
    """`base` with `values` at its `places`, which have `shape`. Two values for one place are an index out of bounds."""
    empty, count = call("zeros", [base.count]), math.prod(shape)
    hits = call("scatter_add", empty, 0, flat(places), 1)
    if isinstance(values, Operand) and values.ndim > 0:
        source = call("scatter_add", empty, 0, flat(places), call("arange", count))
        spread = flat(call("broadcast_to", values, shape))
        values = call("take", spread, call("where", formula("{} > 1", hits), count, source))
    return call("reshape", call("where", formula("{} > 0", hits), values, flat(base)), base.shape)


def unsupported(what: str) -> Untranslatable:
    return Untranslatable(f"formulas have no {what}")
