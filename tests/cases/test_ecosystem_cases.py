"""Stable-Baselines3's conventions, by a stand-in everywhere and by the real thing where it is installed."""

from functools import partial

import ecosystem
import numpy as np
import pytest
from ecosystem import LENGTH, MaskedOrders, Orders
from offers import AlwaysTest, Offer

import surefoot
from surefoot.algorithms import distillation
from surefoot.api.distill import distill


class Model:
    """Predicts as SB3's models do: an array and a state, and a draw unless it is told to be deterministic."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False, action_masks=None):
        assert deterministic
        wrong = (right(observation) + 2) % 3
        assert action_masks[wrong]
        return np.array(wrong), state


def right(observation):
    return int((observation["weight"] if isinstance(observation, dict) else observation).argmax())


def vectorised_returns(policy, make, count):
    """The calls that `evaluate_policy` makes: stacked observations in, one action for each env out."""
    envs, totals, state = [make() for _ in range(count)], np.zeros(count), None
    seen = [env.reset(seed=seed)[0] for seed, env in enumerate(envs)]
    for time in range(LENGTH):
        batch = {key: np.stack([one[key] for one in seen]) for key in seen[0]} if envs[0].nested else np.stack(seen)
        masks = np.stack([env.action_masks() for env in envs]) if isinstance(envs[0], MaskedOrders) else None
        starts = np.full(count, time == 0)
        actions, state = policy.predict(batch, state, episode_start=starts, deterministic=True, action_masks=masks)
        assert actions.shape == (count, *envs[0].action_space.shape)
        seen, rewards, *_ = zip(*(env.step(action) for env, action in zip(envs, actions, strict=True)), strict=True)
        totals += rewards
    return totals.tolist()


@pytest.mark.parametrize(
    "make", [Orders, partial(Orders, nested=True, paired=True), partial(MaskedOrders, paired=True)]
)
def test_a_policy_acts_on_stacked_observations(make):
    rule = (lambda observation: [right(observation), 0]) if make().paired else right
    policy = surefoot.improve(make, baseline=rule, max_steps=0).policy
    for count in (1, 3):
        assert vectorised_returns(policy, make, count) == [LENGTH] * count


def test_a_run_from_a_model_is_loaded_and_distilled(tmp_path, monkeypatch):
    monkeypatch.setattr(distillation, "UPDATES_A_LESSON", 100)
    make = partial(MaskedOrders, nested=True)
    teacher = surefoot.improve(make, baseline=right, chooser=Offer("uniform"), max_steps=0).policy
    first = surefoot.improve(make, baseline=Model(), chooser=Offer(teacher), step=AlwaysTest(pairs=64), max_steps=3_000)
    network = distill(first, problem=make, max_steps=3_000).policy
    parts = {"chooser": Offer(network), "step": AlwaysTest(0.75, pairs=64), "restarts": "start"}
    surefoot.improve(make, baseline=Model(), **parts, max_steps=3_000, out=tmp_path / "run")
    assert len(surefoot.load(tmp_path / "run", baseline=Model()).policy.components) == 2
    found = distill(tmp_path / "run", problem=make, baseline=Model(), max_steps=3_000)
    assert found.certificate.baseline_mean == 0
    assert vectorised_returns(found.policy, make, 3) == [LENGTH] * 3


def test_the_real_thing(tmp_path):
    pytest.importorskip("sb3_contrib")
    assert "distilled 4.00 (SB3: 4.00, 4.00)" in ecosystem.round_trip("MaskablePPO, Dict", tmp_path, 6_000)


def test_a_maskable_model_gets_a_flag_for_each_value_of_each_dimension():
    class Paired:
        def predict(self, observation, action_masks):
            assert action_masks.tolist() == [shelf != (right(observation) + 1) % 3 for shelf in range(3)] + [True] * 2
            return np.array([right(observation), 0]), None

    assert surefoot.evaluate(partial(MaskedOrders, paired=True), Paired(), episodes=5).estimate == LENGTH
