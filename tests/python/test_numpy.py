"""`check` with NumPy and a formula, which needs no PyTorch: its verdicts, its report and every way that it can end."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import kernspec as package
import numpy as np
import pytest
from kernspec import Error, Failure, check

X = np.random.default_rng(0).normal(size=(4, 40)).astype(np.float32)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def scale(x, factor):
    return x * np.float32(factor)


def children(pid):
    return [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


def failure_of(*arguments, **options):
    with pytest.raises(Failure) as caught:
        check(*arguments, **options)
    assert not children(os.getpid())
    return caught.value


def test_a_right_kernel_gets_a_report_and_every_size_from_one():
    shapes = set()
    report = check(lambda x: shapes.add(x.shape) or softmax(x), "softmax(x)", X)
    assert (report.status, report["backend"], report.checked) == ("passed", "cpu", ["values"])
    assert {shape[1] for shape in shapes} == set(range(1, 41)) and {(1, 1), (4, 40)} <= shapes


def test_a_failure_names_its_kind_and_a_case_that_replays_it():
    def short(x):
        y = np.empty_like(x)
        y[:, :32] = x[:, :32]
        return y

    failure = failure_of(short, "x", X, shapes=["rows cols"])
    assert (failure.kind, failure.case) == ("unwritten", "rows=1,cols=33,normal")
    assert failure_of(short, "x", X, shapes=["rows cols"], case=failure.case).report.cases == 1
    check(short, "x", X, shapes=["rows cols"], case="rows=1,cols=32,normal")


def test_the_examples_layout_is_kept_at_other_sizes():
    def ignores_strides(x):
        return np.lib.stride_tricks.as_strided(x, x.shape, (4 * x.shape[1], 4)).copy()

    check(ignores_strides, "x", X)
    for view in (X[:, :30], X.T, X[:, ::2]):
        check(lambda x: x.copy(), "x", view, depth="quick")
        failure_of(ignores_strides, "x", view, dims={"x_0": [2]})


def test_the_process_is_left_as_it_was():
    before = np.empty, threading.enumerate(), signal.getsignal(signal.SIGUSR2), threading._trace_hook
    check(softmax, "softmax(x)", X, depth="quick")
    assert (np.empty, threading.enumerate(), signal.getsignal(signal.SIGUSR2), threading._trace_hook) == before


def raises(x):
    raise ValueError("no such tile")


def spins(x):
    while True:
        pass


@pytest.mark.parametrize(
    ("kernel", "kind", "words"),
    [
        (lambda x: x[:, 1:], "build", "came back with the shape"),
        (lambda x: x.astype(float), "build", "came back as float64"),
        (lambda x: None, "build", "it returned 0 results"),
        (raises, "crash", 'raise ValueError("no such tile")'),
        (lambda x: sys.exit(3), "crash", "SystemExit"),
        (spins, "timeout", "in spins"),
        (lambda x: time.sleep(1000), "timeout", "did not finish in 1 s"),
    ],
)
def test_a_kernel_that_gives_no_result_ends_clearly(kernel, kind, words):
    failure = failure_of(kernel, "x", X, timeout=1)
    assert failure.kind == kind and words in str(failure) and "replay: " in str(failure).splitlines()[-1]


def test_a_hang_is_stopped_in_another_thread_too():
    kinds = []
    thread = threading.Thread(target=lambda: kinds.append(failure_of(spins, "x", X, timeout=1).kind))
    thread.start()
    thread.join()
    assert kinds == ["timeout"]


def script(body):
    text = f"import ctypes, kernspec, numpy, signal, time\ndef kernel(x):\n    print(flush=True)\n    {body}\n"
    # A shell's background job inherits an ignored SIGINT.
    text += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    text += "kernspec.check(kernel, 'x', numpy.ones(3, 'f'), timeout=1 if __debug__ else 600)"
    return [sys.executable, "-c", text]


def wait_for_end(pids):
    def is_alive(pid):
        return Path(f"/proc/{pid}").exists() and ") Z " not in Path(f"/proc/{pid}/stat").read_text()

    deadline = time.monotonic() + 30
    while any(map(is_alive, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_check_leaves_no_process(sent):
    python, *rest = script("time.sleep(1000)")
    with subprocess.Popen([python, "-O", *rest], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        engines = children(process.pid)
        process.send_signal(sent)
        try:
            assert engines and process.wait(60) == -sent
        finally:
            process.kill()
        assert (b"KeyboardInterrupt" in process.stderr.read()) == (sent == signal.SIGINT)
    wait_for_end(engines)


def test_a_hang_in_native_code_ends_the_process_with_its_line():
    hang = "lock = ctypes.create_string_buffer(64); [ctypes.PyDLL(None).pthread_mutex_lock(lock) for _ in 'ab']"
    with subprocess.Popen(script(hang), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        engines = children(process.pid)
        assert process.wait() == 1 and b"line 4 in kernel" in process.stderr.read()
    wait_for_end(engines)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shapes": ["rows"]}, "name each axis"),
        ({"shapes": "rows cols"}, "for each of the 1 tensors"),
        ({"shapes": ["n n"]}, "axis 1 of `x` has 40 elements"),
        ({"dims": {"columns": 3}}, "names `columns`"),
        ({"dims": {"x_1": {"min": 9, "max": 15, "multiple_of": 8}}}, "allows no size"),
        ({"ranges": [3]}, "give `\\(low, high\\)`"),
        ({"ranges": [(2, 1)]}, "no f32 lies from 2 to 1"),
        ({"clobbers": ["z"]}, "no tensor is called `z`"),
        ({"tolerance": {"rtol": 1}}, "unknown key `rtol`"),
        ({"backend": "tpu"}, "unknown backend"),
        ({"backend": "cuda-sim"}, "nothing ran"),
        ({"case": "x_0=9,normal"}, "nothing ran"),
        ({"backward": True}, "needs a float tensor of PyTorch's"),
        ({"timeout": 0}, "seconds above 0"),
    ],
)
def test_a_bad_option_is_an_error_and_no_failure(options, words):
    with pytest.raises(Error, match=words):
        check(softmax, "softmax(x)", X, **options)


def test_a_report_is_written_as_a_spec_that_the_command_line_passes(kernspec, tmp_path, monkeypatch):
    report = check(scale, "x * factor", X.T, 0.5)
    report.write_spec(path := tmp_path / "my spécs" / "scale.toml")
    monkeypatch.setenv("KERNSPEC_PYTHON", sys.executable)
    assert "scale::f32::cpu  ok" in kernspec("test", path, cwd=tmp_path)
    with pytest.raises(Error, match="exists already"):
        report.write_spec(path)


def test_a_recording_keeps_the_largest_and_the_smallest_calls_as_they_were(kernspec, tmp_path):
    original = np.cumsum
    with package.record("numpy.cumsum", keep=2) as calls:
        for rows in (2, 4, 2, 1, 3):
            np.cumsum(x := X[:rows].copy(), axis=1)
            x[:] = 0
    assert np.cumsum is original and calls.seen == 5
    assert [call.args[0].tolist() for call in calls] == [X.tolist(), X[:1].tolist()]
    check(np.cumsum, "cumsum(a, axis)", calls, depth="quick")
    assert failure_of(lambda a, axis: np.cumsum(a, 0), "cumsum(a, axis)", calls).case.startswith("call=1,")

    spec = 'only_examples = true\ndims = { n = 1, m = 1 }\ninputs.a.shape = ["n", "m"]\noutputs.y = "-a"\n'
    (tmp_path / "k.py").write_text("def k(a): return -a")
    (tmp_path / "k.toml").write_text(f'{spec}kernel = [{{ source = "k.py" }}]\n{calls.save(tmp_path / "v1.2")}')
    assert "ok (2 cases" in kernspec("test", "k.toml", cwd=tmp_path)
