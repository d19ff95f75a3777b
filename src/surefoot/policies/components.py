"""What a part of a policy's mixture must provide, and the view of the states on which it acts."""

import zlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from surefoot.errors import PolicyError, StoredRunError
from surefoot.policies import kernels
from surefoot.spaces.actions import ActionSpace
from surefoot.spaces.interface import Interface

if TYPE_CHECKING:
    from surefoot.policies.remembering import RememberingRule

Arrays = Mapping[str, Any]


@dataclass(frozen=True)
class View:
    """A batch of states as a policy sees them."""

    codes: np.ndarray  # (batch, width)
    masks: np.ndarray  # (batch, actions)
    observations: Sequence[Any] | None = None  # the env's own objects, where they are at hand
    proposed: np.ndarray | None = None  # the anchor's actions, for a component that `corrects` them
    # A rule with memory cannot tell its action from the above. It finds it in one of these, where they are at hand.
    answers: np.ndarray | None = None  # (batch,) what such rules answered when the steps were played
    states: np.ndarray | None = None  # (batch, ...) saved states, which hold their memory

    @classmethod
    def empty(cls, interface: Interface) -> "View":
        return cls(np.zeros((0, interface.width)), interface.action_space.all_legal(0))

    def __len__(self) -> int:
        return len(self.codes)

    def rows(self, rows: np.ndarray) -> "View":
        observations = None if self.observations is None else [self.observations[row] for row in rows]
        answers, states = (None if array is None else array[rows] for array in (self.answers, self.states))
        return View(self.codes[rows], self.masks[rows], observations, None, answers, states)

    def copied(self) -> "View":
        """With observations of its own, since a rule may write to them."""
        return replace(self, observations=deepcopy(self.observations))


class Component(Protocol):
    """Name this as a base to get the defaults, which suit a stateless component that only Python can run.

    Such a component need only give `probabilities`. Only a `RememberingRule` has memory.
    """

    kind: ClassVar[str] = ""  # names its stored form
    is_plain: ClassVar[bool] = False  # it is only arrays, so copying or exporting it involves no code
    is_local: ClassVar[bool] = False  # playing changes it, so it must see its episodes in this process, in order
    has_memory: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def defers(self) -> bool:
        """Whether it may leave a choice to its policy's anchor.

        Unless it `corrects`, it then gives the action `DEFERRED`, with the chance that its probabilities lack of 1.
        """
        return False

    @property
    def corrects(self) -> bool:
        """Whether it defers by starting from the anchor's action, which it finds in its view."""
        return False

    @property
    def remembering(self) -> tuple["RememberingRule", ...]:
        """The rules with memory that it is, or may ask. It finds the `answers` of others in its view."""
        return ()

    @property
    def program(self) -> np.ndarray | None:
        """What native code runs (see `kernels`), or None if only Python can run it, as with any that has memory."""
        return None

    @property
    def wants_batches(self) -> bool:
        """Whether asking about many states at once is much cheaper than asking about each."""
        return self.program is None

    def is_deterministic(self, interface: Interface) -> bool:
        """Whether it is known to give one action, whatever the observation and the mask."""
        return False

    def probabilities(self, view: View) -> np.ndarray:
        """(batch, actions), zero for illegal actions."""
        raise PolicyError(f"The probabilities of {self.name} do not follow from an observation alone.")

    def act(self, space: ActionSpace, memory: np.ndarray | None, view: View, draws: np.ndarray) -> np.ndarray:
        """An action for each row, given its uniform draw. Only the rows that picked this component are here.

        While episodes are played, `memory` is what a rule with memory has answered at this step.
        """
        if self.program is not None:
            return kernels.choose(self.program, view.codes, view.masks, draws)
        return space.sample(self.probabilities(view), draws)

    def act_one(self, space: ActionSpace, observation: Any, codes: np.ndarray, mask: np.ndarray, draw: float) -> Any:
        """As `act`, for one state and no memory."""
        return self.act(space, None, View(codes[None], mask[None], [observation]), np.array([draw]))[0]

    def part_way(self, start: "Component | None", alpha: float) -> "Component | None":
        """One whose actions lie `alpha` of the way from those of `start` to its own, if there is such a component.

        None stands for the anchor that it corrects.
        """
        return None

    def to_arrays(self) -> Arrays:
        """Its stored form. `runs.components` finds the way back by its `kind`."""
        raise StoredRunError(
            "The chooser offered a function as its candidate, and a stored run cannot hold code. Offer a table, a "
            "network or regressors, or run without out=."
        )

    def fingerprint(self) -> int | None:
        """A checksum of what it has learned, or None if it holds nothing of the kind."""
        program = self.program
        return zlib.crc32(program.tobytes()) if program is not None and len(program) > 1 else None
