"""For each catalogue operation: the oracle agrees with every outside source, and would have noticed a wrong output."""

from collections import Counter
from pathlib import Path

import pytest

from . import catalogue, engine, loops, onnx_nodes, pytorch

SPECS = catalogue.load(Path(__file__).resolve().parents[2] / "specs")
COMPUTED_SOURCES = (pytorch.SOURCE, loops.SOURCE)
LIBRARIES = {pytorch.SOURCE.name, onnx_nodes.NAME}


@pytest.fixture(scope="module")
def onnx_examples():
    examples, inexpressible = onnx_nodes.examples(SPECS)
    return examples, Counter(inexpressible)


@pytest.fixture(scope="module", params=SPECS)
def spec(request):
    return SPECS[request.param]


@pytest.fixture(scope="module")
def examples(spec, onnx_examples):
    sources = [source for source in COMPUTED_SOURCES if spec.id in source.references]
    computed = [example for source in sources for example in source.examples(spec)]
    return computed + [example for example in onnx_examples[0] if example.spec is spec]


def test_every_output_has_a_source(spec, examples):
    assert {name for example in examples for name in example.outputs} == spec.outputs.keys()
    in_a_library = any(example.source in LIBRARIES for example in examples)
    assert in_a_library or spec.has_example_outputs, "without PyTorch or ONNX, a spec needs an [[example]] with outputs"


def test_the_oracle_agrees(kernspec, examples, record_property):
    verdicts = zip(examples, engine.judge(kernspec, examples), strict=True)
    failures = [f"{example}: {verdict.kind}\n{verdict.message}" for example, verdict in verdicts if not verdict.agrees]
    assert not failures, "\n\n".join(failures)
    record_property("cases_by_source", Counter(example.source for example in examples))


def test_a_slightly_wrong_output_is_rejected(kernspec, examples):
    """Perturbs each output once for each source and dtype."""
    perturbed = {}
    for example in examples:
        for name, wrong in example.perturbed():
            perturbed.setdefault((example.source, example.dtype, name), wrong)
    outputs = {(example.source, example.dtype, name) for example in examples for name in example.outputs}
    assert perturbed.keys() == outputs, "an output has no finite element in any example"

    wrongs = list(perturbed.values())
    verdicts = zip(wrongs, engine.judge(kernspec, wrongs), strict=True)
    misses = [f"{wrong}: {verdict.kind}\n{verdict.message}" for wrong, verdict in verdicts if not verdict.contradicts]
    assert not misses, "\n\n".join(misses)


def test_every_reference_has_a_spec(onnx_examples, record_property):
    assert {id for source in COMPUTED_SOURCES for id in source.references} <= SPECS.keys()
    record_property("inexpressible", onnx_examples[1])
