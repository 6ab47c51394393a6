"""Traces the reference of a check, and works out which sizes it leaves free."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import sympy
import torch

from .._dims import Dims, entry_for, meeting
from .._dtypes import DTYPES, name_of
from .._errors import Error
from .._operation import IndexedAxis, Operation, Output, result_names
from .._problem import Problem
from .._tensors import fresh_name, named_tensors
from .run import run
from .text import named, of_size, render
from .tracer import Tracer
from .values import Operand, Tied

# Of a dim's largest sizes.
MOST_TRIED = 257


def holds_for_another(guard: Any, traced: Mapping[Any, Any], symbol: Any, sizes: Sequence[int]) -> bool:
    for size in sizes[-MOST_TRIED:]:
        with suppress(ZeroDivisionError):
            if size != traced[symbol] and guard.xreplace({**traced, symbol: sympy.Integer(size)}) == sympy.true:
                return True
    return False


class Sizes:
    """The dims of a finished trace. Those that must be equal have the name of the first."""

    def __init__(self, tracer: Tracer, dims: Dims, symbols: Mapping[str, Any], fixed: Mapping[str, int]) -> None:
        self.env, self.dims, self.fixed = tracer.guards.env, dims, dict(fixed)
        self.guards = [self.env.replace(guard) for guard in tracer.guards.kept]
        self.values = {name: self.env.replace(symbol) for name, symbol in symbols.items()}
        traced = {value: sympy.Integer(dims.to_trace(it)) for it, value in self.values.items() if value.is_Symbol}
        # Where no dim can change alone, an equation in several has too few solutions to search for.
        for guard in self.guards:
            if isinstance(guard, sympy.Eq) and len(guard.free_symbols) > 1 and 0 not in guard.args:
                self.fixed.update(
                    (it, dims.examples[it])
                    for it, value in self.values.items()
                    if value in guard.free_symbols and not holds_for_another(guard, traced, value, dims.sizes[it])
                )
        self.free: dict[Any, list[str]] = {}
        for name in sorted(self.values, key=lambda name: name not in dims.declared):
            if self.values[name].is_Symbol:
                self.free.setdefault(self.values[name], []).append(name)
        self.names = {symbol.name: names[0] for symbol, names in self.free.items()}
        self.names.update({symbol.name: self.text(self.values[name], False) for name, symbol in symbols.items()})

    def text(self, expr: Any, is_whole: bool = True) -> str:
        return named(of_size(expr), self.names) if is_whole else named(f"({of_size(expr)})", self.names)

    def axis(self, axis: Any) -> Any:
        if axis in self.values:
            return int(self.values[axis]) if self.values[axis].is_Integer else self.text(self.values[axis])
        return self.fixed.get(axis, axis)

    def tables(self) -> tuple[dict[str, Any], list[str]]:
        """`[dims]` and `require`."""
        guards = [guard for guard in dict.fromkeys(self.guards) if guard.free_symbols]
        for name, value in self.values.items():
            if name in self.dims.declared and not value.is_Atom:
                sizes = self.dims.sizes[name]
                guards += [
                    value >= sizes[0],
                    value <= sizes[-1],
                    sympy.Eq(sympy.Mod(value, getattr(sizes, "step", 1)), 0),
                ]
        entries, require = {}, [self.text(guard) for guard in guards if len(guard.free_symbols) > 1]
        for symbol, (name, *others) in self.free.items():
            conditions = [self.text(guard) for guard in guards if guard.free_symbols == {symbol}]
            allowed = [self.fixed[name]] if name in self.fixed else self.dims.sizes[name]
            for other in self.dims.declared.intersection(others):
                allowed = [size for size in allowed if size in self.dims.sizes[other]]
            if not (sizes := meeting(name, allowed, conditions)):
                raise Error(
                    f"no size of `{name}` suits both `dims` and the reference, which needs {' and '.join(conditions)}"
                )
            entries[name], is_exact = entry_for(name, sizes)
            require += (
                []
                if is_exact
                else [*conditions, *([f"{name} % {allowed.step} == 0"] if isinstance(allowed, range) else [])]
            )
        return entries, require


def predicate(name: str, tied: Tied) -> str:
    picks, ordered = (
        f"take_along_axis({tied.source}, {name}, {tied.axis}) == {tied.values}",
        f"sort({name}, {tied.axis})",
    )
    return f"({picks}) & ({name} >= 0) & (({ordered} != roll({ordered}, 1, {tied.axis})) | (numel({name}) == numel(sum({name}, {tied.axis}))))"


def used_lets(lets: Mapping[str, str], formulas: list[str]) -> dict[str, str]:
    used = {word for formula in formulas for word in re.findall(r"\w+", formula)}
    for name in reversed(list(lets)):
        used.update(re.findall(r"\w+", lets[name]) if name in used else ())
    return {name: formula for name, formula in lets.items() if name in used}


def trace(problem: Problem, dims: Dims, pinned: Mapping[str, int]) -> Operation:
    """The `pinned` dims have one size, which need not be the example's."""
    tracer = Tracer([*problem.names, *dims.examples])
    sizes = {
        name: pinned[name] if name in pinned else tracer.guards.new_size(name, dims.to_trace(name))
        for name in dims.examples
    }
    symbols = {name: size.node.expr for name, size in sizes.items() if isinstance(size, torch.SymInt)}
    with torch.inference_mode():
        shapes = {it.name: [sizes.get(axis, axis) for axis in dims.axes[it.name]] for it in problem.arguments}
        inputs = [
            tracer.declare(it.name, shapes[it.name], getattr(torch, DTYPES[it.dtype])) for it in problem.arguments
        ]
        for each in problem.state:
            tracer.declare(each.name, each.example.shape, each.example.dtype, each.example)
    uses = {it.name: held.provenance.uses for it, held in zip(problem.arguments, inputs)}
    returned = run(tracer, problem.reference, *problem.with_tensors([held.tensor for held in inputs]), problem.backward)

    with torch.inference_mode():
        results = [tracer.output(tensor) for _, tensor in named_tensors("", returned)]
        updated = {it.name: tracer.output(held.tensor) for it, held in zip(problem.arguments, inputs) if held.version}
    if not results and not updated:
        raise Error("the reference returns no tensor, and changes none")
    solved = Sizes(tracer, dims, symbols, {name: size for name, size in sizes.items() if isinstance(size, int)})

    def output(name: str, result: Operand, tied: Tied | None, replaces: str | None = None) -> Output:
        shape = [named(render(size), solved.names) for size in result.shape]
        return Output(
            name,
            result.text,
            name_of(result.dtype),
            shape,
            named(predicate(name, tied), solved.names) if tied else None,
            replaces,
        )

    taken = tracer.program.taken
    outputs = [output(name, *result) for name, result in zip(result_names(len(results), taken), results)]
    outputs += [
        output(fresh_name(f"{name}_updated", taken), result, None, name) for name, (result, _) in updated.items()
    ]
    lets = {name: named(text, solved.names) for name, text in tracer.program.lets.items()}
    entries, require = solved.tables()
    unrolled = [
        name for name, symbol in symbols.items() if symbol in tracer.guards.unrolled and solved.values[name].is_Integer
    ]
    return Operation(
        dims=entries,
        example_dims={name: dims.examples[name] for name in entries},
        shapes={name: [solved.axis(axis) for axis in axes] for name, axes in dims.axes.items()},
        outputs=outputs,
        require=require,
        lets=used_lets(lets, [f"{it.formula} {it.check}" for it in outputs]),
        constants=tracer.constants,
        indexed={
            name: [
                IndexedAxis(
                    named(render(it.length), solved.names), it.ignored, it.distinct_along and list(it.distinct_along)
                )
                for it in each
            ]
            for name, each in uses.items()
            if each
        },
        unrolled=[
            [name, *(it for it in symbols if it != name and solved.values[it] == solved.values[name])]
            for name in unrolled
        ],
    )
