"""The result of a check."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._errors import Error
from ._problem import Problem
from ._spec import Spec
from ._tensors import is_tensor


class Report(Mapping[str, Any]):
    """The trial as a JSON report has it. Each field is also an attribute, as in `report.cases`."""

    __module__ = "kernspec"

    name: str
    backend: str
    status: str
    cases: int
    # The kinds of fault that were looked for.
    checked: list[str]

    def __init__(self, trial: Mapping[str, Any], problem: Problem, spec: Spec) -> None:
        self._trial, self._problem, self._spec = dict(trial), problem, spec
        # The sizes that each dim could take, as in a spec.
        self.dims: dict[str, Any] = spec.tables["dims"]
        self.rounding_sites: list[str] = trial.get("rounding_sites", [])

    def __getitem__(self, field: str) -> Any:
        return self._trial[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._trial)

    def __len__(self) -> int:
        return len(self._trial)

    def __getattr__(self, field: str) -> Any:
        if field.startswith("_") or field not in self._trial:
            raise AttributeError(f"this report has no `{field}`")
        return self._trial[field]

    def __repr__(self) -> str:
        largest = ",".join(f"{name}={size}" for name, size in self.get("largest", {}).items())
        facts = {
            "cases": f"{self.cases} case{'s' * (self.cases != 1)}",
            "launches": f"{self.get('launches')} launches",
            "sliced": f"{self.get('sliced')} judged on slices{' of the first step' * ('slices_skip_steps' in self)}",
            "short_of_spec": f"the largest is {largest}: {self.get('short_of_spec')}",
            "interpreted": "diagnostic: in Triton's interpreter",
        }
        return f"{self.name}  {self.status} ({', '.join(text for key, text in facts.items() if key in self)})"

    def write_spec(self, path: str | os.PathLike[str]) -> None:
        """Writes the check as a TOML spec, with its example and any fixed tensors in files beside it.

        It has a `[[kernel]]` if the kernel is a function at the top of a file, with only tensors and numbers as arguments.
        """
        if (path := Path(path)).exists():
            raise Error(f"{path} exists already: remove it, or give another path")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._spec.write(path, self._kernel_table(path.parent))

    def _kernel_table(self, folder: Path) -> dict[str, Any] | None:
        problem, names = self._problem, iter(self._problem.names)
        function, scalars = problem.kernel, {bool: "bool({})", int: "i64({})", float: "f64({})"}
        if not inspect.isfunction(function) or function.__globals__.get(function.__name__) is not function:
            return None
        is_plain = all(is_tensor(value) or type(value) in scalars for value in problem.args)
        if problem.backward or problem.kwargs or not is_plain or not os.path.isfile(function.__code__.co_filename):
            return None
        return {
            "source": Path(os.path.relpath(function.__code__.co_filename, folder)).as_posix(),
            "entry": function.__name__,
            "args": [next(names) if is_tensor(value) else scalars[type(value)].format(value) for value in problem.args],
            "backends": [self.backend.partition(":")[0].removesuffix("-sim")],
        }
