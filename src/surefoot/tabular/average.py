"""The long-run average reward of a policy. The MDP's own γ is not used."""

from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.tabular.chains import Chain, chain_of, closed_classes, sum_until
from surefoot.tabular.linear import fixed_point
from surefoot.tabular.mdp import MDP

_SETTLING_STEPS = 30


def average_reward(mdp: MDP, policy: Any, start: Any = None) -> float:
    """The limit of the mean reward per step from `start`, also for periodic chains and several closed classes."""
    chain = chain_of(mdp, policy)
    classes = closed_classes(chain)
    recurrent = classes >= 0
    class_gains = np.bincount(classes[recurrent], (_stationary(chain, classes) * chain.rewards)[recurrent])
    gains = np.where(recurrent, class_gains[classes], 0.0)
    return float(mdp.distribution(start) @ (gains + sum_until(chain, recurrent, chain.transitions @ gains)))


def stationary_and_bias(mdp: MDP, policy: Any) -> tuple[np.ndarray, np.ndarray]:
    """(S,) each: the long-run share of time in a state, and its value above that of the most visited state."""
    chain = chain_of(mdp, policy)
    classes = closed_classes(chain)
    if classes.max() > 0:
        first, second = (mdp.labels.state(int(np.argmax(classes == number))) for number in (0, 1))
        raise SurefootError(f"There is no single long run: neither of {first} and {second} ever leads to the other.")
    shares = _stationary(chain, classes)
    anchor = np.arange(mdp.states) == shares.argmax()
    return shares, sum_until(chain, anchor, chain.rewards - shares @ chain.rewards)


def _stationary(chain: Chain, classes: np.ndarray) -> np.ndarray:
    """(S,) each closed class's stationary distribution, from the visits between two returns to one of its states."""
    recurrent, anchors = classes >= 0, _anchors(chain, classes)
    others, backwards = recurrent & ~anchors, chain.transitions.T.tocsr()
    visits = anchors.astype(np.float64)
    visits[others] = fixed_point(backwards[others][:, others], 1.0, (backwards @ visits)[others])
    return visits / np.bincount(classes[recurrent], visits[recurrent])[classes]


def _anchors(chain: Chain, classes: np.ndarray) -> np.ndarray:
    """(S,) marks a much visited state in each closed class, since rare returns would lose precision."""
    mass, backwards = (classes >= 0).astype(np.float64), chain.transitions.T
    for _ in range(_SETTLING_STEPS):
        mass = (mass + backwards @ mass) / 2
    order = np.argsort(-mass, kind="stable")
    numbers, firsts = np.unique(classes[order], return_index=True)
    return np.isin(np.arange(len(classes)), order[firsts[numbers >= 0]])
