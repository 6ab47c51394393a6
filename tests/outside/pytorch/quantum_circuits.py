"""Quantum circuits and channels, one gate at a time, with gradients by autograd."""

import math

import torch
from torch import Tensor

from . import simulator as sim
from .simulator import CNOT, CZ, H, X, Y, Z
from .source import SOURCE

Outputs = tuple[Tensor, ...]


@SOURCE.of("quantum.expectation")
def expectation(angle: Tensor) -> Outputs:
    z = torch.cat([sim.each_z(sim.encoded(one[None])) for one in angle.requires_grad_()])
    return z, sim.gradient(z, angle)


@SOURCE.of("quantum.input_gradient")
def input_gradient(x: Tensor) -> Outputs:
    z = torch.stack([sim.expectation(sim.apply(sim.encoded(row), CNOT, 0, 1), Z, 1) for row in x.requires_grad_()])
    return z, sim.gradient(z, x)


def entangle(state: Tensor, first: Tensor, controlled: Tensor) -> Outputs:
    state = sim.apply(sim.apply(state, first, 0), controlled, 0, 1)
    return state, sim.probabilities(state), sim.reduced(state, 0)


@SOURCE.of("quantum.qudit_entanglement")
def qudit_entanglement(state: Tensor, levels: int) -> Outputs:
    add = torch.zeros_like(sim.identity(levels**2))
    for a in range(levels):
        for b in range(levels):
            add[a * levels + (a + b) % levels, a * levels + b] = 1
    return entangle(state, torch.fft.ifft(sim.identity(levels), norm="ortho"), add)


@SOURCE.of("quantum.measurement")
def measurement(state: Tensor, draws: Tensor) -> Outputs:
    p = sim.probabilities(state).flatten()
    return p, sim.sample(p / p.sum(), draws)


@SOURCE.of("quantum.rotations")
def rotations(theta: Tensor, scale: Tensor, offset: Tensor) -> Outputs:
    theta.requires_grad_()
    state = torch.full((2, 3, 4), 24**-0.5, dtype=torch.complex128)
    for wire, levels in enumerate(state.shape):
        for gate, pauli in enumerate((Z, Y, X)):
            angle = scale[gate, wire].dot(theta) + offset[gate, wire]
            state = sim.apply(state, sim.rotation(sim.between(pauli, 0, levels - 1, levels), angle), wire)
    z = torch.stack([sim.expectation(state, sim.between(Z, 0, n - 1, n), wire) for wire, n in enumerate(state.shape)])
    return state, z, sim.gradient(z, theta)


@SOURCE.of("quantum.parameter_shift")
def parameter_shift(state: Tensor, theta: Tensor, scale: Tensor, offset: Tensor, levels: int) -> Outputs:
    """The shift rule is exact, so autograd gives its result too."""
    angles = scale * theta.requires_grad_() + offset
    for pauli, level, angle in zip((X, Z, Y), (1, 1, levels - 1), angles):
        state = sim.rotation(sim.between(pauli, 0, level, levels), angle) @ state
    mean = sim.expectation(state, sim.identity(levels) * torch.arange(levels), 0)
    return mean[None], sim.gradient(mean, theta), sim.gradient(mean, theta)


def damped(density: Tensor, gamma: Tensor) -> Tensor:
    stay = sim.matrix([[1, 0], [0, 0]]) + (1 - gamma).sqrt() * sim.matrix([[0, 0], [0, 1]])
    return sim.channel(density, [stay, gamma.sqrt() * sim.matrix([[0, 1], [0, 0]])])


@SOURCE.of("quantum.noise_gradient")
def noise_gradient(angle: Tensor, gamma: Tensor) -> Outputs:
    state = sim.encoded(angle.requires_grad_())
    value = torch.trace(damped(torch.outer(state, state.conj()), gamma.requires_grad_()) @ (Z + X)).real
    return value[None], sim.gradient(value, angle), sim.gradient(value, gamma)


@SOURCE.of("quantum.fidelity_kernel")
def fidelity_kernel(x: Tensor) -> Tensor:
    states = [torch.kron(sim.rotation(X, a), sim.rotation(Y, b))[:, 0] for a, b in x]
    return sim.fidelities(states, states)


@SOURCE.of("quantum.cross_entropy")
def cross_entropy(angle: Tensor, target: Tensor) -> Outputs:
    loss = -torch.xlogy(target, sim.probabilities(sim.encoded(angle.requires_grad_()))).sum()
    return loss[None], sim.gradient(loss, angle)


@SOURCE.of("quantum.grover")
def grover(state: Tensor, literals: Tensor) -> Tensor:
    oracle = sim.identity(16)
    for index in range(16):
        truth = [digit == "1" for digit in f"{index:04b}"]
        if all(any(sign != 0 and (sign > 0) == value for sign, value in zip(clause, truth)) for clause in literals):
            oracle[index, index] = -1
    spread = sim.hadamards((oracle @ state.to(oracle.dtype)).reshape(2, 2, 2, 2))
    return sim.hadamards(spread * (2 * sim.ground(4) - 1)).real.flatten()


def measured(state: Tensor, theta: Tensor) -> Outputs:
    z = sim.each_z(state)
    return state.flatten(), z, sim.gradient(z, theta)


@SOURCE.of("quantum.circuit_4")
def circuit_4(theta: Tensor) -> Outputs:
    state = sim.encoded(theta.requires_grad_()[0])
    for wire in range(3):
        state = sim.apply(state, CNOT, wire, wire + 1)
    return measured(sim.layer(state, X, theta[1]), theta)


@SOURCE.of("quantum.circuit_8")
def circuit_8(theta: Tensor) -> Outputs:
    state = sim.hadamards(sim.ground(8))
    for wire, angle in enumerate(theta.requires_grad_()):
        state = sim.apply(state, sim.rotation(torch.kron(Z, Z), angle), wire, (wire + 1) % 8)
    return measured(sim.hadamards(state), theta)


@SOURCE.of("quantum.circuit_12")
def circuit_12(theta: Tensor) -> Outputs:
    state = sim.layer(sim.ground(12), X, theta.requires_grad_()[0])
    for wire in range(12):
        state = sim.apply(state, CZ, wire, (wire + 1) % 12)
    return measured(sim.layer(state, X, theta[1]), theta)


SOURCE.references |= {
    "quantum.qubit_entanglement": lambda state: entangle(state, H, CNOT),
    "quantum.partial_trace": lambda state: (sim.reduced(state, 1), sim.reduced(state, 0, 2)),
    "quantum.gates_2_3_2": lambda state, single, pair: torch.stack(
        [sim.apply(sim.apply(one, first, 1), second, 2, 0) for one, first, second in zip(state, single, pair)]
    ),
    "quantum.gates_3_2_4": lambda state, far, near: torch.stack(
        [sim.apply(sim.apply(one, far, 0, 2), near, 2, 1) for one in state]
    ),
    "quantum.amplitude_damping": lambda density, gamma: damped(density, torch.tensor(gamma, dtype=torch.float64)),
    "quantum.depolarisation": lambda density, p: sim.channel(
        density, [math.sqrt(1 - p) * sim.identity(2), *(math.sqrt(p / 3) * pauli for pauli in (X, Y, Z))]
    ),
}
