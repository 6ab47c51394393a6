"""The registry of PyTorch references."""

import torch

from ..draw import Source

# The tensors are small, and one thread sums them in the same order on every machine.
torch.set_num_threads(1)

SOURCE = Source(
    "PyTorch",
    wrap=torch.from_numpy,
    unwrap=lambda y: (y.double() if y.is_floating_point() else y).numpy(force=True),
)
