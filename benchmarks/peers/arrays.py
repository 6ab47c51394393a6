"""The NumPy baselines. `arrays.py NAME` runs one and prints its figures as JSON. Imports are never timed."""

import json
import sys
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from fast import launch
from scipy.special import erf

LARGE = 1 << 24
SIDE = 1024
# Elements in each chunk of the sweep: the fastest of the powers of two from 2^12 to 2^22.
CHUNK = 1 << 14


def seconds_of(work: Callable[[], object], rounds: int) -> list[float]:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return sorted(once() for _ in range(rounds))


def judge() -> dict[str, float]:
    reference = np.random.default_rng(0).standard_normal(LARGE)
    result = reference.astype(np.float32)
    seconds = min(seconds_of(lambda: np.testing.assert_allclose(result, reference, rtol=1e-5, atol=1e-8), 5))
    tracemalloc.start()
    np.testing.assert_allclose(result, reference, rtol=1e-5, atol=1e-8)
    return {"seconds": seconds, "bytes": tracemalloc.get_traced_memory()[1]}


def gelu() -> dict[str, float]:
    def case() -> None:
        x = np.random.default_rng(0).standard_normal(LARGE, np.float32)
        y, wide = launch("gelu", x), x.astype(np.float64)
        np.testing.assert_allclose(y, 0.5 * wide * (1 + erf(wide / np.sqrt(2))), rtol=1e-5, atol=1e-6)

    return {"seconds": min(seconds_of(case, 1))}


def large_product() -> dict[str, float]:
    """The inputs are made on the clock, as kernspec's are. The kernel's result is made off it."""
    start = time.perf_counter()
    a, b = np.random.default_rng(0).standard_normal((2, 4 * SIDE, 4 * SIDE), np.float32)
    to_make, y = time.perf_counter() - start, a @ b
    (to_judge,) = seconds_of(lambda: np.testing.assert_allclose(y, a.astype(float) @ b.astype(float), atol=1e-2), 1)
    return {"seconds": to_make + to_judge}


def products() -> dict[str, float]:
    wide = np.random.default_rng(0).standard_normal((2, SIDE, SIDE))
    narrow = wide.astype(np.float32)
    # Use the same statistic as kernspec's side: the minimum for the oracle, and the median for `kernspec bench`.
    minimum, median = seconds_of(lambda: wide[0] @ wide[1], 20)[0], seconds_of(lambda: narrow[0] @ narrow[1], 41)[20]
    return {"f64": minimum, "f32": median}


@np.errstate(all="ignore")
def sweep() -> dict[str, float]:
    start, steps, worst = time.perf_counter(), np.arange(CHUNK, dtype=np.uint32), 0.0
    for first in range(0, 1 << 32, CHUNK):
        x = (steps + np.uint32(first)).view(np.float32)
        y, reference = launch("exp", x), np.exp(x.astype(np.float64))
        nearest = reference.astype(np.float32)
        finite = np.isfinite(nearest)
        assert np.array_equal(y[~finite], nearest[~finite], equal_nan=True)
        worst = np.max(np.abs(y - reference) / np.spacing(nearest), where=finite, initial=worst)
    assert worst < 4
    return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    print(json.dumps({work.__name__: work for work in (judge, gelu, large_product, products, sweep)}[sys.argv[1]]()))
