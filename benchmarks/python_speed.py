#!/usr/bin/env python3
"""Measures small cases per second, excluding start-up, for one kernel in NumPy and in C: python_speed.py KERNSPEC"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

SPEC = """dims = { rows = { min = 1, max = 4 }, cols = { min = 1, max = 256 } }
inputs.x.shape = ["rows", "cols"]
outputs.y = "softmax(x)"
[[kernel]]
"""
KERNELS = {
    "C": (
        'source = "k.c"\nargs = ["x", "y", "i32(rows)", "i32(cols)"]',
        """#include <math.h>
        void softmax(const float *x, float *y, int rows, int cols) {
            for (; rows--; x += cols, y += cols) {
                float largest = x[0], total = 0;
                for (int i = 0; i < cols; i++) largest = fmaxf(largest, x[i]);
                for (int i = 0; i < cols; i++) total += y[i] = expf(x[i] - largest);
                for (int i = 0; i < cols; i++) y[i] /= total;
            }
        }""",
    ),
    "NumPy": (
        'source = "k.py"',
        "import numpy as np\ndef f(x): e = np.exp(x - x.max(-1)[:, None]); return e / e.sum(-1)[:, None]",
    ),
}
ROUNDS = 5


def run(kernspec: str, folder: Path, *flags: str) -> tuple[int, float]:
    report = folder / "report.json"
    subprocess.run([kernspec, "test", folder, "--report", report, *flags], check=True, stdout=subprocess.DEVNULL)
    (trial,) = json.loads(report.read_text())["trials"]
    return trial["cases"], trial["seconds"]


def rate(kernspec: str, keys: str, code: str, *flags: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "softmax.toml").write_text(SPEC + keys)
        (folder / keys.split('"')[1]).write_text(code)
        # A run of one case measures the start-up time.
        start = min(run(kernspec, folder, "--case", "rows=1,cols=2,normal", *flags)[1] for _ in range(ROUNDS))
        cases, seconds = sorted(run(kernspec, folder, "--depth", "deep", *flags) for _ in range(ROUNDS))[ROUNDS // 2]
        return (cases - 1) / (seconds - start)


def main() -> None:
    rates = {language: rate(sys.argv[1], *kernel) for language, kernel in KERNELS.items()}
    # Each has a check that the other lacks: C its sanitizer, and NumPy a third launch, which cannot be turned off.
    rates["C, no sanitizer"] = rate(sys.argv[1], *KERNELS["C"], "--no-sanitize")
    for language, cases in rates.items():
        print(f"{language:<16}{cases:>8.0f} cases/s; NumPy has {rates['NumPy'] / cases:.2f} of that")


if __name__ == "__main__":
    main()
