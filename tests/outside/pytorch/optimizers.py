"""One step of each `torch.optim` class, from a given state."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, optim

from ..draw import Reference
from .source import SOURCE

Step = tuple[Tensor | None, ...]


def take_step(make: Callable[..., optim.Optimizer], param: Tensor, grad: Tensor, step: int, **state: Tensor) -> Step:
    """Runs one step. Returns the new parameter, then the new state tensors in the order given."""
    param.grad = grad
    optimizer = make([param])
    optimizer.state[param] = {"step": torch.tensor(step - 1, dtype=torch.float64), **state}
    optimizer.step()
    return param, *(optimizer.state[param][name] for name in state)


def adam(kind: Callable[..., optim.Optimizer]) -> Reference:
    return lambda param, grad, exp_avg, exp_avg_sq, lr, beta1, beta2, eps, weight_decay, step: take_step(
        partial(kind, lr=lr, betas=(beta1, beta2), eps=eps, weight_decay=weight_decay),
        param,
        grad,
        step,
        exp_avg=exp_avg,
        exp_avg_sq=exp_avg_sq,
    )


@SOURCE.of("train.optimizer.sgd")
def sgd(
    param: Tensor,
    grad: Tensor,
    momentum_buffer: Tensor,
    lr: float,
    momentum: float,
    dampening: float,
    weight_decay: float,
    nesterov: bool,
    step: int,
) -> Step:
    param.grad = grad
    optimizer = optim.SGD([param], lr, momentum, dampening, weight_decay, nesterov)
    # PyTorch has no buffer before its first step, and none at all without momentum.
    if step > 1 and momentum:
        optimizer.state[param]["momentum_buffer"] = momentum_buffer
    optimizer.step()
    return param, optimizer.state[param].get("momentum_buffer")


@SOURCE.of("train.optimizer.rmsprop")
def rmsprop(
    param: Tensor,
    grad: Tensor,
    square_avg: Tensor,
    momentum_buffer: Tensor,
    lr: float,
    alpha: float,
    eps: float,
    weight_decay: float,
    momentum: float,
) -> Step:
    make = partial(optim.RMSprop, lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum)
    *results, buffer = take_step(make, param, grad, 1, square_avg=square_avg, momentum_buffer=momentum_buffer)
    return *results, buffer if momentum else None


@SOURCE.of("train.optimizer.lbfgs")
def lbfgs(param: Tensor, grad: Tensor, s: Tensor, y: Tensor, lr: float) -> Tensor:
    """PyTorch builds its own history, so each (s, y) pair is fed in as a step with a zero gradient and no effect."""
    optimizer = optim.LBFGS([param], lr, max_iter=1, tolerance_grad=-1, tolerance_change=0)
    step: Callable[[Callable[[], float]], object] = optimizer.step
    param.grad = torch.zeros_like(param)
    step(lambda: 0.0)
    for param_change, grad_change in zip(s, y):
        optimizer.state[param].update(d=param_change, t=1.0, prev_flat_grad=-grad_change)
        step(lambda: 0.0)
    # With no change in the gradient, the last step adds nothing to the history.
    param.grad = grad
    optimizer.state[param]["prev_flat_grad"] = grad.clone()
    step(lambda: 0.0)
    return param


SOURCE.references |= {
    "train.optimizer.adam": adam(optim.Adam),
    "train.optimizer.adamw": adam(optim.AdamW),
    "train.optimizer.adamax": lambda param, grad, exp_avg, exp_inf, lr, beta1, beta2, eps, weight_decay, step: (
        take_step(
            partial(optim.Adamax, lr=lr, betas=(beta1, beta2), eps=eps, weight_decay=weight_decay),
            param,
            grad,
            step,
            exp_avg=exp_avg,
            exp_inf=exp_inf,
        )
    ),
    "train.optimizer.adagrad": lambda param, grad, state_sum, lr, lr_decay, eps, weight_decay, step: take_step(
        partial(optim.Adagrad, lr=lr, lr_decay=lr_decay, eps=eps, weight_decay=weight_decay),
        param,
        grad,
        step,
        sum=state_sum,
    ),
    "train.optimizer.adadelta": lambda param, grad, square_avg, acc_delta, lr, rho, eps, weight_decay: take_step(
        partial(optim.Adadelta, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay),
        param,
        grad,
        1,
        square_avg=square_avg,
        acc_delta=acc_delta,
    ),
}
