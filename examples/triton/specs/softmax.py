"""It runs on `cuda`, and with no GPU on `cuda-sim`."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(x: tl.tensor, y: tl.tensor, cols: int, BLOCK: tl.constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * cols + columns, columns < cols
    row = tl.load(x + places, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, weights / tl.sum(weights, 0), mask=inside)


def softmax(x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    softmax_rows[(len(x),)](x, y, x.shape[1], BLOCK=triton.next_power_of_2(x.shape[1]))
    return y
