"""The long-run average reward of a policy, and the best one. The MDP's own γ is not used."""

from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.tabular.chains import Chain, chain_of, chain_of_actions, closed_classes, sum_until
from surefoot.tabular.linear import fixed_point
from surefoot.tabular.mdp import MDP
from surefoot.tabular.policy_iteration import look_ahead

_SETTLING_STEPS = 30
# Differences below these shares come from rounding, and acting on them could cycle for ever.
_TIE = 1e-11
_ROUNDING = 1e-14


def average_reward(mdp: MDP, policy: Any, start: Any = None) -> float:
    """The limit of the mean reward per step from `start`, also for periodic chains and several closed classes."""
    chain = chain_of(mdp, policy)
    return float(mdp.distribution(start) @ _gains(chain, closed_classes(chain)))


def average_policy_iteration(mdp: MDP, max_iterations: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Each state's best average reward and an action for it, or None if the policy still changes at the cap.

    This is Howard's multichain policy iteration: raise the gain where that is possible, and else the bias.
    """
    states = np.arange(mdp.states)
    policy = look_ahead(mdp, np.zeros(mdp.states), 0.0).argmax(axis=1)
    for _ in range(max_iterations):
        chain = chain_of_actions(mdp, policy)
        classes = closed_classes(chain)
        gains = _gains(chain, classes)
        scores = np.where(mdp.legal, (mdp.transitions @ gains).reshape(mdp.legal.shape), -np.inf)
        margin = _TIE * np.abs(gains).max() + _ROUNDING * np.abs(chain.rewards[classes >= 0]).max()
        best_gain = scores >= scores.max(axis=1, keepdims=True) - margin
        better = ~best_gain[states, policy]
        if not better.any():
            bias = sum_until(chain, _anchors(chain, classes), chain.rewards - gains)
            scores = np.where(best_gain, look_ahead(mdp, bias, 1.0), -np.inf)
            margin = _TIE * np.abs(bias).max() + _ROUNDING * np.abs(chain.rewards).max()
            better = scores.max(axis=1) > scores[states, policy] + margin
        if not better.any():
            return gains, policy
        policy = np.where(better, scores.argmax(axis=1), policy)
    return None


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


def _gains(chain: Chain, classes: np.ndarray) -> np.ndarray:
    """(S,) the long-run reward per step from each state."""
    recurrent = classes >= 0
    class_gains = np.bincount(classes[recurrent], (_stationary(chain, classes) * chain.rewards)[recurrent])
    gains = np.where(recurrent, class_gains[classes], 0.0)
    return np.asarray(gains + sum_until(chain, recurrent, chain.transitions @ gains))


def _stationary(chain: Chain, classes: np.ndarray) -> np.ndarray:
    """(S,) each closed class's stationary distribution, from the visits between two returns to one of its states."""
    recurrent = classes >= 0
    anchors = _anchors(chain, classes)
    others = recurrent & ~anchors
    backwards = chain.transitions.T.tocsr()
    visits = anchors.astype(np.float64)
    visits[others] = fixed_point(backwards[others][:, others], 1.0, (backwards @ visits)[others])
    return visits / np.bincount(classes[recurrent], visits[recurrent])[classes]


def _anchors(chain: Chain, classes: np.ndarray) -> np.ndarray:
    """(S,) marks a much visited state in each closed class, since rare returns would lose precision."""
    mass = (classes >= 0).astype(np.float64)
    backwards = chain.transitions.T
    for _ in range(_SETTLING_STEPS):
        mass = (mass + backwards @ mass) / 2
    order = np.argsort(-mass, kind="stable")
    numbers, firsts = np.unique(classes[order], return_index=True)
    return np.isin(np.arange(len(classes)), order[firsts[numbers >= 0]])
