"""Runs the right kernels of this folder at one seed after another. Any failure is a false alarm.

METHODS_BINARY names the built `methods` test program. FALSE_ALARM_CASES changes the number of cases.
"""

import json
import os
import subprocess

CASES = int(os.environ.get("FALSE_ALARM_CASES", "1000000"))
# A checker that skipped elements would raise no false alarm either, so their share is limited.
MAX_UNCHECKED_SHARE = 0.01


def test_right_kernels_never_fail(repository, tmp_path):
    program, report = os.path.abspath(os.environ["METHODS_BINARY"]), tmp_path / "report.json"
    cases = elements = unchecked = seed = 0
    while cases <= CASES:
        seed += 1
        variables = os.environ | {"KERNSPEC_SEED": str(seed), "KERNSPEC_REPORT": str(report)}
        done = subprocess.run([program], cwd=repository, env=variables, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"false alarm at seed {seed}, after {cases} cases:\n{done.stdout}{done.stderr}"
        for trial in json.loads(report.read_text(encoding="utf-8"))["trials"]:
            assert trial["status"] == "passed", trial
            cases += trial["cases"]
            elements += trial["elements"]
            unchecked += trial["unchecked"]
    print(f"no false alarm in {cases} cases at {seed} seeds; {unchecked} of {elements} elements unchecked")
    assert unchecked < MAX_UNCHECKED_SHARE * elements
