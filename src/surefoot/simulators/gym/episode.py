"""One episode of a Gymnasium env, played a block of steps at a time."""

import math
import time
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from surefoot.errors import PolicyError, SimulatorError, SurefootError
from surefoot.policies.kernels import DEFERRED
from surefoot.policies.memories import Answers
from surefoot.policies.policy import NO_ANSWERS, Policy
from surefoot.policies.rules import ActionError
from surefoot.seeding import reset_seed
from surefoot.simulators.episodes import Allowance, Job, Unfinished, placed
from surefoot.simulators.gym.actor import BLOCK, Actor
from surefoot.simulators.gym.signals import SignalReader
from surefoot.simulators.gym.snapshots import Route, Snapshot, actions_to
from surefoot.spaces.faults import codes_fault, observation_fault, read_reward, what_happened
from surefoot.spaces.validity import first_invalid

if TYPE_CHECKING:
    from surefoot.simulators.gym.simulator import Environment

# Observations are checked a block at a time, which costs far less than a check at every step. The first block is
# small because many episodes are short.
_FIRST_BLOCK = 64


class Rollout:
    """What the episodes of one job share. Whatever a step needs is looked up here once."""

    def __init__(self, simulator: "Environment", policy: Policy, job: Job, allowance: Allowance) -> None:
        interface = simulator.interface
        self.simulator = simulator
        self.policy = policy
        self.job = job
        self.steps = 0  # taken so far
        self.most_steps = allowance.steps
        self.deadline = allowance.deadline if allowance.deadline < math.inf else None
        self.restores = job.uses_states  # then it is played in the env that can save and restore states
        self.is_forced = interface.action_space.is_forced(job.first_actions).tolist()
        self.signals = SignalReader(job) if job.signals else None
        self.flatten = interface.observations.flatten
        self.observed = slice(interface.observations.size)  # the columns of a row of codes, without the time
        self.masked = interface.masked
        self.listed = interface.vectors is None


class Outcome(NamedTuple):
    rewards: list[float]
    ended: bool
    actions: list[Any]  # this and the next two are empty unless the job records
    codes: list[np.ndarray]  # blocks, with one row more than there are steps
    masks: list[np.ndarray]  # also empty if the env has none
    states: list[Snapshot]
    answers: list[Answers]  # empty unless the job records and the policy has memory
    replayed: int


class Episode:
    """With an actor that has a policy, `advance` plays it to the end.

    Otherwise `advance` pauses before each step, so that the caller can `take` an action for what is `seen`.
    """

    def __init__(self, rollout: Rollout, number: int, env: Any, actor: Actor) -> None:
        job = rollout.job
        self.number = number
        self.env = env
        self.actor = actor
        self._rollout = rollout
        self._limit = int(job.limits[number])
        self.forced = job.first_actions[number] if rollout.is_forced[number] else None  # replaces the next action
        self._start = None if job.starts is None else job.starts[number]
        self._earlier = actions_to(self._start) if job.keep_states else None
        self._actions: list[Any] = []
        self._rewards: list[float] = []
        self._blocks: list[np.ndarray] = []
        self._masks: list[np.ndarray] = []
        self._states: list[Snapshot] = []
        self._memory = rollout.policy.memory_at(self._start) if rollout.policy.has_memory else None
        self.answers = NO_ANSWERS  # of the memory, to the latest observation
        self._all_answers: list[Answers] = []
        self._mask = actor.legal
        self._terminated = False
        self._truncated = False
        self._stopped = False  # by a cut-off, or by an observation that cannot be acted on
        self._undecided = False  # the latest observation is in the block, and still needs its action
        self._observation, self._info, self._replayed = self._begin()
        self._step = env.step if rollout.signals is None else rollout.signals.reading(env.step, number)
        self._open_block()

    def advance(self) -> bool:
        """Returns True when the caller must choose an action, and False at the end."""
        while True:
            try:
                if self._play_block():
                    return True
            except Exception as error:
                self.fail(error)
            self._check_block()
            if self._terminated or self._stopped:
                return False
            self._open_block()

    def seen(self) -> tuple[Any, np.ndarray, np.ndarray, float, float]:
        """The observation, its codes, the mask, the pick and the draw."""
        row = len(self._actions) - self._first
        return self._observation, self._block[row], self._mask, self.actor.picks[row], self.actor.draws[row]

    def take(self, action: Any) -> None:
        """Step the env. The caller hands any exception to `fail`."""
        rollout = self._rollout
        if rollout.steps + 1 > rollout.most_steps or (rollout.deadline is not None and time.time() > rollout.deadline):
            raise Unfinished(rollout.steps)
        if self.forced is not None:
            action = self.forced
            self.forced = None
        self._undecided = False
        self._actions.append(action)
        rollout.steps += 1
        self._observation, reward, self._terminated, self._truncated, self._info = self._step(self.actor.to_env(action))
        self._rewards.append(reward if type(reward) is float else read_reward(reward))

    def fail(self, error: Exception) -> NoReturn:
        """Raise for `error`, saying where it was. An earlier bad value comes first, since it is often the cause."""
        if isinstance(error, Unfinished):
            raise error
        self._check_block()
        step = len(self._actions)
        if isinstance(error, ActionError):
            raise PolicyError(f"{error} ({self._rollout.job.place(self.number, step)}).") from error.__cause__
        if isinstance(error, SurefootError):
            raise error
        raise SimulatorError(f"The environment {what_happened(error)} ({self._place(step - 1)}).") from error

    def outcome(self) -> Outcome:
        actions = self._actions if self._rollout.job.record else []
        ended = bool(self._terminated)
        kept = (self._blocks, self._masks, self._states, self._all_answers)
        return Outcome(self._rewards, ended, actions, *kept, self._replayed)

    def _begin(self) -> tuple[Any, dict[str, Any], int]:
        """Reset or restore. Gives the observation, the info, and the steps that were replayed to get there."""
        rollout = self._rollout
        job = rollout.job
        start = self._start
        seed = reset_seed(int(job.keys[self.number]))
        replayed = 0 if start is None else self.env.cost(start.saved)
        if rollout.steps + replayed > rollout.most_steps:
            raise Unfinished(rollout.steps)
        rollout.steps += replayed
        try:
            if start is None:
                scenario = None if job.scenarios is None else int(job.scenarios[self.number])
                return *rollout.simulator.reset(self.env, seed, scenario), 0
            self.env.restore(start.saved, seed)
        except SimulatorError as error:
            raise placed(error, job.place(self.number, 0)) from error.__cause__
        except Exception as error:
            raise SimulatorError(f"Restoring a state raised {error!r} ({job.place(self.number, 0)}).") from error
        # A copy, since a baseline may write to its observation, and the snapshot will be used again.
        return deepcopy(start.observation), {}, replayed

    def _open_block(self) -> None:
        """Make room for the codes of the next steps, and draw their noise."""
        job = self._rollout.job
        interface = self._rollout.simulator.interface
        first = len(self._actions)
        rows = min(BLOCK if first else _FIRST_BLOCK, self._limit + 1 - first)
        block = np.zeros((rows, interface.width))
        self.actor.prepare(block, job.keys[self.number], first)
        if interface.timed:
            block[:, -1] = job.time_left[self.number] - first - np.arange(rows)
        if job.record:
            self._blocks.append(block)
        self._block = block
        self._first = first  # the step of its first row

    def _play_block(self) -> bool:
        """As `advance`, but False also when the block is full."""
        actor = self.actor
        block = self._block
        while not self._terminated and (row := len(self._actions) - self._first) < len(block):
            is_native = actor.program_starts[row] >= 0
            if is_native and actor.direct and self._play_directly(row):
                continue
            if not self._look(row):
                self._stopped = True
                break
            if actor.policy is None:
                return True
            if not is_native:
                pick = actor.picks[row]
                action = actor.policy.act(
                    self._observation, block[row], self._mask, pick, actor.draws[row], self.answers
                )
            elif (action := actor.choose(row)) == DEFERRED:
                draw = actor.draws[row]
                action = actor.policy.anchor_action(self._observation, block[row], self._mask, draw, self.answers)
            if self._rollout.listed and action < 0:
                # The observation is outside its space, as the block's check will say.
                self._stopped = True
                break
            self.take(action)
        return False

    def _play_directly(self, first_row: int) -> bool:
        """The fast path: steps that need only one native call and the env's step. Returns whether it took any.

        This loop is all that we add to most envs' steps, so it works on local names and does `take`'s work itself.
        """
        rollout = self._rollout
        if self._truncated or self.forced is not None or rollout.job.keep_states:
            return False
        deadline = rollout.deadline
        end = int(min(len(self._block), self._limit - self._first, first_row + rollout.most_steps - rollout.steps))
        act_one = self.actor.act_one
        address = self.actor.address
        to_env = self.actor.to_env
        step = self._step
        actions = self._actions
        rewards = self._rewards
        observation = self._observation
        info = self._info
        try:
            for row in range(first_row, end):
                try:
                    action = -1 if "action_mask" in info else act_one(observation, address, row)
                except Exception:  # not a flat float32 array, so the later ones are unlikely to be
                    self.actor.direct = False
                    break
                if action < 0:
                    break
                if deadline is not None and time.time() > deadline:
                    raise Unfinished(rollout.steps)
                actions.append(action)
                rollout.steps += 1
                observation, reward, terminated, truncated, info = step(to_env(action))
                rewards.append(reward if type(reward) is float else read_reward(reward))
                if terminated or truncated:
                    self._terminated = terminated
                    self._truncated = truncated
                    break
        finally:
            self._observation = observation
            self._info = info
        return len(actions) > self._first + first_row

    def _look(self, row: int) -> bool:
        """Read the latest observation into the block, with its mask. Returns whether an action can follow."""
        rollout = self._rollout
        # No action is taken at a cut-off, so its observation goes unchecked: it may lie past the end of the env's data.
        self._undecided = not (self._truncated or self._first + row == self._limit)
        try:
            self._block[row, rollout.observed] = rollout.flatten(self._observation)
        except (TypeError, ValueError, LookupError):
            self._block[row, rollout.observed] = np.nan
            return False
        if not self._undecided:
            return False
        if rollout.masked or (self._info and "action_mask" in self._info):
            self._read_mask()
        memory = self._memory
        if memory is not None and self._actions:
            memory.last_action = self._actions[-1]
        if rollout.job.keep_states:
            remembered = None if memory is None else memory.copy()
            route = None if self._earlier is None else Route(self._earlier, self._actions, len(self._actions))
            self._states.append(Snapshot(self.env.save(), deepcopy(self._observation), self._mask, remembered, route))
        if memory is not None:
            self.answers = memory.ask(self._observation, self._mask)
            if rollout.job.record:
                self._all_answers.append(self.answers)
        return True

    def _read_mask(self) -> None:
        rollout = self._rollout
        if self._start is not None and not self._actions:
            self._mask = self._start.mask
        else:
            self._mask = rollout.simulator.mask(self.env.env if rollout.restores else self.env, self._info)
        self.actor.legal[:] = self._mask
        if rollout.job.record:
            self._masks.append(self._mask)

    def _check_block(self) -> None:
        """Raise for the block's earliest observation or reward that cannot be used."""
        encoding = self._rollout.simulator.interface.observations
        first = self._first
        rewards = self._rewards
        codes = self._block[: len(self._actions) - first + self._undecided]
        bad_row = first_invalid(codes, encoding.lows, encoding.categories)
        if encoding.integer_boxes and (lost := encoding.lost_in_dtype(codes)).any():
            first_lost = int(lost.any(axis=1).argmax())
            bad_row = first_lost if bad_row < 0 else min(bad_row, first_lost)
        if bad_row < 0 and math.isfinite(sum(rewards[first:])):
            return
        for step in range(first, len(rewards) if bad_row < 0 else first + bad_row):
            if not math.isfinite(rewards[step]):
                raise SimulatorError(
                    f"The environment gave the reward {rewards[step]}, which is not finite ({self._place(step)})."
                ) from None
        if bad_row >= 0:
            is_latest = first + bad_row == len(self._actions)
            as_given = observation_fault(encoding, self._observation) if is_latest else None
            fault = as_given or codes_fault(encoding, codes[bad_row])
            raise SimulatorError(f"The environment gave {fault} ({self._place(first + bad_row - 1)}).") from None

    def _place(self, step: int) -> str:
        """For a message about what this step gave. The reset is step −1."""
        action = self.actor.to_env(self._actions[step]) if step >= 0 else None
        return self._rollout.job.place(self.number, max(step, 0), action)
