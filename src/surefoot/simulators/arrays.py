"""What all simulators share whose states are the rows of an array."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from surefoot.errors import SurefootError
from surefoot.objective import Objective
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.rules import Heuristic
from surefoot.policies.tunable import keyword_defaults
from surefoot.seeding import Stream
from surefoot.simulators.batched import loop
from surefoot.simulators.episodes import Allowance, Episodes, Job
from surefoot.simulators.protocol import Capabilities, Pace, Recipes
from surefoot.spaces.interface import Interface

BATCHED = Pace(
    work_steps=200_000,
    min_batch=128,
    chunk_steps=2**20,
    most_pairs=200_000,
    default_steps=100_000_000,
    batch_dependent=True,
)


class Stepped(NamedTuple):
    states: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray
    measures: np.ndarray  # (batch, the simulator's measures)


def declared_measures(given: Sequence[str]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else tuple(given)
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise SurefootError(f"A simulator's measures must be a list of different names; got {given!r}.")
    return names


class ArraySimulator(ABC):
    """A `Simulator` whose states are the rows of a float64 array. A subclass says how to start, observe and step.

    States that are kept under a rule with memory also hold that; see `with_memories`.
    """

    name: str
    interface: Interface
    objective: Objective
    heuristic: Callable[..., Any] | None
    measures: tuple[str, ...] = ()  # the numbers that a step reports beside its reward
    samples_states: bool
    action_space: Space | None = None  # if the user's functions take actions as rows
    time_limit: int | None = None
    check_rewards = ()

    @abstractmethod
    def start_states(self, keys: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def sample_states(self, keys: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def observe(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Codes (batch, observation size) and legal flags (batch, actions)."""

    @abstractmethod
    def measured_step(self, states: np.ndarray, actions: np.ndarray, keys: np.ndarray, step: int) -> Stepped:
        """The noise is that of `step` under each key. `states` may be overwritten."""

    def step(
        self, states: np.ndarray, actions: np.ndarray, keys: np.ndarray, step: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `measured_step`, without the measures."""
        return self.measured_step(states, actions, keys, step)[:3]

    def heuristic_defaults(self) -> dict[str, Any]:
        """The keyword arguments of the heuristic, with today's values."""
        return {} if self.heuristic is None else keyword_defaults(self.heuristic)

    @property
    def capabilities(self) -> Capabilities:
        # A user may declare the bounds of a reward by setting this attribute.
        declared = getattr(self, "reward_range", None)
        return Capabilities(
            lockstep=True,
            sample_states=self.samples_states,
            info=bool(self.measures),
            reward_range=declared,
        )

    @property
    def source(self) -> Any:
        return self

    @property
    def generator_owners(self) -> list[Any]:
        return [self]

    def recipes(self) -> Recipes:
        return Recipes((self,))

    def why_local(self, policy: Policy) -> str | None:
        return None

    def pace(self, *policies: Policy) -> Pace:
        return BATCHED

    def prepare(self, policy: Policy, job: Job) -> None:  # noqa: B027  (most need nothing)
        pass

    def play(self, policy: Policy, job: Job, allowance: Allowance) -> Episodes:
        return loop.play(self, policy, job, allowance)

    def for_copies(self, job: Job, dumps: Callable[[Any], bytes]) -> Job | None:
        """A state that holds a rule's memory knows that rule only in this process."""
        return None if job.starts is not None and job.starts.dtype == object else job

    def keep_checks_within(self, horizon: int) -> None:  # noqa: B027  (it makes none)
        pass

    def can_restore(self) -> bool:
        return True

    def own_states(self, given: list[Any], stream: Stream) -> np.ndarray:
        width = self.start_states(stream.keys(1)).shape[1]
        try:
            rows = np.array(given, np.float64).reshape(len(given), width)
        except (TypeError, ValueError):
            raise SurefootError(f"A restart state must be {width} numbers; got {given[0]!r}.") from None
        for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
            raise SurefootError(f"The restart state {given[row]!r} is not finite.")
        return rows

    def view(self, states: np.ndarray) -> View:
        return View(*self.observe(np.asarray(states, np.float64)))

    def actions_to(self, state: Any) -> None:
        return None

    def return_range(self, objective: Objective) -> tuple[float, float] | None:
        return None

    def heuristic_policy(self) -> Policy | None:
        return None if self.heuristic is None else Policy(self.interface, [Heuristic(self.interface, self, None)])

    def default_policy(self) -> Policy:
        return self.heuristic_policy() or uniform_policy(self.interface)

    def confine(self, candidate: Policy) -> Policy:
        return candidate

    def credited(self, episodes: Episodes) -> Episodes:
        return episodes

    def close(self) -> None:  # noqa: B027  (most hold nothing)
        pass
