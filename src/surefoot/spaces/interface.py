"""What a policy sees and what it may do."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space
from msgspec import Struct

from surefoot.limits import MAX_ACTIONS, UnsupportedError, require_at_most
from surefoot.spaces import masks
from surefoot.spaces.actions import ActionSpace, Enumerated
from surefoot.spaces.encoding import Encoding, require_observation_size
from surefoot.spaces.forms import Form


class Interface(Struct, frozen=True, dict=True, eq=False):
    observations: Encoding
    actions: Encoding  # how they are stored; `action_space` says what they mean
    masked: bool = False
    per_action: bool = False  # the observation is (actions, features): a row that describes each action
    timed: bool = False  # the steps left follow the observation, as one more column of codes
    mask_path: masks.Path = ()  # the keys that lead to the mask, if it is part of the observation
    form: Form | None = None  # the types in which a Gymnasium env gives its observations

    @classmethod
    def of(cls, observation_space: Space, action_space: Space, **traits: Any) -> "Interface":
        observations = Encoding.of(observation_space)
        actions = Encoding.of(action_space, of_actions=True)
        require_observation_size(observations.size)
        if not actions.count:
            raise UnsupportedError(
                f"The action space {action_space} is continuous, and Surefoot needs discrete actions. List the values "
                "worth trying, as in gymnasium.wrappers.TransformAction(env, lambda value: np.float32([value]), "
                "surefoot.Choices([0, 0.5, 1])). If the actions are whole numbers, give the Box an integer dtype."
            )
        # Past 2**63 the count is only known to be huge, and writing it out could take long.
        what = f"actions in {action_space}" if actions.count < 2**63 else f"or more actions in {action_space}"
        require_at_most(min(actions.count, 2**63), MAX_ACTIONS, what, "Split the decision over several steps.")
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
        return self.observations, self.actions, self.masked, self.per_action, self.timed, self.mask_path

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
        return Enumerated(self.actions)
