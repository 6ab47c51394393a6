"""Active inference, predictive coding, Markov blankets and causal inference."""

import math
from collections.abc import Iterable
from itertools import combinations, product
from typing import Any

import numpy as np

from ..draw import Reference
from ..dtypes import Array
from .source import SOURCE, Real, dot, tabulate, total

INTERNAL, SENSORY, ACTIVE, EXTERNAL = range(4)


def cross_entropy(p: Iterable[Any], q: Iterable[Any]) -> Any:
    return -total(weight * np.log(probability) for weight, probability in zip(p, q, strict=True) if weight)


def entropy(p: Array) -> Any:
    return cross_entropy(p.flat, p.flat)


@SOURCE.of("active_inference.belief_update")
def posterior(likelihood: Array, prior: Array) -> Array:
    evidence = [dot(*row) for row in zip(likelihood, prior)]
    return tabulate(prior.shape, lambda row, state: likelihood[row, state] / evidence[row] * prior[row, state])


@SOURCE.of("active_inference.free_energy")
def free_energy(likelihood: Array, prior: Array, belief: Array) -> list[Any]:
    """The expected energy of the joint model, minus the belief's entropy."""
    return [cross_entropy(q, joint) - entropy(q) for q, joint in zip(belief, likelihood * prior)]


@SOURCE.of("active_inference.expected_free_energy")
def expected_free_energy(preferred: Array, predicted: Array, belief: Array) -> list[Any]:
    return [
        cross_entropy(outcomes, preferred) - entropy(outcomes) + entropy(q) for outcomes, q in zip(predicted, belief)
    ]


@SOURCE.of("predictive_coding.update_weights")
def update_weights(weight: Array, state: Array, error: Array, lr: float) -> Array:
    for sample, feature, cause in np.ndindex(len(state), *weight.shape):
        weight[feature, cause] += lr * error[sample, feature] * state[sample, cause]
    return weight


@SOURCE.of("markov_blanket.mutual_information")
def mutual_information(joint: Array) -> list[Any]:
    return [entropy(table.sum(0)) + entropy(table.sum(1)) - entropy(table) for table in joint]


@SOURCE.of("markov_blanket.partition")
def partition(adjacency: Array, internal: Array) -> list[int]:
    inside, edges = set(np.flatnonzero(internal)), np.argwhere(adjacency)
    parents = {source for source, target in edges if target in inside}
    children = {target for source, target in edges if source in inside}
    groups = {INTERNAL: inside, SENSORY: parents, ACTIVE: children}
    return [next((label for label in groups if node in groups[label]), EXTERNAL) for node in range(len(internal))]


def flow(to: int, source: int) -> Reference:
    return lambda information, labels: [
        total(amount for amount, other in zip(row, labels) if (label, other) == (to, source))
        for row, label in zip(information, labels)
    ]


@SOURCE.of("causal.frontdoor_adjustment")
def front_door(m_given_x: Array, y_given_xm: Array, p_x: Array) -> Array:
    treatments, mediators, outcomes = y_given_xm.shape
    paths = list(product(range(mediators), range(treatments)))
    return tabulate(
        (treatments, outcomes),
        lambda x, y: total(m_given_x[x, m] * p_x[other] * y_given_xm[other, m, y] for m, other in paths),
    )


@SOURCE.of("causal.counterfactual")
def counterfactual(x: Array, x_new: Array, outcome: Array, slope: Array) -> Array:
    """Pearl's method: recover the noise, then predict with it."""
    noise = tabulate(x.shape, lambda unit: outcome[unit] - slope[unit] * x[unit])
    return tabulate(x.shape, lambda unit: slope[unit] * x_new[unit] + noise[unit])


@SOURCE.of("causal.do_calculus")
def intervene(adjacency: Array, intervened: Array) -> Array:
    for node in np.flatnonzero(intervened):
        adjacency[:, node] = 0
    return adjacency


@SOURCE.of("causal.iv_estimate")
def instrumented_effect(z: Array, x: Array, outcome: Array) -> list[Any]:
    def covariation(a: Array, b: Array) -> Any:
        """The covariance up to a constant factor, summed over all pairs so that no mean is needed."""
        return total((a[i] - a[j]) * (b[i] - b[j]) for i, j in combinations(range(len(a)), 2))

    return [covariation(z[row], outcome[row]) / covariation(z[row], x[row]) for row in range(len(z))]


SOURCE.references |= {
    "active_inference.precision_weight": lambda error, precision: [e * p for e, p in zip(error, precision)],
    "predictive_coding.prediction": lambda weight, state: [[dot(row, s) for row in weight] for s in state],
    "predictive_coding.prediction_error": lambda observed, predicted: [o - p for o, p in zip(observed, predicted)],
    "predictive_coding.update_representation": lambda weight, state, error, lr: tabulate(
        state.shape, lambda sample, cause: state[sample, cause] + lr * dot(weight[:, cause], error[sample])
    ),
    "markov_blanket.flow_internal": flow(INTERNAL, SENSORY),
    "markov_blanket.flow_active": flow(ACTIVE, INTERNAL),
    "causal.backdoor_adjustment": lambda y_given_xz, p_z: [[dot(by_z, p_z) for by_z in x.T] for x in y_given_xz],
    "causal.cate": lambda treated, control: [t - c for t, c in zip(treated, control)],
    "causal.dag_markov_factorization": lambda conditionals: [math.prod(row, start=Real(1)) for row in conditionals],
}
