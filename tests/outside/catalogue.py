"""Reads the names, shapes and domains in the catalogue's specs. An output's formula is never evaluated here."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .dtypes import WIDEST, is_complex, is_float
from .formulas import Scope, listed

Number = bool | int | float

# These operations convert between dtypes, so they are checked at every dtype instead of only the widest.
CONVERSIONS = ("elementwise.cast_from_f32", "elementwise.cast_to_f32", "graph.Input")


@dataclass(frozen=True)
class Spec:
    id: str
    table: dict[str, Any]

    @property
    def dtypes(self) -> list[str]:
        return listed(self.table.get("dtypes", "f32"))

    @property
    def dims(self) -> dict[str, Any]:
        """The dims that a case chooses. Dims that are derived from a formula are left out."""
        return {name: dim for name, dim in self.table.get("dims", {}).items() if not isinstance(dim, str)}

    @property
    def params(self) -> dict[str, list[Number]]:
        return {name: listed(values) for name, values in self.table.get("params", {}).items()}

    @property
    def inputs(self) -> dict[str, dict[str, Any]]:
        return dict(self.table.get("inputs", {}))

    @property
    def outputs(self) -> dict[str, dict[str, Any]]:
        outputs = self.table["outputs"].items()
        return {name: output if isinstance(output, dict) else {"value": output} for name, output in outputs}

    @property
    def has_example_outputs(self) -> bool:
        return any(
            example.get("outputs", {}).keys() == self.outputs.keys() for example in self.table.get("example", [])
        )

    @property
    def widest_dtypes(self) -> list[str]:
        """The values of `T` at which the bounds are tightest: f64 stands for every float, and c128 for c64."""
        if self.id in CONVERSIONS:
            return self.dtypes
        return list(dict.fromkeys("f64" if is_float(dtype) else WIDEST.get(dtype, dtype) for dtype in self.dtypes))

    def dtype_of(self, tensor: str, t: str) -> str:
        """A tensor's dtype when `T` is `t`. At f64, f32 tensors are widened too, or rounding would hide errors."""
        dtype: str = (self.inputs | self.outputs)[tensor].get("dtype", "T")
        is_wide = t in WIDEST.values()
        dtype = {"T": t, "complex": "c64", "real": "f32" if is_complex(t) else t}.get(dtype, dtype)
        return WIDEST.get(dtype, dtype) if is_wide and self.id not in CONVERSIONS else dtype

    def scope(self, settings: Mapping[str, Number]) -> Scope:
        derived = {name: dim for name, dim in self.table.get("dims", {}).items() if isinstance(dim, str)}
        return Scope(settings, derived | self.table.get("let", {}))

    def allows(self, settings: Mapping[str, Number]) -> bool:
        scope = self.scope(settings)
        return all(scope.evaluate(condition) for condition in listed(self.table.get("require", [])))


def load(folder: Path) -> dict[str, Spec]:
    ids = {".".join(path.relative_to(folder).with_suffix("").parts): path for path in sorted(folder.rglob("*.toml"))}
    return {id: Spec(id, tomllib.loads(path.read_text(encoding="utf-8"))) for id, path in ids.items()}
