"""Compares the oracle with every outside source, and proves that each comparison could have failed."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from . import catalogue, engine, loops, onnx_nodes, pytorch
from .catalogue import Spec
from .example import Example

SPECS = Path(__file__).resolve().parents[2] / "specs"
SOURCES = (pytorch.SOURCE, loops.SOURCE)
LIBRARIES = {pytorch.SOURCE.name, onnx_nodes.NAME}


def gaps(specs: list[Spec], examples: list[Example]) -> list[str]:
    found = []
    for spec in specs:
        own = [example for example in examples if example.spec is spec]
        if unseen := spec.outputs.keys() - {name for example in own for name in example.outputs}:
            found.append(f"{spec.id}: no source gives {', '.join(sorted(unseen))}")
        if not any(example.source in LIBRARIES for example in own) and not spec.pins_outputs:
            found.append(f"{spec.id}: neither PyTorch nor ONNX checks it, so it needs an [[example]] with outputs")
    return found


def controls(examples: list[Example]) -> tuple[list[Example], list[str]]:
    """One spoiled example for each output of each operation, by source and dtype; and the outputs that have none."""
    spoiled: dict[tuple[str, ...], Example | None] = {}
    for example in examples:
        wrong = dict(example.spoiled())
        for name in example.outputs:
            key = example.spec.id, example.source, example.dtype, name
            spoiled[key] = spoiled.get(key) or wrong.get(name)
    missing = [f"{', '.join(key)}: no example has a finite element" for key, wrong in spoiled.items() if not wrong]
    return [wrong for wrong in spoiled.values() if wrong], missing


def summarise(examples: list[Example], verdicts: list[engine.Verdict]) -> None:
    print(f"{'source':<10}{'operations':>12}{'cases':>8}{'agree':>8}{'elements':>10}")
    for source in dict.fromkeys(example.source for example in examples):
        own = [(example, verdict) for example, verdict in zip(examples, verdicts) if example.source == source]
        operations, agree = len({example.spec.id for example, _ in own}), sum(verdict.agrees for _, verdict in own)
        elements = sum(verdict.elements for _, verdict in own)
        print(f"{source:<10}{operations:>12}{len(own):>8}{agree:>8}{elements:>10}")
    ids = {example.spec.id for example in examples}
    rest = ids - {example.spec.id for example in examples if example.source in LIBRARIES}
    print(f"{len(ids)} operations in all, of which {len(rest)} are in neither library")


def main() -> int:
    parser = argparse.ArgumentParser(prog=".ci/outside/run", description=__doc__)
    parser.add_argument("kernspec", type=lambda path: Path(path).resolve())
    parser.add_argument("prefixes", nargs="*", default=[""], help="check only the ids that start with one of these")
    arguments = parser.parse_args()
    prefixes, everything = tuple(arguments.prefixes), catalogue.load(SPECS)
    specs = [spec for id, spec in everything.items() if id.startswith(prefixes)]
    if not specs:
        parser.error("no operation's id starts like that")
    if orphans := {id for source in SOURCES for id in source.references} - everything.keys():
        sys.exit(f"these have a reference, but no spec: {', '.join(sorted(orphans))}")

    examples = [
        x for source in SOURCES for spec in specs if spec.id in source.references for x in source.examples(spec)
    ]
    nodes, inexpressible = onnx_nodes.examples(everything)
    examples += [example for example in nodes if example.spec.id.startswith(prefixes)]
    spoiled, faults = controls(examples)
    faults += gaps(specs, examples)

    verdicts, rejections = engine.judge(arguments.kernspec, examples), engine.judge(arguments.kernspec, spoiled)
    faults += [
        f"{x}: {verdict.kind}\n{verdict.message}" for x, verdict in zip(examples, verdicts) if not verdict.agrees
    ]
    faults += [f"{x}: not rejected: {y.kind}\n{y.message}" for x, y in zip(spoiled, rejections) if not y.contradicts]
    for fault in faults:
        print(f"FAILED {fault}\n")
    summarise(examples, verdicts)
    print(f"{sum(verdict.contradicts for verdict in rejections)} of {len(spoiled)} spoiled outputs were rejected")
    print(f"{len(inexpressible)} node tests of those ONNX operators cannot be expressed:")
    for reason, count in Counter(inexpressible).most_common():
        print(f"{count:>6}  {reason}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
