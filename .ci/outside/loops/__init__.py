"""Each operation that PyTorch lacks, as plain loops that follow its definition and not its spec's formula."""

from . import encodings, inference, networks, sciences, training
from .source import SOURCE

__all__ = ["SOURCE", "encodings", "inference", "networks", "sciences", "training"]
