"""References for the operations that PyTorch lacks: plain loops written from the definition, not from the spec."""

from . import encodings, inference, networks, sciences, training
from .source import SOURCE

__all__ = ["SOURCE", "encodings", "inference", "networks", "sciences", "training"]
