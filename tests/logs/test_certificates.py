"""Logs with propensities: bounds against exact values, and chances that must be refused."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logged_problems import Offers, wet_chicken
from logs_certificates import GAMBLES, corridor, gamble

import surefoot
from surefoot.logs.episodes import LoggedEpisodes
from surefoot.logs.weighting import Weights, Worst
from surefoot.objective import Objective
from surefoot.policies.adapting import table_policy


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32 - 1), st.sampled_from([0.0, 0.5, 20.0]), st.booleans())
def test_weighted_returns_have_the_exact_mean_and_keep_their_floor(seed, allowance, hides_an_action):
    """Every episode of three steps is listed, with its chance. A step's state is the action before it."""
    generator = np.random.default_rng(seed)
    logger, target = generator.dirichlet(np.ones(3), (2, 3))
    known = logger * (generator.random((3, 3)) < 0.7)
    paid, guesses = generator.normal(size=(2, 3, 3))
    actions = np.array(list(product(range(3), repeat=3)))
    states = np.pad(actions[:, :2], ((0, 0), (1, 0)))
    returns = paid[states, actions] @ 0.9 ** np.arange(3)
    value = target[states, actions].prod(axis=1) @ returns
    if hides_an_action:
        logger[:, 2] = known[:, 2] = 0
        logger /= logger.sum(axis=1, keepdims=True)
    chances = logger[states, actions].prod(axis=1)
    states, actions = states[chances > 0].ravel(), actions[chances > 0].ravel()
    three = surefoot.Choices(range(3))
    logs = surefoot.Transitions.from_arrays(
        states,
        actions,
        paid[states, actions],
        actions,
        episodes=np.arange(len(states)) // 3,
        propensities=logger[states, actions],
        observation_space=three,
        action_space=three,
    )
    episodes = LoggedEpisodes.of(logs, Objective.discounted(0.9, 3))
    policy = table_policy(logs.interface, target)
    weights = Weights.of(policy, episodes, lambda steps: known[steps.codes[:, 0].astype(int)])
    samples = weights.at_least(
        Worst.of(episodes, 1, returns.min(), paid.min(), guesses[states, episodes.times]), allowance
    )
    mean = chances[chances > 0] @ samples
    assert mean < value if hides_an_action else mean == pytest.approx(value, abs=1e-5)
    assert samples.min() >= returns.min() - allowance - 1e-6


@pytest.mark.parametrize("offers", [Offers(True, "softmax", "coin"), Offers(False, "greedy", "normal")], ids=str)
def test_most_of_a_clear_gain_is_delivered_and_certified(offers):
    result = surefoot.improve(offers.logs(10_000, np.random.default_rng(0)))
    gain, room = offers.gain_and_room(result.policy)
    assert result.certificate.verdict == "confirmed"
    assert result.certificate.episodes == 5_000
    assert 0 < result.certificate.lower < gain < result.certificate.upper
    assert gain > 0.75 * room


def test_rare_large_weights_earn_no_false_certificate():
    trap = GAMBLES["weights of 1,000, on a trap"]
    always = np.ones(4, int)
    false = fooled = 0
    for seed in range(40):
        logs = trap.logs(2_000, np.random.default_rng(seed))
        false += surefoot.compare(logs, None, always).verdict == "confirmed"
        # The negative control: a weighted average with the usual standard error.
        tried = logs.rewards[logs.actions == 1]
        fooled += len(tried) and tried.mean() - 2 * tried.std() / len(tried) ** 0.5 > logs.rewards.mean()
    assert false == 0
    assert fooled > 4


def test_with_no_gain_to_find_the_baseline_comes_back():
    results = [
        surefoot.improve(GAMBLES["no gain to find"].logs(1_000, np.random.default_rng(seed))) for seed in range(8)
    ]
    assert not any(result.improved for result in results)
    assert {result.certificate.verdict for result in results} == {"inconclusive"}
    assert all(result.policy is result.baseline and result.certificate.upper == 0 for result in results)


def test_propensities_undo_what_the_rule_saw_and_the_logs_do_not():
    hidden = GAMBLES["the rule saw more than the logs"]
    logs = hidden.logs(20_000, np.random.default_rng(0))
    assert hidden.gain(surefoot.improve(logs).steps[0].candidate) > 0
    assert hidden.gain(surefoot.improve(replace(logs, propensities=None)).policy) < 0


def test_short_episodes_are_certified():
    problem = corridor(np.random.default_rng(0), 1.0)
    result = surefoot.improve(problem.logs(12_000, 100, np.random.default_rng(0), propensities=True))
    assert 0 < result.certificate.lower < problem.gain(result.policy) < result.certificate.upper


def test_long_episodes_are_told_how_many_more_it_takes():
    logs = wet_chicken().logs(100, 100, np.random.default_rng(0), propensities=True)
    result = surefoot.improve(logs)
    more = result.certificate.logs.more_episodes
    assert not result.improved
    assert more > 100
    assert f"{more:,} more episodes" in str(result)


def test_compare_holds_the_gain_of_either_policy_over_the_other():
    logs = gamble([0.5, 0.3, 0.2], [1] * 3, [1] * 3, [0.5, 0.2, 0.9]).logs(4_000, np.random.default_rng(0))
    better = surefoot.compare(logs, lambda state: 0, lambda state: 1)
    worse = surefoot.compare(logs, None, np.full(4, 2), return_range=(0, 1))
    assert 0.15 < better.lower < 0.3 < better.upper
    assert worse.lower < 0.1 - 0.51 < worse.upper < 0
    assert (better.verdict, worse.verdict, worse.range_known) == ("confirmed", "worse", True)
    with pytest.raises(surefoot.SurefootError, match="leaves the return_range"):
        surefoot.compare(logs, None, np.full(4, 2), return_range=(0, 0.5))


def test_an_action_that_was_never_logged_counts_against_a_policy():
    logs = gamble([0.5, 0.5, 0], [1] * 3, [1] * 3, [0.6, 0.4, 1]).logs(4_000, np.random.default_rng(0))
    certificate = surefoot.compare(logs, None, np.tile([0, 0.7, 0.3], (4, 1)))
    assert certificate.lower < 0.7 * 0.6 - 0.5 < 0 < certificate.upper
    assert certificate.logs.coverage == pytest.approx(0.7, abs=0.05)


@pytest.mark.parametrize("chance", [0, -0.1, 25, np.nan])
def test_impossible_chances_are_refused(chance):
    with pytest.raises(surefoot.SurefootError, match=r"propensity of step 3 is .* above 0 and at most 1"):
        surefoot.Transitions.from_arrays([0, 0, 0], [0, 1, 0], [1, 1, 1], propensities=[0.5, 0.5, chance])


@pytest.mark.parametrize("finite", [True, False])
@pytest.mark.parametrize("chance", [0.15, 0.5, 0.9])
def test_chances_that_disagree_with_the_frequencies_are_refused(finite, chance):
    logs = Offers(finite, "uniform", "coin").logs(1_000, np.random.default_rng(0))
    with pytest.raises(surefoot.SurefootError, match="disagree with the logged frequencies"):
        surefoot.improve(replace(logs, propensities=np.full(1_000, chance)))


def test_a_policy_that_reads_the_logged_action_is_refused():
    generator = np.random.default_rng(0)
    actions = generator.integers(2, size=1_000)
    leaky = actions + generator.normal(0, 0.1, 1_000)
    logs = surefoot.Transitions.from_arrays(leaky, actions, actions, propensities=np.full(1_000, 0.5))
    with pytest.raises(surefoot.SurefootError, match="nothing that came after the action"):
        surefoot.compare(logs, None, lambda seen: int(seen > 0.5))


def test_an_episode_that_lacks_a_step_is_refused():
    logs = wet_chicken().logs(20, 10, np.random.default_rng(0), propensities=True)
    moved = np.flatnonzero(~logs.first & (logs.codes != logs.next_codes)[:, 0])[0]
    with pytest.raises(surefoot.SurefootError, match="every step of an episode"):
        surefoot.improve(logs[np.arange(len(logs)) != moved])
