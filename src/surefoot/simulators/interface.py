"""What a policy sees and what it may do, with actions numbered from 0."""

import reprlib
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space
from msgspec import Struct

from surefoot.limits import MAX_ACTIONS, UnsupportedError, require_at_most
from surefoot.simulators.spaces import Encoding, require_observation_size


class Interface(Struct, frozen=True, dict=True):
    observations: Encoding
    actions: Encoding
    masked: bool = False
    per_action: bool = False  # the observation is (actions, features): a row that describes each action
    timed: bool = False  # the steps left follow the observation, as one more column of codes

    @classmethod
    def of(cls, observation_space: Space, action_space: Space, **traits: bool) -> "Interface":
        observations, actions = Encoding.of(observation_space), Encoding.of(action_space)
        require_observation_size(observations.size)
        if not actions.count:
            raise UnsupportedError(
                f"The action space {action_space} is continuous, and Surefoot needs discrete actions. Wrap the env: "
                "gymnasium.wrappers.DiscretizeAction(env, bins=5)."
            )
        # Past 2**63 the count is only known to be huge, and writing it out could take long.
        what = f"actions in {action_space}" if actions.count < 2**63 else f"or more actions in {action_space}"
        require_at_most(min(actions.count, 2**63), MAX_ACTIONS, what, "Split the decision over several steps.")
        return cls(observations, actions, **traits)

    @property
    def width(self) -> int:
        """Columns in a row of codes."""
        return self.observations.size + self.timed

    @cached_property
    def _values(self) -> list[Any]:
        return [self.actions.decode(codes) for codes in self.actions.codes_at(np.arange(self.actions.count))]

    def action(self, index: int) -> Any:
        """The action in the env's own terms."""
        if self.actions.kind == "discrete":
            return self._values[index]
        # A fresh object each time: an env may change the array that it is given.
        return self.actions.decode(self.actions.flatten(self._values[index]))

    def action_index(self, action: Any) -> int:
        """The number of an action given in the env's own terms. Raises ValueError if it is none of them."""
        if self.actions.kind == "discrete" and not self.actions.values and isinstance(action, int | np.integer):
            index = int(action) - self.actions.starts[0]
            if 0 <= index < self.actions.counts[0]:
                return index
        try:
            codes = self.actions.flatten(action)[None].astype(np.float64, casting="same_kind")
        except (TypeError, ValueError, LookupError):
            codes = np.full((1, self.actions.size), np.nan)
        if self.actions.invalid(codes)[0]:
            known = reprlib.repr(self._values) if self.actions.values else f"{self.action(0)} to {self.action(-1)}"
            raise ValueError(f"{action!r}, which is not one of the actions {known}")
        return int(self.actions.indices(codes)[0])

    def read_mask(self, mask: Any) -> np.ndarray:
        """(actions,) legal flags. Raises ValueError for a mask of another form, or one that allows nothing.

        A mask has one flag for each action. For MultiDiscrete actions it may instead have one for each value of each
        dimension, as a tuple of arrays or end to end.
        """
        counts, count = self.actions.categories, self.actions.count
        if len(counts) > 1 and isinstance(mask, tuple) and np.ndim(mask[0]) == 1:
            flags = self._combine(np.concatenate(mask))
        else:
            flags = np.array(mask, dtype=bool)
            if len(counts) > 1 and flags.shape == (counts.sum(),):
                if flags.size == count:
                    raise ValueError(
                        f"a flat action mask of {count} flags, which could be one for each action or one for each "
                        f"value of each dimension; give it the shape {tuple(counts.tolist())}, or a tuple of arrays"
                    )
                flags = self._combine(flags)
        if flags.size != count:
            raise ValueError(f"an action mask of {flags.size} flags for {count} actions")
        if not flags.any():
            raise ValueError("an action mask with no legal action")
        return flags.reshape(count)

    def _combine(self, flags: np.ndarray) -> np.ndarray:
        joint = np.ones(1, bool)
        for part in np.split(flags.astype(bool), np.cumsum(self.actions.categories)[:-1]):
            joint = np.outer(joint, part).ravel()
        return joint
