"""Episodes of an array simulator, in lockstep, under any policy."""

from collections.abc import Callable
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from surefoot.errors import PolicyError, SimulatorError
from surefoot.policies.components import View
from surefoot.policies.memories import Answers, Memory, as_records, ask_each, tell_each, with_memories
from surefoot.policies.policy import NO_ANSWERS, Policy
from surefoot.policies.rules import ActionError
from surefoot.seeding import DRAW, PICK, uniforms
from surefoot.simulators.episodes import Allowance, Episodes, Job, Trace, Unfinished, join, placed
from surefoot.simulators.tally import Tally, declared_reports

if TYPE_CHECKING:
    from surefoot.simulators.arrays import ArraySimulator, Stepped


def play(simulator: "ArraySimulator", policy: Policy, job: Job, allowance: Allowance) -> Episodes:
    count = len(job)
    spent = 0
    discount = 1.0
    totals = np.zeros(count)
    lengths = np.zeros(count, np.int64)
    ended = np.zeros(count, bool)
    final_codes = np.zeros((count, simulator.interface.width))
    least = np.inf
    greatest = -np.inf
    log: list[tuple[Any, ...]] = []

    live = np.arange(count)
    keys = job.keys
    actions = None
    states = first_states(simulator, job)
    rules = policy.remembering
    memories = [policy.memory_at(start) for start in (states if job.starts is None else job.starts)] if rules else []
    final_states = np.zeros_like(states, object if rules else None) if job.keep_final_states else None
    tally = Tally.start(job, simulator.measures) if job.signals else None
    for step in range(int(job.limits.max())):
        if spent + len(live) > allowance.steps or allowance.late():
            raise Unfinished(spent)
        view = look(simulator, job, live, states, step, actions)
        kept = _saved(states, memories) if job.keep_states else None
        actions, answers = _choose(policy, memories, job, live, view, keys, step)
        if rules:
            tell_each(memories, actions)
        following, rewards, over, measures = _step(simulator, job, live, states, actions, keys, step)
        done = over | (job.limits[live] == step + 1)
        bonuses = None if tally is None else tally.add(job, live, np.full(len(live), step), measures, done)
        if job.record:
            extras = (kept, bonuses if job.prices else None, as_records(rules, answers) if rules else None)
            log.append((live, view.codes, view.masks, actions, rewards, *extras))
        if step >= job.warmup:
            totals[live] += discount * rewards
        discount *= job.gamma
        spent += len(live)
        states = following
        least = min(least, rewards.min())
        greatest = max(greatest, rewards.max())

        if done.any():
            lengths[live[done]] = step + 1
            ended[live[done]] = over[done]
            if final_states is not None:
                final_states[live[done]] = _saved(states[done], list(compress(memories, done)))
            if job.record and (cut := done & ~over).any():
                last = look(simulator, job, live[cut], states[cut], step + 1, actions[cut], acting=False)
                final_codes[live[cut]] = last.codes
            live = live[~done]
            memories = list(compress(memories, ~done))
            keys = keys[~done]
            states = states[~done]
            actions = actions[~done]
            if not len(live):
                break
    trace = _trace(log, final_codes) if job.record else None
    signals = {} if tally is None else tally.outcome(job, declared_reports(job, simulator.measures))
    return Episodes(totals, lengths, ended, np.array([[least, greatest]]), trace, final_states=final_states, **signals)


def first_states(simulator: "ArraySimulator", job: Job) -> np.ndarray:
    if job.starts is not None:
        return np.array(job.starts, np.float64, order="C")
    try:
        return simulator.start_states(job.keys)
    except SimulatorError as error:
        row = _failing_row(lambda rows: simulator.start_states(job.keys[rows]), len(job))
        raise placed(error, job.place(row, 0)) from error.__cause__


def look(
    simulator: "ArraySimulator",
    job: Job,
    live: np.ndarray,
    states: np.ndarray,
    step: int | np.ndarray,
    previous: np.ndarray | None,
    acting: bool = True,
) -> View:
    """What the `live` episodes show at `step`, after their `previous` actions, checked."""

    def place(row: int) -> str:
        if previous is None:
            return job.place(live[row], 0)
        return job.place(live[row], np.broadcast_to(step, len(live))[row] - 1, previous[row])

    try:
        codes, masks = simulator.observe(states)
    except SimulatorError as error:
        row = _failing_row(lambda rows: simulator.observe(states[rows]), len(live))
        raise placed(error, place(row)) from error.__cause__
    invalid = simulator.interface.observations.invalid(codes)
    stuck = simulator.interface.action_space.is_stuck(masks) if acting and simulator.interface.masked else False
    for row in np.flatnonzero(invalid | stuck).tolist():
        fault = f"the observation {codes[row]}, which is not finite or not in its space"
        raise SimulatorError(
            f"The simulator gave {fault if invalid[row] else 'an action mask with no legal action'} ({place(row)})."
        )
    if simulator.interface.timed:
        codes = np.column_stack([codes, job.time_left[live] - step])
    return View(codes, masks)


def _saved(states: np.ndarray, memories: list[Memory]) -> np.ndarray:
    return with_memories(states, memories) if memories else states


def _choose(
    policy: Policy, memories: list[Memory], job: Job, live: np.ndarray, view: View, keys: np.ndarray, step: int
) -> tuple[np.ndarray, Answers]:
    """The actions that the `live` episodes take: the policy's, except where the job forces the first."""
    forced = policy.interface.action_space.is_forced(job.first_actions) if step == 0 else None
    try:
        answers = ask_each(memories, policy.remembering, view) if memories else NO_ANSWERS
        if forced is not None and forced.all():
            return job.first_actions, answers
        actions = policy.choose(view, uniforms(keys, step, PICK), uniforms(keys, step, DRAW), answers)
    except ActionError as error:
        raise PolicyError(f"{error} ({job.place(live[error.row], step)}).") from error.__cause__
    if forced is not None:
        actions[forced] = job.first_actions[forced]
    return actions, answers


def _step(
    simulator: "ArraySimulator",
    job: Job,
    live: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    keys: np.ndarray,
    step: int,
) -> "Stepped":
    try:
        stepped = simulator.measured_step(states.copy(), actions, keys, step)
    except SimulatorError:
        raise
    except Exception as error:
        at = _failing_row(
            lambda rows: simulator.measured_step(states[rows], actions[rows], keys[rows], step), len(live)
        )
        raise SimulatorError(f"The simulator raised {error!r} ({job.place(live[at], step, actions[at])}).") from error
    for row in np.flatnonzero(~np.isfinite(stepped.rewards)):
        place = job.place(live[row], step, actions[row])
        raise SimulatorError(f"The simulator gave the reward {stepped.rewards[row]}, which is not finite ({place}).")
    for row, column in np.argwhere(np.isinf(stepped.measures)) if job.signals else ():
        place = job.place(live[row], step, actions[row])
        raise SimulatorError(f"The simulator's measure {simulator.measures[column]!r} is infinite ({place}).")
    return stepped


def _failing_row(attempt: Callable[[np.ndarray], object], count: int) -> int:
    """A batch does not say which row failed, so it is halved until one is left."""
    rows = np.arange(count)
    while len(rows) > 1:
        front, rows = np.array_split(rows, 2)
        try:
            attempt(front)
        except Exception:
            rows = front
    return int(rows[0])


def _trace(log: list[tuple[Any, ...]], final_codes: np.ndarray) -> Trace:
    episodes, *columns = map(join, zip(*log, strict=True))
    order = np.argsort(episodes, kind="stable")
    ordered: list[Any] = [None if column is None else column[order] for column in columns]
    codes, masks, actions, rewards, *extras = ordered
    return Trace(codes, masks, actions, rewards, final_codes, *extras)
