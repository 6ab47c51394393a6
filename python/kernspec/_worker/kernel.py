"""Launches a Python kernel and collects its results, with no conversion of shape or dtype."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import loading
from .arrays import Library
from .faults import Fault
from .memory import Array, Memory, Place, numpy_dtype
from .stopwatch import Stopwatch


class Binding(NamedTuple):
    """What all launches of one request share."""

    request: dict[str, Any]
    # For each pass and argument: a tensor's name, or else None and a scalar.
    arguments: list[list[tuple[str | None, Any]]]
    given: set[str]
    # The outputs that the kernel must return.
    missing: list[Place]

    @staticmethod
    def of(request: dict[str, Any], memory: Memory) -> Binding:
        arguments = [list(map(bound, launch["arguments"])) for launch in request["launch"]["passes"]]
        given = {name for each in arguments for name, _ in each if name}
        filled = {place.buffer for place in memory.places if place.name in given}
        return Binding(request, arguments, given, [place for place in memory.outputs if place.buffer not in filled])


@dataclass
class Kernel:
    library: Library
    fast_math: dict[str, bool]
    # Those of its passes.
    names: list[str]
    functions: list[Callable[..., Any]]
    binding: Binding | None = None

    @staticmethod
    def of_source(source: dict[str, Any], library: Library) -> Kernel:
        fast_math = loading.fast_math(source, library)
        # A JIT compiler records the allocators as it is imported, so they are replaced first.
        library.conditions  # noqa: B018
        with library.running(None):
            module = loading.run_module(source, library)
        names = [entry["name"] or loading.only_entry(source) for entry in source["entries"]]
        counts = [len(entry["arguments"]) for entry in source["entries"]]
        return Kernel(library, fast_math, names, [loading.entry_point(module, *each) for each in zip(names, counts)])

    def launch(self, request: dict[str, Any], memory: Memory, stopwatch: Stopwatch) -> None:
        library, binding = self.library, self.binding
        if not (binding and binding.request is request):
            binding = self.binding = Binding.of(request, memory)
        arrays, conditions = library.upload(memory, request), library.conditions
        before = list(map(library.geometry, arrays.values()))
        # An exception may leave them in any state.
        memory.is_reusable = False
        with library.running(request):
            if stopwatch.repeats is None:
                for function, bound_arguments in zip(self.functions, binding.arguments):
                    returned = conditions.call(function, values_of(bound_arguments, arrays), request["fill"])
            else:
                calls = [(function, values_of(it, arrays)) for function, it in zip(self.functions, binding.arguments)]
                returned = stopwatch.run(lambda: [function(*arguments) for function, arguments in calls][-1])

        results = self.results(returned, memory.outputs, binding.missing)
        after = list(map(library.geometry, arrays.values()))
        memory.is_reusable = after == before
        if not memory.is_reusable:
            changed = {name: array for (name, array), old, new in zip(arrays.items(), before, after) if old != new}
            self.take_changed(changed, memory, binding.given, results)

        library.download(memory, results)
        has_other_work = library.finish_other_streams() | conditions.has_other_threads()
        # A copy of a sparse buffer would make all of its pages.
        if has_other_work and not any("is_sparse" in region for region in request.get("regions", ())):
            state = memory.snapshot()
            conditions.finish_other_threads()
            self.library.download(memory, results)
            if memory.snapshot() != state:
                advice = "join its threads, or make the current stream wait for the others"
                raise Fault(
                    "race", f"it returned before its work had finished, and its results changed later: {advice}"
                )

    def take_changed(
        self, changed: dict[str, Array], memory: Memory, given: set[str], results: dict[str, Array]
    ) -> None:
        """The kernel has given these arrays another shape or other memory."""
        written = {place.buffer for place in memory.outputs}
        for place in (place for place in memory.places if place.name in changed):
            if place.buffer not in written and place.name in given:
                raise Fault("input-modified", f"the input `{place.name}` was reshaped, donated or given other memory")
            if place.is_output and place.name not in results:
                results[place.name] = self.library.checked(changed[place.name], place)

    def results(self, returned: object, outputs: list[Place], missing: list[Place]) -> dict[str, Array]:
        """Matches `returned` to the outputs.

        A kernel returns all its outputs, or the `missing` ones that it was not passed: as a single array, a tuple or
        list in order, or a dict by name.
        """
        if isinstance(returned, dict):
            wanted = [place for place in outputs if place in missing or place.name in returned]
            values = [returned.get(place.name) for place in wanted]
        else:
            values = list(returned) if isinstance(returned, (tuple, list)) else [returned]
            if not missing and not all(hasattr(value, "shape") for value in values):
                return {}
            wanted = outputs if len(values) == len(outputs) or not missing else missing
        if returned is None or len(values) != len(wanted):
            names, found = ", ".join(f"`{place.name}`" for place in wanted), 0 if returned is None else len(values)
            advice = "return them in that order, or list them in `args` and fill them"
            raise Fault("build", f"it returned {found} results, but the outputs are {names}: {advice}")
        return {place.name: self.library.checked(value, place) for place, value in zip(wanted, values)}


def bound(argument: dict[str, Any]) -> tuple[str | None, Any]:
    """A scalar is a plain Python number, so it does not promote an array's dtype."""
    scalar = argument["value"].get("scalar")
    if scalar is None:
        return argument["name"], None
    return None, np.frombuffer(bytes(scalar["bytes"]), numpy_dtype(scalar["dtype"]))[0].item()


def values_of(arguments: list[tuple[str | None, Any]], arrays: dict[str, Array]) -> list[Any]:
    return [arrays[name] if name else scalar for name, scalar in arguments]
