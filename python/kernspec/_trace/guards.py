"""Collects the conditions on sizes under which a trace holds.

PyTorch's own guards also choose among its kernels and memory formats, and assume that no size is 1. Those say nothing of
the result, and would keep the smallest sizes from being tested. So each guard is kept or dropped by where it arose.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from .._patches import Patches


class Origin(Enum):
    # The reference's own code, or a rule of ours.
    CODE = 0
    # PyTorch's expansion of an operator into others.
    DECOMPOSITION = 1
    # PyTorch's inference of a result's shape, for an operator that has a rule.
    INFERENCE = 2


def matters(guard: Any, origin: Origin) -> bool:
    if origin is Origin.INFERENCE:
        return all(isinstance(option, sympy.Eq) for option in sympy.Or.make_args(guard))
    return origin is Origin.CODE or not (isinstance(guard, sympy.Ne) and 1 in guard.args)


@contextmanager
def quietly() -> Iterator[None]:
    """PyTorch logs each symbol and guard, and a shape that does not fit as well as raising it."""
    with Patches() as patches:
        for name in ("torch.__trace", "torch._subclasses.fake_tensor", "torch.fx.experimental.recording"):
            patches.set(logging.getLogger(name), "disabled", True)
            patches.set(logging.getLogger(name), "handlers", [])
        yield


class Guards:
    def __init__(self) -> None:
        self.env = ShapeEnv(duck_shape=False)
        self.kept: dict[Any, None] = {}
        self.origin, self.sorted_count = Origin.CODE, 0
        # The sizes that code has read as numbers, as a loop does.
        self.unrolled: set[Any] = set()

    def new_size(self, name: str, example: int) -> Any:
        if example < 2:
            return example
        source = ConstantSource(name)
        with quietly():
            symbol = self.env.create_symbol(example, source, DimDynamic.DYNAMIC)
        return self.env.create_symintnode(symbol, hint=example, source=source)

    def sort_new(self) -> None:
        for guard in self.env.guards[self.sorted_count :]:
            self.kept.update((part, None) for part in sympy.And.make_args(guard.expr) if matters(part, self.origin))
            if isinstance(guard.expr, sympy.Eq) and self.origin is not Origin.INFERENCE:
                self.unrolled |= guard.expr.free_symbols
        self.sorted_count = len(self.env.guards)

    @contextmanager
    def arising_in(self, origin: Origin) -> Iterator[None]:
        self.sort_new()
        outer, self.origin = self.origin, origin
        try:
            yield
        finally:
            self.sort_new()
            self.origin = outer

    def watch(self, patches: Patches) -> None:
        """Sees each branch on a size, even one that PyTorch settles by its assumptions."""
        decide, expect, square_root = torch.SymBool.__bool__, SymNode.expect_true, math.sqrt

        def recording(condition: torch.SymBool) -> bool:
            holds, expr = bool(decide(condition)), condition.node.expr
            parts = sympy.And.make_args(expr if holds else sympy.Not(expr))
            self.kept.update((part, None) for part in parts if matters(part, self.origin))
            return holds

        def checking(node: SymNode, *where: Any) -> Any:
            self.kept.update(dict.fromkeys(sympy.And.make_args(node.expr)))
            return expect(node, *where)

        patches.set(torch.SymBool, "__bool__", recording)
        # `torch._check` states an operator's precondition.
        patches.set(SymNode, "expect_true", checking)
        # `math.sqrt(q.size(-1))` would fix the size.
        symbolic = (torch.SymInt, torch.SymFloat)
        patches.set(math, "sqrt", lambda x: torch.sym_sqrt(x) if isinstance(x, symbolic) else square_root(x))

    def all(self) -> list[Any]:
        """With those that do not matter."""
        return list({**self.kept, **{guard.expr: None for guard in self.env.guards}})


def example_of(size: Any) -> int:
    return int(size.node.hint) if isinstance(size, torch.SymInt) else int(size)


def require(condition: Any) -> None:
    """Keeps cases on the example's side of a condition."""
    bool(condition)
