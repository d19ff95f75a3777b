"""Logged propensities: whether the logs bear them out, and what they tell of the actions that were not taken."""

import math
from collections.abc import Callable

import numpy as np

from surefoot.errors import SurefootError
from surefoot.logs.episodes import distribution, in_blocks, of_logged
from surefoot.logs.finite import pairs_of
from surefoot.models.counts import countable
from surefoot.models.ordering import follows_on
from surefoot.models.transitions import Transitions
from surefoot.policies.policy import Policy

# Each check refuses sound logs less often than this.
FALSE_ALARMS = 1e-5
# Two chances are the same if they differ by no more than this share, as after rounding.
ROUNDING = 2e-3
_BETS = 0.9 * 2.0 ** -np.arange(10)
_ADVICE = "A propensity is the chance that the logged action had when it was taken, without rounding."

# From steps to (steps, actions): at least what chance each action had there, or 0 if the logs do not tell.
KnownChances = Callable[[Transitions], np.ndarray]


def require_sound(logs: Transitions) -> None:
    """Refuse propensities that disagree with the logged frequencies, and episodes that lack steps."""
    chances = _chances(logs)
    for step in np.flatnonzero(~logs.first[1:] & ~follows_on(logs.next_codes[:-1], logs.codes[1:])).tolist():
        raise SurefootError(
            f"Logged step {step + 2:,} does not follow on from the step before it in its episode. A certificate needs "
            "every step of an episode: complete it, or leave the whole episode out."
        )
    # Whatever the logging rule looked at, an action's inverse propensities add up to no more than the steps.
    sizes = np.full(logs.interface.actions.count, len(logs))
    if (action := _in_excess(logs.actions, 1 / chances, sizes)) is not None:
        raise _disagreement(logs, f"action {_action(logs, action)} is taken more often than they allow")
    # A chance above a half leaves the rest to actions with chances below a half.
    balance = np.where(chances < 0.5, 0, np.where(chances > 0.5, 1 / chances, 1))
    if exceeds_one(balance):
        raise _disagreement(logs, "the large ones leave room for other actions, and too few of those were logged")
    if countable(logs.interface):
        _require_sound_by_state(logs)


def require_mean_of_one(ratios: np.ndarray) -> None:
    """Any policy's chances over the propensities have a mean of at most 1, unless it can foresee the logged action."""
    if exceeds_one(ratios):
        raise SurefootError(
            f"The policy's chances of the logged actions are {ratios.mean():.3g} times their propensities on average, "
            f"and cannot be more than once. {_ADVICE} The observation must hold nothing that came after the action."
        )


def require_near_one(ratios: np.ndarray) -> None:
    """For the ratios of the policy that the logs show, which should have the propensities for its chances."""
    if ratios.mean() + 5 * ratios.std() / math.sqrt(len(ratios)) < 0.8:
        raise SurefootError(
            f"The propensities disagree with the logged frequencies, which are {ratios.mean():.2g} times as large. "
            f"{_ADVICE} If something ruled actions out, the observation must show it."
        )


def exceeds_one(ratios: np.ndarray) -> bool:
    return _in_excess(np.zeros(len(ratios), int), ratios, np.array([len(ratios)])) is not None


def wrote_the_logs(policy: Policy, logs: Transitions) -> bool:
    return all(
        np.allclose(of_logged(distribution(policy, block), block), _chances(block), ROUNDING, 0)
        for block in in_blocks(logs, logs.interface.actions.count)
    )


def known_chances(logs: Transitions, logger: Policy | None) -> KnownChances | None:
    """From the `logger` itself, from a table that never changed, or from the two values of an ε-greedy rule."""
    chances = _chances(logs)
    count = logs.interface.actions.count
    if logger is not None:
        return lambda steps: distribution(logger, steps)
    if countable(logs.interface) and (table := _fixed_table(logs)) is not None:
        return lambda steps: table[steps.interface.observations.indices(steps.codes)]
    least = chances.min()
    greatest = 1 - (count - 1) * least
    # These make up a whole only as one large chance and a small one for every other action.
    is_usual = greatest > 0.5 or math.isclose(least, greatest, rel_tol=count * ROUNDING)
    if is_usual and (np.isclose(chances, least, ROUNDING, 0) | np.isclose(chances, greatest, ROUNDING, 0)).all():
        return lambda steps: np.full((len(steps), count), least)
    return None


def _require_sound_by_state(logs: Transitions) -> None:
    from scipy.special import bdtr, bdtrc

    met, places, tries = np.unique(pairs_of(logs), return_inverse=True, return_counts=True)
    states, actions = np.divmod(met, logs.interface.actions.count)
    visits = np.bincount(states, tries).astype(np.int64)[states]
    pair = _in_excess(places, 1 / _chances(logs), visits)
    if pair is None and (table := _fixed_table(logs)) is not None:
        stated = np.minimum(table.ravel()[met], 1)
        tails = np.minimum(bdtr(tries, visits, stated), bdtrc(tries - 1, visits, stated))
        pair = int(tails.argmin()) if tails.min() < FALSE_ALARMS / (2 * len(met)) else None
    if pair is not None:
        encoding = logs.interface.observations
        state = ", ".join(map(repr, encoding.cells(encoding.codes_at(states[[pair]])[0])))
        raise _disagreement(
            logs,
            f"at the observation {state}, action {_action(logs, actions[pair])} was taken in {tries[pair]:,} of "
            f"{visits[pair]:,} steps, with a mean propensity of {_chances(logs)[places == pair].mean():.4g}",
        )


def _fixed_table(logs: Transitions) -> np.ndarray | None:
    """(states, actions) the propensities, if each pair always has the same one. It is 0 for a pair never logged."""
    pairs = pairs_of(logs)
    table = np.zeros((logs.interface.observations.count, logs.interface.actions.count))
    table.ravel()[pairs] = _chances(logs)
    return table if np.allclose(table.ravel()[pairs], _chances(logs), 1e-6, 0) else None


def _in_excess(groups: np.ndarray, ratios: np.ndarray, sizes: np.ndarray) -> int | None:
    """A group whose mean ratio a bet shows to be above 1. Each has `sizes` ratios, and those not listed are 0."""
    wealth = np.max(
        [
            np.bincount(groups, np.log1p(bet / (1 - bet) * ratios), len(sizes)) + sizes * math.log1p(-bet)
            for bet in _BETS
        ],
        axis=0,
    )
    return int(wealth.argmax()) if wealth.max() > math.log(len(sizes) * len(_BETS) / FALSE_ALARMS) else None


def _chances(steps: Transitions) -> np.ndarray:
    assert steps.propensities is not None
    return steps.propensities


def _action(logs: Transitions, index: int) -> str:
    return repr(logs.interface.action_space.to_env(index))


def _disagreement(logs: Transitions, how: str) -> SurefootError:
    return SurefootError(f"The propensities in {logs.source} disagree with the logged frequencies: {how}. {_ADVICE}")
