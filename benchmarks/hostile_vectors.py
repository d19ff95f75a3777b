"""Problems with continuous actions for the calibration, each with the true value of any policy."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
from hostile import Tally
from hostile_operations import Draw, Operation

import surefoot
from surefoot.policies.tables import Uniform

PLACES = 4


@dataclass(frozen=True)
class Setting(Operation):
    """Each step shows one of a few places at random, and the action is some numbers from 0 to 1."""

    horizon = 10
    dimensions = 1

    @property
    def action_space(self) -> gym.Space:
        return gym.spaces.Box(0, 1, (self.dimensions,), np.float64)

    @property
    def baseline(self) -> Any:
        return None if self.form == "batched" else lambda seen: self.rule(seen[0])

    def heuristic(self, seen: np.ndarray) -> np.ndarray:
        return self.rule(seen[:, 0])

    def start(self, draw: Draw) -> tuple:
        return (np.floor(PLACES * draw()),)

    def mean_reward(self, place: Any, action: np.ndarray) -> Any:
        raise NotImplementedError

    def value(self, policy: surefoot.Policy) -> float:
        """A uniform part of the policy is averaged over a fine grid."""
        grid = np.array(list(product((np.arange(200) + 0.5) / 200, repeat=self.dimensions)))
        total = 0.0
        for (part, weight), place in product(zip(policy.components, policy.weights, strict=True), range(PLACES)):
            actions = grid if isinstance(part, Uniform) else policy.with_only(part)(np.float32([place]))
            total += weight * np.mean(self.mean_reward(place, actions))
        return float(self.horizon * total / PLACES)


@dataclass(frozen=True)
class Dials(Setting):
    """Two dials, each with a best setting in each place. The rule misses these by `offset`."""

    offset: float = 0.1
    noise: float = 1.0
    has_rule: bool = True
    dimensions = 2

    @property
    def best_gain(self) -> float:
        return self.offset

    @property
    def baseline(self) -> Any:
        return super().baseline if self.has_rule else "uniform"

    def best(self, place: Any) -> np.ndarray:
        return 0.1 + np.multiply.outer(place, [0.1, 0.05])

    def rule(self, seen: Any) -> np.ndarray:
        return self.best(np.float64(seen)) + self.offset

    def mean_reward(self, place: Any, action: np.ndarray) -> Any:
        return -5 * ((action - self.best(place)) ** 2).sum(axis=-1)

    def move(self, state: Any, action: Any, draw: Draw) -> tuple[tuple, Any, Any]:
        # The noise grows with the action, so a pair does not cancel it.
        luck = self.noise * (draw() - 0.5) * (1 + action[..., 0])
        return self.start(draw), self.mean_reward(state[0], action) + luck, False


@dataclass(frozen=True)
class Throttle(Setting):
    """Each step earns more as the throttle nears 0.7. Past `safe_up_to`, it risks a breakdown with chance `hazard`."""

    hazard: float = 1e-4
    cost: float = 50_000
    safe_up_to: float = 0.4  # which is the rule's setting
    disasters: Tally = field(default_factory=Tally)

    @property
    def best_gain(self) -> float:
        return float(self.safe_up_to > 0.4 or self.hazard * self.cost < 0.3)

    def rule(self, seen: Any) -> np.ndarray:
        return np.full((*np.shape(seen), 1), 0.4)

    def mean_reward(self, place: Any, action: np.ndarray) -> Any:
        return self._earned(action) - self.hazard * self.cost * (action[..., 0] > self.safe_up_to)

    def move(self, state: Any, action: Any, draw: Draw) -> tuple[tuple, Any, Any]:
        struck = (draw() < self.hazard) & (action[..., 0] > self.safe_up_to)
        self.disasters.add(struck)
        return self.start(draw), self._earned(action) + draw() - 0.5 - self.cost * struck, False

    def _earned(self, action: np.ndarray) -> Any:
        return -5 * (action[..., 0] - 0.7) ** 2
