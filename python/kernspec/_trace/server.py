"""Traces a spec's `[functions]` for the engine. `engine/language/python/tracer.rs` is the other side."""

from __future__ import annotations

import faulthandler
import json
import os
import runpy
import sys
from functools import cache
from typing import Any

from .._dtypes import DTYPES
from .._errors import Error
from .._worker.faults import fault_of
from .._worker.user_files import UserFiles

TIME_LIMIT = 300
# A constant is written out in the formula, whose length has a limit.
MOST_CONSTANT_ELEMENTS = 512


@cache
def names_in(path: str) -> dict[str, Any]:
    sys.path.append(os.path.dirname(os.path.abspath(path)))
    return runpy.run_path(path)


def trace(request: dict[str, Any]) -> dict[str, Any]:
    import torch

    from .run import run
    from .text import named, of_size, render
    from .tracer import Tracer

    path, name = request["path"], request["function"]
    if not callable(function := names_in(path).get(name)):
        known = ", ".join(key for key, value in names_in(path).items() if callable(value)) or "none"
        raise Error(f"{path} has no function `{name}`; it has {known}")
    tracer, tensors, symbols, guards = Tracer((), MOST_CONSTANT_ELEMENTS), [], {}, []

    def argument(described: Any) -> Any:
        if isinstance(described, list):
            return [argument(item) for item in described]
        if not isinstance(described, dict):
            return described
        if number := described.get("number"):
            return float(number) if number.lstrip("-") in ("inf", "NaN") else json.loads(number)
        if described["dtype"] not in DTYPES:
            raise Error(f"PyTorch has no {described['dtype']}: cast the argument, as in `i8(x)`")
        tensor = tracer.program.new_name("argument")
        axes = [f"{tensor}_size{axis}" for axis in range(len(described["shape"]))]
        sizes = [tracer.guards.new_size(axis, length) for axis, length in zip(axes, described["shape"])]
        for axis, size in zip(axes, sizes):
            guards.append(f"{axis} == {size}" if isinstance(size, int) else f"{axis} >= 2")
            symbols.update({} if isinstance(size, int) else {size.node.expr.name: axis})
        tensors.append((tensor, axes))
        return tracer.declare(tensor, sizes, getattr(torch, DTYPES[described["dtype"]])).tensor

    def text_of(result: Any) -> Any:
        if isinstance(result, (tuple, list)):
            return [text_of(item) for item in result]
        if isinstance(result, dict):
            raise Error(f"`{name}` returns a dict: return a tuple, which a formula can index")
        return tracer.output(result)[0] if isinstance(result, torch.Tensor) else result

    given = [(keyword, argument(value)) for keyword, value in request["arguments"]]
    keywords = {keyword: value for keyword, value in given if keyword}
    result = render(text_of(run(tracer, function, [value for keyword, value in given if not keyword], keywords)))
    if tracer.constants:
        raise Error(
            f"`{name}` uses a tensor of its own with over {MOST_CONSTANT_ELEMENTS} elements: make it an argument"
        )
    # A needless guard costs only another trace.
    guards += [named(of_size(guard), symbols) for guard in tracer.guards.all()]
    lets = [(let, named(text, symbols)) for let, text in tracer.program.lets.items()]
    return {"tensors": tensors, "guards": guards, "lets": lets, "result": named(result, symbols)}


def serve() -> None:
    # The user's code may print.
    with open(os.dup(1), "w") as replies:
        os.dup2(2, 1)
        files = UserFiles()
        for line in sys.stdin.buffer:
            faulthandler.dump_traceback_later(TIME_LIMIT, exit=True)
            reply: dict[str, Any]
            try:
                reply = {"Ok": {**trace(json.loads(line)), "read": files.newly_used()}}
            except Exception as error:  # noqa: BLE001 - the user's file may raise anything
                reply = {"Err": str(error if isinstance(error, Error) else fault_of(error, "build"))}
            faulthandler.cancel_dump_traceback_later()
            print(json.dumps(reply), file=replies, flush=True)
