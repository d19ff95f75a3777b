"""What a policy sees and what it may do."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from msgspec import Struct

from surefoot.limits import MAX_ACTION_DIMENSIONS, MAX_ACTION_VALUES, MAX_ACTIONS, UnsupportedError, require_at_most
from surefoot.spaces import masks
from surefoot.spaces.actions import ActionSpace, Enumerated
from surefoot.spaces.encoding import Encoding, require_observation_size
from surefoot.spaces.forms import Form
from surefoot.spaces.vectors import Bounds, Vectors, bounds_of

_SPLIT = "Split the decision over several steps."


class Interface(Struct, frozen=True, dict=True, eq=False):
    observations: Encoding
    actions: Encoding  # how they are stored; `action_space` says what they mean
    masked: bool = False
    per_action: bool = False  # the observation is (actions, features): a row that describes each action
    timed: bool = False  # the steps left follow the observation, as one more column of codes
    mask_path: masks.Path = ()  # the keys that lead to the mask, if it is part of the observation
    form: Form | None = None  # the types in which a Gymnasium env gives its observations
    action_bounds: Bounds = ()  # of each dimension, if actions are vectors and not listed
    projected: bool = False  # every action goes through a function of the user's before it is played

    @classmethod
    def of_simulator(
        cls, observation_space: Space, action_space: Space, most_listed: int = MAX_ACTIONS, **traits: Any
    ) -> "Interface":
        """Actions are listed if there are at most `most_listed` of them, and are vectors otherwise."""
        require_at_most(_dimensions(action_space), MAX_ACTION_DIMENSIONS, "dimensions in an action", _SPLIT)
        if not _dimensions(action_space):
            raise UnsupportedError(f"The action space {action_space} has no dimensions, so there is nothing to decide.")
        if 0 < Encoding.of(action_space, of_actions=True).count <= most_listed:
            return cls.of(observation_space, action_space, **traits)
        observations = Encoding.of(observation_space)
        require_observation_size(observations.size)
        actions = Encoding.of(action_space)
        advice = "If they are amounts, use a Box of integers."
        require_at_most(int(actions.categories.max()), MAX_ACTIONS, "actions in one dimension", advice)
        require_at_most(int(actions.categories.sum()), MAX_ACTION_VALUES, "values in an action's dimensions", advice)
        return cls(observations, actions, action_bounds=tuple(bounds_of(action_space)), **traits)

    @classmethod
    def of(cls, observation_space: Space, action_space: Space, **traits: Any) -> "Interface":
        """With actions that are listed."""
        observations = Encoding.of(observation_space)
        actions = Encoding.of(action_space, of_actions=True)
        require_observation_size(observations.size)
        if not actions.count:
            raise UnsupportedError(
                f"The action space {action_space} is continuous, which only a simulator can take. Here the actions "
                "must be discrete. If they are whole numbers, give the Box an integer dtype."
            )
        # Past 2**63 the count is only known to be huge, and writing it out could take long.
        what = f"actions in {action_space}" if actions.count < 2**63 else f"or more actions in {action_space}"
        require_at_most(min(actions.count, 2**63), MAX_ACTIONS, what, _SPLIT)
        return cls(observations, actions, **traits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Interface) and self._identity == other._identity

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[Any, ...]:
        """Without the form: a problem is the same whether it gives its numbers in a list or in an array."""
        acting = self.actions, self.action_bounds, self.projected
        return self.observations, acting, self.masked, self.per_action, self.timed, self.mask_path

    def observation(self, codes: np.ndarray) -> Any:
        """The observation that one row of codes stands for, as the simulator itself would give it."""
        return self.observations.decode(codes) if self.form is None else self.form.rebuild(self.observations, codes)

    @property
    def width(self) -> int:
        """Columns in a row of codes."""
        return self.observations.size + self.timed

    @property
    def step_width(self) -> int:
        """About how many numbers a recorded step holds."""
        return self.width + self.action_space.step_width

    @cached_property
    def action_space(self) -> ActionSpace:
        return self.vectors or Enumerated(self.actions)

    @cached_property
    def vectors(self) -> Vectors | None:
        """The action space, if its actions are vectors."""
        return Vectors(self.actions, self.action_bounds, self.masked) if self.action_bounds else None


def _dimensions(space: Space) -> int:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(_dimensions, space.values() if isinstance(space, spaces.Dict) else space.spaces))
    return math.prod(space.shape or ())
