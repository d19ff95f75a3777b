"""The default learner: which one suits a simulator, and how two of them take turns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_origin

from surefoot.algorithms.branching import Branching
from surefoot.algorithms.counts.chooser import Counting
from surefoot.algorithms.evolving import Evolving, settles_slowly
from surefoot.algorithms.learner import Learner
from surefoot.algorithms.noise import noise_is_strong, steps_are_noisy
from surefoot.algorithms.refining import Refining, can_refine
from surefoot.algorithms.regression import Regression
from surefoot.algorithms.replay.learner import Replay
from surefoot.algorithms.scout import Scout
from surefoot.cpi.parts import Proposal, Round
from surefoot.simulators.protocol import Simulator

# Past this many pairs of an observation and an action, a run of the usual length could not try each a few times.
MOST_DEFAULT_PAIRS = 2**17
# A discrete-event model draws its next events ahead of time, so new noise may take this many steps to show.
NOISE_DELAY = 4

First = TypeVar("First")
Second = TypeVar("Second")


def default_learner(simulator: Simulator, regressor: Any = None) -> Learner[Any]:
    """The learner of the first row that applies."""
    can = simulator.capabilities
    interface = simulator.interface
    tabular = interface.observations.count > 0 and not interface.timed  # a table cannot read the time
    small = tabular and interface.observations.count * interface.action_space.outputs <= MOST_DEFAULT_PAIRS
    from_scratch = Either(Scout(), Turns(Replay(), Scout(), as_fallback=True), first_suits=noise_is_strong)
    table: list[tuple[bool, Learner[Any]]] = [
        (regressor is not None, Regression(regressor, gae_lambda=0.95)),
        (not can.lockstep and small and not can.pays_at_end, Turns(Counting(), Scout())),
        (
            not can.lockstep,
            Either(Refining(), from_scratch, first_suits=_has_a_rule_and_noise),
        ),
        (can.model == "counted", Counting()),
        (can.model == "fitted", Scout()),
        (tabular, Regression()),
        (True, Turns(Branching(), Either(Evolving(), Scout(), settles_slowly), first_opens=steps_are_noisy)),
    ]
    return next(learner for applies, learner in table if applies)


@dataclass(frozen=True)
class TurnsState(Generic[First, Second]):
    first: First | None  # None until that learner's turn comes
    second: Second | None
    opener: int  # the learner that had the first turn, 0 or 1
    turn: int  # the one that had the last
    leader: int | None  # the one that made the last accepted step
    accepted: int  # the run's accepted steps, as of the last turn
    progress: bool  # whether the last turn's learner was still gaining, or had a gain in sight


@dataclass(frozen=True)
class Turns:
    """Two learners by turns. One keeps the turn while it gains, so a run halts only when both have stalled."""

    first: Learner[Any]
    second: Learner[Any]
    first_opens: Callable[[Round], bool] | None = None  # by default it always does
    as_fallback: bool = False  # the second gets only one try before a halt, and none once the first has made a step

    @property
    def state_type(self) -> type[TurnsState[Any, Any]]:
        generic: Any = TurnsState
        return generic[self.first.state_type, self.second.state_type]

    def init(self, round: Round) -> TurnsState[Any, Any]:
        opener = 0 if self.first_opens is None or self.first_opens(round) else 1
        return TurnsState(None, None, opener, turn=opener, leader=None, accepted=round.accepted, progress=True)

    def update(self, state: TurnsState[Any, Any], round: Round) -> tuple[TurnsState[Any, Any], Proposal]:
        learners = (self.first, self.second)
        states = [state.first, state.second]
        turn = state.turn
        leader = state.leader
        if round.accepted > state.accepted:
            leader = turn
            other = 1 - turn
            if states[other] is not None:
                states[other] = learners[other].timeless(states[other])
        elif not state.progress:
            turn = _fallback_turn(state, round) if self.as_fallback else _next_turn(state, round)
        own = learners[turn].init(round) if states[turn] is None else states[turn]
        states[turn], proposal = learners[turn].update(own, round)
        keeps_turn = proposal.progress or proposal.has_advantage(round.schedule)
        return TurnsState(states[0], states[1], state.opener, turn, leader, round.accepted, keeps_turn), proposal

    def timeless(self, state: TurnsState[Any, Any]) -> None:
        return None


def _next_turn(state: TurnsState[Any, Any], round: Round) -> int:
    """They alternate until one has made a step. That one then leads, and the other gets one try before a halt."""
    if state.leader is None:
        return (state.opener + round.stalls) % 2
    return 1 - state.leader if round.second_last_chance else state.leader


def _fallback_turn(state: TurnsState[Any, Any], round: Round) -> int:
    return int(round.second_last_chance) if state.leader is None else state.leader


@dataclass(frozen=True)
class Either:
    """One of two learners, picked when the run begins. Its state is that learner's own, and its class tells which."""

    first: Learner[Any]
    second: Learner[Any]
    first_suits: Callable[[Round], bool]

    @property
    def state_type(self) -> Any:
        return self.first.state_type | self.second.state_type

    def init(self, round: Round) -> Any:
        return (self.first if self.first_suits(round) else self.second).init(round)

    def update(self, state: Any, round: Round) -> tuple[Any, Proposal]:
        return self._owner(state).update(state, round)

    def timeless(self, state: Any) -> Any:
        return self._owner(state).timeless(state)

    def _owner(self, state: Any) -> Learner[Any]:
        kind = get_origin(self.first.state_type) or self.first.state_type
        return self.first if isinstance(state, kind) else self.second


def _has_a_rule_and_noise(round: Round) -> bool:
    """Where states cannot be restored to find out, steps are taken to be noisy."""
    if not can_refine(round):
        return False
    return not round.runner.simulator.can_restore() or steps_are_noisy(round, NOISE_DELAY)
