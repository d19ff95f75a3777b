"""Episodes of a Gymnasium environment.

They run one after another in one env, just as the user would run them. Only a policy that is slow to call one state at
a time, such as a forest, has several envs stepped in turn.
"""

import math
import time
from collections.abc import Generator
from copy import deepcopy
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from surefoot.errors import PolicyError, SimulatorError, SurefootError
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.rules import ActionError, Rule
from surefoot.seeding import DRAW, PICK, reset_seed
from surefoot.simulators.episodes import Allowance, Episodes, Job, Trace, Unfinished, placed
from surefoot.simulators.gym.actor import BLOCK, Actor
from surefoot.simulators.gym.snapshots import Snapshot
from surefoot.spaces.faults import UnusableValue, codes_fault, observation_fault, read_reward, what_happened
from surefoot.spaces.validity import first_invalid

if TYPE_CHECKING:
    from surefoot.simulators.gym.simulator import Environment

LANES = 32
# Observations are checked a block at a time, which costs far less than a check at every step. Many episodes are short.
_FIRST_BLOCK = 64


class _Outcome(NamedTuple):
    rewards: list[float]
    ended: bool
    actions: list[int]
    codes: list[np.ndarray]  # blocks, with one row more than there are steps
    masks: list[np.ndarray]  # empty if the env has none
    states: list[Snapshot]
    replayed: int


# Among several envs, it yields the arguments of `Policy.act` and is sent the action. Alone, it acts for itself.
_Walk = Generator[tuple[Any, np.ndarray, np.ndarray, float, float], int, _Outcome]


def wants_batches(policy: Policy) -> bool:
    return any(component.program is None and not isinstance(component, Rule) for component in policy.components)


def play(simulator: "Environment", policy: Policy, job: Job, allowance: Allowance) -> Episodes:
    meter = _Meter(allowance)
    restores = job.uses_states
    if restores:
        envs: list[Any] = [simulator.restoring.env]
    else:
        envs = simulator.lanes(min(LANES, len(job))) if wants_batches(policy) else [simulator.env]
    if len(envs) > 1:
        return _collect(simulator, job, _in_turn(simulator, envs, policy, job, meter))
    outcomes = []
    actor = Actor(simulator.interface, policy)
    for episode in range(len(job)):
        try:
            next(_walk(simulator, envs[0], restores, job, episode, meter, actor))
        except StopIteration as stop:
            outcomes.append(stop.value)
    return _collect(simulator, job, outcomes)


def _in_turn(simulator: "Environment", envs: list[Any], policy: Policy, job: Job, meter: "_Meter") -> list[_Outcome]:
    outcomes: dict[int, _Outcome] = {}
    waiting = iter(range(len(job)))
    free = list(envs)
    actors = {id(env): Actor(simulator.interface) for env in envs}
    running: list[tuple[int, Any, _Walk, Any]] = []
    while len(outcomes) < len(job):
        while free and (episode := next(waiting, None)) is not None:
            walk = _walk(simulator, free[-1], False, job, episode, meter, actors[id(free[-1])])
            running.append((episode, free.pop(), walk, next(walk)))
        observations, codes, masks, picks, draws = zip(*(lane[3] for lane in running), strict=True)
        view = View(np.array(codes), np.array(masks), observations)
        for row in np.flatnonzero(simulator.interface.observations.invalid(view.codes)):
            running[row][2].throw(UnusableValue())
        try:
            actions = policy.choose(view, np.array(picks), np.array(draws))
        except ActionError as error:
            running[error.row][2].throw(error)
        lanes = running
        running = []
        for (episode, env, walk, _), action in zip(lanes, actions.tolist(), strict=True):
            try:
                running.append((episode, env, walk, walk.send(action)))
            except StopIteration as stop:
                outcomes[episode] = stop.value
                free.append(env)
    return [outcomes[episode] for episode in range(len(job))]


class _Meter:
    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.steps = 0


def _begin(
    simulator: "Environment", env: Any, job: Job, episode: int, meter: _Meter
) -> tuple[Any, dict[str, Any], int]:
    """Reset or restore. Gives the observation, the info, and the steps that were replayed to get there."""
    start = None if job.starts is None else job.starts[episode]
    seed = reset_seed(int(job.keys[episode]))
    replayed = 0 if start is None else env.cost(start.saved)
    if meter.steps + replayed > meter.allowance.steps:
        raise Unfinished(meter.steps)
    meter.steps += replayed
    try:
        if start is None:
            return *simulator.reset(env, seed), 0
        env.restore(start.saved, seed)
    except SimulatorError as error:
        raise placed(error, job.place(episode, 0)) from error.__cause__
    except Exception as error:
        raise SimulatorError(f"Restoring a state raised {error!r} ({job.place(episode, 0)}).") from error
    # A copy, since a baseline may write to its observation, and the snapshot will be used again.
    return deepcopy(start.observation), {}, replayed


def _walk(
    simulator: "Environment", env: Any, restores: bool, job: Job, episode: int, meter: _Meter, actor: Actor
) -> _Walk:
    # The inner loop is all that we add to an env's step, so whatever it needs is looked up beforehand.
    interface = simulator.interface
    (most_steps, deadline) = meter.allowance
    limit = int(job.limits[episode])
    forced = int(job.first_actions[episode])
    timed = deadline < math.inf
    start = None if job.starts is None else job.starts[episode]
    size = interface.observations.size
    glance = actor.glance
    desk = actor.desk
    to_env = actor.to_env
    mask = actor.legal
    rewards: list[float] = []
    actions: list[int] = []
    blocks = []
    masks = []
    states = []
    terminated = False
    truncated = False

    observation, info, replayed = _begin(simulator, env, job, episode, meter)
    step = env.step
    for first in chain([0], range(_FIRST_BLOCK, limit + 1, BLOCK)):
        block = np.zeros((min(BLOCK if first else _FIRST_BLOCK, limit + 1 - first), interface.width))
        actor.prepare(block, job.keys[episode], first)
        if interface.timed:
            block[:, -1] = job.time_left[episode] - first - np.arange(len(block))
        last = limit - first
        failure = None
        # The rows before this one need nothing but an action, and the allowance covers them.
        plain = int(min(last, most_steps - meter.steps)) if actor.direct and not (job.keep_states or truncated) else 0
        try:
            for row in range(len(block)):
                try:
                    action = glance(observation, desk, row) if row < plain and "action_mask" not in info else -1
                except Exception:  # not a flat float32 array, and the next ones will hardly be
                    action = -1
                    plain = 0
                    actor.direct = False
                if action < 0:
                    try:
                        block[row, :size] = interface.observations.flatten(observation)
                    except (TypeError, ValueError, LookupError):
                        block[row, :size] = np.nan
                        break
                    if truncated or row == last:
                        break
                    if interface.masked or (info and "action_mask" in info):
                        live = env.env if restores else env
                        mask = simulator.mask(live, info) if actions or start is None else start.mask
                        actor.legal[:] = mask
                        if job.record:
                            masks.append(mask)
                    if job.keep_states:
                        states.append(Snapshot(env.save(), deepcopy(observation), mask))
                    if actor.picked[row] >= 0:
                        action = actor.choose(row)
                    else:
                        seen = observation, block[row], mask, actor.noise[PICK, row], actor.noise[DRAW, row]
                        action = actor.act(*seen) if actor.act else (yield seen)
                    if action < 0:
                        break
                    if meter.steps + 1 > most_steps:
                        raise Unfinished(meter.steps)
                if timed and time.time() > deadline:
                    raise Unfinished(meter.steps)
                if forced >= 0:
                    action = forced
                    forced = -1
                actions.append(action)
                meter.steps += 1
                observation, reward, terminated, truncated, info = step(to_env(action))
                rewards.append(reward if type(reward) is float else read_reward(reward))
                if terminated:
                    break
                if truncated:
                    plain = 0
        except Unfinished:
            raise
        except Exception as error:
            failure = error
        # No action is taken on the observation at a cut-off, which may lie past the end of the env's data.
        cut_off = (truncated or row == last) and first + row == len(rewards)
        used = block[: row if cut_off else row + 1]
        _check(simulator, job, episode, first, used, observation, actions, rewards, failure)
        if job.record:
            blocks.append(block)
        if terminated or first + row == len(rewards):
            break
    return _Outcome(rewards, bool(terminated), actions if job.record else [], blocks, masks, states, replayed)


def _check(
    simulator: "Environment",
    job: Job,
    episode: int,
    first: int,
    codes: np.ndarray,
    observation: Any,
    actions: list[int],
    rewards: list[float],
    failure: Exception | None,
) -> None:
    """Raise for the earliest fault in a block, since a bad value is often what caused a later exception.

    `observation` is the latest one, as the env gave it.
    """
    encoding = simulator.interface.observations
    bad_row = first_invalid(codes, encoding.lows, encoding.categories)
    if encoding.integer_boxes and (lost := encoding.lost_in_dtype(codes)).any():
        first_lost = int(lost.any(axis=1).argmax())
        bad_row = first_lost if bad_row < 0 else min(bad_row, first_lost)
    if failure is None and bad_row < 0 and math.isfinite(sum(rewards[first:])):
        return

    def place(step: int) -> str:
        return job.place(
            episode, max(step, 0), simulator.interface.action_space.to_env(actions[step]) if step >= 0 else None
        )

    for step in range(first, len(rewards) if bad_row < 0 else first + bad_row):
        if not math.isfinite(rewards[step]):
            raise SimulatorError(
                f"The environment gave the reward {rewards[step]}, which is not finite ({place(step)})."
            )
    if bad_row >= 0:
        latest = observation_fault(encoding, observation) if first + bad_row == len(actions) else None
        fault = latest or codes_fault(encoding, codes[bad_row])
        raise SimulatorError(f"The environment gave {fault} ({place(first + bad_row - 1)}).")
    if isinstance(failure, ActionError):
        raise PolicyError(f"{failure} ({job.place(episode, len(actions))}).") from failure.__cause__
    if isinstance(failure, SurefootError):
        raise failure
    if failure is not None:
        raise SimulatorError(f"The environment {what_happened(failure)} ({place(len(actions) - 1)}).") from failure


def _final_codes(simulator: "Environment", codes: list[np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """Where the observation after an episode's last step is unusable, the one before it stands in."""
    encoding = simulator.interface.observations
    final = np.array([rows[min(length, len(rows) - 1)] for rows, length in zip(codes, lengths, strict=True)])
    for episode in np.flatnonzero(encoding.invalid(final)):
        final[episode, : encoding.size] = codes[episode][lengths[episode] - 1, : encoding.size]
    return final


def _collect(simulator: "Environment", job: Job, outcomes: list[_Outcome]) -> Episodes:
    lengths = np.array([len(outcome.rewards) for outcome in outcomes])
    rewards = np.fromiter(chain.from_iterable(outcome.rewards for outcome in outcomes), np.float64)
    firsts = np.cumsum(lengths) - lengths
    times = np.arange(len(rewards)) - np.repeat(firsts, lengths)
    totals = np.add.reduceat(rewards * job.gamma**times * (times >= job.warmup), firsts)
    trace = None
    if job.record:
        codes = [np.concatenate(outcome.codes) for outcome in outcomes]
        masks = [mask for outcome in outcomes for mask in outcome.masks]
        states = np.fromiter(chain.from_iterable(outcome.states for outcome in outcomes), object)
        trace = Trace(
            np.concatenate([rows[:length] for rows, length in zip(codes, lengths, strict=True)]),
            np.array(masks) if masks else np.ones((len(rewards), simulator.interface.actions.count), bool),
            np.fromiter(chain.from_iterable(outcome.actions for outcome in outcomes), np.int64),
            rewards,
            _final_codes(simulator, codes, lengths),
            states if job.keep_states else None,
        )
    ended = np.array([outcome.ended for outcome in outcomes])
    replayed = sum(outcome.replayed for outcome in outcomes)
    return Episodes(totals, lengths, ended, np.array([[rewards.min(), rewards.max()]]), trace, replayed)
