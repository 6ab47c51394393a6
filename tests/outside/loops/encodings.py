"""Quantisation, and the operations on bits and bytes."""

from itertools import accumulate
from typing import Any

import numpy as np

from ..draw import Reference
from ..dtypes import DTYPES, Array
from .source import SOURCE, Real, dot, tabulate

# Each format's levels from zero up, in the order of their codes. E4M3's last code is its NaN.
LEVELS = {
    "int8": np.arange(128),
    "int4": np.arange(8),
    "fp8": np.array([(8 * (code > 7) + code % 8) * 2.0 ** (max(code // 8, 1) - 10) for code in range(127)]),
}


def nearest(value: Any, levels: Array) -> Any:
    """Finds the nearest level by search. A tie goes to the even code."""
    distances = np.abs(levels - abs(value))
    level = levels[min(np.flatnonzero(distances == distances.min()), key=lambda code: code % 2)]
    return -level if value < 0 else level


def quantise(levels: Array) -> Reference:
    def reference(x: Array, block_size: int) -> tuple[Array, Array]:
        peaks = np.array([[max(map(abs, block)) for block in row.reshape(-1, block_size)] for row in x])
        codes = tabulate(x.shape, lambda i, j: nearest(x[i, j] * levels[-1] / (peaks[i, j // block_size] or 1), levels))
        return codes, peaks / Real(levels[-1])

    return reference


@SOURCE.of(*(f"dequant.{name}" for name in LEVELS))
def dequantise(x: Array, scales: Array, block_size: int) -> Array:
    return tabulate(x.shape, lambda row, col: x[row, col] * scales[row, col // block_size])


@SOURCE.of("quant.int4_matmul")
def int4_matmul(x: Array, weight: Array, scales: Array, block_size: int) -> Array:
    """Scales each block's dot product, where the spec scales the weights."""

    def at(row: int, unit: int) -> Any:
        blocks = zip(x[row].reshape(-1, block_size), weight[unit].reshape(-1, block_size))
        return dot((dot(*block) for block in blocks), scales[unit])

    return tabulate((len(x), len(weight)), at)


@SOURCE.of("bits.pospop")
def pospop(x: Array) -> list[int]:
    numerals = [f"{word:0{8 * x.itemsize}b}"[::-1] for word in x]
    return [digits.count("1") for digits in zip(*numerals)]


@SOURCE.of("bits.tokenizer_pack")
def pack(tokens: Array, lengths: Array, pad_id: int) -> tuple[list[int], list[int]]:
    packed = [token for row, length in zip(tokens.tolist(), lengths) for token in row[:length]]
    return packed + [pad_id] * (tokens.size - len(packed)), list(accumulate(lengths.tolist(), initial=0))


SOURCE.references |= {
    **{f"quant.{name}": quantise(levels) for name, levels in LEVELS.items()},
    "bits.checkpoint_encode": lambda x: [byte for word in x.tolist() for byte in word.to_bytes(x.itemsize, "little")],
    "bits.checkpoint_decode": lambda x, dtype: np.array(
        [int.from_bytes(word.tobytes(), "little") for word in x.reshape(-1, DTYPES[dtype].itemsize)], np.uint64
    ),
}
