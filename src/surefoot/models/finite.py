"""The model of a finite problem: each pair repeats the outcomes that were counted for it."""

import numpy as np

from surefoot.models.counts import Counts
from surefoot.models.model import Model, Outcome, provenance, stray_penalty
from surefoot.models.transitions import Transitions
from surefoot.objective import Objective
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Table
from surefoot.simulators.batched.noise import Noise
from surefoot.spaces.interface import Interface


class FiniteModel(Model):
    """A state that was never acted in holds the episode, at the counts' idle reward."""

    kind = "counted"

    def __init__(self, interface: Interface, counts: Counts, objective: Objective) -> None:
        encoding = interface.observations
        self.counts = counts
        self._known = np.asarray(counts.tries.any(axis=1))
        starts = np.repeat(np.arange(counts.states), counts.starts.astype(np.int64))
        super().__init__(
            interface, encoding.codes_at(starts), encoding.codes_at(np.flatnonzero(self._known)), objective
        )
        # In a state that the data never met, all that is known is which actions were taken elsewhere.
        self._habits = np.where(self._known[:, None], counts.tries, counts.tries.sum(axis=0))
        self.behaviour = self._table(self._habits)
        self._usual = counts.tries.argmax(axis=1)
        self._rewards = counts.paid / counts.visits
        self._penalty = stray_penalty(self._rewards)
        self._totals = np.append(0, np.cumsum(counts.visits))
        self.errors = {}
        self.model_notes = ()

    @classmethod
    def fit(cls, steps: Transitions, objective: Objective, generator: np.random.Generator) -> "FiniteModel":
        """The model of all the steps. Its errors are those of a model of nine tenths of them, on the rest."""
        model = cls(steps.interface, Counts.of(steps), objective)
        model.unused_columns = steps.unused_columns
        errors = model.errors = _held_out_errors(*steps.split(generator))
        model.model_notes = (
            *provenance(steps),
            f"held-out error: {errors['unseen']:.1%} of held-out steps had a state, action and outcome that the rest "
            f"never showed; the next state has a Brier score of {errors['next_state']:.3g}, and the reward a root mean "
            f"square error of {errors['reward']:.3g}. Chance in the system itself counts towards both.",
            "in each logged state, a new policy takes only actions that were logged there.",
        )
        return model

    def advance(self, codes: np.ndarray, actions: np.ndarray, noise: Noise) -> Outcome:
        counts = self.counts
        encoding = self.interface.observations
        states = encoding.indices(codes)
        strays = counts.tries[states, actions] == 0
        known = self._known[states]
        pairs = states * self.interface.actions.count + np.where(strays, self._usual[states], actions)
        picks = self._totals[counts.transitions.indptr[pairs]] + noise.integers(counts.tries.ravel()[pairs])
        outcomes = np.where(known, np.searchsorted(self._totals, picks, side="right") - 1, 0)
        ended = known & (counts.successors[outcomes] == counts.states)
        following = np.where(known & ~ended, counts.successors[outcomes], states)
        rewards = np.where(known, self._rewards[outcomes] - self._penalty * strays, counts.idle_reward)
        return encoding.codes_at(following), rewards, ended

    def confine(self, candidate: Policy) -> Policy:
        states = np.flatnonzero(self._known)
        weights = self._habits.copy()
        codes = self.interface.observations.codes_at(states)
        codes = np.pad(codes, ((0, 0), (0, int(candidate.interface.timed))), constant_values=self.objective.steps)
        wanted = candidate.distribution(View(codes, np.ones_like(weights[states], bool))) * (weights[states] > 0)
        weights[states] = np.where(wanted.any(axis=1, keepdims=True), wanted, weights[states])
        return self._table(weights)

    def _table(self, weights: np.ndarray) -> Policy:
        table = Table(self.interface.observations, weights / weights.sum(axis=1, keepdims=True))
        return Policy(self.interface, [table])


def _held_out_errors(fitted: Transitions, held_out: Transitions) -> dict[str, float]:
    counts = Counts.of(fitted)
    pairs, successors = np.divmod(counts.keys_of(held_out), counts.states + 1)
    chances = counts.transitions[pairs, successors]
    squares = counts.transitions.power(2).sum(axis=1)[pairs]
    return {
        "unseen": float(np.mean(chances == 0)),
        "next_state": float(np.mean(1 - 2 * chances + squares)),
        "reward": float(np.sqrt(np.mean((counts.rewards.ravel()[pairs] - held_out.rewards) ** 2))),
    }
