"""The default learner of vector actions: twins where a state is cheap to restore, and replay where it is not."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

from surefoot.algorithms.auto import First, Second, Turns, _steps_are_noisy
from surefoot.algorithms.learner import Learner
from surefoot.algorithms.replay.learner import Replay
from surefoot.algorithms.vector.twins import Twins
from surefoot.cpi.parts import Proposal, Round
from surefoot.simulators.protocol import Simulator


def default_vector_learner(simulator: Simulator) -> Learner[Any]:
    """Shared noise cancels between twins, while it hides an action's effect from a critic.

    Without noise, replay learns more from each step. That decides where steps are dear, and else only who opens.
    """
    if simulator.capabilities.lockstep:
        return Either(_steps_are_noisy, Twins(), Turns(Twins(), Replay()))
    return Either(_is_worth_branching, Turns(Twins(), Replay()), Replay())


def _is_worth_branching(round: Round) -> bool:
    runner = round.runner
    if not runner.simulator.can_restore():
        return False
    walk = runner.play(round.policy, round.stream.keys(1), limits=min(2, runner.objective.steps), keep_states=True)
    assert walk.recorded.states is not None
    restored = runner.play(round.policy, round.stream.keys(1), starts=walk.recorded.states[-1:], limits=1)
    return not restored.replayed and _steps_are_noisy(round)


@dataclass(frozen=True)
class EitherState(Generic[First, Second]):
    is_first: bool
    first: First | None = None
    second: Second | None = None


@dataclass(frozen=True)
class Either:
    """The first learner if the problem passes a test, and else the second. The test may play episodes."""

    test: Callable[[Round], bool]
    first: Learner[Any]
    second: Learner[Any]

    @property
    def state_type(self) -> type[EitherState[Any, Any]]:
        generic: Any = EitherState
        return generic[self.first.state_type, self.second.state_type]

    def init(self, round: Round) -> EitherState[Any, Any]:
        if self.test(round):
            return EitherState(True, first=self.first.init(round))
        return EitherState(False, second=self.second.init(round))

    def update(self, state: EitherState[Any, Any], round: Round) -> tuple[EitherState[Any, Any], Proposal]:
        if state.is_first:
            first, proposal = self.first.update(state.first, round)
            return EitherState(True, first=first), proposal
        second, proposal = self.second.update(state.second, round)
        return EitherState(False, second=second), proposal

    def timeless(self, state: EitherState[Any, Any]) -> None:
        return None
