"""Dropout, the loss and the optimisers."""

from collections.abc import Iterator

import numpy as np

from ..catalogue import Number
from .node import Case, Node, adapts, as_rows, need

# ONNX's Adam has no bias correction at step 0. At this step, PyTorch's correction has vanished too.
LATE_STEP = 10**6


@adapts("Dropout")
def dropout(node: Node) -> Iterator[Case]:
    """The tests' masks come from NumPy's legacy generator, at the node's seed."""
    x, p = node.inputs[0].ravel(), float(node.inputs[1]) if node.optional(2, False) else 0.0
    draws = np.random.RandomState(node.get("seed", 0)).uniform(size=x.size)
    yield Case("math.dropout", x=x, draws=draws, p=p, y=node.outputs[0].ravel())


@adapts("SoftmaxCrossEntropyLoss")
def cross_entropy(node: Node) -> Iterator[Case]:
    x, (loss, *log_probabilities) = as_rows(node.inputs[0], [1]), node.outputs
    if len(node.inputs) == 2 and node.get("reduction") == "mean":
        ignored = node.get("ignore_index", -100)
        yield Case("train.loss.cross_entropy", x=x, target=node.inputs[1].ravel(), ignore_index=ignored, y=loss)
    else:
        need(log_probabilities, "a loss with class weights, or a reduction other than the mean")
    yield from (Case("normalization.log_softmax", x=x, y=as_rows(y, [1])) for y in log_probabilities)


def optimise(node: Node, name: str, state: list[str], **params: Number) -> Iterator[Case]:
    """A node lists each kind of tensor for all its parameters in turn."""
    count, names = len(node.outputs) // (1 + len(state)), ["param", *state]
    params |= {"lr": float(node.inputs[0]), "weight_decay": node.get("norm_coefficient", 0.0)}
    for at in range(count):
        inputs = dict(zip(["param", "grad", *state], node.inputs[2 + at :: count], strict=True))
        outputs = {f"{name}_next": tensor for name, tensor in zip(names, node.outputs[at::count], strict=True)}
        yield Case(f"train.optimizer.{name}", **inputs, **outputs, **params)


@adapts("Adam")
def adam(node: Node) -> Iterator[Case]:
    need(node.inputs[1] == 0, "`eps` added before the correction of bias")
    params = {"beta1": node.get("alpha"), "beta2": node.get("beta"), "eps": node.get("epsilon")}
    return optimise(node, "adam", ["exp_avg", "exp_avg_sq"], step=LATE_STEP, **params)


@adapts("Adagrad")
def adagrad(node: Node) -> Iterator[Case]:
    step = int(node.inputs[1]) + 1
    return optimise(
        node, "adagrad", ["state_sum"], lr_decay=node.get("decay_factor"), eps=node.get("epsilon"), step=step
    )


@adapts("Momentum")
def momentum(node: Node) -> Iterator[Case]:
    """ONNX's step 0 uses the given buffer without dampening. In PyTorch that is a later step with `dampening=0`."""
    dampening, nesterov = 1 - node.get("beta") if node.inputs[1] else 0.0, node.get("mode") == "nesterov"
    params = {"momentum": node.get("alpha"), "dampening": dampening, "nesterov": nesterov}
    return optimise(node, "sgd", ["momentum_buffer"], step=2, **params)
