"""Reads an ONNX node test, and defines the adapters that turn it into cases of a catalogue operation."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..catalogue import Number
from ..dtypes import Array


class Inexpressible(Exception):
    """No rearrangement of the test's tensors, and no value of a param, makes it a case of a catalogue operation."""


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise Inexpressible(otherwise)


@dataclass(frozen=True)
class Node:
    operator: str
    attributes: dict[str, Any]
    inputs: list[Array]
    outputs: list[Array]
    # The position of each of `inputs` in the operator's signature. Omitted optional inputs leave gaps.
    positions: list[int]

    @staticmethod
    def read(graph: onnx.GraphProto, folder: Path) -> "Node":
        values = [*graph.input, *graph.output]
        need(all(value.type.HasField("tensor_type") for value in values), "a sequence or an optional value")

        def tensors(kind: str, count: int) -> list[Array]:
            return [numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{number}.pb")) for number in range(count)]

        node = graph.node[0]
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        inputs, outputs = tensors("input", len(graph.input)), tensors("output", len(graph.output))
        need(inputs[0].size and outputs[0].size, "an empty tensor")
        return Node(node.op_type, attributes, inputs, outputs, [at for at, name in enumerate(node.input) if name])

    def get(self, attribute: str, default: Any = None) -> Any:
        value = self.attributes.get(attribute, default)
        return value.decode() if isinstance(value, bytes) else value

    def optional(self, position: int, default: Any = None) -> Any:
        return dict(zip(self.positions, self.inputs)).get(position, default)


class Case:
    """A catalogue operation with its tensors, dims and params, all by the spec's names."""

    def __init__(self, id: str, **named: Array | Number) -> None:
        self.id = id
        self.tensors = {name: value for name, value in named.items() if isinstance(value, np.ndarray)}
        self.settings = {name: value for name, value in named.items() if not isinstance(value, np.ndarray)}


Adapter = Callable[[Node], Iterator[Case]]
ADAPTERS: dict[str, Adapter] = {}


def adapts(*operators: str) -> Callable[[Adapter], Adapter]:
    def register(adapter: Adapter) -> Adapter:
        ADAPTERS.update(dict.fromkeys(operators, adapter))
        return adapter

    return register


def as_rows(x: Array, axes: Iterable[int]) -> Array:
    """A matrix, each of whose rows runs along `axes`."""
    axes = sorted(axis % x.ndim for axis in axes)
    length = int(np.prod([x.shape[axis] for axis in axes]))
    return np.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim)).reshape(-1, length)


def around(x: Array, axis: int) -> Array:
    """Reshapes to three axes: everything before `axis`, `axis` itself, and everything after it."""
    return x.reshape(int(np.prod(x.shape[:axis])), x.shape[axis], -1)
