"""The named formulas of a trace, and which of them each tensor holds as it is viewed and overwritten."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from .text import Formula, Untranslatable, call, render
from .values import Operand, Provenance, Tied, overwritten, positions

NARROW = {torch.float16: "f16", torch.bfloat16: "bf16"}


@dataclass
class Held:
    """A tensor's present value."""

    tensor: torch.Tensor
    # `None` for a result that formulas cannot compute, which is an error only if it is used.
    name: str | None
    provenance: Provenance = field(default_factory=Provenance)
    # The reference rounds it to the tensor's 16-bit dtype, so a kernel may too. The formula does not.
    may_round: bool = False
    tied: Tied | None = None
    # For a view: the tensor that owns the memory, and the view's formula given the owner's.
    owner: Held | None = None
    view: Callable[[str], str] = str
    # How many writes to the memory `name` includes.
    version: int = 0


class Program:
    def __init__(self, taken: Iterable[str]) -> None:
        self.lets: dict[str, str] = {}
        self.taken, self.counts = set(taken), dict[str, int]()

    def new_name(self, stem: str) -> str:
        stem = stem.strip("_")
        while True:
            self.counts[stem] = self.counts.get(stem, 0) + 1
            if (name := f"{stem}_{self.counts[stem]}") not in self.taken:
                self.taken.add(name)
                return name

    def let(self, stem: str, value: Any) -> str:
        if (text := render(value)) in self.taken:
            return text
        self.lets[name := self.new_name(stem)] = text
        return name

    def operand(self, held: Held, rounds: bool) -> Operand:
        """With `rounds`, it has the allowance for any rounding that is pending."""
        if held.owner and held.version != held.owner.version:
            held.name, held.version = self.let("view", Formula(held.view(str(held.owner.name)))), held.owner.version
            held.provenance, held.may_round, held.tied = held.owner.provenance, held.owner.may_round, None
        if held.name is None:
            raise Untranslatable("it uses a result that formulas lack, such as the indices of a pool")
        dtype = held.tensor.dtype
        text = call("may_round", Formula(held.name), NARROW[dtype]) if rounds and held.may_round else held.name
        return Operand(text, held.tensor.shape, dtype, held.provenance)

    def write(self, target: Held, value: Held) -> None:
        owner, new = target.owner or target, self.operand(value, rounds=False)
        if owner.tensor.dtype != target.tensor.dtype:
            raise Untranslatable("it writes through a view that has another dtype")
        if owner is target:
            owner.name, owner.provenance, owner.may_round = value.name, value.provenance, value.may_round
        else:
            places = Formula(self.let("places", Formula(target.view(positions(owner.tensor.shape)))))
            spread = replace(new, text=call("broadcast_to", new, target.tensor.shape))
            owner.name = self.let(
                "updated", overwritten(self.operand(owner, False), places, target.tensor.shape, spread)
            )
            owner.provenance = Provenance(is_given=owner.provenance.is_given or value.provenance.is_given)
            owner.may_round |= value.may_round
        owner.version, owner.tied = owner.version + 1, None
