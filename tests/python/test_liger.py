"""liger-kernel as it is published: Triton kernels under autograd functions, with no shim."""

import pytest
import torch
import torch.nn.functional as F
from kernspec import Failure, check, virtual_gpu

with virtual_gpu():
    from liger_kernel.transformers import functional as liger

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@DTYPES
def test_rms_norm(dtype):
    def reference(x, weight, eps):
        wide = x.float()
        return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(x.dtype)

    x, weight = torch.randn(4, 40, dtype=dtype), torch.randn(40, dtype=dtype)
    check(liger.liger_rms_norm, reference, x, weight, 1e-6, backward=True, clobbers=["grad_y"], depth="quick")


@DTYPES
def test_swiglu(dtype):
    a, b = torch.randn(2, 4, 40, dtype=dtype)
    check(liger.liger_swiglu, lambda a, b: F.silu(a) * b, a, b, backward=True, clobbers=["a", "b"], depth="quick")


def test_cross_entropy():
    x, target = torch.randn(5, 40), torch.tensor([0, 39, 3, 4, 7])
    check(liger.liger_cross_entropy, F.cross_entropy, x, target, backward=True, clobbers=["input"], depth="quick")


def test_group_norm_loses_a_variance_that_is_small_beside_the_mean():
    def kernel(x, weight, bias):
        return liger.liger_group_norm(x, weight, bias, 4, 2, 1e-5)

    examples = torch.randn(2, 4, 20), torch.randn(4), torch.randn(4)
    with pytest.raises(Failure, match="accuracy|nonfinite|precision"):
        check(
            kernel,
            lambda x, w, b: F.group_norm(x, 2, w, b),
            *examples,
            shapes=["batch 4 length", "4", "4"],
            depth="quick",
        )
