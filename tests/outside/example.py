"""One case of an operation, with the outputs that an outside source gives for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from .catalogue import Number, Spec
from .dtypes import Array

# The relative error given to the largest element of a perturbed output. Narrower floats get 0.25.
PERTURBATION = {"f64": 2.0**-30, "c128": 2.0**-30, "f32": 2.0**-10}
# A smaller element may be a zero plus rounding error, where a relative change would not show. It is set to 1.
NEAR_ZERO = 1e-14


@dataclass(frozen=True)
class Example:
    spec: Spec
    source: str
    label: str
    dtype: str
    settings: dict[str, Number]
    inputs: dict[str, Array]
    outputs: dict[str, Array]
    # Replaces the spec's tolerance, where the source is less accurate than the derived bound.
    tolerance: dict[str, str | float] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.spec.id} against {self.source}, {self.dtype}, {self.label}"

    def perturbed(self) -> Iterator[tuple[str, "Example"]]:
        """For each output that has a finite element, a copy of the example with one element slightly wrong."""
        for name, values in self.outputs.items():
            finite, wrong, dtype = np.isfinite(values), values.copy(), self.spec.dtype_of(name, self.dtype)
            if not finite.any():
                continue
            largest = np.argmax(np.where(finite, np.abs(values.astype(np.complex128)), -1))
            if values.dtype.kind in "fc":
                right = values.flat[largest]
                wrong.flat[largest] = right * (1 - PERTURBATION.get(dtype, 0.25)) if abs(right) > NEAR_ZERO else 1
            else:
                wrong.flat[largest] ^= True
            yield (
                name,
                replace(self, label=f"{self.label}, with `{name}` perturbed", outputs=self.outputs | {name: wrong}),
            )
