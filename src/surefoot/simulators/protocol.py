"""What every simulator declares, and the restart distributions that draw its states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np

from surefoot.objective import Objective
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Allowance, Episodes, Job
from surefoot.spaces.interface import Interface


@dataclass(frozen=True)
class Capabilities:
    """Plain data, which costs nothing to read. Code outside this package asks these, and never a simulator's type."""

    lockstep: bool  # many episodes advance together, so trying every action from each of many states is cheap
    sample_states: bool = False  # states can be drawn from the whole space
    info: bool = False  # steps report numbers beside the reward
    pays_at_end: bool = False  # all that an episode earns is reported with its last step, whichever step earned it
    reward_range: tuple[float, float] | None = None  # if it is known
    table: Any = None  # the `MDP` that it plays, if it is one
    model: Literal["counted", "fitted"] | None = None  # how it was learned from data; then it certifies nothing
    notes: tuple[str, ...] = ()  # what any result from it must say


@dataclass(frozen=True)
class Pace:
    """The scale of work that suits one kind of rollout. It stands in for a clock, so that runs are repeatable."""

    work_steps: int  # steps that take roughly a tenth of a second
    min_batch: int  # the fewest episodes worth playing at once
    chunk_steps: int  # the scale of a chunk
    most_pairs: int  # the longest test
    default_steps: int  # the budget of a run that is given none
    native: bool = False  # it runs free of Python's lock, so threads can share it
    batch_dependent: bool = False  # an episode may round differently in another batch
    native_rows: int = 1  # how many episodes native code advances together


@dataclass(frozen=True)
class Recipes:
    """How another process gets a copy of a simulator."""

    objects: tuple[Any, ...]  # each unpickles as a copy; the best comes first
    obstacle: str | None = None  # why no copy may be used
    if_unpicklable: str | None = None  # why episodes stay here if none can be pickled; without it that is an error


class Simulator(Protocol):
    """It plays its own episodes. States are arrays with an entry for each episode: rows of numbers, or snapshots."""

    name: str
    interface: Interface
    objective: Objective  # the problem's own
    time_limit: int | None  # where the simulator itself cuts episodes off

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def source(self) -> Any:
        """The object that the user gave or named."""

    @property
    def check_rewards(self) -> Sequence[float]:
        """The extreme rewards of the steps that it took to check itself, which no job has seen."""

    @property
    def generator_owners(self) -> Sequence[Any]:
        """The objects from which every generator that its episodes draw from can be reached."""

    def recipes(self) -> Recipes: ...

    def why_local(self, policy: Policy) -> str | None:
        """Why no copy can play this policy's episodes, if none can."""

    def pace(self, *policies: Policy) -> Pace:
        """That of the slowest of these policies."""

    def prepare(self, policy: Policy, job: Job) -> None:
        """Do what must come before this job. Any steps count against the budget, wherever it is then played."""

    def play(self, policy: Policy, job: Job, allowance: Allowance) -> Episodes:
        """Raises `Unfinished` if the allowance runs out."""

    def keep_checks_within(self, horizon: int) -> None:
        """From now on its checks of itself play no further, since what happens there is no outcome of the problem."""

    def can_restore(self) -> bool:
        """Whether episodes can start from a kept state. Finding out may take steps."""

    def for_copies(self, job: Job, dumps: Callable[[Any], bytes]) -> Job | None:
        """A job that uses states, as a copy of the simulator can play it, or None. `dumps` pickles for a copy."""

    def start_states(self, keys: np.ndarray) -> np.ndarray:
        """A state from the start distribution D for each key."""

    def sample_states(self, keys: np.ndarray) -> np.ndarray:
        """A state from the whole space for each key, if the simulator can."""

    def own_states(self, given: list[Any], stream: Stream) -> np.ndarray:
        """The user's states, in the simulator's form."""

    def view(self, states: np.ndarray) -> View:
        """What a policy sees in these states. The codes are NaN where that is known only after a reset."""

    def actions_to(self, state: Any) -> list[Any] | None:
        """Those that led from a real start to a kept state, if they are known."""

    def return_range(self, objective: Objective) -> tuple[float, float] | None:
        """What a return can be, if that is known."""

    def heuristic_policy(self) -> Policy | None:
        """The problem's own rule."""

    def default_policy(self) -> Policy:
        """The baseline of a user who gives none."""

    def confine(self, candidate: Policy) -> Policy:
        """The candidate, kept to the actions whose effects the simulator knows."""

    def credited(self, episodes: Episodes) -> Episodes:
        """Recorded episodes for a learner. If it `pays_at_end`, each total is spread over the steps that earned it."""

    def close(self) -> None: ...


@runtime_checkable
class Restarts(Protocol):
    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        """`count` states to start episodes from, in the simulator's own form."""
