"""Tests PyTorch, JAX and Burn as backends. Select them with `-k torch`, `-k xla` or `-k burn`.

KERNSPEC_PYTHON names an interpreter with PyTorch and JAX. Burn's workers must be on the PATH.
"""

import function_specs
import pytest

on_each_framework = pytest.mark.parametrize("backend", ["torch-cpu", "xla-cpu", "burn-cpu"])


def passes(kernspec, specs, backend, *flags):
    """Exit code 0 means that trials ran on the backend, and that each passed or is a known failure."""
    print(kernspec("test", specs, "--backend", backend, *flags).splitlines()[-1])


@on_each_framework
def test_the_catalogue_passes(kernspec, backend, tmp_path):
    passes(kernspec, "specs", backend, "--report", tmp_path / "report.json")
    print(kernspec("coverage", tmp_path / "report.json", "--backend", backend).split("\n\n")[0])


@on_each_framework
def test_every_primitive_passes(kernspec, backend):
    passes(kernspec, "tests/primitives/specs", backend)


@on_each_framework
def test_every_form_of_each_function_passes(kernspec, backend, tmp_path):
    function_specs.write_all(tmp_path)
    passes(kernspec, tmp_path, backend)


def test_burn_agrees_with_the_cpu_on_the_quantum_metrics(kernspec, tmp_path):
    backends = ["cpu-scalar", "burn-cpu", "burn-wgpu-cpu", "burn-wgpu-cpu-fusion"]
    reports = [tmp_path / f"{backend}.json" for backend in backends]
    for backend, report in zip(backends, reports):
        passes(kernspec, "specs/quantum", backend, "--report", report)
    kernspec("compare", *reports)
