"""Each operation that PyTorch has, by PyTorch's own function or optimiser."""

from . import layers, optimizers, tensors
from .source import SOURCE

__all__ = ["SOURCE", "layers", "optimizers", "tensors"]
