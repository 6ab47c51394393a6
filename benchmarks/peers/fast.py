"""Calls the kernels of specs/fast.c through ctypes. FAST_KERNELS is the path of their shared library."""

import ctypes
import os

import numpy as np
from numpy.typing import NDArray

LIBRARY = ctypes.CDLL(os.environ["FAST_KERNELS"])


def launch(name: str, x: NDArray[np.float32]) -> NDArray[np.float32]:
    y = np.empty_like(x)
    LIBRARY[f"fast_{name}"](ctypes.c_void_p(x.ctypes.data), ctypes.c_void_p(y.ctypes.data), *x.shape)
    return y
