#!/usr/bin/env python3
"""Times `kernspec.check` on a small PyTorch kernel, beside `assert_close` on as many cases. It needs the wheel and PyTorch."""

import time
from typing import Any

import kernspec
import torch

ROUNDS = 5


def reference(x: Any, weight: Any) -> Any:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def kernel(x: Any, weight: Any) -> Any:
    return torch.nn.functional.rms_norm(x, x.shape[-1:], weight, 1e-6)


def timed_check() -> tuple[float, int]:
    start = time.perf_counter()
    report = kernspec.check(kernel, reference, torch.randn(8, 256), torch.randn(256))
    return time.perf_counter() - start, report.cases


def timed_peer(cases: int) -> float:
    start = time.perf_counter()
    for case in range(cases):
        x, weight = torch.randn(1 + case % 8, 1 + case % 256), torch.randn(1 + case % 256)
        torch.testing.assert_close(kernel(x, weight), reference(x.double(), weight.double()).float())
    return time.perf_counter() - start


def main() -> None:
    (first, _), *later = (timed_check() for _ in range(1 + ROUNDS))
    seconds, cases = sorted(later)[ROUNDS // 2]
    peer = sorted(timed_peer(cases) for _ in range(ROUNDS))[ROUNDS // 2]
    print(f"first check {first:.2f} s, second {later[0][0]:.2f} s, median of the later ones {seconds:.2f} s")
    print(f"assert_close on {cases} cases {peer:.2f} s, so a check takes {seconds / peer:.1f} times as long")


if __name__ == "__main__":
    main()
