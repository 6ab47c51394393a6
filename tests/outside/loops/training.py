"""The optimisers that PyTorch lacks, each from its paper, and edits to a model."""

from typing import Any

import numpy as np

from ..dtypes import Array
from .source import SOURCE, Real, dot


def norm(vector: Array) -> Any:
    return np.sqrt(dot(vector, vector))


def moving_average(average: Any, value: Any, beta: float) -> Any:
    return value + beta * (average - value)


@SOURCE.of("train.optimizer.lion")
def lion(
    param: Array, grad: Array, exp_avg: Array, lr: float, beta1: float, beta2: float, weight_decay: float
) -> tuple[Array, Array]:
    """Chen et al., 2023."""
    for i, g in enumerate(grad):
        param[i] -= lr * (np.sign(moving_average(exp_avg[i], g, beta1)) + weight_decay * param[i])
        exp_avg[i] = moving_average(exp_avg[i], g, beta2)
    return param, exp_avg


@SOURCE.of("train.optimizer.lars")
def lars(
    param: Array,
    grad: Array,
    momentum_buffer: Array,
    lr: float,
    momentum: float,
    weight_decay: float,
    trust_coefficient: float,
    eps: float,
) -> tuple[Array, Array]:
    """You et al., 2017, but with `lr` outside the buffer, as in PyTorch's SGD."""
    param_norm, grad_norm = norm(param), norm(grad)
    trust = 1
    if param_norm and grad_norm:
        trust = trust_coefficient * param_norm / (grad_norm + weight_decay * param_norm + eps)
    for i, g in enumerate(grad):
        momentum_buffer[i] = momentum * momentum_buffer[i] + trust * (g + weight_decay * param[i])
        param[i] -= lr * momentum_buffer[i]
    return param, momentum_buffer


@SOURCE.of("train.optimizer.lamb")
def lamb(
    param: Array,
    grad: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    step: int,
) -> tuple[Array, Array, Array]:
    """You et al., 2020."""
    update = np.zeros_like(param)
    for i, g in enumerate(grad):
        exp_avg[i], exp_avg_sq[i] = moving_average(exp_avg[i], g, beta1), moving_average(exp_avg_sq[i], g * g, beta2)
        mean, square = exp_avg[i] / (1 - Real(beta1) ** step), exp_avg_sq[i] / (1 - Real(beta2) ** step)
        update[i] = mean / (np.sqrt(square) + eps) + weight_decay * param[i]
    if norm(param) and norm(update):
        update *= norm(param) / norm(update)
    return param - lr * update, exp_avg, exp_avg_sq


@SOURCE.of("train.optimizer.hebbian")
def hebbian(param: Array, pre: Array, post: Array, lr: float, weight_decay: float) -> Array:
    for after, before in np.ndindex(param.shape):
        param[after, before] += lr * (dot(post[:, after], pre[:, before]) - weight_decay * param[after, before])
    return param


SOURCE.references |= {
    "model.graft": lambda weight, delta: [w + d for w, d in zip(weight, delta)],
    "model.freeze": lambda grad, frozen: [Real(0) if is_frozen else g for g, is_frozen in zip(grad, frozen)],
}
