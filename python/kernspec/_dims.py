"""Names each axis of the arguments, and decides the sizes that it takes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._errors import Error
from ._problem import Input, Problem
from ._tensors import fresh_name

MOST_LISTED = 8


def for_each_tensor(what: str, given: Any, problem: Problem) -> dict[str, Any]:
    """Reads an option that has an item for each tensor among the arguments, or is a dict by name."""
    names = [it.name for it in problem.arguments]
    if isinstance(given, Mapping):
        return {fresh_name(name, ()): item for name, item in given.items() if item is not None}
    if given is not None and (isinstance(given, str) or len(given) != len(names)):
        raise Error(f"`{what}` needs an item or `None` for each of the {len(names)} tensors: {', '.join(names)}")
    return {name: item for name, item in zip(names, given or ()) if item is not None}


def sizes_of(name: str, given: Any, example: int) -> Sequence[int]:
    sizes: Sequence[Any] = [given] if isinstance(given, int) else ()
    if isinstance(given, Mapping) and given.keys() <= {"min", "max", "multiple_of"}:
        low, high, step = given.get("min", 1), given.get("max", example), given.get("multiple_of", 1)
        if all(isinstance(it, int) for it in (low, high, step)) and low >= 0 < step:
            return range(-(-low // step) * step, high + 1, step) or sizes_of(name, None, example)
    elif isinstance(given, (list, tuple, range)):
        sizes = given
    if not sizes or not all(isinstance(size, int) and size >= 0 for size in sizes):
        raise Error(
            f'`dims["{name}"]` allows no size: give a size, a list, or `{{"min": 1, "max": 64, "multiple_of": 8}}`'
        )
    return sorted(set(sizes))


class Dims:
    def __init__(self, problem: Problem, shapes: Any, dims: Mapping[str, Any] | None) -> None:
        # Each argument's axes, as the name of a dim or as a fixed size.
        self.axes: dict[str, list[Any]] = {}
        self.examples: dict[str, int] = {}
        written = for_each_tensor("shapes", shapes, problem)
        # Tensors and dims share one set of names, so a dim `b` beside an argument `b` becomes `b_`.
        dims = {fresh_name(name, problem.names): sizes for name, sizes in (dims or {}).items()}
        for each in problem.arguments:
            self.axes[each.name] = self.read(each, written.pop(each.name, None), problem)
        if unknown := [*written, *(name for name in dims if name not in self.examples)]:
            raise Error(f"`shapes` or `dims` names `{unknown[0]}`, but the tensors and their dims are {self.axes}")
        self.declared = set(dims)
        self.sizes = {
            name: sizes_of(name, dims[name], size) if name in dims else range(min(size, 1), size + 1)
            for name, size in self.examples.items()
        }

    def read(self, tensor: Input, written: Any, problem: Problem) -> list[Any]:
        shape, axes = list(tensor.example.shape), list[Any]()
        words = written.replace(",", " ").split() if isinstance(written, str) else written
        if words is not None and len(words) != len(shape):
            raise Error(f"`shapes` gives {written!r} for `{tensor.name}`, which has the shape {shape}: name each axis")
        for axis, size in enumerate(shape):
            word = str(words[axis]) if words else fresh_name(f"{tensor.name}_{axis}", [*problem.names, *self.examples])
            # Nothing else says which axes of a formula's inputs go together.
            if words is None and problem.formulas:
                word = next((name for name, other in self.examples.items() if other == size), word)
            if not word.isdigit() and not word.isidentifier():
                raise Error(f"`{word}` cannot name a dim: use an identifier, or a size")
            word = word if word.isdigit() else fresh_name(word, problem.names)
            if (expected := int(word) if word.isdigit() else self.examples.setdefault(word, size)) != size:
                raise Error(
                    f"axis {axis} of `{tensor.name}` has {size} elements, but `shapes` says {word}, which is {expected}"
                )
            axes.append(size if word.isdigit() else word)
        return axes

    def to_trace(self, name: str) -> int:
        """PyTorch takes a size of 1 as fixed."""
        example = self.examples[name]
        return example if example > 1 else next((size for size in self.sizes[name] if size > 1), example)

    def pinned_in(self, case: str | None) -> dict[str, int]:
        parts = (part.partition("=") for part in (case or "").split(","))
        return {name: int(size) for name, _, size in parts if name in self.examples and size.isdigit()}


def entry_for(name: str, sizes: Sequence[int]) -> tuple[Any, bool]:
    """The value under `[dims]`, and whether it allows only these sizes."""
    step = sizes[1] - sizes[0] if len(sizes) > 1 else 0
    if step and sizes[0] % step == 0 and list(sizes) == list(range(sizes[0], sizes[-1] + 1, step)):
        return {"min": sizes[0], "max": sizes[-1], **({"multiple_of": step} if step > 1 else {})}, True
    if len(sizes) <= MOST_LISTED or sizes[-1] > MOST_LISTED * len(sizes):
        return (list(sizes) if step else sizes[0]), True
    return {"min": sizes[0], "max": sizes[-1]}, False


def meeting(name: str, sizes: Iterable[int], conditions: Sequence[str]) -> list[int]:
    """A condition on sizes is also an expression of Python's."""
    functions = {
        "minimum": min,
        "maximum": max,
        "i64": int,
        **{it: getattr(math, it) for it in ("floor", "ceil", "sqrt", "log2")},
    }
    holds = eval(f"lambda {name}: " + " and ".join(f"({it})" for it in [True, *conditions]), functions)

    def is_allowed(size: int) -> bool:
        try:
            return bool(holds(size))
        except (ZeroDivisionError, ValueError):
            return False

    return list(filter(is_allowed, sizes))
