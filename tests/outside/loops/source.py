"""The registry of loop references, and their shared helpers."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..draw import Source
from ..dtypes import Array

# The loops use extended precision, because their methods often round more than the spec's formula does.
Real = np.longdouble
LONG = {"f": Real, "c": np.clongdouble}

SOURCE = Source("loops", wrap=lambda x: x.astype(LONG.get(x.dtype.kind, x.dtype)), unwrap=np.asarray)


def tabulate(shape: Iterable[int], element: Callable[..., Any]) -> Array:
    """The array of `element(*index)`."""
    shape = tuple(shape)
    return np.array([element(*index) for index in np.ndindex(shape)]).reshape(shape)


def total(terms: Iterable[Any]) -> Any:
    return sum(terms, Real(0))


def dot(a: Iterable[Any], b: Iterable[Any]) -> Any:
    return total(x * y for x, y in zip(a, b, strict=True))


def softmax(logits: Iterable[Any]) -> Array:
    logits = list(logits)
    largest = max(logits)
    powers = np.array([np.exp(logit - largest) for logit in logits])
    return np.asarray(powers / total(powers))
