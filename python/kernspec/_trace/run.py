"""Runs a reference under a tracer, and leaves it as it was."""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher

from .._errors import Error
from .._patches import Patches
from .guards import quietly
from .tracer import Tracer, users_line


def keep_state(module: torch.nn.Module, patches: Patches) -> None:
    """A module may store what it computes, and that has no elements here."""
    for each in module.modules():
        for table in (vars(each), each._buffers, each._parameters):
            patches.callback(table.update, dict(table))
            patches.callback(table.clear)


def refuse_custom_backward(function: Any, *_: Any, **__: Any) -> None:
    raise Error(
        f"the reference calls `{function.__name__}`, whose own `backward` is no part of a formula: "
        f"write it with plain operators, and `detach` for a straight-through gradient{users_line(traceback.extract_stack())}"
    )


def run(tracer: Tracer, reference: Callable[..., Any], args: Any, kwargs: Any, backward: bool = False) -> Any:
    with Patches() as patches:
        if isinstance(owner := getattr(reference, "__self__", reference), torch.nn.Module):
            keep_state(owner, patches)
        if backward:
            patches.set(torch.autograd.Function, "apply", classmethod(refuse_custom_backward))
        tracer.guards.watch(patches)
        patches.set(torch.backends.mha, "_is_fastpath_enabled", False)
        # Otherwise an LSTM becomes one operator of oneDNN's.
        patches.callback(torch._C._set_mkldnn_enabled, torch._C._get_mkldnn_enabled())
        torch._C._set_mkldnn_enabled(False)
        # This one takes the reduction for `size_average`, and so gives an unreduced loss no axis.
        if faulty := decomposition_table.pop(torch.ops.aten.nll_loss.default, None):
            patches.callback(decomposition_table.setdefault, torch.ops.aten.nll_loss.default, faulty)
        patches.enter_context(quietly())
        patches.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        if hasattr(torch.compiler, "set_stance"):
            patches.enter_context(torch.compiler.set_stance("force_eager"))
        patches.enter_context(torch.inference_mode())
        # Otherwise `no_grad` in the reference would not show.
        patches.enter_context(torch.enable_grad())
        # A view of a real parameter would otherwise be tracked.
        patches.enter_context(torch._C._AutoDispatchBelowADInplaceOrView())
        patches.enter_context(tracer.fake_mode)
        patches.enter_context(enable_python_dispatcher())
        patches.enter_context(tracer)
        try:
            result = reference(*args, **kwargs)
        except Error:
            raise
        except Exception as error:
            line = users_line(traceback.extract_tb(error.__traceback__))
            raise tracer.error or Error(
                f"the reference cannot be traced: {type(error).__name__}: {error}{line}"
            ) from error
    if tracer.error:
        raise tracer.error
    tracer.guards.sort_new()
    return result
