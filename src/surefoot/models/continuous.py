"""The model of a continuous problem: regressors predict the change in the observation, the reward and the ending."""

from dataclasses import replace

import numpy as np

from surefoot.models.fitting import Fitter, restricted
from surefoot.models.model import Model, Outcome, provenance, stray_penalty
from surefoot.models.transitions import Transitions
from surefoot.objective import Objective
from surefoot.policies.components import Component
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.policies.regressors import Regressors
from surefoot.simulators.batched.noise import Noise

# An action counts as untried near a state if the data takes it less than this often there, relative to the usual one.
LEAST_SUPPORT = 0.01


class ContinuousModel(Model):
    """A step's noise is the residual of one held-out step, so it keeps the residuals' shape and correlations.

    Changes, rewards and observations are all kept inside the range seen.
    """

    kind = "fitted"

    def __init__(self, steps: Transitions, objective: Objective, fitter: Fitter) -> None:
        super().__init__(steps.interface, steps.codes[steps.first], steps.codes, objective)
        fitted, held_out = steps.split(fitter.generator)
        # Nothing follows an ending. If nothing else is left, any change will do, and the recorded one is zero.
        onward = fitted if fitted.ended.all() else fitted[~fitted.ended]
        self._change = fitter.means(onward.codes, onward.actions, onward.next_codes - onward.codes)
        self._reward = fitter.means(fitted.codes, fitted.actions, fitted.rewards[:, None])
        self._ending = fitter.chance(fitted.codes, fitted.actions, fitted.ended)
        self._tried = np.bincount(steps.actions, minlength=self.interface.action_space.outputs) > 0
        self._habits = restricted(fitter.habits(steps.codes, steps.actions, self._tried), self._tried)
        self.behaviour = Policy(self.interface, [Neural(self._habits, soft=True)])

        self._code_range = _range(np.vstack([steps.codes, steps.next_codes]))
        self._outcome_range = _range(_outcomes(steps))
        self._penalty = stray_penalty(steps.rewards)
        residuals = _outcomes(held_out) - self._predict(held_out.codes, held_out.actions)
        residuals[held_out.ended, :-1] = 0
        self._noise = residuals - residuals.mean(axis=0)
        self._slack = 3 * self._noise[:, :-1].std(axis=0) + 1e-9 * np.abs(self._code_range).max(axis=0)
        self.errors = self._errors(held_out, residuals, (onward.next_codes - onward.codes).std(axis=0))
        self.unused_columns = steps.unused_columns
        self.model_notes = (
            *provenance(steps),
            f"held-out error, as a root mean square: {self.errors['change']:.1%} of the spread of one step's change, "
            f"in the observation's worst column; {self.errors['reward']:.3g} in the reward. Endings have a Brier score "
            f"of {self.errors['ending']:.3g}. Errors add up along an episode.",
            "a new policy takes no action that is absent from the logs. An action that is absent only near a state is "
            "penalised there, which discourages it but does not rule it out.",
        )

    def advance(self, codes: np.ndarray, actions: np.ndarray, noise: Noise) -> Outcome:
        scores = self._habits.outputs(codes)
        strays = scores[np.arange(len(codes)), actions] < scores.max(axis=1) + np.log(LEAST_SUPPORT)
        actions = np.where(strays, scores.argmax(axis=1), actions)
        outcomes = self._predict(codes, actions) + self._noise[noise.integers(len(self._noise))]
        outcomes = np.clip(outcomes, *self._outcome_range)
        following = np.clip(codes + outcomes[:, :-1], *self._code_range)
        # A plan would lean on the edge of the range as on a wall, so passing it by more than noise is straying too.
        strays |= (np.abs(codes + outcomes[:, :-1] - following) > self._slack).any(axis=1)
        following = np.where(self.interface.observations.categories > 0, np.round(following), following)
        return following, outcomes[:, -1] - self._penalty * strays, noise.random() < self._ending(codes, actions)[:, 0]

    def confine(self, candidate: Policy) -> Policy:
        if self._tried.all():
            return candidate
        return Policy(candidate.interface, list(map(self._confined, candidate.components)), candidate.weights)

    def _confined(self, component: Component) -> Component:
        if isinstance(component, Neural):
            return Neural(restricted(component.network, self._tried), component.soft)
        if isinstance(component, Regressors):
            models = tuple(model if tried else None for model, tried in zip(component.models, self._tried, strict=True))
            if any(model is not None for model in models):
                return replace(component, models=models)
        return self.behaviour.components[0]

    def _predict(self, codes: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.hstack([self._change(codes, actions), self._reward(codes, actions)])

    def _errors(self, held_out: Transitions, residuals: np.ndarray, spread: np.ndarray) -> dict[str, float]:
        changes = np.sqrt((residuals[:, :-1] ** 2).sum(axis=0) / max(1, np.count_nonzero(~held_out.ended)))
        chances = np.clip(self._ending(held_out.codes, held_out.actions)[:, 0], 0, 1)
        return {
            "change": float((changes / np.where(spread > 0, spread, np.inf)).max()),
            "reward": float(np.sqrt(np.mean(residuals[:, -1] ** 2))),
            "ending": float(np.mean((chances - held_out.ended) ** 2)),
        }


def _outcomes(steps: Transitions) -> np.ndarray:
    """(steps, observation size + 1) the change, and then the reward."""
    return np.column_stack([steps.next_codes - steps.codes, steps.rewards])


def _range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return values.min(axis=0), values.max(axis=0)
