"""`check`: judges a kernel against a reference, on the arguments of a real call and on many others like them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from . import _backend, _watchdog
from ._defaults import plugin, setting
from ._dims import Dims
from ._engine import Run, run_engine
from ._errors import Error, Failure
from ._operation import Operation, of_formulas
from ._problem import Problem
from ._record import Call, Recording
from ._report import Report
from ._spec import Options, spec_of


def check(
    kernel: Callable[..., Any],
    reference: Callable[..., Any] | str | Sequence[str],
    *examples: Any,
    kwargs: Mapping[str, Any] | None = None,
    shapes: Sequence[str | None] | Mapping[str, str] | None = None,
    dims: Mapping[str, int | Sequence[int] | Mapping[str, int]] | None = None,
    ranges: Sequence[tuple[float, float] | None] | Mapping[str, tuple[float, float]] | None = None,
    allow: Sequence[Sequence[str] | None] | Mapping[str, Sequence[str]] | None = None,
    layouts: Sequence[Sequence[str] | None] | Mapping[str, Sequence[str]] | None = None,
    tolerance: Mapping[str, Any] | None = None,
    clobbers: Sequence[str] = (),
    backward: bool = False,
    deterministic: bool = False,
    fast_math: bool = False,
    backend: str | None = None,
    seed: int | None = None,
    depth: str | None = None,
    case: str | None = None,
    timeout: float | None = None,
) -> Report:
    """Returns the report if `kernel` is right. Raises `Failure` if it is wrong, and `Error` if it cannot be judged.

    `reference` is a PyTorch function or module, or a formula. `examples` and `kwargs` are the arguments of one real call,
    or `examples` is a `Recording`. They give the dtypes, the layouts and the greatest sizes. The manual's page on Python
    describes the rest.
    """
    __tracebackhide__ = True
    if os.name != "posix":
        raise Error("`kernspec.check` runs on Linux and macOS: on Windows, give the kernel a spec, or use WSL")
    calls = [Call(examples, kwargs or {})]
    if len(examples) == 1 and isinstance(examples[0], (Call, Recording)):
        calls = [examples[0]] if isinstance(examples[0], Call) else list(examples[0])
    if not calls:
        raise Error("the recording has no call: run the model inside its `with` block")
    number, replayed = plugin().next_check() if plugin() else (0, None)
    _watchdog.last_words_descriptor = plugin().error_descriptor if plugin() else 2
    options = Options(
        ranges,
        allow,
        layouts,
        tolerance,
        [clobbers] if isinstance(clobbers, str) else clobbers,
        deterministic,
        fast_math,
    )
    seconds = float(setting("timeout", "60")) if timeout is None else timeout
    if not 0 < seconds < 1e6:
        raise Error(f"`timeout` is {seconds}: give a number of seconds above 0")
    run = Run(
        "",
        int(setting("seed", "0")) if seed is None else seed,
        depth or setting("depth", "standard"),
        case or replayed,
        seconds,
    )

    reports: list[Report] = []
    gpu = sys.modules.get("kernspec._gpu.device")
    with gpu.without_virtual_gpu() if gpu else nullcontext():
        for position, call in enumerate(calls, 1):
            prefix = f"call={position}," if len(calls) > 1 else ""
            if run.case and not run.case.startswith(prefix):
                continue
            problem = Problem(kernel, reference, call.args, call.kwargs, backward)
            for pinned, operation in operations(problem, Dims(problem, shapes, dims), run.case):
                run.backend = run.backend or backend or _backend.choose(problem, setting("backend").split(","), seconds)
                start = prefix + "".join(f"{name}={size}," for name, size in pinned.items())
                own = replace(run, case=run.case and run.case.removeprefix(start))
                own.depth = "quick" if reports else run.depth
                try:
                    reports.append(judged(problem, operation, options, own, start, not pinned, number))
                except (Failure, Error) as outcome:
                    raise outcome.with_traceback(None) from None
    if not reports:
        raise Error(f"the case `{run.case}` is none of this check's: copy it from the last line of the failure")
    reports[0]._trial["cases"] = sum(report.cases for report in reports)
    return reports[0]


def operations(problem: Problem, dims: Dims, case: str | None) -> Iterator[tuple[dict[str, int], Operation]]:
    """The reference at the example's sizes. If it loops over a dim, also at a few other sizes of that one."""
    if problem.formulas:
        yield {}, of_formulas(problem, dims)
        return
    from ._trace.operation import trace

    usual = trace(problem, dims, {})
    # A loop's counter may index other tensors too. Those could be longer, but no caller means that.
    indexed = {
        group[0]: [name for name, sizes in usual.dims.items() if sizes == dims.examples[group[0]] != 1]
        for group in usual.unrolled
    }
    unrolled = {name for group in usual.unrolled for name in [*group, *indexed[group[0]]]}
    if pinned := {name: size for name, size in dims.pinned_in(case).items() if name in unrolled}:
        yield pinned, trace(problem, dims, pinned)
        return
    yield {}, usual

    def traced(names: Sequence[str], size: int) -> Operation | None:
        try:
            return trace(problem, dims, dict.fromkeys(names, size))
        except Error:
            return None

    for group in () if case else usual.unrolled:
        sizes, example = dims.sizes[group[0]], dims.examples[group[0]]
        below = [size for size in sizes[:2] if size < example] + [size for size in sizes if size < example][-1:]
        # A size of 1 broadcasts, so it comes last: it is no sign that a dim is free.
        others = sorted({*below, sizes[-1]} - {example}, reverse=True)
        if group[0] in unrolled and others and (others[0] > 1 or group[0] in dims.declared):
            choices = [[*own, *indexed[group[0]]] for own in (group[:1], group)] + [group[:1], group]
            names = next((list(names) for names in dict.fromkeys(map(tuple, choices)) if traced(names, others[0])), [])
            unrolled -= set(names)
            for size in reversed(others if names else []):
                if operation := traced(names, size):
                    yield dict.fromkeys(names, size), operation


def judged(
    problem: Problem, operation: Operation, options: Options, run: Run, start: str, has_example: bool, number: int
) -> Report:
    """`start` goes before the id of a case, to tell it from those of the check's other runs."""
    spec = spec_of(problem, operation, options, has_example)
    whole = run_engine(problem.title, spec, problem.call, run)
    (trial,) = whole["trials"]
    report, failure = Report(trial, problem, spec), trial.get("failure")
    if not failure:
        return report
    message, _, replay = (
        failure["message"].rpartition("\nreplay: ")
        if "\nreplay: " in failure["message"]
        else (failure["message"], "", "")
    )
    if failure["kind"] == "oracle" or failure["kind"] == "vacuous" and trial.get("launches") != 0:
        is_too_large = failure["kind"] == "vacuous" and not trial["cases"]
        advice = "" if is_too_large else "\ngive `ranges` in which the reference is well behaved"
        raise Error(f"{trial['name']} cannot be judged: {message}{advice}")
    case = failure["case"] and start + failure["case"]
    if failure["kind"] == "accuracy" and problem.backward and not problem.has_graph:
        message += "\nno result has a `grad_fn`, so the gradients are zero: wrap the kernel in an `autograd.Function`"
    if failure.get("tolerance"):
        message += f"\nin a check, that is  tolerance={failure['tolerance']!r}"
    has_case = f'case="{failure["case"]}"' in replay
    if plugin():
        replay = plugin().replay(number, case if has_case else None, run.seed, run.depth)
    message += f"\nreplay: {replay.replace('case=' + chr(34), 'case=' + chr(34) + start)}" if replay else ""
    device = whole["devices"][trial["backend"]]
    heading = f"{trial['name']} failed: {failure['kind']}    on {device['name']}, {trial.get('runtime')}"
    raise Failure("\n  ".join([heading, *message.splitlines()]), failure["kind"], case, report)
