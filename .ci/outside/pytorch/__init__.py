"""Each operation that PyTorch has, by PyTorch's own function or optimiser."""

from . import backward, layers, optimizers, quantum_circuits, quantum_training, tensors
from .source import SOURCE

__all__ = ["SOURCE", "backward", "layers", "optimizers", "quantum_circuits", "quantum_training", "tensors"]
