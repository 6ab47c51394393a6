"""Sees each operator that the reference calls, and has a rule translate it or PyTorch decompose it.

In inference mode an operator such as `layer_norm` arrives whole, before PyTorch has expanded it. That needs no exported
graph, so a trace takes a tenth of a second, and an error has the user's line on the stack.
"""

from __future__ import annotations

import os
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import torch
from torch._decomp import decomposition_table
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .._dtypes import name_of
from .._errors import Error
from . import elementwise, indexing, layers, reductions, structure  # noqa: F401 - they register the rules
from .guards import Guards, Origin, example_of, require
from .program import NARROW, Held, Program
from .text import Untranslatable, call, render
from .values import RULES, Operand, Provenance, Rule, Tied, is_float

# A larger constant is an input with fixed values.
MOST_INLINE = 16
READS_DATA = ("item", "_local_scalar_dense", "is_nonzero", "equal", "allclose")
METADATA = ("size", "stride", "dim", "numel", "storage_offset")
CHANGES_SHAPE = ("unsqueeze_", "squeeze_", "transpose_", "t_")
CONVERSIONS = ("to", "_to_copy", "type_as", "copy")
LIBRARY_FOLDERS = (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))


def users_line(frames: Iterable[traceback.FrameSummary]) -> str:
    def is_users(path: str) -> bool:
        is_standard = path.startswith(sysconfig.get_path("stdlib")) and "site-packages" not in path
        return not (is_standard or path.startswith(LIBRARY_FOLDERS))

    own = [frame for frame in frames if is_users(frame.filename)]
    return f"\n  at {own[-1].filename}:{own[-1].lineno}: {own[-1].line}" if own else ""


def storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class Tracer(TorchDispatchMode):
    def __init__(self, taken: Iterable[str], most_inline: int = MOST_INLINE) -> None:
        super().__init__()
        self.guards, self.program, self.most_inline = Guards(), Program(taken), most_inline
        self.fake_mode = FakeTensorMode(shape_env=self.guards.env, allow_non_fake_inputs=True, static_shapes=True)
        # By the tensor's id. Each keeps its tensor alive.
        self.held: dict[int, Held] = {}
        self.real: dict[int, torch.Tensor] = {}
        self.constants: dict[str, torch.Tensor] = {}
        self.decomposing: list[Any] = []
        self.error: Error | None = None

    def declare(self, name: str, shape: Sequence[Any], dtype: torch.dtype, real: torch.Tensor | None = None) -> Held:
        """A new input. The reference may reach it as the `real` tensor, as a module does its parameters."""
        with self.fake_mode:
            tensor = torch.empty(shape, dtype=dtype)
        held = self.held[id(tensor)] = Held(tensor, name, Provenance([], is_given=not is_float(dtype)))
        if real is not None:
            self.held[id(real)], self.real[id(real)] = held, real
        return held

    def find(self, tensor: torch.Tensor) -> Held:
        if id(tensor) in self.held:
            return self.held[id(tensor)]
        if isinstance(tensor, FakeTensor):
            # `x.data` makes a tensor with no operator.
            alike = (it for it in self.held.values() if storage_of(it.tensor) == storage_of(tensor))
            for known in alike:
                if str((known.tensor.shape, known.tensor.stride())) == str((tensor.shape, tensor.stride())):
                    name = self.program.let("data", structure.detach(tensor, self.program.operand(known, False)))
                    made = replace(known, tensor=tensor, name=name, owner=known.owner or known)
                    return self.held.setdefault(id(tensor), made)
            raise Untranslatable("it uses a tensor that an earlier trace left in a cache: clear that cache")
        return self.constant(tensor)

    def constant(self, tensor: torch.Tensor) -> Held:
        with unset_fake_temporarily():
            values = tensor.detach().cpu()
            is_index = not is_float(values.dtype) and values.numel() > 0
            limit = max(int(values.max()) + 1, -int(values.min() * 1)) if is_index else None
            listed = values.tolist() if 0 < values.numel() <= self.most_inline else None
        if listed is None:
            self.constants[name := self.program.new_name("constant")] = values
        else:
            name = self.program.let("constant", listed)
        held = self.declare(name, tensor.shape, tensor.dtype, tensor)
        held.provenance = Provenance(limit=limit, is_given=is_index)
        return held

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            with self.guards.arising_in(Origin.CODE):
                return self.translate(func, args, dict(kwargs or {}))
        except Untranslatable as lack:
            outer = f", in `{self.decomposing[0]}`" if self.decomposing else ""
            # The reference may catch the exception, and go another way than it would with real tensors.
            self.error = Error(
                f"the reference's `{func}`{outer} cannot be translated: {lack}{users_line(traceback.extract_stack())}"
            )
            raise self.error from None

    def translate(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, packet = func.overloadpacket.__name__, func.overloadpacket
        if (
            func.namespace == "prim"
            or name in METADATA
            or name.startswith(("sym_", "is_", "_has_"))
            and name not in READS_DATA
        ):
            with self.guards.arising_in(Origin.INFERENCE):
                return func(*args, **kwargs)
        if name in READS_DATA:
            return self.read_constant(func, args, kwargs)
        args, kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), (args, kwargs))
        if name in CHANGES_SHAPE:
            return self.reshape_in_place(func, getattr(torch.ops.aten, name[:-1]), args)
        if name.startswith("__i") and func._schema.is_mutable:
            return self.in_place(getattr(torch.ops.aten, name.replace("__i", "__")), args[0], args, kwargs)
        if name.endswith("_") and not name.endswith("__") and hasattr(torch.ops.aten, name[:-1]):
            return self.in_place(getattr(torch.ops.aten, name[:-1]), args[0], args, kwargs)
        if "out" in kwargs:
            target = kwargs.pop("out")
            return self.in_place(packet, target, args, kwargs)
        found = (
            self.by_rule(RULES[name], name, func, args, kwargs)
            if name in RULES and func.namespace == "aten"
            else NotImplemented
        )
        return self.decompose(func, args, kwargs) if found is NotImplemented else found

    def read_constant(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        def value_of(tensor: torch.Tensor) -> torch.Tensor:
            held = self.find(tensor)
            known = tensor.constant if isinstance(tensor, FakeTensor) else tensor
            known = next((real for at, real in self.real.items() if self.held[at] is held), known)
            if known is None or held.provenance.uses is not None or held.version:
                raise Untranslatable(
                    "it reads a tensor's values in Python, as a branch or `.item()` does: use `torch.where`"
                )
            return known

        args = tree_map_only(torch.Tensor, value_of, args)
        with unset_fake_temporarily():
            return func(*args, **kwargs)

    def reshape_in_place(self, func: Any, functional: Any, args: Any) -> torch.Tensor:
        target, held = args[0], self.find(args[0])
        if target is not held.tensor or held.provenance.uses is not None and held.owner is None:
            raise Untranslatable(f"it changes an input's shape: use `{functional.__name__}`")
        with self:
            view = self.find(functional(*args))
        with self.guards.arising_in(Origin.INFERENCE):
            held.tensor = torch.ops.aten.alias(target)
            func(*args)
        self.held[id(held.tensor)], self.held[id(target)] = held, replace(view, tensor=target)
        return cast(torch.Tensor, target)  # type: ignore[redundant-cast]

    def in_place(self, functional: Any, target: torch.Tensor, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
        with self:
            value = functional(*args, **kwargs)
        held, name = self.find(target), functional.__name__
        if name in ("resize", "as_strided"):
            raise Untranslatable("it changes a tensor's memory in place: make a new tensor")
        if name == "detach":
            held.name = self.find(value).name
        elif self.find(value) is not held:
            with self:
                value = value.to(target.dtype)
            self.program.write(held, self.find(value))
        return target

    def decompose(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        expansions = [func.decompose, decomposition_table.get(func), getattr(func, "impl_aten", None)]
        if func not in self.decomposing:
            self.decomposing.append(func)
            try:
                with self.guards.arising_in(Origin.DECOMPOSITION), self:
                    for expand in filter(None, expansions):
                        if (result := expand(*args, **kwargs)) is not NotImplemented:
                            return result
            finally:
                self.decomposing.pop()
        if any(torch.Tag.nondeterministic_seeded in getattr(it, "tags", ()) for it in [func, *self.decomposing[-1:]]):
            raise Untranslatable("its result is random: pass the random values as an argument")
        raise Untranslatable("formulas have no such operator: write it with others, or give a formula as the reference")

    def by_rule(self, rule: Rule, name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        sources = [self.find(leaf) for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        fakes = tree_map_only(torch.Tensor, lambda tensor: self.find(tensor).tensor, (args, kwargs))
        try:
            # The number of its results may fix a size.
            with self.guards.arising_in(Origin.DECOMPOSITION if name == "unbind" else Origin.INFERENCE):
                result = func(*fakes[0], **fakes[1])
                results = list(result) if isinstance(result, (list, tuple)) else [result]
        except torch._subclasses.fake_tensor.DynamicOutputShapeException:
            raise Untranslatable("its shape depends on data: use `torch.where`") from None
        if any(isinstance(size, torch.SymInt) and not size.node.has_hint() for each in results for size in each.shape):
            raise Untranslatable("its shape depends on data: use `torch.where`")
        moves = rule.moves and all(it.tensor.dtype == results[0].dtype for it in sources if is_float(it.tensor.dtype))
        moves |= name in CONVERSIONS and sources[-1 if name == "copy" else 0].tensor.dtype == results[0].dtype
        operands, keywords = tree_map_only(
            torch.Tensor, lambda it: self.program.operand(self.find(it), not moves), (args, kwargs)
        )

        def texts_for(*operands: Any) -> Any:
            texts = rule.translate(result, *operands, **keywords)
            return texts if texts is NotImplemented or isinstance(result, (list, tuple)) else [texts]

        texts = texts_for(*operands)
        if texts is NotImplemented:
            return NotImplemented
        for position, (tensor, text) in enumerate(zip(results, texts)):
            if sources and tensor is sources[0].tensor and name != "detach":
                continue
            for size in tensor.shape:
                require(isinstance(size, int) or example_of(size) < 1 or size >= 1)
            held = self.held[id(tensor)] = self.result(name, tensor, text, sources, moves, args)
            if sources and storage_of(tensor) == storage_of(sources[0].tensor):

                def again(owner: str, at: int = position, outer: Callable[[str], str] = sources[0].view) -> str:
                    return render(texts_for(replace(operands[0], text=outer(owner)), *operands[1:])[at])

                held.owner, held.view = sources[0].owner or sources[0], again
                held.version = held.owner.version
        return result

    def result(self, name: str, tensor: torch.Tensor, text: Any, sources: list[Held], moves: bool, args: Any) -> Held:
        tied, dtype = text if isinstance(text, Tied) else None, tensor.dtype
        text = tied.text if tied else text
        if text is None:
            return Held(tensor, None)
        # Formulas compute integers in 64 bits, and count booleans as numbers.
        if not (moves or is_float(dtype) or dtype == torch.int64 or name in CONVERSIONS):
            text = call(name_of(dtype), text)
        if dtype.is_floating_point and not any(is_float(source.tensor.dtype) for source in sources) and sources:
            text = call("f64", text)
        if not torch.is_grad_enabled() and is_float(dtype) and not self.decomposing:
            text = call("detach", text)
        provenance = Provenance(is_given=not is_float(dtype) and any(it.provenance.is_given for it in sources))
        if len(sources) == 1 and (moves or name in CONVERSIONS and not is_float(dtype)) and name not in ("neg", "pad"):
            provenance = sources[0].provenance
        elif name == "arange" and (len(args) < 3 or args[2] > 0):
            provenance = Provenance(limit=args[min(len(args) - 1, 1)])
        may_round = dtype in NARROW and (not moves or any(source.may_round for source in sources))
        return Held(tensor, self.program.let(name, text), provenance, may_round, tied)

    def output(self, tensor: torch.Tensor) -> tuple[Operand, Tied | None]:
        """Its store is the last rounding."""
        try:
            held = self.find(tensor)
            return self.program.operand(held, rounds=False), held.tied
        except Untranslatable as lack:
            raise Error(f"the reference's result cannot be translated: {lack}") from None
