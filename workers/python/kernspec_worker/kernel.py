"""Launches a Python kernel and collects its results, with no conversion of shape or dtype."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from . import loading
from .arrays import Library
from .conditions import Conditions
from .faults import Fault
from .memory import Array, Memory, Place, numpy_dtype
from .stopwatch import Stopwatch


@cache
def conditions_of(library: Library) -> Conditions:
    return Conditions(library)


class Kernel:
    def __init__(self, source: dict[str, Any], library: Library) -> None:
        self.library, self.conditions = library, conditions_of(library)
        self.fast_math = loading.fast_math(source, library)
        module = loading.run_module(source, library)
        self.names = [entry["name"] or loading.only_entry(source) for entry in source["entries"]]
        counts = [len(entry["arguments"]) for entry in source["entries"]]
        self.functions = [loading.entry_point(module, name, count) for name, count in zip(self.names, counts)]

    def launch(self, request: dict[str, Any], memory: Memory, stopwatch: Stopwatch) -> bytes:
        arrays = self.library.upload(memory)
        before = {name: self.library.geometry(array) for name, array in arrays.items()}
        passes = [launch["arguments"] for launch in request["launch"]["passes"]]
        given = {argument["name"] for arguments in passes for argument in arguments if "buffer" in argument["value"]}
        calls = [(function, [value_of(a, arrays) for a in each]) for function, each in zip(self.functions, passes)]
        if stopwatch.repeats is None:
            returned = [self.conditions.call(function, arguments, request["fill"]) for function, arguments in calls][-1]
        else:
            returned = stopwatch.run(lambda: [function(*arguments) for function, arguments in calls][-1])

        written = {place.buffer for place in memory.outputs}
        filled = {place.buffer for place in memory.places if place.name in given}
        results = self.results(returned, memory.outputs, [p for p in memory.outputs if p.buffer not in filled])
        for place in memory.places:
            if self.library.geometry(arrays[place.name]) == before[place.name]:
                continue
            # The kernel changed an array's metadata. Clear the layout, so that the next launch gets new arrays.
            memory.layout = []
            if place.buffer not in written and place.name in given:
                raise Fault("input-modified", f"the input `{place.name}` was reshaped, donated or given other memory")
            if place.is_output and place.name not in results:
                results[place.name] = self.library.checked(arrays[place.name], place)

        state = self.library.download(memory, results)
        was_busy = self.library.finish_other_streams() | self.conditions.finish_other_threads()
        if was_busy and self.library.download(memory, results) != state:
            advice = "join its threads, or make the current stream wait for the others"
            raise Fault("race", f"it returned before its work had finished, and its results changed later: {advice}")
        return state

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
