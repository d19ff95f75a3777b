"""Turns the ways to give a distribution over states into one array."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.tabular.table import SUM_TOLERANCE, Labels, as_numbers, first_non_probability


def state_distribution(given: Any, labels: Labels, what: str) -> np.ndarray:
    """(S,) probabilities from an array, one state, or a mapping from states; `None` is uniform over the user's."""
    if given is None:
        given = np.full(labels.own_states, 1 / labels.own_states)
        return np.pad(given, (0, int(labels.added_ending)))
    if isinstance(given, str | int | np.integer):
        given = {given: 1.0}
    weights = _from_mapping(given, labels, what) if isinstance(given, Mapping) else as_numbers(given, what)
    if weights.shape == (labels.own_states,):
        weights = np.pad(weights, (0, int(labels.added_ending)))
    if weights.shape != (labels.states,):
        raise SurefootError(f"The {what} has shape {weights.shape}, but there are {labels.own_states} states.")
    if (state := first_non_probability(weights)) is not None:
        raise SurefootError(f"The {what} gives {labels.state(state)} the probability {weights[state]}.")
    if abs(weights.sum() - 1) > SUM_TOLERANCE:
        raise SurefootError(f"The {what} sums to {weights.sum():.9g}, not 1.")
    return weights / weights.sum()


def _from_mapping(given: Mapping[Any, float], labels: Labels, what: str) -> np.ndarray:
    names = labels.state_names or map(str, range(labels.states))
    index = {name: position for position, name in enumerate(names)}
    weights = np.zeros(labels.states)
    for state, probability in zip(given, as_numbers(list(given.values()), what), strict=True):
        if str(state) not in index:
            raise SurefootError(f"The {what} names {state!r}, which is not a state. The first is {labels.state(0)}.")
        weights[index[str(state)]] += probability
    return weights
