"""Evaluates a formula's steps with a framework's operations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .arrays import Library
from .memory import Array, Memory

Step = dict[str, Any]
Operations = dict[str, Callable[..., Array]]
# A vector-Jacobian product: takes a function, its argument x and the gradient of its result, and returns x's gradient.
PullBack = Callable[[Callable[[Array], Array], Array, Array], Array]

# The operations that take their step as an extra first argument, to read its shape and dtype.
SHAPED = ("constant", "arange", "cast", "reshape", "broadcast_to", "slice")
DERIVATIVES = ("vjp", "higher_vjp")


def named_steps(argument: Any) -> Iterator[int]:
    """The numbers of the steps that an argument refers to."""
    if isinstance(argument, list):
        for item in argument:
            yield from named_steps(item)
    elif isinstance(argument, dict) and "step" in argument:
        yield argument["step"]


def resolved(argument: Any, values: dict[int, Array]) -> Any:
    """Decodes a JSON argument: a reference to a step becomes that step's value."""
    if isinstance(argument, list):
        return [resolved(item, values) for item in argument]
    if isinstance(argument, dict):
        return values[argument["step"]] if "step" in argument else float(argument["real"])
    return argument


class Evaluator:
    def __init__(self, steps: list[Step], tensors: list[Array], operations: Operations, pull_back: PullBack) -> None:
        self.steps, self.pull_back = steps, pull_back
        self.operations: Operations = {**operations, "load": tensors.__getitem__}

    def values_of(self, roots: list[int], known: dict[int, Array]) -> list[Array]:
        needed, values = set(roots), dict(known)
        for number in range(max(roots), -1, -1):
            if number in needed and number not in known:
                needed.update(named_steps(self.steps[number]["args"]))
        for number in sorted(needed - set(known)):
            values[number] = self.compute(self.steps[number], values)
        return [values[root] for root in roots]

    def compute(self, step: Step, values: dict[int, Array]) -> Array:
        op, arguments = step["op"], resolved(step["args"], values)
        if op not in DERIVATIVES:
            return self.operations[op](step, *arguments) if op in SHAPED else self.operations[op](*arguments)
        # Differentiate the result as a function of the variable, reusing the values that do not depend on it.
        result, variable = (argument["step"] for argument in step["args"][:2])
        varying = {variable}
        for number in range(variable, result + 1):
            if varying.intersection(named_steps(self.steps[number]["args"])):
                varying.add(number)
        fixed = {number: value for number, value in values.items() if number not in varying}
        return self.pull_back(lambda x: self.values_of([result], {**fixed, variable: x})[0], *arguments[1:])


def checked_results(memory: Memory, results: list[Array], library: Library) -> dict[str, Array]:
    return {place.name: library.checked(result, place) for place, result in zip(memory.outputs, results)}


def axes_of(x: Array, axis: Any) -> tuple[int, ...]:
    """The sorted, non-negative axes that `axis` names: one axis, a list of them, or None for all."""
    listed = range(x.ndim) if axis is None else axis if isinstance(axis, list) else [axis]
    return tuple(sorted(int(each) % x.ndim for each in listed))


def per_axis(sizes: Any, rank: int) -> tuple[int, ...]:
    listed = sizes if isinstance(sizes, list) else [sizes]
    return tuple(int(listed[axis % len(listed)]) for axis in range(rank))


def slice_of(step: Step, x: Array, starts: list[int]) -> Array:
    return x[tuple(slice(start, start + length) for start, length in zip(starts, step["shape"]))]
