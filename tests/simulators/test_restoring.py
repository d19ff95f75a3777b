import gymnasium as gym
import numpy as np
import planted
import pytest
from planted import Meter, agent

from surefoot.errors import SurefootError
from surefoot.simulators.gym.pool import faithful_copy
from surefoot.simulators.gym.restoring import find_restorer

pytestmark = pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")
ONE_FOR_EACH_METHOD = [planted.ManyGenerators, planted.HoldsIterator, planted.StateInClosure]


def restoring(env, **functions):
    return find_restorer(env, agent(), **functions)


def rewards(env, steps=5):
    return [env.step(2)[1] for _ in range(steps)]


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "MountainCar-v0", "Acrobot-v1", "Taxi-v4", "FrozenLake-v1", "Blackjack-v1"]
)
def test_standard_envs_are_restored_by_attributes_after_a_short_check(name):
    meter = Meter()
    found = find_restorer(gym.make(name), agent(meter))
    assert (found.env.method, found.rejected) == ("attributes", {})
    assert meter.steps < 500


def test_lunar_lander_is_replayed_and_never_copied():
    env = gym.make("LunarLander-v3")
    found = restoring(env)
    assert (found.env.method, list(found.rejected)) == ("replay", ["attributes", "copy"])
    assert faithful_copy(env, agent()) is None


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (planted.ReusedArray, "attributes"),
        (planted.ManyGenerators, "attributes"),
        (lambda: gym.wrappers.FrameStackObservation(planted.Shop(), 3), "attributes"),
        (planted.HoldsIterator, "copy"),
        (planted.CopyResets, "replay"),
        (planted.CopyShares, "replay"),
        (planted.StateInClosure, "replay"),
        (planted.StateInClass, "replay"),
        (planted.StateInGlobal, "replay"),
        (planted.StateBehindHandle, "replay"),
        (planted.ShowsLater, "replay"),
        (planted.GlobalNoise, None),
        (planted.SeedsGlobal, None),
        (planted.IgnoresSeed, None),
        (lambda: gym.wrappers.NormalizeObservation(planted.Shop()), None),
    ],
)
def test_the_cheapest_faithful_method_is_chosen(make, method):
    env = make()
    found = restoring(env)
    assert (found.env and found.env.method) == method
    env.reset(seed=1)
    env.step(0)


@pytest.mark.parametrize("make", ONE_FOR_EACH_METHOD)
def test_the_seed_decides_the_future_along_a_chain_of_restores(make):
    env = restoring(make()).env
    env.reset(seed=1)
    for link in range(3):
        rewards(env, 2)
        env.restore(env.save(), link)
    stock, snapshot = env.env.stock, env.save()
    futures = []
    for seed in (7, 8, 7):
        env.reset(seed=2)
        env.restore(snapshot, seed)
        assert env.cost(snapshot) == (6 if env.method == "replay" else 0)
        assert env.env.stock == stock
        futures.append(rewards(env))
    assert futures[0] == futures[2] != futures[1]


@pytest.mark.parametrize("make", ONE_FOR_EACH_METHOD)
def test_a_restart_has_the_whole_time_limit(make):
    env = restoring(gym.wrappers.TimeLimit(make(), 10)).env
    env.reset(seed=1)
    rewards(env, 8)
    env.restore(env.save(), 0)
    assert [env.step(0)[3] for _ in range(10)] == [False] * 9 + [True]


def test_late_changes_in_place_are_restored():
    env = restoring(planted.LateChange()).env
    env.reset(seed=1)
    early = env.save()
    rewards(env, 160)
    late = env.save()
    for snapshot, expected in [(early, 0), (late, 11), (early, 0)]:
        env.restore(snapshot, 0)
        assert env.env.bonus(0) == expected


def test_the_users_functions_are_checked():
    def set_state(env, state):
        env.stock, env.day = state

    assert (
        restoring(planted.Shop(), get_state=lambda env: (env.stock, env.day), set_state=set_state).env.method == "user"
    )
    with pytest.raises(SurefootError, match="ending differed"):
        restoring(planted.Shop(), get_state=lambda env: (env.stock, 0), set_state=set_state)
    with pytest.raises(SurefootError, match="pair"):
        restoring(planted.Shop(), set_state=set_state)


def test_every_step_is_paid_for_and_a_spent_budget_stops_the_check():
    class Spent(BaseException):
        pass

    class Counted(planted.CopyShares):
        def bonus(self, action):
            taken(1)
            return super().bonus(action)

    def count_steps(steps):
        paid(steps)
        if paid.steps > limit:
            raise Spent

    taken, paid, limit = Meter(), Meter(), np.inf
    find_restorer(Counted(), agent(count_steps))
    assert taken.steps == paid.steps
    paid, limit = Meter(), 100
    with pytest.raises(Spent):
        find_restorer(planted.Shop(), agent(count_steps))


@pytest.mark.parametrize(
    ("make", "faithful"),
    [
        (lambda: gym.make("CartPole-v1"), True),
        (planted.ReusedArray, True),
        (planted.CopyResets, False),
        (planted.CopyShares, False),
        (planted.StateInClosure, False),
        (planted.StateInClass, False),
        (planted.IgnoresSeed, False),
    ],
)
def test_only_a_faithful_copy_is_handed_out(make, faithful):
    assert (faithful_copy(make(), agent()) is not None) == faithful
