"""Attention's variants, low-rank updates, sampling and metrics."""

import math
from collections import Counter
from typing import Any

import numpy as np

from ..dtypes import Array
from .source import SOURCE, Real, dot, softmax, tabulate, total


@SOURCE.of("attention.sliding_window")
def sliding_window(q: Array, k: Array, v: Array, window: int, causal: bool, scale: float) -> Array:
    y = np.zeros_like(q)
    for batch, head, query in np.ndindex(q.shape[:3]):
        seen = range(max(query - window + 1, 0), min(query + (1 if causal else window), k.shape[2]))
        weights = softmax(scale * dot(q[batch, head, query], k[batch, head, key]) for key in seen)
        y[batch, head, query] = dot(weights, (v[batch, head, key] for key in seen))
    return y


def slopes(heads: int, max_bias: float) -> list[Any]:
    """From Press et al. If `heads` is not a power of two, every second slope of the next power of two is appended."""
    if heads.bit_count() == 1:
        ratio = np.exp2(Real(-max_bias) / heads)
        return [ratio ** (head + 1) for head in range(heads)]
    fewer = 1 << heads.bit_length() - 1
    return (slopes(fewer, max_bias) + slopes(2 * fewer, max_bias)[::2])[:heads]


@SOURCE.of("positional.alibi")
def alibi(x: Array, max_bias: float, offset: int) -> Array:
    slope = slopes(len(x), max_bias)
    return tabulate(x.shape, lambda head, query, key: x[head, query, key] - slope[head] * (offset + query - key))


@SOURCE.of("projection.lora_merge")
def merge(weight: Array, lora_a: Array, lora_b: Array, alpha: float) -> Array:
    for column, row in zip(lora_b.T, lora_a):
        weight += tabulate(weight.shape, lambda i, j, b=column, a=row: b[i] * a[j]) * alpha / len(lora_a)
    return weight


@SOURCE.of("projection.lora_apply")
def apply_merged(x: Array, weight: Array, lora_a: Array, lora_b: Array, alpha: float) -> list[list[Any]]:
    merged = merge(weight, lora_a, lora_b, alpha)
    return [[dot(row, unit) for unit in merged] for row in x]


def sample(logits: Array, temperature: float, draw: Any, k: float = math.inf, p: float = math.inf) -> int:
    probabilities = softmax(logits / temperature)
    kept: list[int] = []
    for token in sorted(range(len(logits)), key=lambda token: -logits[token]):
        if len(kept) < k and total(probabilities[kept]) < p:
            kept.append(token)
    left = draw * total(probabilities[kept])
    for token in kept:
        left -= probabilities[token]
        if left <= 0:
            return token
    return kept[-1]


@SOURCE.of("bench.f1")
def f1(predicted: Array, target: Array) -> Any:
    """The harmonic mean of precision and recall."""
    counts = Counter(zip(predicted.tolist(), target.tolist()))
    hits = Real(counts[True, True])
    if not hits:
        return hits
    precision, recall = hits / (hits + counts[True, False]), hits / (hits + counts[False, True])
    return 2 / (1 / precision + 1 / recall)


@SOURCE.of("bench.perplexity")
def perplexity(x: Array, target: Array) -> Any:
    """The geometric mean of the reciprocal of each token's probability."""
    return math.prod(softmax(row)[token] ** (Real(-1) / len(x)) for row, token in zip(x, target))


SOURCE.references |= {
    "math.inv_sqrt_dim_scale": lambda x: [row / np.sqrt(Real(len(row))) for row in x],
    "graph.Fused": lambda a, b, c: [max(x * y + z, 0) / (1 + np.exp(-x)) for x, y, z in zip(a, b, c)],
    "sampling.top_k": lambda x, draws, k, temperature: [sample(row, temperature, u, k=k) for row, u in zip(x, draws)],
    "sampling.top_p": lambda x, draws, p, temperature: [sample(row, temperature, u, p=p) for row, u in zip(x, draws)],
    "bench.accuracy": lambda x, target: total(list(row).index(max(row)) == t for row, t in zip(x, target)) / len(x),
}
