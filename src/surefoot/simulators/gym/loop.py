"""Episodes of a Gymnasium environment.

They run one after another in one env, just as the user would run them. Only a policy that is slow to call one state at
a time, such as a forest, has several envs stepped in turn.
"""

from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from surefoot.policies.components import View
from surefoot.policies.memories import as_records, stacked
from surefoot.policies.policy import Policy
from surefoot.policies.rules import ActionError
from surefoot.simulators.episodes import Allowance, Episodes, Job, Trace
from surefoot.simulators.gym.actor import Actor
from surefoot.simulators.gym.episode import Episode, Outcome, Rollout
from surefoot.spaces.faults import UnusableValue

if TYPE_CHECKING:
    from surefoot.simulators.gym.simulator import Environment

LANES = 32


def play(simulator: "Environment", policy: Policy, job: Job, allowance: Allowance) -> Episodes:
    rollout = Rollout(simulator, policy, job, allowance)
    if rollout.restores:
        envs: list[Any] = [simulator.restoring.env]
    elif policy.wants_batches:
        envs = simulator.lanes(min(LANES, len(job)))
    else:
        envs = [simulator.env]
    if len(envs) > 1:
        return _collect(rollout, _in_turn(rollout, envs, policy))
    return _collect(rollout, _one_by_one(rollout, envs[0], policy))


def _one_by_one(rollout: Rollout, env: Any, policy: Policy) -> list[Outcome]:
    actor = Actor(rollout.simulator.interface, policy)
    outcomes = []
    for number in range(len(rollout.job)):
        episode = Episode(rollout, number, env, actor)
        episode.advance()
        outcomes.append(episode.outcome())
    return outcomes


def _in_turn(rollout: Rollout, envs: list[Any], policy: Policy) -> list[Outcome]:
    count = len(rollout.job)
    waiting = iter(range(count))
    free = [(env, Actor(rollout.simulator.interface)) for env in envs]
    running: list[Episode] = []
    outcomes: dict[int, Outcome] = {}

    def advance(episode: Episode) -> None:
        if episode.advance():
            running.append(episode)
        else:
            outcomes[episode.number] = episode.outcome()
            free.append((episode.env, episode.actor))

    while True:
        while free and (number := next(waiting, None)) is not None:
            advance(Episode(rollout, number, *free.pop()))
        if not running:
            return [outcomes[number] for number in range(count)]
        episodes = running.copy()
        running.clear()
        for episode, action in zip(episodes, _choose(policy, episodes), strict=True):
            try:
                episode.take(action)
            except Exception as error:
                episode.fail(error)
            advance(episode)


def _choose(policy: Policy, episodes: list[Episode]) -> list[Any]:
    """The policy's choice for each of these paused episodes, in one batch."""
    observations, codes, masks, picks, draws = zip(*(episode.seen() for episode in episodes), strict=True)
    view = View(np.array(codes), np.array(masks), observations)
    for row in np.flatnonzero(policy.interface.observations.invalid(view.codes)).tolist():
        episodes[row].fail(UnusableValue())
    answers = stacked(policy.remembering, [episode.answers for episode in episodes])
    try:
        return list(policy.choose(view, np.array(picks), np.array(draws), answers).tolist())
    except ActionError as error:
        episodes[error.row].fail(error)


def _collect(rollout: Rollout, outcomes: list[Outcome]) -> Episodes:
    job = rollout.job
    lengths = np.array([len(outcome.rewards) for outcome in outcomes])
    rewards = np.fromiter(chain.from_iterable(outcome.rewards for outcome in outcomes), np.float64)
    firsts = np.cumsum(lengths) - lengths
    times = np.arange(len(rewards)) - np.repeat(firsts, lengths)
    episodes = Episodes(
        totals=np.add.reduceat(rewards * job.gamma**times * (times >= job.warmup), firsts),
        lengths=lengths,
        ended=np.array([outcome.ended for outcome in outcomes]),
        reward_ranges=np.array([[rewards.min(), rewards.max()]]),
        trace=_trace(rollout, outcomes, lengths, rewards) if job.record else None,
        replayed=sum(outcome.replayed for outcome in outcomes),
    )
    return episodes if rollout.signals is None else rollout.signals.added_to(episodes)


def _trace(rollout: Rollout, outcomes: list[Outcome], lengths: np.ndarray, rewards: np.ndarray) -> Trace:
    simulator = rollout.simulator
    codes = [np.concatenate(outcome.codes) for outcome in outcomes]
    masks = [mask for outcome in outcomes for mask in outcome.masks]
    states = np.fromiter(chain.from_iterable(outcome.states for outcome in outcomes), object)
    actions = chain.from_iterable(outcome.actions for outcome in outcomes)
    rules = rollout.policy.remembering
    answers = stacked(rules, [step for outcome in outcomes for step in outcome.answers])
    return Trace(
        np.concatenate([rows[:length] for rows, length in zip(codes, lengths, strict=True)]),
        np.array(masks) if masks else simulator.interface.action_space.all_legal(len(rewards)),
        np.fromiter(actions, np.int64) if rollout.listed else np.array(list(actions)),
        rewards,
        _final_codes(simulator, codes, lengths),
        states if rollout.job.keep_states else None,
        answers=as_records(rules, answers) if rules else None,
    )


def _final_codes(simulator: "Environment", codes: list[np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """Where the observation after an episode's last step is unusable, the one before it stands in."""
    encoding = simulator.interface.observations
    final = np.array([rows[min(length, len(rows) - 1)] for rows, length in zip(codes, lengths, strict=True)])
    for episode in np.flatnonzero(encoding.invalid(final)):
        final[episode, : encoding.size] = codes[episode][lengths[episode] - 1, : encoding.size]
    return final
