"""Launches a Python kernel and collects its results, with no conversion of shape or dtype."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import loading
from .arrays import Library
from .faults import Fault
from .memory import Array, Memory, Place, numpy_dtype
from .stopwatch import Stopwatch


@dataclass
class Kernel:
    library: Library
    fast_math: dict[str, bool]
    # Those of its passes.
    names: list[str]
    functions: list[Callable[..., Any]]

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
        arrays, conditions = self.library.upload(memory, request), self.library.conditions
        before = {name: self.library.geometry(array) for name, array in arrays.items()}
        passes = [launch["arguments"] for launch in request["launch"]["passes"]]
        given = {argument["name"] for arguments in passes for argument in arguments if "buffer" in argument["value"]}
        calls = [(function, [value_of(a, arrays) for a in each]) for function, each in zip(self.functions, passes)]
        # An exception may leave them in any state.
        memory.is_reusable = False
        with self.library.running(request):
            if stopwatch.repeats is None:
                returned = [conditions.call(function, arguments, request["fill"]) for function, arguments in calls][-1]
            else:
                returned = stopwatch.run(lambda: [function(*arguments) for function, arguments in calls][-1])
        memory.is_reusable = True

        written = {place.buffer for place in memory.outputs}
        filled = {place.buffer for place in memory.places if place.name in given}
        results = self.results(returned, memory.outputs, [p for p in memory.outputs if p.buffer not in filled])
        for place in memory.places:
            if self.library.geometry(arrays[place.name]) == before[place.name]:
                continue
            memory.is_reusable = False
            if place.buffer not in written and place.name in given:
                raise Fault("input-modified", f"the input `{place.name}` was reshaped, donated or given other memory")
            if place.is_output and place.name not in results:
                results[place.name] = self.library.checked(arrays[place.name], place)

        self.library.download(memory, results)
        if self.library.finish_other_streams() | conditions.has_other_threads():
            state = memory.snapshot()
            conditions.finish_other_threads()
            self.library.download(memory, results)
            if memory.snapshot() != state:
                advice = "join its threads, or make the current stream wait for the others"
                raise Fault(
                    "race", f"it returned before its work had finished, and its results changed later: {advice}"
                )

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


def value_of(argument: dict[str, Any], arrays: dict[str, Array]) -> Any:
    """A kernel argument's value. A scalar is a plain Python number, so it does not promote an array's dtype."""
    scalar = argument["value"].get("scalar")
    if scalar is None:
        return arrays[argument["name"]]
    return np.frombuffer(bytes(scalar["bytes"]), numpy_dtype(scalar["dtype"]))[0].item()
