"""Hawkes processes, differences on a periodic grid, and hypervectors."""

from typing import Any

import numpy as np

from ..dtypes import Array
from .source import SOURCE, Real, tabulate, total

# The weights of central differences, by offset.
FIRST = {-1: Real(-1) / 2, 1: Real(1) / 2}
SECOND = {-1: Real(1), 0: Real(-2), 1: Real(1)}


def excitation_at(time: Any, events: Array, alpha: float, beta: float) -> Any:
    """Simulates the excitation: it jumps at each event, and decays until the next."""
    level, now = Real(0), Real(0)
    for event in events[events < time]:
        level, now = level * np.exp(beta * (now - event)) + alpha, event
    return level * np.exp(beta * (now - time))


@SOURCE.of("hawkes.log_likelihood")
def log_likelihood(events: Array, horizon: Array, mu: float, alpha: float, beta: float) -> list[Any]:
    def of_row(times: Array, end: Any) -> Any:
        result, level, now = Real(0), Real(0), Real(0)
        for number, time in enumerate([*times, end]):
            decayed = level * np.exp(beta * (now - time))
            # The log-probability that no event happened since the last one.
            result -= mu * (time - now) + (level - decayed) / beta
            if number < len(times):
                result += np.log(mu + decayed)
            level, now = decayed + alpha, time
        return result

    return [of_row(times, end) for times, end in zip(events, horizon)]


@SOURCE.of("hawkes.simulate")
def thin(
    time: Array, excitation: Array, wait_draws: Array, accept_draws: Array, mu: float, alpha: float, beta: float
) -> tuple[Array, Array, Array]:
    accepted = np.zeros(len(time), bool)
    for chain in range(len(time)):
        ceiling = mu + excitation[chain]
        wait = np.log(1 / wait_draws[chain]) / ceiling
        time[chain] += wait
        excitation[chain] /= np.exp(beta * wait)
        if accept_draws[chain] <= (mu + excitation[chain]) / ceiling:
            accepted[chain] = True
            excitation[chain] += alpha
    return time, excitation, accepted


def difference(field: Array, axis: int, weights: dict[int, Real], reach: int = 1) -> Array:
    lines = np.moveaxis(field, axis, -1)

    def at(*place: int) -> Any:
        line = lines[place[:axis] + place[axis + 1 :]]
        return total(weight * line[(place[axis] + reach * offset) % len(line)] for offset, weight in weights.items())

    return tabulate(field.shape, at)


def laplacian(field: Array, spacing: float, reach: int = 1) -> Any:
    return total(difference(field, axis, SECOND, reach) for axis in range(field.ndim)) / (Real(spacing) * reach) ** 2


SOURCE.references |= {
    "hawkes.intensity": lambda times, events, mu, alpha, beta: [
        mu + excitation_at(t, events, alpha, beta) for t in times
    ],
    "hawkes.kernel_matrix": lambda events, n, alpha, beta: tabulate(
        (n, n), lambda i, j: excitation_at(events[i], events[j : j + 1], alpha, beta)
    ),
    "physics.gradient": lambda x, spacing: [difference(x, axis, FIRST) / spacing for axis in range(x.ndim)],
    "physics.divergence": lambda x, spacing: (
        total(difference(part, axis, FIRST) for axis, part in enumerate(x)) / spacing
    ),
    "physics.laplacian": lambda x, spacing: laplacian(x, spacing),
    # Richardson's extrapolation from two spacings, in place of the stencil.
    "physics.laplacian4": lambda x, spacing: (4 * laplacian(x, spacing) - laplacian(x, spacing, reach=2)) / 3,
    "physics.quantum_potential": lambda density, spacing, hbar, mass: (
        laplacian(np.sqrt(density), spacing) / np.sqrt(density) * hbar * hbar / mass / -2
    ),
    "vsa.bind": lambda a, b: tabulate(a.shape, lambda *place: a[place] * b[place]),
    "vsa.bundle": lambda x: [total(column) for column in x.T],
}
