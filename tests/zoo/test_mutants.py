"""Mutation test of kernspec's cases: nearly every mutant of the zoo's right kernels must fail.

A mutant that survives counts as a miss, unless equivalent.txt explains why its results are still right.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

ZOO = Path(__file__).resolve().parent
# The entries whose surviving mutants have each been examined.
ENTRIES = (ZOO / "mutated.txt").read_text(encoding="utf-8").split()
EQUIVALENT = set((ZOO / "equivalent.txt").read_text(encoding="utf-8").splitlines())
BACKENDS = "cpu,spirv-sim,opencl-cpu,cuda-sim"
MIN_MUTANTS = 500
MIN_KILLED_SHARE = 0.98


@dataclass(frozen=True)
class Score:
    killed: int
    built: int
    survivors: set[str]


@cache
def mutate(kernspec, entry):
    # Exit code 1 means that a mutant survived, or that the kernel itself fails. The latter prints no counts.
    output = kernspec("mutate", entry, "--backend", BACKENDS, cwd=ZOO, exits=(0, 1))
    # With several files, the last count is their total.
    counts = re.findall(r": (\d+) of (\d+) mutants killed", output)
    assert counts and "not mutated" not in output, f"{entry} was not mutated:\n{output}"
    return Score(*map(int, counts[-1]), set(re.findall(r"^survived: (.*)$", output, re.MULTILINE)))


@pytest.mark.parametrize("entry", ENTRIES)
def test_an_entry_has_mutants_that_fail(kernspec, entry):
    assert mutate(kernspec, entry).killed > 0


@pytest.mark.parametrize("entry", [entry for entry in ENTRIES if entry.startswith("cu-")])
def test_only_equivalent_cuda_mutants_survive(kernspec, entry):
    assert mutate(kernspec, entry).survivors <= EQUIVALENT


def test_nearly_all_mutants_fail(kernspec):
    scores = [mutate(kernspec, entry) for entry in ENTRIES]
    killed, built = sum(score.killed for score in scores), sum(score.built for score in scores)
    survivors = set().union(*(score.survivors for score in scores))
    equivalent = len(survivors & EQUIVALENT)
    share = killed / (built - equivalent)
    for survivor in sorted(survivors - EQUIVALENT):
        print(f"unexplained: {survivor}")
    print(f"{killed} of {built} killed ({killed / built:.1%}); {share:.1%} without {equivalent} equivalent mutants")
    assert built >= MIN_MUTANTS
    assert share >= MIN_KILLED_SHARE
