"""The pytest plugin, as a user's own run of pytest meets it."""

import shlex
import subprocess
import sys
from importlib.metadata import entry_points

import pytest

SPEC = 'dims.n = { min = 1, max = 9 }\ninputs.x.shape = "n"\noutputs.y = "-x"\n'
TESTS = """
import kernspec, numpy
def test_two_checks():
    kernspec.check(lambda x: -x, "-x", numpy.ones(9, "f"))
    kernspec.check(lambda x: -x * numpy.float32(len(x) != 5), "-x", numpy.ones(9, "f"))
"""


@pytest.fixture
def project(tmp_path):
    (specs := tmp_path / "specs" / "sub folder").mkdir(parents=True)
    for name, sign in {"right": "-", "wrong": "", "known": ""}.items():
        known = 'known = [{ reason = "a driver", kind = "accuracy" }]\n' * (name == "known")
        (specs / f"{name}.py").write_text(f"def kernel(x): return {sign}x.copy()")
        (specs / f"{name}.toml").write_text(f'{SPEC}{known}kernel = [{{ source = "{name}.py" }}]')
    (specs / "rust.toml").write_text(SPEC + 'kernel = [{ rust = "mine" }]')
    (tmp_path / "pyproject.toml").write_text("[tool.pytest.ini_options]")
    (tmp_path / "test_mine.py").write_text(TESTS)
    return tmp_path


def run_pytest(*words):
    plugin = [] if entry_points(group="pytest11", name="pytest_kernspec") else ["-p", "pytest_kernspec"]
    return subprocess.run(
        [sys.executable, "-m", "pytest", *plugin, *words], capture_output=True, text=True, check=False
    ).stdout


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_each_trial_is_a_test(project, workers):
    output = run_pytest("--kernspec-bless", *workers)
    assert "2 failed, 1 passed, 1 skipped, 1 xfailed" in output
    assert "wrong::f32::cpu failed: accuracy" in output
    assert [path.name for path in (project / "golden").rglob("*.toml")] == ["right.toml"]


def test_a_failure_ends_with_a_command_that_runs_its_case_alone(project):
    output = run_pytest("test_mine.py", "--kernspec-seed=7", "--kernspec-depth=quick")
    _, *words = shlex.split(output.split("replay: ")[1].splitlines()[0])
    assert words == ["test_mine.py::test_two_checks", "--kernspec-seed=7", "--kernspec-case=2@x_0=5,normal"]
    assert " case: x_0=5,normal\n" in run_pytest(*words)


def test_a_bad_spec_or_an_absent_backend_is_an_error_of_collection(project):
    assert "unknown backend `tpu`" in run_pytest("specs", "--kernspec-backend=tpu")
    (project / "specs" / "bad.toml").write_text("outputs.y = 1\ndimz = 2")
    assert "unknown key `dimz`" in run_pytest("specs/bad.toml")
