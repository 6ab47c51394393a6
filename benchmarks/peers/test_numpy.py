"""The baseline for many small cases: a softmax test in pytest and NumPy. CASES sets how many."""

import os

import numpy as np
import pytest
from fast import launch


@pytest.mark.parametrize("seed", range(int(os.environ["CASES"])))
def test_softmax(seed: int) -> None:
    x = np.random.default_rng(seed).standard_normal((1 + seed % 4, 1 + seed * 37 % 256), np.float32)
    powers = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    np.testing.assert_allclose(launch("softmax", x), powers / powers.sum(-1, keepdims=True), rtol=1e-5, atol=1e-8)
