"""A small quantum simulator. A state has one axis for each wire."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


def matrix(rows: Sequence[Sequence[complex]]) -> Tensor:
    return torch.tensor(rows, dtype=torch.complex128)


def identity(levels: int) -> Tensor:
    return torch.eye(levels, dtype=torch.complex128)


X, Y, Z = matrix([[0, 1], [1, 0]]), matrix([[0, -1j], [1j, 0]]), matrix([[1, 0], [0, -1]])
H = (X + Z) / math.sqrt(2)
CNOT = matrix([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]])
CZ = matrix([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, -1]])


def rotation(generator: Tensor, angle: Tensor) -> Tensor:
    """exp(-i angle generator / 2), for eigenvalues of -1, 0 and 1. `matrix_exp` is too inaccurate for the bounds."""
    moved = generator @ generator
    return identity(len(generator)) - moved + (angle / 2).cos() * moved - 1j * (angle / 2).sin() * generator


def between(pauli: Tensor, first: int, second: int, levels: int) -> Tensor:
    """A Pauli matrix on two levels of a qudit."""
    rows = identity(levels)[[first, second]]
    return rows.T @ pauli @ rows


def ground(qubits: int) -> Tensor:
    state = torch.zeros([2] * qubits, dtype=torch.complex128)
    state[(0,) * qubits] = 1
    return state


def apply(state: Tensor, gate: Tensor, *wires: int) -> Tensor:
    """The first wire is the most significant in the gate's rows."""
    front = tuple(range(len(wires)))
    moved = state.movedim(wires, front)
    return (gate @ moved.reshape(len(gate), -1)).reshape(moved.shape).movedim(front, wires)


def layer(state: Tensor, generator: Tensor, angles: Iterable[Tensor]) -> Tensor:
    for wire, angle in enumerate(angles):
        state = apply(state, rotation(generator, angle), wire)
    return state


def hadamards(state: Tensor) -> Tensor:
    for wire in range(state.dim()):
        state = apply(state, H, wire)
    return state


def encoded(angles: Tensor) -> Tensor:
    """The ground state after Ry(angle) on one qubit for each angle."""
    return layer(ground(len(angles)), Y, angles)


def overlap(a: Tensor, b: Tensor) -> Tensor:
    return torch.vdot(a.flatten(), b.flatten())


def probabilities(state: Tensor) -> Tensor:
    return (state.conj() * state).real


def expectation(state: Tensor, observable: Tensor, *wires: int) -> Tensor:
    return overlap(state, apply(state, observable, *wires)).real


def each_z(state: Tensor) -> Tensor:
    return torch.stack([expectation(state, Z, wire) for wire in range(state.dim())])


def fidelities(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
    return torch.stack([torch.stack([probabilities(overlap(a, b)) for b in columns]) for a in rows])


def reduced(state: Tensor, *wires: int) -> Tensor:
    """The density matrix of these wires."""
    kept = state.movedim(wires, tuple(range(len(wires)))).flatten(0, len(wires) - 1).flatten(1)
    return kept @ kept.mH


def channel(density: Tensor, operators: Iterable[Tensor]) -> Tensor:
    return torch.stack([kraus @ density @ kraus.mH for kraus in operators]).sum(0)


def sample(weights: Tensor, draws: Tensor) -> Tensor:
    return torch.bucketize(draws, weights.detach().cumsum(0)[:-1], right=True)


def gradient(value: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(value.sum(), x, retain_graph=True)[0]
