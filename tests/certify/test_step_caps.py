"""A poor start does not make every later gain too small to prove."""

import numpy as np
import pytest

import surefoot
from surefoot.certify import certifier
from surefoot.records import Accepted, Finished, Optimality, StepTest

STEPS = 50


def wasteful(sudden):
    """Action 0 costs 1,000 an episode, over its steps or all at once. Action 2 saves 1 more than action 1."""

    def step(states, actions, noise):
        waste = 1_000 * (states[:, 0] == 0 if sudden else 1 / STEPS)
        return states + 1, np.where(actions == 0, -waste, (actions + noise.random()) / STEPS), False

    return surefoot.BatchedSimulator(start=lambda noise: 0 * noise.random(), step=step, actions=3)


class OneMore:
    def propose(self, round):
        action = min(2, round.accepted + 1)
        return surefoot.Proposal(lambda seen: action)


@pytest.mark.parametrize(
    ("sudden", "spans", "steps"),
    [(False, None, 2), (True, None, 1), (False, np.inf, 1)],
    ids=["gradual", "sudden", "off"],
)
def test_the_climb_from_the_baseline_leaves_a_later_cap_unless_it_was_one_reward(sudden, spans, steps, monkeypatch):
    monkeypatch.setattr(certifier, "SPANS_IN_PLAY", spans or certifier.SPANS_IN_PLAY)
    options = {"baseline": lambda seen: 0, "chooser": OneMore(), "horizon": STEPS, "max_steps": 200_000}
    result = surefoot.improve(wasteful(sudden), **options)
    assert len(result.steps) == steps
    assert result.certificate.cap >= 1_000


def test_steps_that_an_audit_took_back_are_no_part_of_the_climb():
    def step(gain):
        return Accepted(1.0, None, StepTest(True, 0.005, 100.0, 10, 6.0, gain), None)

    def verdict(kept_steps, reverts):
        return Finished(None, Optimality(), kept_steps, reverts)

    assert certifier._climb([step(1), step(20), verdict(0, False), step(300)]) == 321
    assert certifier._climb([step(1), step(20), verdict(0, True), step(300)]) == 300
    assert certifier._climb([step(1), verdict(1, False), step(20), verdict(1, True), step(300)]) == 301
