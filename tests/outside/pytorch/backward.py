"""Each backward operation, by autograd through the forward operation's reference."""

import inspect

import torch
from torch import Tensor
from torch.nn import functional

from ..draw import Reference
from . import layers, tensors  # noqa: F401 - they register the forward references
from .source import SOURCE

# The inputs that get a gradient, in the order of the outputs.
VARIABLES = {
    ("x",): (
        *(f"activation.{name}" for name in ("elu", "gelu", "hardsigmoid", "hardswish", "leaky_relu", "relu")),
        *(f"activation.{name}" for name in ("selu", "sigmoid", "softplus", "softsign", "swish", "tanh")),
        *(f"losses.{name}" for name in ("mae", "huber", "binary_cross_entropy", "kl_divergence")),
        *(f"pooling.{size}{kind}_pool2d" for size in ("", "adaptive_") for kind in ("avg", "max")),
        "math.softmax",
        "normalization.log_softmax",
        "train.loss.cross_entropy",
        "train.loss.mse",
    ),
    ("gate", "up"): ("activation.swiglu",),
    ("a", "b"): ("math.matmul",),
    ("x", "weight"): ("math.rmsnorm",),
    ("x", "weight", "bias"): (
        "math.layernorm",
        "math.groupnorm",
        "normalization.batchnorm",
        "normalization.instancenorm",
        "projection.linear",
        "convolution.conv2d",
    ),
    ("q", "k", "v"): ("attention.sdpa", "attention.mqa", "attention.gqa", "attention.sliding_window"),
}


def sliding_window(q: Tensor, k: Tensor, v: Tensor, window: int, causal: bool, scale: float) -> Tensor:
    band = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).triu(1 - window).tril(0 if causal else window - 1)
    return functional.scaled_dot_product_attention(q, k, v, band, scale=scale)


def backward(forward: Reference, variables: tuple[str, ...]) -> Reference:
    def gradients(dy: Tensor, **arguments: Tensor) -> tuple[Tensor, ...]:
        leaves = [arguments[name].requires_grad_() for name in variables]
        return torch.autograd.grad(forward(**arguments), leaves, dy)

    # `Source` passes arguments by the names in the signature: `dy`, then those of the forward reference.
    parameters = [inspect.signature(gradients).parameters["dy"], *inspect.signature(forward).parameters.values()]
    vars(gradients)["__signature__"] = inspect.Signature(parameters)
    return gradients


FORWARD = SOURCE.references | {
    "attention.sliding_window": sliding_window,
    # PyTorch's hardsigmoid backward rounds the constant 1/6 to f32, even for f64 tensors.
    "activation.hardsigmoid": lambda x: functional.relu6(x + 3) / 6,
}
SOURCE.references |= {f"{id}_backward": backward(FORWARD[id], names) for names, ids in VARIABLES.items() for id in ids}
