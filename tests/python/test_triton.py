"""Triton on the virtual GPU. Each folder of `triton/` has a spec, a right kernel, and a wrong one."""

import json
import shutil
from pathlib import Path

import kernspec as package
import pytest
import torch
import triton
import triton.language as tl
from kernspec import Error, Failure, check

ZOO = Path(__file__).with_name("triton")
KINDS = {
    "py-attention-flash": "accuracy",
    "py-biasgrad-splitrows": "nondeterministic",
    "py-bmm-tiled": "precision",
    "py-layerscale-rows": "overrun",
    "py-matmul-autotune": "unwritten",
    "py-mingru-fused": "accuracy",
    "py-rmsnorm-bf16": "accuracy",
}
X = torch.linspace(-3, 3, 100)


@pytest.fixture
def trials(kernspec, tmp_path):
    def run(*flags):
        kernspec("test", "--report", "report.json", *flags, cwd=tmp_path, exits=(0, 1))
        return {trial["backend"]: trial for trial in json.loads((tmp_path / "report.json").read_text())["trials"]}

    return run


@pytest.mark.parametrize("name", sorted(path.name for path in ZOO.iterdir()))
def test_the_right_kernel_passes_and_the_wrong_one_fails(name, trials, tmp_path):
    specs = shutil.copytree(ZOO / name, tmp_path / "specs")
    right = trials()["cuda-sim"]
    assert right["status"] == "passed" and right["launches"] > right["cases"] and "races" in right["checked"]
    shutil.copy(specs / "wrong.py", specs / "kernel.py")
    failure = trials()["cuda-sim"]["failure"]
    assert failure["kind"] == KINDS[name] and "is launched at specs/kernel.py:" in failure["message"]
    assert ("autotune config 2: BM: 64" in failure["message"]) == ("autotune" in name)
    if name == "py-layerscale-rows":
        assert failure["location"] == {"file": "specs/kernel.py", "line": 11}
    assert trials("--case", failure["case"])["cuda-sim"]["status"] == "failed"


def test_each_kernel_runs_only_where_it_can(trials, tmp_path, repository, monkeypatch):
    specs = shutil.copytree(repository / "examples/triton/specs", tmp_path / "specs")
    found = trials("--depth=quick")
    assert (found["cpu"]["status"], found["cuda-sim"]["status"]) == ("ignored", "passed")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    found = trials("--depth=quick")
    assert found["cpu"]["interpreted"] and found["cuda-sim"]["launches"] > 0

    (specs / "softmax.py").write_text("def softmax(x): return x.softmax(-1)")
    found = trials("--depth=quick")
    assert (found["cpu"]["status"], found["cuda-sim"]["status"]) == ("passed", "ignored")
    assert trials("--depth=quick", "--backend=cuda-sim")["cuda-sim"]["failure"]["kind"] == "vacuous"


@triton.jit
def doubling(x, y, n, BLOCK: tl.constexpr, SLACK: tl.constexpr = 0):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n + SLACK)


@triton.jit
def summing(x, total, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK < 256)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at, at < n, 0.0)))


@triton.jit
def through_table(table, n, BLOCK: tl.constexpr):
    x, y = tl.load(table).to(tl.pointer_type(tl.float32)), tl.load(table + 1).to(tl.pointer_type(tl.float32))
    doubling(x, y, n, BLOCK)


def double(x, y=None, **constants):
    y = torch.empty(len(x), device="cuda", dtype=x.dtype) if y is None else y
    doubling[(triton.cdiv(len(x), 64),)](x, y, len(x), 64, **constants)
    return y


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, launch):
        ctx.launch = launch
        return x + x

    @staticmethod
    def backward(ctx, dy):
        assert dy.is_cuda
        return ctx.launch(dy), None


@torch.library.custom_op("tests::double", mutates_args=(), device_types="cuda")
def double_operator(x: torch.Tensor) -> torch.Tensor:
    return double(x)


def by_addresses(x):
    y = torch.empty_like(x)
    through_table[(1,)](torch.tensor([x.data_ptr(), y.data_ptr()], device=x.device), len(x), 128)
    return y


def asks_about_the_device(x):
    assert x.device.type == "cuda" and x.cpu().device.type == "cpu" and torch.cuda.get_device_properties(0).major == 8
    with torch.cuda.device(x.device):
        return double(torch.from_numpy(x.cpu().numpy()).to("cuda"))


@pytest.mark.parametrize("kernel", [double, double_operator, by_addresses, asks_about_the_device])
def test_a_wrapper_runs_unchanged(kernel):
    report = check(kernel, lambda x: 2 * x, X, depth="quick")
    assert report.backend == "cuda-sim" and report.launches > 0 and not torch.cuda.is_available() and not X.is_cuda


def falls_back(x):
    try:
        return double(x, SLACK=1)
    except Exception:  # noqa: BLE001
        return 2 * x


def broken_on_a_gpu(x):
    return double(x, torch.empty(x.shape[1])) if x.is_cuda else 2 * x


@pytest.mark.parametrize(
    ("kernel", "kind", "words"),
    [
        (lambda x: double(x, SLACK=1), "overrun", "test_triton.py"),
        (falls_back, "overrun", "`doubling` is launched at"),
        (broken_on_a_gpu, "crash", "IndexError"),
        (lambda x: double(x, torch.empty(len(x))), "crash", "`y` is a tensor on the CPU"),
        (lambda x: double(x) + torch.zeros(len(x)), "crash", "on the same device"),
        (lambda x: double(x).cpu(), "build", "on cuda:0"),
        (lambda x: double(x[:64], torch.empty_like(x)), "unwritten", "y\\[64\\]"),
    ],
)
def test_a_fault_of_the_wrapper_is_found(kernel, kind, words):
    with pytest.raises(Failure, match=words) as caught:
        check(kernel, lambda x: 2 * x, X, depth="quick")
    assert caught.value.kind == kind


def test_a_backward_pass_runs_on_the_virtual_gpu():
    def through(launch, **options):
        return check(lambda x: Double.apply(x, launch), lambda x: 2 * x, X, backward=True, depth="quick", **options)

    assert through(lambda dy: double(dy.contiguous())).launches
    assert through(double, layouts={"grad_y": ["packed"]})
    with pytest.raises(Failure, match="grad_y"):
        through(double)
    with pytest.raises(Failure, match="overrun"):
        through(falls_back, layouts={"grad_y": ["packed"]})


def test_a_kernel_that_launches_nothing_fails_on_a_gpu():
    with pytest.raises(Failure, match="no kernel ran"):
        check(lambda x: 2 * x, lambda x: 2 * x, X, backend="cuda-sim", depth="quick")


def test_a_side_stream_cannot_be_judged():
    def on_side_stream(x):
        with torch.cuda.stream(torch.cuda.Stream()):
            return double(x)

    with pytest.raises(Error, match="streams"):
        check(on_side_stream, lambda x: 2 * x, X)


def total_with(**options):
    tuned = triton.autotune([triton.Config({"BLOCK": block}) for block in (256, 16, 64)], ["n"], **options)(summing)

    def total(x):
        y = x.new_zeros(())
        tuned[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y, len(x))
        return y

    return total


def test_tuning_must_not_add_to_the_result_and_skips_a_config_that_does_not_compile():
    assert check(total_with(reset_to_zero=["total"]), torch.sum, X, depth="quick").autotune_configs == 3
    with pytest.raises(Failure, match="reset_to_zero"):
        check(total_with(), torch.sum, X, depth="quick")


def test_configs_that_only_a_rare_size_reaches_are_all_tried():
    configs = [triton.Config({"BLOCK": 64, "SLACK": slack}) for slack in (0, 0, 0, -1)]
    tuned = triton.autotune(configs, ["n"])(doubling)

    def kernel(x):
        if not 20 <= len(x) <= 64:
            return double(x)
        tuned[(1,)](x, y := torch.empty_like(x), len(x))
        return y

    with pytest.raises(Failure, match="autotune config 4"):
        check(kernel, lambda x: 2 * x, X)


def test_code_can_ask_for_a_gpu_outside_a_check():
    with package.virtual_gpu():
        device = triton.runtime.driver.active.get_active_torch_device()
        assert double(torch.ones(3, device=device)).tolist() == [2, 2, 2]


@triton.jit
def normalising(x, w, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(x + at, at < n, 0.0)
    tl.store(x + at, row * tl.sum(row * tl.load(w + at, at < n, 0.0)), at < n)


@triton.jit
def halving(x, w, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, at < n) / 2, at < n)


@triton.jit
def scaling_by_first(x, w, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, at < n) * tl.load(x), at < n)


@triton.jit
def reversing(x, w, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(w + at, tl.load(x + at, at < n), at < n)
    tl.store(x + at, tl.load(w + n - 1 - at, at < n), at < n)


def in_place(function):
    def kernel(x, w):
        function[(1,)](y := x.clone(), w.clone(), len(x), 64)
        return y

    return kernel


def test_threads_that_share_an_element_of_a_small_tile_do_not_race():
    for function, reference in ((halving, lambda x, w: x / 2), (normalising, lambda x, w: x * (x * w).sum())):
        check(in_place(function), reference, X[:60], X[40:], shapes=["n", "n"], depth="quick")


def test_a_race_within_a_program_shows_in_its_values():
    for function, reference in ((scaling_by_first, lambda x, w: x * x[0]), (reversing, lambda x, w: x.flip(0))):
        with pytest.raises(Failure):
            check(in_place(function), reference, X[:60], X[40:], shapes=["n", "n"], depth="quick")


def test_a_check_inside_virtual_gpu_does_not_take_it_for_a_real_one():
    with package.virtual_gpu():
        assert check(double, lambda x: 2 * x, X.cuda(), depth="quick").backend == "cuda-sim"
        assert torch.cuda.is_available() and double(X.cuda()).is_cuda
    assert not torch.cuda.is_available()


@triton.jit
def scaling_rows(x, y, totals, cols, BLOCK: tl.constexpr, ROW: tl.constexpr):
    row, at = tl.program_id(0).to(ROW), tl.arange(0, BLOCK)
    values = tl.load(x + row * cols + at, at < cols, 0.0)
    tl.store(y + row * cols + at, 2 * values, at < cols)
    tl.store(totals + row, tl.sum(values))


def scale_rows(x, row=tl.int64, allocate=torch.empty_like):
    y, totals = allocate(x), torch.empty(len(x), device=x.device)
    scaling_rows[(len(x),)](x, y, totals, x.shape[1], 2048, row)
    return y


def test_a_few_programs_run_at_the_corner_and_show_a_32_bit_offset():
    sizes = {"shapes": {"x": ["rows", "cols"]}, "dims": {"rows": [1, 3, 1 << 21], "cols": [5, 2048]}}
    x, corner = torch.randn(3, 5), "rows=2097152,cols=2048,normal.1000"
    assert "1 judged on slices" in str(check(scale_rows, lambda x: 2 * x, x, **sizes, case=corner))
    with pytest.raises(Failure, match="out of bounds"):
        check(lambda x: scale_rows(x, tl.int32), lambda x: 2 * x, x, **sizes, case=corner)
    with pytest.raises(Failure, match="out of bounds"):
        check(lambda x: (scale_rows(x, tl.int32), x.mean()), lambda x: (2 * x, x.mean()), x, **sizes, case=corner)
    for wrapper in (lambda x: scale_rows(x, allocate=torch.zeros_like), lambda x: scale_rows(x).mul_(1)):
        with pytest.raises(Error, match="too large to judge: its wrapper"):
            check(wrapper, lambda x: 2 * x, x, **sizes, case=corner)


def test_a_check_may_have_only_a_models_own_size():
    sizes = {"shapes": ["rows cols"], "dims": {"rows": 1 << 21, "cols": 2048}}
    assert check(scale_rows, lambda x: 2 * x, torch.randn(3, 5), **sizes).largest["rows"] == 1 << 21
    with pytest.raises(Failure, match="out of bounds"):
        check(lambda x: scale_rows(x, tl.int32), lambda x: 2 * x, torch.randn(3, 5), **sizes)
