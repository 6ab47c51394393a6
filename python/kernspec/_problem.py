"""The arguments of `check`, with a name for each tensor, and the function through which the engine calls the kernel."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._dtypes import is_float, name_of
from ._errors import Error
from ._tensors import argument_names, fresh_name, is_module, is_torch, mapped, named_tensors


@dataclass
class Input:
    name: str
    example: Any
    # For a module's parameter or buffer, its name in the kernel's module.
    path: str | None = None
    is_buffer: bool = False
    has_gradient: bool = False

    @property
    def dtype(self) -> str:
        return name_of(self.example.dtype)


def state_of(module: Any) -> dict[str, Any]:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


@dataclass
class Problem:
    kernel: Callable[..., Any]
    reference: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    backward: bool
    # The tensors among the arguments, and the state that both modules have.
    arguments: list[Input] = field(default_factory=list)
    state: list[Input] = field(default_factory=list)
    # The numbers among the arguments, for a formula to use.
    numbers: dict[str, Any] = field(default_factory=dict)
    # Whether autograd has been able to differentiate any result of the kernel.
    has_graph: bool = False

    def __post_init__(self) -> None:
        if not callable(self.kernel) or not (callable(self.reference) or self.formulas):
            raise Error(
                "call it as `check(kernel, reference, x)`: a function, a function or a formula, and the arguments"
            )
        names = argument_names(self.kernel if self.formulas else self.reference, len(self.args))
        for name, value in [*zip(names, self.args), *self.kwargs.items()]:
            for inner, tensor in named_tensors(name, value):
                self.arguments.append(Input(fresh_name(inner, self.names), tensor))
            self.numbers.update({name: value} if isinstance(value, (int, float)) else {})
        if len({is_torch(it.example) for it in self.arguments}) != 1:
            raise Error("give the arguments of one real call, with tensors that are all PyTorch's or all NumPy's")
        if is_module(self.kernel) and is_module(self.reference):
            self.match_modules()
        if self.backward:
            self.choose_gradients()

    @property
    def formulas(self) -> list[str]:
        listed = self.reference if isinstance(self.reference, (list, tuple)) else [self.reference]
        return list(listed) if all(isinstance(item, str) for item in listed) else []

    @property
    def inputs(self) -> list[Input]:
        return self.arguments + self.state

    @property
    def names(self) -> list[str]:
        return [it.name for it in self.inputs]

    @property
    def is_torch(self) -> bool:
        return is_torch(self.arguments[0].example)

    @property
    def title(self) -> str:
        function: Any = getattr(self.kernel, "func", self.kernel)
        # The `apply` of an autograd function.
        owner = function.__self__ if isinstance(getattr(function, "__self__", None), type) else function
        return fresh_name(getattr(owner, "__name__", type(owner).__name__).strip("<>"), ())

    def match_modules(self) -> None:
        # `torch.compile` wraps a module.
        own = {path.replace("_orig_mod.", ""): (path, tensor) for path, tensor in state_of(self.kernel).items()}
        buffers = dict(self.reference.named_buffers())
        for path, tensor in state_of(self.reference).items():
            own_path, own_tensor = own.get(path.replace("_orig_mod.", ""), (None, None))
            if own_tensor is None and path in buffers:
                continue
            if own_tensor is None or own_tensor.shape != tensor.shape:
                known = ", ".join(f"`{name}` {list(it.shape)}" for name, (_, it) in own.items()) or "none"
                raise Error(
                    f"the reference has the parameter `{path}` {list(tensor.shape)}, and the kernel has {known}: name them "
                    "alike, or pass `kernel.forward` to test each with the values that it has"
                )
            self.state.append(Input(fresh_name(path, self.names), tensor, own_path, path in buffers))

    def choose_gradients(self) -> None:
        floats = [it for it in self.arguments if is_float(it.dtype)] if self.is_torch else []
        asked = [it for it in floats if it.example.requires_grad] or floats
        for each in asked + [it for it in self.state if it.example.requires_grad]:
            each.has_gradient = True
        if not any(it.has_gradient for it in self.inputs):
            raise Error("`backward=True` needs a float tensor of PyTorch's among the arguments or the parameters")

    def with_tensors(self, tensors: Sequence[Any]) -> tuple[Any, Any]:
        """The arguments, with these in place of their tensors."""
        remaining = iter(tensors)
        args, kwargs = mapped(lambda _: next(remaining), (tuple(self.args), dict(self.kwargs)))
        return args, kwargs

    def forward(self, tensors: Sequence[Any]) -> list[Any]:
        args, kwargs = self.with_tensors(tensors)
        if self.state:
            state = {it.path: tensor for it, tensor in zip(self.state, tensors[len(self.arguments) :])}
            returned = sys.modules["torch"].func.functional_call(self.kernel, state, args, kwargs)
        else:
            returned = self.kernel(*args, **kwargs)
        return [tensor for _, tensor in named_tensors("", returned)]

    def call(self, *tensors: Any) -> list[Any] | None:
        """Takes the `inputs`, and then the gradient of each float result. Returns the results, and then the gradients."""
        if not self.backward:
            return self.forward(tensors) or None
        torch, count = sys.modules["torch"], len(self.inputs)
        inputs = [tensor.detach().requires_grad_(it.has_gradient) for it, tensor in zip(self.inputs, tensors)]
        variables = [tensor for tensor in inputs if tensor.requires_grad]
        with torch.enable_grad():
            results = self.forward(inputs)
            floats = [result for result in results if result.is_floating_point() or result.is_complex()]
            pairs = [(result, seed) for result, seed in zip(floats, tensors[count:]) if result.requires_grad]
            self.has_graph |= bool(pairs)
            # The engine reports a wrong shape better than autograd does.
            fits = bool(pairs) and all(result.shape == seed.shape for result, seed in pairs)
            # A backward pass may overwrite the results that it has saved.
            results = [result.detach().clone() for result in results]
            found = (
                torch.autograd.grad([it[0] for it in pairs], variables, [it[1] for it in pairs], allow_unused=True)
                if fits
                else ()
            )
        found = found or [None] * len(variables)
        return results + [
            torch.zeros_like(x) if gradient is None else gradient for x, gradient in zip(variables, found)
        ]
