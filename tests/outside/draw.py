"""Draws dims, params and inputs from a spec's domain, for a source that computes outputs on demand."""

import inspect
import random
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations_with_replacement, cycle
from typing import Any, TypeVar

import numpy as np

from .catalogue import Number, Spec
from .dtypes import Array, from_pairs, is_complex, is_float, limits, rounded, widened
from .example import Example
from .formulas import Cast, listed

MIN_CASES = 10
CANDIDATES = 3000
MAX_ELEMENTS = 3000
FOLLOWED_STEPS = 4
# Successive cases draw each dim from its smallest 12, 48 or 3 sizes. Edge cases are among the smallest.
SPANS = (12, 48, 3)
FILLS = ("normal", "wide", "halves", "ladder", "special")
SPECIALS = {"nan": np.nan, "inf": np.inf, "-inf": -np.inf, "-0": -0.0}

Reference = Callable[..., Any]
Function = TypeVar("Function", bound=Reference)


@dataclass
class Source:
    """A set of reference functions, by operation id.

    A reference receives the inputs, dims, params and `dtype` that its signature names. It returns the outputs in the
    spec's order, with `None` for an output that it cannot compute.
    """

    name: str
    wrap: Callable[[Array], Any]
    unwrap: Callable[[Any], Array]
    references: dict[str, Reference] = field(default_factory=dict)

    def of(self, *ids: str) -> Callable[[Function], Function]:
        def register(reference: Function) -> Function:
            self.references.update(dict.fromkeys(ids, reference))
            return reference

        return register

    def examples(self, spec: Spec) -> Iterator[Example]:
        seed, steps = zlib.crc32(spec.id.encode()), spec.table.get("steps", {})
        generator = np.random.default_rng(seed)
        plans = list(pinned_plans(spec) if spec.table.get("only_examples") else drawn_plans(spec, random.Random(seed)))
        for dtype in spec.widest_dtypes:
            for plan in plans:
                example = self.example(spec, plan.label, dtype, plan.settings, plan.inputs(spec, dtype, generator))
                yield example
                # With `[steps]`, also check the states that follow from the spec's own example.
                for step in range(2, FOLLOWED_STEPS + 1) if steps and plan.given else ():
                    carried = {name: example.outputs[output] for name, output in steps["carry"].items()}
                    counted = {name: plan.settings[name] + step - 1 for name in listed(steps.get("counter", []))}
                    label, inputs = f"{plan.label},at step {step}", example.inputs | carried
                    example = self.example(spec, label, dtype, plan.settings | counted, inputs)
                    yield example

    def example(
        self, spec: Spec, label: str, dtype: str, settings: dict[str, Number], inputs: dict[str, Array]
    ) -> Example:
        reference = self.references[spec.id]
        known = {"dtype": dtype, **settings, **{name: self.wrap(x.copy()) for name, x in inputs.items()}}
        results = reference(**{name: known[name] for name in inspect.signature(reference).parameters})
        named = zip(spec.outputs, results if isinstance(results, tuple) else (results,), strict=True)
        outputs = {name: widened(self.unwrap(result)) for name, result in named if result is not None}
        return Example(spec, self.name, label, dtype, settings, inputs, outputs)


@dataclass(frozen=True)
class Plan:
    """How to make one case's inputs."""

    settings: dict[str, Number]
    fill: str = "normal"
    zeroed: tuple[str, ...] = ()
    given: dict[str, Array] = field(default_factory=dict)

    @property
    def label(self) -> str:
        settings = [f"{name}={value}" for name, value in self.settings.items()]
        special = [*(f"zero {name}" for name in self.zeroed), *(f"pinned {name}" for name in self.given)]
        return ",".join([*settings, self.fill, *special])

    def inputs(self, spec: Spec, t: str, generator: np.random.Generator) -> dict[str, Array]:
        scope = spec.scope(self.settings)
        scope["T"] = Cast(t)
        for name, table in spec.inputs.items():
            shape, dtype = scope.evaluate_each(table["shape"]), spec.dtype_of(name, t)
            bounds, parts = scope.evaluate_each(table.get("range", [])), [*shape, 2] if is_complex(dtype) else shape
            if name in self.given:
                values = self.given[name]
            elif name in self.zeroed:
                values = np.full(parts, np.clip(0, *bounds) if bounds else 0)
            elif is_float(dtype) or is_complex(dtype):
                values = floats(parts, bounds or [-1e4, 1e4], self.fill, generator)
                specials = SPECIALS.keys() & listed(table.get("allow", [])) if self.fill == "special" else set()
                for special in sorted(specials):
                    values = np.where(generator.random(parts) < 0.06, SPECIALS[special], values)
            else:
                values = integers(shape, bounds, dtype, self.fill, generator)
            scope[name] = rounded(from_pairs(values) if values.ndim > len(shape) else values, dtype)
        for name, table in spec.inputs.items():
            if "prepare" in table and name not in self.given:
                scope[name] = rounded(scope.evaluate(table["prepare"]), spec.dtype_of(name, t))
        return {name: scope[name] for name in spec.inputs}


def drawn_plans(spec: Spec, rng: random.Random) -> Iterator[Plan]:
    cases = covering_settings(spec, rng)
    yield from map(Plan, cases, cycle(FILLS))
    # Formulas branch on a norm, a scale or a count of zero, which random inputs would never reach.
    zeroings = dict.fromkeys([*((name,) for name in spec.inputs), tuple(spec.inputs)])
    yield from (Plan(settings, zeroed=zeroed) for settings, zeroed in zip(cycle(cases), zeroings))


def pinned_plans(spec: Spec) -> Iterator[Plan]:
    """Uses the inline inputs of the spec's own examples. Inputs that an example leaves out are drawn at random."""
    constant = spec.scope({}).evaluate
    for example in spec.table["example"]:
        inline = {name: x for name, x in example.get("inputs", {}).items() if not isinstance(x, str)}
        given = {name: np.vectorize(constant, [float])(np.array(x, object)) for name, x in inline.items()}
        settings: dict[str, Number] = {name: sizes(dim, 1)[0] for name, dim in (spec.dims | spec.params).items()}
        for name, values in given.items():
            axes = zip(listed(spec.inputs[name]["shape"]), values.shape)
            settings |= {axis: length for axis, length in axes if axis in spec.dims}
        stated = example.get("dims", {}) | example.get("params", {})
        yield Plan(settings | {name: constant(value) for name, value in stated.items()}, given=given)


def sizes(dim: Any, span: int) -> list[int]:
    if not isinstance(dim, dict):
        return listed(dim)
    step = dim.get("multiple_of", 1)
    return list(range(max(-(-dim["min"] // step), 1) * step, dim["max"] + 1, step)[:span])


def is_small(spec: Spec, settings: Mapping[str, Number]) -> bool:
    scope = spec.scope(settings)
    scope["T"] = Cast(spec.widest_dtypes[0])
    return all(np.prod(scope.evaluate_each(table["shape"])) <= MAX_ELEMENTS for table in spec.inputs.values())


def covering_settings(spec: Spec, rng: random.Random) -> list[dict[str, Number]]:
    """Dims and params that cover every value of each param, and every pair of values that random search finds."""
    chosen: list[dict[str, Number]] = []
    seen: set[Any] = set()
    for attempt in range(CANDIDATES):
        dims: dict[str, list[Any]] = {name: sizes(dim, SPANS[attempt % len(SPANS)]) for name, dim in spec.dims.items()}
        settings = {name: rng.choice(values) for name, values in (dims | spec.params).items()}
        pairs = set(combinations_with_replacement([(name, settings[name]) for name in spec.params], 2))
        if (len(chosen) < MIN_CASES or not pairs <= seen) and spec.allows(settings) and is_small(spec, settings):
            chosen.append(settings)
            seen |= pairs
    missing = [(name, x) for name, values in spec.params.items() for x in values if ((name, x), (name, x)) not in seen]
    if missing or len(chosen) < MIN_CASES:
        raise ValueError(f"{spec.id}: {len(chosen)} small cases meet its conditions, and none has {missing}")
    return chosen


def floats(shape: list[int], bounds: list[float], fill: str, generator: np.random.Generator) -> Array:
    low, high = bounds
    values = generator.standard_normal(shape) * {"wide": 12, "halves": 2}.get(fill, 1)
    if fill == "ladder":
        values *= 2 ** generator.uniform(-20, 10, shape)
    if fill == "halves":
        return np.asarray(np.clip(np.round(values * 2) / 2, low, high))
    inside = generator.uniform(max(low, -40), min(high, 40 if fill == "wide" else 4), shape)
    return np.where((low <= values) & (values <= high), values, inside)


def integers(shape: list[int], bounds: list[int], dtype: str, fill: str, generator: np.random.Generator) -> Array:
    if dtype == "bool":
        return np.asarray(generator.random(shape) < 0.5)
    reach = {"halves": 3}.get(fill, 100)
    low, high = bounds or (-reach, reach)
    low, high = int(max(low, limits(dtype).min)), int(min(high, limits(dtype).max))
    return np.asarray(generator.integers(low, high, shape, np.uint64 if dtype == "u64" else np.int64, endpoint=True))
