"""Steps report measures in every kind of simulator, and a heuristic takes keywords."""

import gymnasium as gym
import numpy as np
import pytest

import surefoot
from surefoot import BatchedSimulator, CompiledSimulator, Objective
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Policy
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.simulators.episodes import Job, Signal
from surefoot.simulators.gym.simulator import Environment

# A counter. Each step reports the count before it, and the action at even counts only.
SIGNALS = (Signal("count", "sum"), Signal("count", "last"), Signal("action", "mean"))


def step(state, action, noise):
    state[0] += 1
    return 1.0, False, (int(state[0]) - 1, action if state[0] % 2 else np.nan)


def start(state, noise):
    pass


def rule(observation, above=2):
    return 1 if observation[0] > above else 0


def batched_step(states, actions, noise):
    return states + 1, 1.0, False, (states[:, 0], np.where(states[:, 0] % 2, np.nan, actions))


class Counter(gym.Env):
    observation_space = gym.spaces.Box(0, 100, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        info = {"count": self.count - 1} | ({"action": action} if self.count % 2 else {})
        return np.full(1, self.count, np.float32), 1.0, False, False, info


COMPILED = CompiledSimulator(
    step=step, start=start, state_size=1, actions=2, heuristic=rule, measures=["count", "action"]
)
BATCHED = BatchedSimulator(
    start=lambda noise: 0 * noise.random(),
    step=batched_step,
    actions=2,
    heuristic=lambda observations, above=2: observations[:, 0] > above,
    measures=["count", "action"],
)
FORMS = {
    "native": lambda: (COMPILED, None),
    "compiled under Python": lambda: (COMPILED, rule),
    "batched": lambda: (BATCHED, None),
    "gymnasium": lambda: (Environment(Counter()), rule),
}


def played(simulator, policy, prices=()):
    limits = np.array([6, 4])
    job = Job(
        np.arange(2, dtype=np.uint64),
        limits,
        limits,
        np.full(2, -1),
        None,
        0.5,
        1,
        True,
        signals=SIGNALS,
        prices=prices,
    )
    return simulator.play(policy, job, Budget().allowance())


@pytest.mark.parametrize("form", FORMS)
def test_signals_and_their_prices_are_exact(form):
    simulator, baseline = FORMS[form]()
    episodes = played(simulator, as_policy(baseline, simulator), prices=(1.0, 10.0, 100.0))
    # The first step is a warm-up, and the rule acts from a count of 3.
    np.testing.assert_allclose(episodes.signals, [[15, 5, 0.5], [6, 3, 0]])
    bonuses = [0, 1, 2, 3, 104, 55], [0, 1, 2, 33]
    np.testing.assert_allclose(episodes.trace.bonuses, np.concatenate(bonuses))
    np.testing.assert_allclose(episodes.bonuses, [np.dot(each, 0.5 ** np.arange(len(each))) for each in bonuses])
    assert (episodes.trace.rewards == 1).all()


@pytest.mark.parametrize("form", FORMS)
def test_a_rule_is_given_its_keywords(form):
    simulator, baseline = FORMS[form]()
    today = as_policy(baseline, simulator).anchor
    assert today.defaults() == {"above": 2}
    for component, first in ((today.tuned({"above": 0}), 1), (today, 3)):
        actions = played(simulator, Policy(simulator.interface, [component])).trace.actions
        assert actions[:6].tolist() == [count >= first for count in range(6)]


def test_a_tuned_heuristic_stays_in_native_code():
    tuned = Policy(COMPILED.interface, [as_policy(None, COMPILED).anchor.tuned({"above": 0})])
    assert Runner(COMPILED, Objective.total(6), Budget()).pace(tuned).native


@pytest.mark.parametrize("simulator", [COMPILED, BATCHED])
def test_array_simulators_give_side_measures(simulator):
    (measure,) = surefoot.evaluate(simulator, horizon=4, episodes=20, measures="count:sum").measures
    assert measure.policy_mean == 6
    with pytest.raises(surefoot.SurefootError, match=r"'cuont'.*'action', 'count'"):
        surefoot.evaluate(simulator, horizon=4, measures="cuont")
