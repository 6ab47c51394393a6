"""Eager PyTorch passes as the kernel of its own trace, at every size that the trace allows, and fails when 1% off."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from kernspec import Error, Failure, check
from torch import nn

torch.manual_seed(0)
M, N, IMAGE, IDS = torch.randn(5, 6), torch.randn(5, 6), torch.randn(2, 4, 7, 6), torch.tensor([4, 0, 2])
TABLE = torch.randn(6, 20)


def through_views(x):
    y = x.clone()
    row = y.T[1:]
    y[0] = 2.0
    row.mul_(3).add_(y.sum())
    y.unsqueeze_(0).relu_()
    return y, row


def in_a_loop(x):
    y, h = torch.empty_like(x), torch.zeros(len(x))
    for step in range(x.shape[1]):
        y[:, step] = h = torch.tanh(h) + x[:, step]
    return y


REFERENCES = {
    "an unreduced loss": (
        lambda x, target: F.cross_entropy(x, target, reduction="none").cumsum(0)[:, None],
        M,
        torch.arange(5),
    ),
    "views and writes": (through_views, M),
    "a loop": (in_a_loop, M),
    "a size in arithmetic": (lambda x: x / math.sqrt(x.size(-1)) * x.shape[0] ** -0.5, M),
    "slices": (lambda x: x[1:, -2:] + x[2, ::5] * x[:-1, :1], M),
    "a squeeze": (lambda x: x[None].squeeze(), M),
    "a closure's tensor": (lambda x: x @ TABLE + torch.tensor([1.5]), M),
    "pads": (lambda x: F.pad(F.pad(x, (1, 2, 0, 1), "reflect"), (-1, 3), value=2), IMAGE),
    "pools": (
        lambda x: (F.max_pool1d(x[0], 3, 2, 1), F.adaptive_avg_pool3d(x, (2, 3, 1)), F.avg_pool3d(x, 3, 1, 1)),
        IMAGE,
    ),
    "a resize": (lambda x: F.interpolate(x, scale_factor=2, mode="nearest"), IMAGE),
    "statistics": (lambda x: (*torch.var_mean(x, 1), x.norm(1, 0), x.logcumsumexp(1), x.cummax(0).values), M),
    "indices": (lambda x, i: (x[i], x[:, i], x[i, i], x.index_add(0, i, x[i])), M, IDS),
    "a write at indices": (lambda x, i, rows: x.index_copy(0, i, rows), M, IDS, N[:3]),
    "an ignored class": (lambda x, t: F.cross_entropy(x, t, reduction="sum"), M, torch.tensor([1, -100, 5, 0, 2])),
    "ties among the top": (lambda x: tuple(x.topk(3)), M),
    "bit casts": (lambda x: (x.view(torch.int32) & ~0xFF).view(torch.float32), M),
    "narrow integers": (lambda x: ((x * 3) >> 1).float(), torch.tensor([[100, -128, 127]], dtype=torch.int8)),
    "complex numbers": (lambda x, y: torch.view_as_real(torch.complex(x, y) * torch.complex(y, x).conj()), M, N),
    "a cast to 8 bits": (lambda x: x.clamp(-448, 448).to(torch.float8_e4m3fn).float(), M),
    "bf16 at each step": (lambda x, y: F.rms_norm(F.silu(x) * y + x, [6]), M.bfloat16(), N.bfloat16()),
    "a transformer's layer": (nn.TransformerEncoderLayer(6, 2, 8, batch_first=True).eval(), IMAGE[0]),
    "an LSTM": (nn.LSTM(6, 4), IMAGE[0]),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_eager_pytorch_agrees_with_its_trace(name):
    reference, *examples = REFERENCES[name]

    def off(*arguments):
        scale = 1.1 if "bf16" in name else 1.01
        return torch.utils._pytree.tree_map(lambda y: y * scale if y.is_floating_point() else y, reference(*arguments))

    check(copy.deepcopy(reference), reference, *examples)
    with pytest.raises(Failure, match="accuracy|precision"):
        check(off, reference, *examples, depth="quick")


def test_sizes_follow_what_the_reference_needs():
    def reference(x, w):
        assert x.shape[0] > 2
        return F.conv2d(x.unflatten(1, (-1, 2)).sum(2), w)

    dims = check(reference, reference, torch.randn(4, 8, 9, 9), torch.randn(1, 4, 3, 3), shapes=[None, "1 c 3 3"]).dims
    assert (dims["x_0"], dims["x_2"]) == ({"min": 3, "max": 4}, {"min": 3, "max": 9})


def test_a_branch_on_a_size_of_one_is_not_taken_for_the_general_formula():
    def reference(x):
        return x if x.shape[0] == 1 else -x

    assert check(reference, reference, M).dims["x_0"] == {"min": 2, "max": 5}


def test_a_dim_that_the_reference_loops_over_gets_other_sizes_which_replay():
    def wrong_for_one_step(x):
        return in_a_loop(x) * (1 + (x.shape[1] == 1))

    with pytest.raises(Failure) as caught:
        check(wrong_for_one_step, in_a_loop, M)
    with pytest.raises(Failure) as again:
        check(wrong_for_one_step, in_a_loop, M, case=caught.value.case)
    assert caught.value.case.startswith("x_1=1,") and again.value.report.cases == 1


def test_a_reference_that_works_in_place_asks_the_same_of_the_kernel():
    def reference(x, y):
        x += y

    check(lambda x, y: x.copy_(x + y) is None or None, reference, M, N)
    with pytest.raises(Failure, match="accuracy"):
        check(lambda x, y: None, reference, M, N)
    with pytest.raises(Failure, match="input-modified"):
        check(lambda x, y: x.add_(y), torch.add, M, N)
    check(lambda x, y: x.add_(y), torch.add, M, N, clobbers=["x0"])


def test_parameters_get_other_values_and_the_modules_keep_their_own():
    class IgnoresWeight(nn.LayerNorm):
        def forward(self, x):
            return F.layer_norm(x, [6], None, self.bias)

    with pytest.raises(Failure):
        check(kernel := IgnoresWeight(6), nn.LayerNorm(6), M)
    # PyTorch 2.13's own backward is wrong on the CPU for a channels-last gradient of height 1.
    norm, reference = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
    check(norm, reference, IMAGE, backward=True, layouts={"grad_y": ["packed"]}, depth="quick")
    assert kernel.weight.eq(1).all() and norm.running_mean.eq(0).all() and reference.num_batches_tracked == 0
    with pytest.raises(Error, match="the reference has the parameter `bias`"):
        check(nn.RMSNorm(6), nn.LayerNorm(6), M)


def test_a_gradient_stops_where_the_reference_stops_it():
    def reference(x):
        with torch.no_grad():
            scale = x.abs().sum()
        return x * scale + x.data * x.detach()

    check(reference, reference, M, backward=True)
    with pytest.raises(Failure, match="grad_x") as caught:
        check(lambda x: x * x.abs().sum() + x * x, reference, M, backward=True)
    assert "grad_fn" not in str(caught.value)


def test_a_kernel_that_autograd_cannot_follow_is_told_so():
    with pytest.raises(Failure, match="no result has a `grad_fn`"):
        check(lambda x: x.detach() * 2, lambda x: x * 2, M, backward=True)


def test_advice_is_given_as_an_argument_that_then_passes():
    def in_half(a, b):
        return a.half().float() @ b.half().float()

    with pytest.raises(Failure, match="tolerance={'matmul': '(f16|tf32)'}") as caught:
        check(in_half, torch.matmul, M, TABLE, ranges=[(0.1, 9)] * 2)
    check(in_half, torch.matmul, M, TABLE, ranges=[(0.1, 9)] * 2, tolerance=caught.value.report.failure["tolerance"])


def catches_everything(x):
    try:
        return x.median()
    except Exception:  # noqa: BLE001
        return x.mean()


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (
            lambda x: torch.special.i0(x),
            r"`aten.special_i0.default`[^$]*test_tracing.py:\d+: lambda x: torch.special",
        ),
        (lambda x: x[x > 0], "depends on data"),
        (lambda x: x * x.max().item(), "reads a tensor's values"),
        (lambda x: x + torch.rand_like(x), "random"),
        (nn.Dropout(0.5), r"\.eval\(\)"),
        (lambda x: x @ x, "cannot be traced"),
        (catches_everything, "median"),
    ],
)
def test_what_cannot_be_translated_is_named_with_its_line(reference, words):
    with pytest.raises(Error, match=words):
        check(torch.clone, reference, M)


def test_a_deep_module_has_more_than_256_names():
    layers = nn.Sequential(*(layer for _ in range(300) for layer in (nn.Softsign(), nn.Hardtanh())))
    check(layers, layers, M, depth="quick")


def test_tensors_that_one_loop_indexes_keep_one_length():
    def reference(x, gate):
        return torch.stack([x[step] * gate[step] for step in range(len(x))])

    check(torch.mul, reference, torch.randn(5, 3), torch.randn(5, 3), shapes=["steps width", "other width"])
