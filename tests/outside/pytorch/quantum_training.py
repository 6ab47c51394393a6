"""One training step of each quantum workload, by autograd and `torch.optim`."""

from functools import partial
from itertools import combinations

import torch
from torch import Tensor, optim
from torch.nn import functional

from . import simulator as sim
from .optimizers import Step, take_step
from .simulator import CNOT, X, Y, Z
from .source import SOURCE


def descend(param: Tensor, loss: Tensor, lr: float) -> Step:
    return take_step(partial(optim.SGD, lr=lr), param.detach().clone(), sim.gradient(loss, param), 1)


@SOURCE.of("quantum.adam_trajectory")
def adam_trajectory(theta: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, lr: float, step: int) -> Step:
    z = sim.each_z(sim.layer(sim.encoded(theta.requires_grad_()[:1]), X, theta[1:]))
    adam = partial(optim.Adam, lr=lr)
    return *take_step(adam, theta, sim.gradient(z, theta), step, exp_avg=exp_avg, exp_avg_sq=exp_avg_sq), z


@SOURCE.of("quantum.natural_spsa")
def natural_spsa(theta: Tensor, coins: Tensor, lr: float, eps: float) -> Step:
    u, v = torch.where(coins, 1.0, -1.0).double()
    points = [theta + eps * move for move in (0 * u, u, -u, u + v, v - u)]
    states = [sim.layer(sim.encoded(point[:1]), Z, point[1:]) for point in points]
    energies = torch.stack([sim.expectation(state, Z + X, 0) for state in states])
    _, up, down, up_across, down_across = fidelities = sim.fidelities(states[:1], states)[0]
    hessian = ((up_across - up) - (down_across - down)) / (2 * eps**2) * (u.outer(v) + v.outer(u)) / 2
    metric = (torch.eye(2) - hessian / 2) / 2
    slope = (energies[1] - energies[2]) / (2 * eps) * u
    return theta - lr * torch.linalg.solve(metric, slope), metric, energies, fidelities


@SOURCE.of("quantum.ground_state")
def ground_state(theta: Tensor, hamiltonian: Tensor, lr: float) -> Step:
    state = sim.apply(sim.layer(sim.ground(2), Y, theta.requires_grad_()[:1]), CNOT, 0, 1)
    energy = sim.expectation(sim.layer(state, Y, theta[1:]), hamiltonian.to(state.dtype), 0, 1)
    return *descend(theta, energy, lr), energy[None]


@SOURCE.of("quantum.maxcut_qaoa")
def maxcut_qaoa(theta: Tensor, adjacency: Tensor, lr: float) -> Step:
    edges = [(a, b) for a, b in combinations(range(4), 2) if adjacency[a, b]]
    is_cut, state = (sim.identity(4) - torch.kron(Z, Z)) / 2, sim.hadamards(sim.ground(4))
    for gamma, beta in theta.requires_grad_():
        for edge in edges:
            state = sim.apply(state, sim.rotation(is_cut, 2 * gamma), *edge)
        state = sim.layer(state, X, [2 * beta] * 4)
    cut = torch.stack([sim.expectation(state, is_cut, *edge) for edge in edges]).sum()
    return *descend(theta, -cut, lr), cut[None]


def ansatz(state: Tensor, theta: Tensor) -> Tensor:
    """Ry on each of two qubits, a CNOT, and Ry on the second."""
    return sim.apply(sim.apply(sim.layer(state, Y, theta[:2]), CNOT, 0, 1), sim.rotation(Y, theta[2]), 1)


@SOURCE.of("quantum.variational_classifier")
def variational_classifier(theta: Tensor, x: Tensor, label: Tensor, lr: float) -> Step:
    theta.requires_grad_()
    scores = torch.stack([sim.expectation(ansatz(sim.encoded(point), theta), Z, 1) for point in x])
    return *descend(theta, functional.mse_loss(scores[:8], label[:8]), lr), scores


@SOURCE.of("quantum.reuploading_classifier")
def reuploading_classifier(theta: Tensor, x: Tensor, label: Tensor, lr: float) -> Step:
    def score(feature: Tensor) -> Tensor:
        state = sim.ground(1)
        for pauli, weight, bias in zip((Y, Z, Y), theta[0], theta[1]):
            state = sim.rotation(pauli, weight * feature + bias) @ state
        return sim.expectation(state, Z, 0)

    theta.requires_grad_()
    scores = torch.stack([score(feature) for feature in x])
    return *descend(theta, functional.mse_loss(scores[:10], label[:10]), lr), scores


@SOURCE.of("quantum.kernel_classifier")
def kernel_classifier(weight: Tensor, x: Tensor, label: Tensor, lr: float) -> Step:
    states = [sim.encoded(point) for point in x]
    scores = sim.fidelities(states, states[:10]) @ weight.requires_grad_()
    return *descend(weight, functional.soft_margin_loss(scores[:10], label[:10]), lr), scores


@SOURCE.of("quantum.born_machine")
def born_machine(theta: Tensor, target: Tensor, draws: Tensor, lr: float) -> Step:
    p = sim.probabilities(ansatz(sim.ground(2), theta.requires_grad_())).flatten()
    return *descend(theta, -torch.xlogy(target, p + 1e-6).sum(), lr), p, sim.sample(p, draws)


@SOURCE.of("quantum.hybrid_regressor")
def hybrid_regressor(theta: Tensor, velocity: Tensor, x: Tensor, target: Tensor, lr: float, momentum: float) -> Step:
    theta.requires_grad_()
    angles = functional.linear(x[:, None], theta[:2, None], theta[2:4])
    z = torch.stack([sim.each_z(sim.apply(sim.encoded(row), CNOT, 0, 1)) for row in angles])
    predictions = functional.linear(z, theta[None, 4:6], theta[6:])[:, 0]
    slope = sim.gradient(functional.mse_loss(predictions[:9], target[:9]), theta)
    return *take_step(
        partial(optim.SGD, lr=lr, momentum=momentum), theta, slope, 1, momentum_buffer=velocity
    ), predictions
