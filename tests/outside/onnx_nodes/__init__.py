"""ONNX's node tests, for each operator that is a catalogue operation. Adapters only rearrange the tensors."""

from pathlib import Path

import onnx
from onnx.backend.test.loader import load_model_tests

from ..catalogue import Spec
from ..dtypes import NAMES, is_float, widened
from ..example import Example
from . import elementwise, layers, shapes, training, windows
from .node import ADAPTERS, Case, Inexpressible, Node, need

__all__ = ["NAME", "elementwise", "examples", "layers", "shapes", "training", "windows"]

NAME = "ONNX"

# The tests whose outputs are less accurate than a kernel's must be.
INEXACT: dict[str, dict[str, str | float]] = {
    # Inputs and outputs are written to four decimals, and each output is a ninth of the sum of four inputs.
    "test_averagepool_2d_ceil_last_window_starts_on_pad": {"abs": 5e-5 * (1 + 4 / 9)},
    # The expected output was computed with intermediate results in f16.
    "test_flexattention_fp16": {"compute": "f16"},
}


def example(spec: Spec, case: Case, label: str) -> Example:
    typed = [name for name, table in (spec.outputs | spec.inputs).items() if table.get("dtype", "T") == "T"]
    dtype = NAMES.get(case.tensors[next(name for name in reversed(typed) if name in case.tensors)].dtype, "")
    is_supported = dtype not in ("", "bool") and is_float(dtype) in map(is_float, spec.dtypes)
    need(is_supported, "a kind of dtype that the operation does not take")
    tensors = {name: widened(tensor) for name, tensor in case.tensors.items()}
    inputs = {name: tensors.pop(name) for name in spec.inputs}
    return Example(spec, NAME, label, dtype, case.settings, inputs, tensors, INEXACT.get(label, {}))


def examples(specs: dict[str, Spec]) -> tuple[list[Example], list[str]]:
    """Returns the examples, and the reason for each node test that cannot be expressed as one."""
    found: list[Example] = []
    obstacles, untested = [], set(ADAPTERS)
    for test in sorted(load_model_tests(kind="node"), key=lambda test: test.name):
        folder = Path(str(test.model_dir))
        graph = onnx.load(folder / "model.onnx").graph
        # An `_expanded` test repeats another test's data, with the operator decomposed into simpler ones.
        if len(graph.node) != 1 or graph.node[0].op_type not in ADAPTERS or "_expanded" in test.name:
            continue
        untested.discard(graph.node[0].op_type)
        try:
            node = Node.read(graph, folder / "test_data_set_0")
            found += [example(specs[case.id], case, test.name) for case in ADAPTERS[node.operator](node)]
        except Inexpressible as obstacle:
            obstacles.append(str(obstacle))
    if untested:
        raise LookupError(f"ONNX has no node test of {', '.join(sorted(untested))}")
    return found, obstacles
