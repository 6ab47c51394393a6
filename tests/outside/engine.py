"""Has kernspec check examples against its oracle, each as the `[[example]]` of a copy of its spec."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from safetensors.numpy import save_file

from .dtypes import as_pairs
from .example import Example

# These keys are removed from the copy: an example checks one step of the formulas, not a kernel.
LEFT_OUT = ("kernel", "known", "bench", "backends", "steps", "metrics")


@dataclass(frozen=True)
class Verdict:
    """`kind` is the kind of failure, or else the trial's status."""

    kind: str
    message: str
    elements: int = 0
    unchecked: int = 0
    case: str | None = None

    @property
    def agrees(self) -> bool:
        """Requires every element to be checked, since a wrong formula could hide in an unchecked one."""
        return self.kind == "passed" and self.elements > 0 and self.unchecked == 0

    @property
    def contradicts(self) -> bool:
        """Requires the failure to name the example: a spec that cannot be evaluated also fails as `oracle`."""
        return self.kind == "oracle" and self.case == "example.1"


def retyped(tensors: dict[str, dict[str, Any]], example: Example) -> dict[str, dict[str, Any]]:
    stated = {name: example.spec.dtype_of(name, example.dtype) for name, tensor in tensors.items() if "dtype" in tensor}
    return tensors | {name: tensors[name] | {"dtype": dtype} for name, dtype in stated.items()}


def write(example: Example, path: Path) -> None:
    spec, tensors = example.spec, path.with_suffix(".safetensors")
    arrays = example.inputs | example.outputs
    save_file({name: np.array(as_pairs(x), order="C") for name, x in arrays.items()}, tensors)
    pinned = {
        "file": tensors.name,
        "dims": {name: value for name, value in example.settings.items() if name in spec.dims},
        "params": {name: value for name, value in example.settings.items() if name not in spec.dims},
    }
    table = {key: value for key, value in spec.table.items() if key not in LEFT_OUT}
    table |= {"inputs": retyped(spec.inputs, example), "outputs": retyped(spec.outputs, example)}
    if example.tolerance:
        table["tolerance"] = example.tolerance
    path.write_text(tomli_w.dumps(table | {"dtypes": [example.dtype], "composite": True, "example": [pinned]}))


def verdict(trial: dict[str, Any]) -> Verdict:
    failure = trial.get("failure", {})
    elements, unchecked = trial.get("elements", 0), trial.get("unchecked", 0)
    message = failure.get("message") or trial.get("reason") or f"{unchecked} of {elements} elements are unchecked"
    return Verdict(failure.get("kind", trial["status"]), message, elements, unchecked, failure.get("case"))


def judge(kernspec, examples: list[Example]) -> list[Verdict]:
    with tempfile.TemporaryDirectory() as folder:
        specs, report = Path(folder, "specs"), Path(folder, "report.json")
        specs.mkdir()
        names = [f"{example.spec.id.replace('.', '-')}-{number}" for number, example in enumerate(examples)]
        for name, example in zip(names, examples):
            write(example, specs / f"{name}.toml")
        kernspec("test", "--case", "example.1", "--backend", "cpu-scalar", "--report", report, cwd=folder, exits=(0, 1))
        verdicts = {trial["spec"]: verdict(trial) for trial in json.loads(report.read_text(encoding="utf-8"))["trials"]}
    return [verdicts.get(name, Verdict("absent", "it is not in the report")) for name in names]
