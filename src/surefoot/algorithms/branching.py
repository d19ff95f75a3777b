"""The chooser for simulators that can branch: try the actions in contention from each state, on the same noise.

One network, kept from round to round, both ranks the actions and is offered greedy. It is trained to raise the
policy advantage itself, so its effort goes to the close calls rather than to how bad the bad actions are.
"""

from functools import partial

import numpy as np

from surefoot.algorithms import labelling, learning
from surefoot.algorithms.labelling import Labels
from surefoot.algorithms.parts import Proposal, Round
from surefoot.errors import SurefootError
from surefoot.estimation.advantages import Visits
from surefoot.learners.losses import policy_advantage
from surefoot.learners.network import Network
from surefoot.rollouts.episodes import join

# The network's favourites are tried from every state, and one other action from this share of the states.
FAVOURITES, OUTSIDER_SHARE = 3, 0.25
MOST_REPEATS = 8
QUANTA_A_ROUND = 4.0
# The entropy bonus, as a share of a typical advantage. With much less, a wrong favourite can no longer be unlearned.
TEMPERATURE = 0.3
RATE = 0.005


class Branching:
    def __init__(self) -> None:
        # With the number of the held policy that each was made for. They are not stored: a resumed run makes more.
        self._labels: list[tuple[int, Labels]] = []

    def propose(self, round: Round) -> Proposal:
        runner = round.runner
        if not runner.simulator.abilities.restore:
            raise SurefootError(
                f"Branching must restore states, and no way to do so in {runner.simulator.name} is faithful."
            )
        new = "weights" not in round.memory
        scorer = learning.new_scorer(round, _hidden(round)) if new else Network.from_arrays(round.memory)
        contenders = partial(_contenders, scorer, round.stream.generator())
        horizon, noisy = labelling.find_lookahead(round, contenders)
        steps = QUANTA_A_ROUND * runner.pace(round.policy).quantum * round.effort
        if new:
            steps = min(steps, round.affordable_steps()) / 2
            _fit(round, scorer, labelling.by_branching(round, steps, horizon, 1))
        repeats = int(np.clip(steps / horizon / 8_192, 1, MOST_REPEATS)) if noisy else 1
        labels = labelling.by_branching(round, steps, horizon, repeats, contenders)
        _fit(round, scorer, self._with_earlier(round, labels))
        candidate = learning.as_neural(round, scorer) if scorer.updates else round.policy
        advantage = labelling.branched_advantage(round, candidate, horizon, steps / 20)
        return Proposal(candidate, advantage, "branching", scorer.arrays())

    def _with_earlier(self, round: Round, labels: Labels) -> Labels:
        """Labels of the held policy stay true. So nearly do those of the one before, unless that was the baseline."""
        oldest = max(round.accepted - 1, min(round.accepted, 1))
        self._labels = [*(kept for kept in self._labels if kept[0] >= oldest), (round.accepted, labels)]
        while (
            len(self._labels) > 1
            and sum(part.known.size + part.codes.size for _, part in self._labels) > learning.MOST_NUMBERS
        ):
            self._labels.pop(0)
        everything: Labels = join([part for _, part in self._labels])
        return everything


def _contenders(scorer: Network, generator: np.random.Generator, visits: Visits) -> np.ndarray:
    if not scorer.updates:
        return visits.masks
    favourites = _top(scorer.outputs(visits.codes), visits.masks, FAVOURITES)
    outsiders = _top(generator.random(visits.masks.shape), visits.masks & ~favourites, 1)
    return np.asarray(favourites | (outsiders & (generator.random((len(visits), 1)) < OUTSIDER_SHARE)))


def _hidden(round: Round) -> tuple[int, int]:
    """The network runs at every step of every branch, so it is no wider than its inputs call for."""
    return (32, 32) if round.policy.interface.width <= 16 or round.policy.interface.per_action else learning.HIDDEN


def _fit(round: Round, scorer: Network, labels: Labels) -> None:
    telling = labels.advantages.any(axis=1)
    if telling.any():
        codes, known, advantages = labels.codes[telling], labels.known[telling], labels.advantages[telling]
        scorer.standardise(labels.codes)
        loss = policy_advantage(advantages / np.median(np.abs(advantages[advantages != 0])), known, TEMPERATURE)
        updates = min(len(codes) / 4, 1_000 * round.effort**0.75)
        learning.train(round, scorer, codes, loss, learning.annealed(RATE, len(codes), updates))


def _top(scores: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """Flags for the `count` allowed actions with the highest scores in each row."""
    if count >= scores.shape[1]:
        return allowed
    flags, ranked = np.zeros_like(allowed), np.argpartition(np.where(allowed, -scores, np.inf), count, axis=1)
    np.put_along_axis(flags, ranked[:, :count], True, axis=1)
    return np.asarray(flags & allowed)
