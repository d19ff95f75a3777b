"""The speed benchmark's judge and arithmetic, on which its published ratios rest."""

import numpy as np
import pytest
import speed_judge
from speed_report import fell_back, middle, overall, ratio, seconds_of, summary


def trial(*looks, cap=30.0, seconds=5.0, startup=0.0):
    named = {"suite": "gymnasium", "env": "CartPole-v1", "tool": "ppo", "seed": 0, "stretch": 3.0, "gap": 0.03}
    looks = [{"seconds": when, "met": met} for when, met in looks]
    return named | {"looks": looks, "cap": cap, "seconds": seconds, "startup": startup}


def test_the_clock_stops_at_the_first_success():
    run = trial((1, False), (4, True), (5, False), (6, True), startup=0.5)
    assert (str(seconds_of(run)), str(seconds_of(run, warm=True))) == ("4.0", "3.5")


def test_giving_up_early_counts_as_the_cap():
    assert str(seconds_of(trial((1, False), seconds=2.0))) == "≥ 30.0"


def test_a_median_is_marked_only_if_a_cap_could_move_it():
    quick, missed = seconds_of(trial((2, True))), seconds_of(trial())
    assert str(middle([quick, quick, missed])) == "2.0"
    assert str(middle([quick, missed, missed])) == "≥ 30.0"


def test_caps_carry_into_ratios():
    quick, slow, missed = [trial((2, True))], [trial((8, True))], [trial(cap=32.0)]
    assert str(overall([ratio(slow, quick), ratio(missed, quick)])) == "≥ 8.0"
    assert str(ratio(slow, missed)) == "≤ 0.25"
    assert str(ratio(missed, missed)) == "unknown"


def test_each_clock_has_its_own_fastest_peer():
    def met(tool, seconds, steps):
        return trial() | {"tool": tool, "looks": [{"seconds": seconds, "steps": steps, "met": True}]}

    results = [met("surefoot", 1, 9_000), met("ppo", 4, 36_000), met("dqn", 15, 5_000)]
    assert "| CartPole-v1 | 4.0 | 4.0 | 2.0 |" in summary(results)


@pytest.mark.parametrize(("when", "counted"), [(1, False), (4, True), (6, False)])
def test_only_a_fall_within_the_stretch_counts(when, counted):
    assert fell_back(trial(*sorted([(2, True), (when, False)]))) == counted


def test_the_judge_plays_a_network_alike_on_both_forms_of_an_env():
    network = {"layers": [(np.array([[0, 0, 0], [-1, 0, 1]], np.float32), np.array([0, -1, 0], np.float32))]}
    compiled, episodes = speed_judge.judge("MountainCar-v0", network)
    plain = speed_judge.gymnasium_returns("MountainCar-v0", lambda seen: speed_judge.greedy(network, seen), range(30))
    assert -200 < compiled == pytest.approx(plain.mean(), abs=4 * plain.std() * (1 / 30 + 1 / episodes) ** 0.5)


def test_the_screen_seldom_drops_a_policy_at_the_threshold():
    returns = np.random.default_rng(0).normal(200, 50, (150, 50))

    def dropped(level):
        screens = [[speed_judge.clearly_below(row[:n], level) for n in speed_judge.SCREENS] for row in returns]
        return np.any(screens, axis=1).mean()

    # Four screens risk 2% between them; three standard errors over 150 policies add 3.4%.
    assert dropped(200) < 0.054
    assert dropped(300) == 1
