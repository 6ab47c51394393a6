"""The baseline for start-up time: one softmax case in pytest and PyTorch."""

import torch
from fast import launch


def test_softmax() -> None:
    x = torch.randn(4, 256)
    torch.testing.assert_close(torch.from_numpy(launch("softmax", x.numpy())), x.double().softmax(-1).float())
