"""References for the operations that PyTorch has, which call its own functions and optimisers."""

from . import backward, layers, optimizers, quantum_circuits, quantum_training, tensors
from .source import SOURCE

__all__ = ["SOURCE", "backward", "layers", "optimizers", "quantum_circuits", "quantum_training", "tensors"]
