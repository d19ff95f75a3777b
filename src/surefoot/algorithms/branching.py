"""The chooser for simulators that can branch: try the actions in contention from each state, on the same noise."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import labelling, learning
from surefoot.algorithms.parts import Proposal, Round
from surefoot.estimation.advantages import Visits
from surefoot.learners.losses import policy_advantage
from surefoot.learners.network import Network

FAVOURITES = 3
OUTSIDERS = 1
REPEATS = 4
H = 32


@dataclass(frozen=True)
class Branching:
    def propose(self, round: Round) -> Proposal:
        trained = "scorer.weights" in round.memory
        scorer = Network.from_arrays(round.memory, "scorer.") if trained else learning.new_scorer(round, (H, H))
        generator = round.stream.generator()

        def contenders(visits: Visits) -> np.ndarray:
            favourites = _top(scorer.outputs(visits.codes), visits.masks, FAVOURITES)
            return favourites | _top(generator.random(visits.masks.shape), visits.masks & ~favourites, OUTSIDERS)

        horizon = labelling.find_lookahead(round)
        steps = 4 * round.runner.pace(round.policy).quantum * round.effort
        labels = labelling.by_branching(
            round, steps, horizon, REPEATS if trained else 1, contenders if trained else None
        )

        scorer.standardise(labels.codes)
        rows = labels.known.any(axis=1)
        if rows.any():
            codes, known, advantages = labels.codes[rows], labels.known[rows], labels.advantages[rows]
            scale = np.abs(advantages[known]).mean() or 1.0
            scale = np.median(np.abs(advantages[advantages != 0]))
            loss = policy_advantage(advantages / scale, known, 0.03 if trained else 0.3)
            learning.train(
                round,
                scorer,
                codes,
                loss,
                learning.annealed(0.005, len(codes), int(min(len(codes) / 4, 1500 * round.effort**0.7))),
            )
        candidate = learning.as_neural(round, scorer)
        advantage = labelling.branched_advantage(round, candidate, horizon, steps / 20)
        return Proposal(candidate, advantage, "branching", scorer.arrays("scorer."))


def _top(scores: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """Flags for the `count` allowed actions with the highest scores in each row."""
    if count >= scores.shape[1]:
        return allowed
    flags = np.zeros_like(allowed)
    np.put_along_axis(
        flags, np.argpartition(np.where(allowed, -scores, np.inf), count, axis=1)[:, :count], True, axis=1
    )
    return np.asarray(flags & allowed)
