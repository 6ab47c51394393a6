"""Chooses where a check runs."""

from __future__ import annotations

import sys
from importlib.util import find_spec

from ._errors import Failure
from ._patches import Patches
from ._problem import Problem
from ._watchdog import Overdue, Watchdog


def launches_kernels(problem: Problem, timeout: float) -> bool:
    """Calls the kernel on the virtual GPU, as far as its first launch."""
    from ._engine import timed_out
    from ._gpu.device import LaunchAttempted, VirtualGpu

    gpu = VirtualGpu(only_detects=True)
    tensors = [it.example.detach().clone() for it in problem.inputs]
    try:
        with Patches() as patches:
            watchdog = patches.enter_context(Watchdog(timeout))
            gpu.install(patches)
            watchdog.start()
            with gpu.running():
                seeds = [
                    sys.modules["torch"].zeros_like(it) for it in problem.forward(tensors) if it.is_floating_point()
                ]
                if problem.backward:
                    problem.call(*tensors, *seeds)
    except LaunchAttempted:
        return True
    except Overdue as error:
        raise Failure(
            f"{problem.title} failed: timeout\n  {timed_out(error, timeout)}", "timeout", "example.1"
        ) from None
    except (Exception, SystemExit):  # noqa: BLE001 - the trial reports it
        # Its path for the CPU must not pass in place of a broken one for the GPU.
        return gpu.tensors.was_asked_for_cuda and not gpu.tensors.was_read_by_host
    return False


def choose(problem: Problem, selected: list[str], timeout: float) -> str:
    """`selected` are the backends of the whole test run, which can only say which GPU is meant."""
    if not problem.is_torch:
        return "cpu"
    torch, device = sys.modules["torch"], problem.arguments[0].example.device
    if device.type == "cuda":
        return f"cuda:{device.index}" if device.index else "cuda"
    may_launch = (
        find_spec("triton") or "kernspec._gpu.extensions" in sys.modules or "torch.utils.cpp_extension" in sys.modules
    )
    if not (may_launch and launches_kernels(problem, timeout)):
        return "cpu"
    usual = "cuda" if torch.cuda.is_available() else "cuda-sim"
    return next((name for name in selected if name.partition(":")[0] in ("cuda", "cuda-sim")), usual)
