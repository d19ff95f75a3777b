"""The policy that users hold: a mixture whose component is drawn afresh at every step."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.errors import PolicyError
from surefoot.policies import kernels
from surefoot.policies.components import Component, View
from surefoot.policies.neural import Neural
from surefoot.policies.rules import ActionError, Heuristic, Rule
from surefoot.policies.tables import Ranking, Table
from surefoot.spaces.interface import Interface
from surefoot.spaces.masks import mask_at


class Policy:
    """Acting draws one component by its weight and runs only that one, so it costs the same however many there are."""

    def __init__(self, interface: Interface, components: Sequence[Component], weights: Sequence[float] = (1.0,)):
        self.interface = interface
        self.components = tuple(components)
        self.weights = tuple(weights)
        self._generator: np.random.Generator | None = None

    def __call__(self, observation: Any, mask: Any = None, *, time_left: int | None = None) -> Any:
        """An action in the env's own terms."""
        view = self._view([observation], None if mask is None else [mask], time_left)
        return self.interface.action_space.to_env(
            self.act(observation, view.codes[0], view.masks[0], *self._draws(1)[:, 0])
        )

    def probabilities(self, observations: Any, masks: Any = None, *, time_left: Any = None) -> np.ndarray:
        """(batch, actions), for an array or a list of the env's own observations."""
        return self.distribution(self._view(self.interface.observations.unstack(observations), masks, time_left))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, None]:
        """Stable-Baselines3's convention. `deterministic` changes nothing: only the mixture itself was certified."""
        if not self.interface.observations.is_batch(observation):
            return np.asarray(self(observation, action_masks)), None
        view = self._view(self.interface.observations.unstack(observation), action_masks, None)
        return np.array(
            [self.interface.action_space.to_env(index) for index in self.choose(view, *self._draws(len(view)))]
        ), None

    def seed(self, seed: int | None) -> None:
        """Seed the draws that calling the policy makes. Until then they come from fresh entropy."""
        self._generator = np.random.default_rng(seed)

    def __repr__(self) -> str:
        names = [getattr(component, "name", type(component).__name__.lower()) for component in self.components]
        shares = [f"{weight:.3g} {name}" for weight, name in zip(self.weights, names, strict=True)]
        return f"Policy({' + '.join(shares) if len(shares) <= 6 else f'{len(shares)} components'})"

    def mix(self, other: "Policy", alpha: float) -> "Policy":
        """α·other + (1−α)·self. A component that both have appears once."""
        shares: dict[Component, float] = {}
        for policy, share in ((self, 1 - alpha), (other, alpha)):
            for component, weight in zip(policy.components, policy.weights, strict=True):
                if share * weight > 0:
                    shares[component] = shares.get(component, 0.0) + share * weight
        return Policy(self.interface, list(shares), list(shares.values()))

    @property
    def is_local(self) -> bool:
        """Whether playing changes it or records in it, so that it must see its episodes in this process, in order."""
        return any(getattr(component, "is_local", False) for component in self.components)

    @property
    def is_deterministic(self) -> bool:
        """Whether it is one network or table that gives one action, whatever the observation and the mask."""
        component = self.components[0]
        if len(self.components) > 1:
            return False
        if isinstance(component, Table):
            return not self.interface.masked and bool((np.count_nonzero(component.weights, axis=1) == 1).all())
        return isinstance(component, Ranking) or (isinstance(component, Neural) and not component.soft)

    @cached_property
    def edges(self) -> list[float]:
        """A uniform pick below the first edge takes the first component, and so on."""
        return np.cumsum(self.weights)[:-1].tolist()

    def distribution(self, view: View) -> np.ndarray:
        total = np.zeros(view.masks.shape)
        for component, weight in zip(self.components, self.weights, strict=True) if len(view) else ():
            total += weight * component.probabilities(view)
        return total

    def act(self, observation: Any, codes: np.ndarray, mask: np.ndarray, pick: float, draw: float) -> int:
        """The index of one action. `pick` selects the component, and `draw` its action."""
        component = self.components[bisect_right(self.edges, pick)]
        if isinstance(component, Rule):
            return component.act(observation, mask)
        return int(_choose(component, View(codes[None], mask[None], [observation]), np.array([draw]))[0])

    def choose(self, view: View, picks: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """As `act`, for a batch."""
        if len(self.components) == 1:
            return _choose(self.components[0], view, draws)
        actions = np.empty(len(view), np.int64)
        picked = np.searchsorted(self.edges, picks, side="right")
        for index in np.unique(picked):
            rows = np.flatnonzero(picked == index)
            try:
                actions[rows] = _choose(self.components[index], view.rows(rows), draws[rows])
            except ActionError as error:
                error.row = int(rows[error.row])
                raise
        return actions

    def _draws(self, count: int) -> np.ndarray:
        if self._generator is None:
            self._generator = np.random.default_rng()
        return self._generator.random((2, count))

    def _view(self, observations: Sequence[Any], masks: Any, time_left: Any) -> View:
        interface = self.interface
        for component in self.components:
            if isinstance(component, Missing):
                raise component.error()
        if masks is None and interface.masked and not interface.mask_path:
            raise PolicyError("This policy was trained with action masks, so it needs one: policy(observation, mask).")
        if time_left is None and interface.timed:
            raise PolicyError("This policy reads the time, so it needs it: policy(observation, time_left=steps).")
        codes = np.zeros((len(observations), interface.width))
        flags = np.ones((len(observations), interface.actions.count), bool)
        for row, observation in enumerate(observations):
            try:
                codes[row, : interface.observations.size] = interface.observations.flatten(observation)
            except (TypeError, ValueError, LookupError):
                codes[row] = np.nan
        for row in np.flatnonzero(interface.observations.invalid(codes)).tolist():
            raise PolicyError(f"The observation {observations[row]!r} is not finite, or not in the policy's space.")
        if interface.timed:
            codes[:, -1] = time_left
        if masks is None and interface.mask_path:
            masks = [mask_at(interface.mask_path, observation) for observation in observations]
        if masks is not None:
            if len(masks) != len(observations):
                raise PolicyError(f"Got {len(masks)} masks for {len(observations)} observations.")
            try:
                for row, mask in enumerate(masks):
                    flags[row] = interface.action_space.read_mask(mask)
            except ValueError as error:
                raise PolicyError(f"The policy was given {error}.") from None
        return View(codes, flags, observations)


class Missing(Component):
    """Stands in a loaded policy for a function of the user's that has not been passed again."""

    program = None

    def __init__(self, name: str, remedy: str) -> None:
        self.name = name
        self.remedy = remedy

    def error(self) -> PolicyError:
        return PolicyError(f"This policy still leans on {self.name}, which a stored run cannot hold. {self.remedy}")

    def probabilities(self, view: View) -> np.ndarray:
        raise self.error()


def _choose(component: Component, view: View, draws: np.ndarray) -> np.ndarray:
    if isinstance(component, Rule | Heuristic):
        return component.actions(view)
    if component.program is not None:
        return kernels.choose(component.program, view.codes, view.masks, draws)
    totals = np.cumsum(component.probabilities(view), axis=1)
    return np.asarray((totals <= draws[:, None] * totals[:, -1:]).sum(axis=1))
