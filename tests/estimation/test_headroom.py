import numpy as np
import pytest

from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.optimality import headroom as module
from surefoot.policies.adapting import table_policy
from surefoot.restarts.distributions import Start, States, Uniform
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream
from surefoot.tabular import exact
from surefoot.tabular.examples import combination_lock, garnet, thrun_chain


def bound(mdp, restarts, budget=None):
    with session(mdp, Settings(workers=1), budget or Budget()) as runner:
        policy = table_policy(runner.simulator.interface, exact.uniform_policy(mdp))
        return module.headroom(runner, policy, restarts, Stream("headroom"), 0.01, quanta=2)


@pytest.mark.parametrize("mdp", [garnet(6, 3, 2, gamma=0.5), thrun_chain(4, gamma=0.5)], ids=["endless", "ending"])
def test_it_lies_just_above_the_exact_opt(mdp):
    best = exact.best_policy_advantage(mdp, exact.uniform_policy(mdp), np.full(mdp.states, 1 / mdp.states))
    assert best <= bound(mdp, Uniform()).upper <= best + 0.06


def test_short_rollouts_mislead_unless_their_bias_is_added(monkeypatch):
    mdp = combination_lock(3, gamma=0.5)
    best = exact.best_policy_advantage(mdp, exact.uniform_policy(mdp))
    monkeypatch.setattr(module, "_TAIL", 0.6)
    assert bound(mdp, Start()).upper >= best
    monkeypatch.setattr(module._Sampler, "truncation_bias", lambda self: 0.0)
    assert bound(mdp, Start()).upper < best


def test_it_stays_inside_the_budget():
    budget, mdp = Budget(max_steps=20_000), garnet(6, 3, 2, gamma=0.5)
    assert bound(mdp, Start(), budget).upper >= exact.best_policy_advantage(mdp, exact.uniform_policy(mdp))
    assert budget.steps <= 20_000
    assert bound(mdp, Start(), Budget(max_steps=0)) is None


def test_the_mismatch_is_measured_not_assumed():
    with session(garnet(3, 2, 2), Settings(workers=1), Budget()) as runner:
        uniform, skewed, partial = (
            module.mismatch_bound(runner, restarts, Stream("mismatch"), 0.01)
            for restarts in (Uniform(), States([0] * 8 + [1, 2]), States([0, 1]))
        )
    assert 3 <= uniform < 3.5
    assert 10 <= skewed < 13
    assert partial == np.inf
