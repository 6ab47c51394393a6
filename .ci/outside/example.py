"""One case of an operation, with the outputs that an outside source gives for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from .catalogue import Number, Spec
from .dtypes import Array

# How far a spoiled output is off, as a share of its greatest element. Narrower floats get a quarter.
SPOILAGE = {"f64": 2.0**-30, "c128": 2.0**-30, "f32": 2.0**-10}
# Less may be what rounding left of a zero, and no share of that would show.
RESIDUE = 1e-14


@dataclass(frozen=True)
class Example:
    spec: Spec
    source: str
    label: str
    dtype: str
    settings: dict[str, Number]
    inputs: dict[str, Array]
    outputs: dict[str, Array]
    # In place of the spec's own, where the source is less accurate than the derived bound.
    tolerance: dict[str, str | float] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.spec.id} against {self.source}, {self.dtype}, {self.label}"

    def spoiled(self) -> Iterator[tuple[str, "Example"]]:
        """For each output that has a finite element, the example with one of them a little off."""
        for name, values in self.outputs.items():
            finite, wrong, dtype = np.isfinite(values), values.copy(), self.spec.dtype_of(name, self.dtype)
            if not finite.any():
                continue
            greatest = np.argmax(np.where(finite, np.abs(values.astype(np.complex128)), -1))
            if values.dtype.kind in "fc":
                right = values.flat[greatest]
                wrong.flat[greatest] = right * (1 - SPOILAGE.get(dtype, 0.25)) if abs(right) > RESIDUE else 1
            else:
                wrong.flat[greatest] ^= True
            yield (
                name,
                replace(self, label=f"{self.label}, with `{name}` spoiled", outputs=self.outputs | {name: wrong}),
            )
