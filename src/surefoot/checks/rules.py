"""Recording what a user's rule does, refusing undeclared memory, and asking it later whether it has changed."""

import zlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.checks.declared_memory import inspect_memory
from surefoot.checks.rule_memory import inspect_rule, refusal
from surefoot.checks.statistics import move_together
from surefoot.errors import PolicyError
from surefoot.introspection.generators import preserving_states, reseed
from surefoot.introspection.variables import Variable, generators_in, moved_since, names, variables
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.remembering import RememberingRule
from surefoot.policies.rules import ActionError, Heuristic, Rule
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.episodes import join
from surefoot.simulators.gym.adapter import layers
from surefoot.simulators.gym.simulator import Environment

PROBE_OBSERVATIONS = 128
_READS_ENV = "the baseline reads the live environment, which a restored copy is not"


@dataclass(frozen=True)
class RuleBehaviour:
    """What a rule did on some real observations."""

    view: View
    actions: np.ndarray
    random: bool
    reads_env: bool  # it looks at the live env, so it can be asked only about the state that the env is in
    unchanged: Callable[[], bool]
    firsts: np.ndarray | None = None  # which observations begin an episode, if the rule has memory


def examine_rule(runner: Runner, rule: Rule | Heuristic, *, learning: bool) -> RuleBehaviour:
    """Raise if the rule has undeclared memory. A learner also asks the rule about states that the env has left."""
    simulator = runner.simulator
    count = int(np.clip(runner.budget.max_steps / 20, 4, PROBE_OBSERVATIONS))
    untouched = variables(rule.owner)
    if isinstance(simulator, Environment) and simulator.is_among(untouched):
        return _examine_rule_holding_env(runner, simulator, rule, count, learning)
    view, played, firsts = _record(runner, rule, count)
    if isinstance(rule, RememberingRule):
        return _examine_remembering_rule(rule, view, firsts, untouched)
    try:
        random = _is_random(runner, rule, view)
        actions = _ask(rule, view)
        # A latch is set by now and no longer changes, so it shows only in comparison with the rule's first actions.
        if not random and not rule.interface.action_space.same(actions, played).all():
            if moved := names(moved_since(untouched, rule.owner)):
                raise refusal(rule.owner, moved)
            random = True
        return RuleBehaviour(view, actions, random, False, _same_answers_check(rule, lambda: _ask(rule, view)))
    except ActionError as error:
        raise PolicyError(
            f"{error}, when asked again out of order. A policy must be a function of its observation alone."
        ) from error.__cause__


def _examine_remembering_rule(
    rule: RememberingRule, view: View, firsts: np.ndarray, untouched: list[Variable]
) -> RuleBehaviour:
    def replay() -> np.ndarray:
        return rule.replayed(view.copied(), firsts)

    episodes = [view.rows(rows) for rows in np.split(np.arange(len(view)), np.flatnonzero(firsts)[1:])]
    try:
        random = inspect_memory(rule, episodes, untouched)
        return RuleBehaviour(view, replay(), random, False, _same_answers_check(rule, replay), firsts)
    except ActionError as error:
        raise PolicyError(f"{error}, when its own episodes were shown to it again.") from error.__cause__


def _examine_rule_holding_env(
    runner: Runner, simulator: Environment, rule: Rule | Heuristic, count: int, learning: bool
) -> RuleBehaviour:
    """A rule that holds the env may read it. That is sound if every episode is played in that very env."""
    simulator.read_by_policy = True
    for layer in layers(simulator.env):
        # It is made on first use, which would be too late to seed it.
        getattr(getattr(layer, "action_space", None), "np_random", None)
    unchanged = _same_episode_check(runner, rule, max(1, count // 4))
    view, played, _ = _record(runner, rule, count)
    repeatable = unchanged()
    if rule.has_memory:  # it is asked only in the course of an episode, and so about the state that the env is in
        simulator.forgo_restoring(_READS_ENV)
        return RuleBehaviour(view, played, not repeatable, True, unchanged if repeatable else lambda: True)
    try:
        random = _is_random(runner, rule, view)
        reads_env = not random and not rule.interface.action_space.same(_ask(rule, view), played).all()
    except ActionError as error:
        if learning:
            raise PolicyError(
                f"{error}, when asked about an earlier observation: it reads the live environment. To be improved, "
                "it must work from the observation alone, and take the legal actions from a parameter named mask."
            ) from error.__cause__
        random = False
        reads_env = True
    if reads_env and not repeatable:
        raise refusal(rule.owner, "its own variables or the environment's")
    if reads_env:
        simulator.forgo_restoring(_READS_ENV)
    if not repeatable:
        unchanged = _same_answers_check(rule, lambda: _ask(rule, view))
    return RuleBehaviour(view, played, random, reads_env, unchanged)


class _Recording(Policy):
    """Keeps the env's own observations, since codes lose their types."""

    is_local = True

    def __init__(self, runner: Runner, rule: Rule | Heuristic) -> None:
        super().__init__(runner.simulator.interface, [rule])
        self.observations: list[Any] = []

    def act(self, observation: Any, *arguments: Any, **options: Any) -> Any:
        self.observations.append(deepcopy(observation))
        return super().act(observation, *arguments, **options)


def _record(runner: Runner, rule: Rule | Heuristic, count: int) -> tuple[View, np.ndarray, np.ndarray]:
    """`count` states from at least two of the rule's own episodes, what it did in each, and which began an episode."""
    policy = _Recording(runner, rule)
    stream = Stream("rules")
    traces = []
    left = count
    while left > 0:
        limit = min(left, runner.objective.steps, count // 2)
        traces.append(runner.play(policy, stream.keys(1), limits=limit, record=True).recorded)
        left -= len(traces[-1].actions)
    trace = join(traces)
    firsts = np.concatenate([np.arange(len(each.actions)) == 0 for each in traces])
    return View(trace.codes, trace.masks, policy.observations or None), trace.actions, firsts


def _ask(rule: Rule | Heuristic, view: View) -> np.ndarray:
    return rule.actions(view.copied())


def _is_random(runner: Runner, rule: Rule | Heuristic, view: View) -> bool:
    def alone(row: int) -> np.ndarray:
        runner.budget.spend()  # a slow rule must not outlast the clock
        return np.asarray(_ask(rule, view.rows(np.array([row])))[0])

    def label(row: int) -> int:
        action = alone(row)
        return zlib.crc32(action.tobytes()) if action.ndim else int(action)

    random = inspect_rule(rule.owner, label, view) == "random"
    if isinstance(rule, Heuristic):
        if random:
            linked = move_together(np.array([_ask(rule, view) for _ in range(16)]).reshape(16, len(view), -1))
        else:
            apart = np.array([alone(row) for row in range(len(view))])
            linked = not rule.interface.action_space.same(_ask(rule, view), apart).all()
        if linked:
            raise PolicyError(
                f"The {rule.name} links the rows of a batch, so episodes are not independent and no certificate would "
                "hold. Each row's action must come from that row's observation, and any draw must be its own."
            )
    return random


def _same_answers_check(rule: Rule | Heuristic, ask: Callable[[], np.ndarray]) -> Callable[[], bool]:
    """Whether the rule still answers as it does now. Always so, if its noise cannot be fixed."""
    answers = _with_fixed_noise(rule, ask)
    expected = answers()
    if not np.array_equal(expected, answers()):
        return lambda: True

    def unchanged() -> bool:
        # Rare fresh entropy can spoil one comparison, but not the same answer every time.
        changed = np.ones(len(expected), bool)
        for _ in range(4):
            if changed.any():
                changed &= ~rule.interface.action_space.same(answers(), expected)
        return not changed.any()

    return unchanged


def _same_episode_check(runner: Runner, rule: Rule | Heuristic, limit: int) -> Callable[[], bool]:
    """Whether the rule still begins an episode as it does now."""
    policy = Policy(runner.simulator.interface, [rule])
    keys = Stream("rules", "opening").keys(1)
    first_actions = _with_fixed_noise(
        rule, lambda: runner.play(policy, keys, limits=limit, record=True).recorded.actions
    )
    expected = first_actions()
    return lambda: np.array_equal(first_actions(), expected)


def _with_fixed_noise(rule: Rule | Heuristic, act: Callable[[], np.ndarray]) -> Callable[[], np.ndarray]:
    """`act`, with the same noise each time in every generator that the rule can reach."""
    generators = generators_in(variables(rule.owner))

    def repeat() -> np.ndarray:
        with preserving_states(generators):
            reseed(generators, 0)
            return act()

    return repeat
