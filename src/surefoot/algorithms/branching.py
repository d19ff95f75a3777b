"""The chooser for simulators that can branch: try the actions in contention from each state, on the same noise.

One network, kept from round to round, both ranks the actions and is offered greedy. A round is a few heats: each
labels fresh states and refits the network, whose ranking picks the next heat's contenders. So actions are dropped as in
sequential halving, but on the evidence of all states, and no label is biased by its own luck. The network is trained to
raise the policy advantage itself, so its effort goes to the close calls rather than to how bad the bad actions are.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from surefoot.algorithms import labelling, learning
from surefoot.algorithms.labelling import Labels
from surefoot.cpi.parts import Proposal, Round
from surefoot.errors import SurefootError
from surefoot.estimation.advantages import Visits
from surefoot.networks.losses import policy_advantage
from surefoot.networks.network import Network
from surefoot.simulators.episodes import join

# The network's favourites are tried from every state, and one other action from this share of the states.
FAVOURITES = 3
OUTSIDER_SHARE = 0.25
MOST_REPEATS = 8
# Noise hides a small late effect from the search for a lookahead, but not from a round of labels.
LEAST_NOISY_LOOKAHEAD = 16
QUANTA_A_ROUND = 4.0
MOST_DOUBLINGS = 5
# The entropy bonus, as a share of a typical advantage. With much less, a wrong favourite can no longer be unlearned.
# One function of each action's features has no such favourites, and too few weights to fit more than the close calls.
TEMPERATURE = 0.3
PER_ACTION_TEMPERATURE = 0.05
RATE = 0.005


class Branching:
    def __init__(self) -> None:
        # With the number of the held policy that each was made for. They are not stored: a resumed run makes more.
        self._labels: list[tuple[int, Labels]] = []

    def propose(self, round: Round) -> Proposal:
        runner = round.runner
        if not runner.simulator.can_restore():
            raise SurefootError(
                f"Branching must restore states, and no way to do so in {runner.simulator.name} is faithful."
            )
        new = "weights" not in round.memory
        # Each gain is harder to see than the last, so the data double after a round without one, and never shrink.
        doublings, accepted = round.memory.get("size", (round.stalls, -1))
        round = replace(round, doublings=int(min(doublings + (accepted == round.accepted), MOST_DOUBLINGS)))
        scorer = learning.new_scorer(round, _hidden(round)) if new else Network.from_arrays(round.memory)
        horizon, noisy = labelling.find_lookahead(round, partial(_contenders, round, scorer, FAVOURITES))
        horizon = max(horizon, LEAST_NOISY_LOOKAHEAD * noisy)
        steps = QUANTA_A_ROUND * runner.pace(round.policy).work_steps * round.effort
        heats = _heats(round.policy.interface.actions.count if new else FAVOURITES)
        for done, favourites in enumerate(heats):
            share = min(steps / 2, round.affordable_steps() / (len(heats) - done))
            repeats = share / (horizon * favourites * labelling.most_states(round) / 2) if noisy else 1
            contenders = partial(_contenders, round, scorer, favourites)
            labels = labelling.by_branching(round, share, horizon, int(np.clip(repeats, 1, MOST_REPEATS)), contenders)
            _fit(round, scorer, self._with_earlier(round, labels), last=done == len(heats) - 1)
        candidate = learning.as_neural(round, scorer) if scorer.updates else round.policy
        advantage = labelling.branched_advantage(round, candidate, horizon, steps / 20)
        memory = scorer.arrays() | {"size": np.array([round.doublings, round.accepted])}
        return Proposal(candidate, advantage, "branching", memory)

    def _with_earlier(self, round: Round, labels: Labels) -> Labels:
        """Labels of the held policy stay true. So nearly do those of earlier ones, unless that was the baseline."""
        self._labels = [*(kept for kept in self._labels if kept[0] or not round.accepted), (round.accepted, labels)]
        while (
            len(self._labels) > 1
            and sum(part.known.size + part.codes.size for _, part in self._labels) > 2 * learning.MOST_NUMBERS
        ):
            self._labels.pop(0)
        everything: Labels = join([part for _, part in self._labels])
        return everything


def _heats(contenders: int) -> list[int]:
    """How many actions stay in each heat of a round: a third of those before, down to two heats of the favourites."""
    return [FAVOURITES] * 2 if contenders <= FAVOURITES else [contenders, *_heats(contenders // 3)]


def _contenders(round: Round, scorer: Network, count: int, visits: Visits) -> np.ndarray:
    if not scorer.updates:
        return visits.masks
    favourites = _top(scorer.outputs(visits.codes), visits.masks, count)
    generator = round.stream.generator()
    rows = np.flatnonzero(generator.random(len(visits)) < OUTSIDER_SHARE)
    others = visits.masks[rows] & ~favourites[rows]
    favourites[rows] |= _top(generator.random(others.shape), others, 1)
    return favourites


def _hidden(round: Round) -> tuple[int, ...]:
    """The network runs at every step of every branch, so it is no wider than its inputs call for."""
    return (32, 32) if round.policy.interface.width <= 16 or round.policy.interface.per_action else learning.HIDDEN


def _fit(round: Round, scorer: Network, labels: Labels, last: bool) -> None:
    """The `last` fit of a round is gentle, since no heat follows to catch an action that it raises by mistake."""
    telling = labels.advantages.any(axis=1)
    if telling.any():
        codes = labels.codes[telling]
        known = labels.known[telling]
        advantages = labels.advantages[telling]
        scorer.standardise(codes)
        per_action = round.policy.interface.per_action
        temperature = PER_ACTION_TEMPERATURE if per_action else TEMPERATURE
        loss = policy_advantage(advantages / np.median(np.abs(advantages[advantages != 0])), known, temperature)
        updates = min(len(codes) / 4, 1_000 * round.effort**0.5)
        rate = 2 * RATE if per_action else RATE / 4 if last else RATE / 2 if round.accepted else RATE
        learning.train(round, scorer, codes, loss, learning.annealed(rate, len(codes), updates))


def _top(scores: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """Flags for the `count` allowed actions with the highest scores in each row."""
    if count >= scores.shape[1]:
        return allowed.copy()
    flags = np.zeros_like(allowed)
    ranked = np.argpartition(np.where(allowed, -scores, np.inf), count, axis=1)
    np.put_along_axis(flags, ranked[:, :count], True, axis=1)
    return np.asarray(flags & allowed)
