"""Times each workload on kernspec and on a peer, such as NumPy, and prints the table rows of docs/performance.md.

Usage: rows.py FOLDER [NAME...]
FOLDER holds the release builds. TORCH_PYTHON names an interpreter that has PyTorch and pytest.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
KERNSPEC, PARTS = (Path(sys.argv[1]).resolve() / name for name in ("kernspec", "kernspec-benchmarks"))
SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
REPORT = FOLDER / "report.json"
SOFTMAX = (HERE / "specs/softmax.toml").read_text()
ROUNDS = 5
MEBIBYTE = 1 << 20
Variables = dict[str, object] | None


@dataclass
class Row:
    work: str
    ours: str
    peer: str
    ratio: float
    # The lowest acceptable ratio, or with `is_ceiling` the highest.
    target: float | None
    is_ceiling: bool = False

    def __str__(self) -> str:
        goal = ""
        if self.target is not None:
            is_met = self.ratio <= self.target if self.is_ceiling else self.ratio >= self.target
            goal = f"{'at most' if self.is_ceiling else 'at least'} {self.target:g}: {'met' if is_met else 'MISSED'}"
        return f"| {self.work} | {self.ours} | {self.peer} | {self.ratio:.3g} | {goal} |"


@dataclass
class Run:
    seconds: float
    # The peak resident memory of the run's largest process.
    bytes: int
    output: str


def run(*command: object, variables: Variables = None, allowed: tuple[int, ...] = (0,)) -> Run:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OPENBLAS_", "OMP_"))}
    environment |= {"FAST_KERNELS": str(FOLDER / "libfast.so"), "KERNSPEC_CACHE": str(FOLDER / "cache")}
    environment |= {name: str(value) for name, value in (variables or {}).items()}
    start = time.perf_counter()
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True, env=environment) as child:
        output = child.stdout.read() if child.stdout else ""
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in allowed:
        sys.exit(f"{command} ended with {child.returncode}:\n{output}")
    return Run(time.perf_counter() - start, usage.ru_maxrss << 10, output)


def best(*works: Callable[[], Run], rounds: int = ROUNDS) -> list[Run]:
    """The fastest run of each workload. The runs are interleaved, so that a noisy period affects all alike."""
    done = [[work() for work in works] for _ in range(rounds)]
    return [min(runs, key=lambda each: each.seconds) for runs in zip(*done)]


def figures(ours: str, peer: str) -> list[dict[str, float]]:
    """The minimum of each figure over three rounds, for `kernspec-benchmarks` and for NumPy."""
    rounds = [[json.loads(each.output) for each in (run(PARTS, ours), numpy(peer))] for _ in range(3)]
    return [{name: min(each[name] for each in side) for name in side[0]} for side in zip(*rounds)]


def numpy(work: str) -> Run:
    return run(sys.executable, HERE / "peers/arrays.py", work)


def pytest(python: object, file: str, **variables: object) -> Run:
    return run(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "peers" / file, variables=variables)


def test(spec: str, *flags: object, **variables: object) -> Run:
    return run(KERNSPEC, "test", HERE / f"specs/{spec}.toml", *flags, variables=variables)


def trials() -> Any:
    return json.loads(REPORT.read_text())["trials"]


def cases_at(depth: str) -> int:
    test("softmax", "--depth", depth, "--report", REPORT)
    return int(trials()[0]["cases"])


def ms(seconds: float) -> str:
    return f"{1000 * seconds:,.0f} ms"


def copies(count: int) -> Path:
    """A new folder with `count` copies of the softmax spec."""
    folder = Path(tempfile.mkdtemp(dir=FOLDER))
    (folder / "fast.c").write_text((HERE / "specs/fast.c").read_text())
    for number in range(count):
        (folder / f"{number}.toml").write_text(SOFTMAX)
    return folder


def small() -> Iterator[Row]:
    def row(specs: int, depth: str, work: str, target: float) -> Row:
        cases, folder = specs * cases_at(depth), copies(specs)
        ours, peer = best(
            lambda: run(KERNSPEC, "test", folder, "--depth", depth),
            lambda: pytest(sys.executable, "test_numpy.py", CASES=cases),
        )
        rates = [f"{cases / each.seconds:,.0f} cases/s" for each in (ours, peer)]
        return Row(work.format(cases), rates[0], rates[1], peer.seconds / ours.seconds, target)

    yield row(1, "deep", "{:,} small softmax cases in one trial, beside pytest", 10)
    yield row(4, "deep", "{:,} in four trials", 15)
    yield row(40, "standard", "{:,} in 40 specs", 10)


def judge() -> Iterator[Row]:
    ours, peer = figures("judge", "judge")
    work = "Judging 16M results, beside `assert_allclose`"
    yield Row(work, ms(ours["seconds"]), ms(peer["seconds"]), peer["seconds"] / ours["seconds"], 10)
    sizes = [f"{each['bytes'] / MEBIBYTE:.0f} MiB" for each in (ours, peer)]
    yield Row("Its extra memory", sizes[0], sizes[1], ours["bytes"] / peer["bytes"], 0.25, is_ceiling=True)


def gelu() -> Iterator[Row]:
    ours, peer = best(
        lambda: test("gelu", "--case", f"n={1 << 24},normal"),
        lambda: Run(json.loads(numpy("gelu").output)["seconds"], 0, ""),
    )
    yield Row("A GELU case of 16M, beside SciPy", ms(ours.seconds), ms(peer.seconds), peer.seconds / ours.seconds, 3)


def large() -> Iterator[Row]:
    def judged(spec: str, case: str) -> Run:
        whole = test(spec, "--case", case, KERNEL_SECONDS=FOLDER / "seconds")
        return Run(whole.seconds - float((FOLDER / "seconds").read_text()), whole.bytes, "")

    def by_peer(done: Run) -> Run:
        return Run(json.loads(done.output)["seconds"], 0, "")

    ours, peer = best(lambda: judged("product", "normal"), lambda: by_peer(numpy("large_product")), rounds=3)
    work = "A case of a 4096³ product, less the kernel's time, beside NumPy"
    yield Row(work, ms(ours.seconds), ms(peer.seconds), peer.seconds / ours.seconds, 10)
    for heads in (1, 8):
        ours, peer = best(
            partial(judged, "attention", f"heads={heads},normal"),
            partial(lambda count: by_peer(run(os.environ["TORCH_PYTHON"], HERE / "peers/attention.py", count)), heads),
            rounds=3,
        )
        work = f"The same of attention over 8,192 tokens with heads={heads}, beside PyTorch"
        yield Row(work, ms(ours.seconds), ms(peer.seconds), peer.seconds / ours.seconds, 10)
        yield Row("Its peak memory", f"{ours.bytes / MEBIBYTE:.0f} MiB", "1 GiB", ours.bytes / (1 << 30), 1, True)


def products() -> Iterator[Row]:
    ours, peer = figures("products", "products")
    for work, part, target in (
        ("The oracle's 1024³ product, beside OpenBLAS", "values", 1.25),
        ("With bounds", "bounds", 4),
    ):
        yield Row(work, ms(ours[part]), ms(peer["f64"]), ours[part] / peer["f64"], target, is_ceiling=True)


def start() -> Iterator[Row]:
    cached, built, peer = best(
        lambda: test("softmax"),
        lambda: test("softmax", KERNSPEC_CACHE=""),
        lambda: pytest(os.environ["TORCH_PYTHON"], "test_torch.py"),
    )
    work = f"Start to verdict: {cases_at('standard')} cases, beside one in pytest and PyTorch"
    yield Row(work, ms(cached.seconds), ms(peer.seconds), peer.seconds / cached.seconds, 10)
    yield Row(
        "The same, compiling the kernel too", ms(built.seconds), ms(peer.seconds), peer.seconds / built.seconds, None
    )


def sweep() -> Iterator[Row]:
    ours = run(KERNSPEC, "sweep", HERE / "specs/exp.toml", "--plot", FOLDER / "sweep.svg").seconds
    peer = json.loads(numpy("sweep").output)["seconds"]
    yield Row("Every f32 through `exp`, beside NumPy", f"{ours:.1f} s", f"{peer:.1f} s", peer / ours, 5)


def scaling() -> Iterator[Row]:
    def listed(count: int) -> Callable[[], Run]:
        folder = copies(count)
        return lambda: run(KERNSPEC, "list", folder)

    def with_cases(count: int) -> Callable[[], Run]:
        folder = copies(0)
        examples = "".join(f"[[example]]\ndims = {{ rows = 2, cols = {1 + at % 256} }}\n" for at in range(1000))
        for number in range(count // 100):
            (folder / f"{number}.toml").write_text(f"only_examples = true\n{SOFTMAX}{examples}")
        return lambda: run(KERNSPEC, "test", folder)

    def with_elements(count: int) -> Callable[[], Run]:
        return lambda: test("gelu", "--case", f"n={16_000 * count},normal")

    def with_slices(count: int) -> Callable[[], Run]:
        spec = copies(0) / "slices.toml"
        spec.write_text((HERE / "specs/gelu.toml").read_text().replace("2 ** 24", "2 ** 30"))
        return lambda: run(KERNSPEC, "test", spec, "--case", f"n={200_000 * count},normal.1000")

    works = {"1,000 specs listed": listed, "10,000 cases": with_cases, "16M elements": with_elements}
    for what, work in (works | {"200M elements on slices": with_slices}).items():
        many, few = best(work(1000), work(100))
        yield Row(f"{what}, beside a tenth", ms(many.seconds), ms(few.seconds), many.seconds / few.seconds, 11, True)
        sizes = [f"{each.bytes / MEBIBYTE:.0f} MiB" for each in (many, few)]
        yield Row("Their peak memory", sizes[0], sizes[1], many.bytes / few.bytes, 11, is_ceiling=True)


def kernels() -> Iterator[Row]:
    targets = {"math/add": 8.2, "math/matmul": 3.7, "reduction/sum": 4.1, "convolution/conv2d": 5.3}
    # `bench` exits with 1 if a speedup misses its target. The rows report that.
    run(KERNSPEC, "bench", "--builtin", "--backend", "cpu", "--report", REPORT, allowed=(0, 1))
    blas = json.loads(numpy("products").output)["f32"]
    for spec, target in targets.items():
        timed = [(trial["backend"], trial["benchmarks"][0]) for trial in trials() if trial["spec"] == spec]
        backend, ours = min(timed, key=lambda each: each[1]["seconds"])
        times = [f"{1e6 * each['seconds']:,.2f} µs" for each in (ours, dict(timed)["cpu-scalar"])]
        yield Row(f"`{spec}` on `{backend}`, beside `cpu-scalar`", times[0], times[1], ours["speedup"], target)
        if spec == "math/matmul":
            yield Row("Its rate, beside OpenBLAS's in f32", ms(ours["seconds"]), ms(blas), blas / ours["seconds"], 0.7)


def trial(spec: Path, backend: str) -> Callable[[], Run]:
    return lambda: run(KERNSPEC, "test", spec, "--backend", backend)


def shaders() -> Iterator[Row]:
    """The first round fills lavapipe's cache."""
    rows = []
    for spec in sorted(HERE.parent.glob("tests/zoo/wgsl-*/spec.toml")):
        ours, peer = best(trial(spec, "spirv-sim"), trial(spec, "wgpu-cpu"), rounds=2)
        work = f"`{spec.parent.name}` on `spirv-sim`, beside lavapipe"
        rows.append(Row(work, ms(ours.seconds), ms(peer.seconds), ours.seconds / peer.seconds, 3, is_ceiling=True))
    yield from sorted(rows, key=lambda row: row.ratio)


def simulator() -> Iterator[Row]:
    # The first round fills the build cache, so the best time is that of a cached build.
    for name in ("cumsum-block", "flashattn-f16", "geglu-bf16", "linear-regtile", "rmsnorm-bf16", "softmax-online"):
        spec = HERE.parent / f"tests/zoo/cu-{name}/spec.toml"
        ours, peer = best(trial(spec, "cuda-sim"), trial(spec, "cuda-host"))
        work = f"A trial of `cu-{name}` on `cuda-sim`, beside `cuda-host`"
        yield Row(work, ms(ours.seconds), ms(peer.seconds), ours.seconds / peer.seconds, 1.5, is_ceiling=True)


def main() -> None:
    groups = (small, judge, gelu, large, products, start, sweep, scaling, kernels, simulator, shaders)
    works = {work.__name__: work for work in groups}
    options = ["-O3", "-march=native", "-fno-trapping-math", "-fPIC", "-shared"]
    run("cc", *options, HERE / "specs/fast.c", "-o", FOLDER / "libfast.so", "-lm")
    print("| Work | kernspec | Peer | Ratio | Target |\n|---|---|---|---|---|")
    with SCRATCH:
        for name in sys.argv[2:] or works:
            for row in works[name]():
                print(row, flush=True)


if __name__ == "__main__":
    main()
