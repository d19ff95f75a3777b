"""An outcome that the run has met must be answered before a policy is handed over."""

from dataclasses import replace
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
from hostile import rare
from hostile_operations import Backlog, Claims, Ledge, Machine
from offers import AlwaysTest, Offer, improve_on, interrupt_at
from rounds import a_round

import surefoot
from surefoot.certify.certifier import Certifier
from surefoot.estimation.side_measures import SideMeasures
from surefoot.policies.adapting import as_policy
from surefoot.reports.verdict import verdict
from surefoot.runs.driver import Run

FORMS = ["gymnasium", "batched"]


class Explores(Offer):
    """Plays `explorer` until the problem has dealt out a disaster, as a learner may, and then offers its candidate."""

    def __init__(self, truth, explorer, candidate, record=True):
        super().__init__(candidate)
        self.truth, self.explorer, self.record = truth, explorer, record

    def propose(self, round):
        explorer = as_policy(self.explorer, round.runner.simulator)
        while not round.accepted:
            round.runner.play(explorer, round.stream.keys(128), record=self.record)
            if self.truth.disasters is None or self.truth.disasters.count:
                break
        return super().propose(round)


def run(truth, explorer, candidate, record=True, **settings):
    chooser = Explores(truth, explorer, candidate, record)
    parts = {
        "chooser": chooser,
        "step": AlwaysTest(pairs=2_000),
        "restarts": "start",
        "workers": 1,
        "max_steps": 240_000,
    }
    return surefoot.improve(truth.problem, baseline=truth.baseline, **parts | settings)


def never_services(seen):
    return 0


def services_late(seen):
    return int(seen[0] >= 5)


@pytest.fixture
def blind(monkeypatch):
    """The negative control: outliers are seen, and then ignored."""
    return lambda: monkeypatch.setattr(Certifier, "hazard", lambda *_: 0.0)


@pytest.mark.parametrize(
    ("form", "drawn", "record"),
    [
        ("gymnasium", "at risk", True),
        ("batched", "always", False),
        ("batched", "at the start", True),
    ],
)
def test_a_breakdown_met_while_learning_keeps_the_baseline(form, drawn, record, blind):
    def attempt():
        truth = Machine(form, 3e-5, 500_000, drawn)
        return truth, run(truth, never_services, services_late, record, seed=1, max_steps=400_000)

    truth, result = attempt()
    assert not result.improved
    assert truth.gain(result.unconfirmed, result.baseline) < 0
    assert result.certificate.discarded.cap >= 500_000 * 0.99
    blind()
    assert attempt()[1].certificate.verdict == "confirmed"


@pytest.mark.parametrize("form", FORMS)
def test_a_ledge_that_only_exploration_meets_does_not_block_the_gain(form, monkeypatch):
    truth = Ledge(form)
    result = run(truth, "uniform", lambda seen: 1)
    assert result.accounts.seen.least_reward < -truth.FALL / 2
    assert result.certificate.verdict == "confirmed"
    assert 1.5 < result.certificate.lower <= 2 <= result.certificate.upper + 1e-9
    monkeypatch.setattr("surefoot.certify.hazards._Inquiry._examine", lambda _: "rare")
    assert not run(truth, "uniform", lambda seen: 1).improved


class Wanders(Offer):
    def propose(self, round):
        if not round.accepted:
            explorer = as_policy(lambda seen: 2, round.runner.simulator)
            round.runner.play(explorer, round.stream.keys(2_000), record=True)
        return super().propose(round)


@pytest.mark.parametrize("form", FORMS)
def test_a_backlog_that_builds_up_only_under_exploration_does_not_block_the_gain(form, monkeypatch):
    def attempt():
        return run(Backlog(form), None, None, chooser=Wanders(lambda seen: 1), max_steps=300_000)

    result = attempt()
    assert result.certificate.verdict == "confirmed"
    assert result.certificate.hazard == 0
    if form == "batched":  # the control is the same for both forms, and far quicker in this one
        monkeypatch.setattr("surefoot.certify.hazards._Inquiry._stops_under_the_new_policy", lambda _: False)
        assert attempt().certificate.hazard > 100


def test_a_backlog_that_follows_a_breakdown_is_still_rare(monkeypatch):
    def attempt():
        return run(Backlog("batched", 2e-5), lambda seen: 1, lambda seen: 1, seed=2, max_steps=1_500_000)

    result = attempt()
    assert not result.improved
    assert result.certificate.discarded.hazard > 0.1 * Backlog.DISASTROUS
    monkeypatch.setattr("surefoot.certify.hazards._Inquiry._stops_under_the_new_policy", lambda _: True)
    assert attempt().certificate.verdict == "confirmed"


def test_the_report_says_that_a_hazard_is_why_a_gain_is_not_confirmed():
    truth = Machine("batched", 3e-5, 500_000)
    result = run(truth, never_services, services_late, False, seed=1, max_steps=400_000)
    assert "because the run met a rare outcome of about 500," in verdict(result).detail


def test_a_disaster_that_strikes_every_policy_does_not_block_the_gain():
    truth = Machine("batched", 3e-5, 500_000, everywhere=True)
    result = run(truth, never_services, services_late, seed=1)
    assert truth.disasters.count
    assert result.certificate.verdict == "confirmed"


class PaysLater(Machine):
    """A breakdown shows as a wear of 20, and its cost is certain one step later, whatever the action."""

    def move(self, state, action, draw):
        (wear, due), reward, ended = super().move((np.minimum(state[0], self.WORN), state[1]), action, draw)
        struck = reward < -self.cost / 2
        return (np.where(struck, 20, wear), due), reward + self.cost * (struck - 1.0 * (state[0] == 20)), ended


def test_bad_luck_that_is_paid_for_a_step_later_is_still_rare():
    result = run(PaysLater("batched", 3e-5, 500_000), never_services, services_late, seed=1)
    assert result.accounts.seen.least_reward < -400_000
    assert (bool(result.steps), result.improved) == (True, False)


class Lingers(Machine):
    """A breakdown costs only a little at each step, but at every step to the end of a long episode."""

    horizon = 400

    def move(self, state, action, draw):
        (wear, _), reward, ended = super().move((state[0], 0), action, draw)
        broken = np.maximum(state[1], reward < -self.cost / 2)
        return (wear, broken), np.where(broken, -self.cost, reward), ended


def test_a_rare_loss_that_is_spread_over_many_steps_is_covered_in_full():
    result = run(Lingers("batched", 1e-5, 100), never_services, services_late, seed=1, max_steps=2e6)
    audit = result.certificate.discarded or result.certificate
    assert audit.cap > 20 * 100


def test_a_large_reward_that_every_episode_earns_does_not_widen_the_cap():
    class Bonus(Ledge):
        def start(self, draw):
            return 0, 0

        def move(self, state, action, draw):
            due = state[1] + 1 >= 3 + 5 * draw()
            return (0, np.where(due, -99, state[1] + 1)), draw() + 0.2 * action + 1e5 * due, False

    certificate = run(Bonus("batched"), "uniform", lambda seen: 1).certificate
    assert certificate.verdict == "confirmed"
    assert certificate.cap < 100


def gamble_met_once(form="batched"):
    gamble = rare(1, -1e6, 100_000, 1, form)
    return gamble, {"chooser": Explores(gamble, [1], [1]), "step": AlwaysTest(), "seed": 2}


def test_a_stored_run_remembers_it_after_a_second_ctrl_c(tmp_path, blind):
    gamble, parts = gamble_met_once()
    improve_on(gamble, out=tmp_path, callback=interrupt_at("proposed"), **parts)
    again = {"problem": gamble.problem, "chooser": Offer([1]), "step": AlwaysTest(), "max_steps": 20_000}
    assert not surefoot.resume(tmp_path, **again).improved
    blind()
    assert surefoot.resume(tmp_path, **again).certificate.verdict == "confirmed"


def test_distill_knows_what_the_run_met():
    gamble, parts = gamble_met_once()
    result = improve_on(gamble, max_steps=600_000, **parts)
    assert result.certificate.verdict == "inconclusive"
    assert not surefoot.distill(result, problem=gamble.problem, max_steps=10_000).certified
    assert surefoot.distill(replace(result, accounts=None), problem=gamble.problem, max_steps=10_000).certified


def test_a_confirmed_policy_is_taken_back_once_a_resumed_run_meets_its_disaster(tmp_path):
    gamble, _ = gamble_met_once()
    assert improve_on(gamble, [1], step=AlwaysTest(), out=tmp_path, seed=2).certificate.verdict == "confirmed"

    class LooksOn(Offer):
        def propose(self, round):
            while not gamble.disasters.count:
                round.runner.play(round.policy, round.stream.keys(20_000))
            return super().propose(round)

    result = surefoot.resume(tmp_path, problem=gamble.problem, chooser=LooksOn([1]), step=AlwaysTest(), max_steps=1e6)
    assert not result.improved
    assert not surefoot.load(tmp_path).improved


def test_a_disaster_that_a_worker_met_counts():
    gamble = rare(1, -1e6, 100_000, 1)

    class PlaysMuch(Offer):
        def propose(self, round):
            round.runner.play(
                as_policy([1], round.runner.simulator), round.stream.keys(400_000 * (not round.accepted) + 1)
            )
            return super().propose(round)

    result = improve_on(gamble, chooser=PlaysMuch([1]), step=AlwaysTest(), workers=2, max_steps=600_000)
    assert (bool(result.steps), result.improved) == (True, False)


@pytest.mark.parametrize("strikes", [True, False])
@pytest.mark.parametrize("verb", ["improve", "interrupted", "distill", "compare", "evaluate"])
def test_a_disaster_after_the_audit_counts(verb, strikes, monkeypatch):
    """It strikes once, in the episodes that are played for a side measure."""
    armed = []

    def step(states, actions, noise):
        rewards = actions + noise.random()
        if armed and actions.any():
            rewards[actions.argmax()] -= armed.pop()
        return states, rewards, True, (actions,)

    problem = surefoot.BatchedSimulator(
        start=lambda noise: noise.integers(2),
        step=step,
        actions=2,
        measures=["runs"],
        heuristic=lambda seen: 0 * seen[:, 0],
    )
    options = {"chooser": Offer(lambda seen: 1), "measures": ["runs"], "max_steps": 100_000}
    run = surefoot.improve(problem, **options) if verb == "distill" else None
    measure = SideMeasures.measure
    monkeypatch.setattr(SideMeasures, "measure", lambda *given: armed.extend([1e7] * strikes) or measure(*given))
    if verb == "interrupted":
        monkeypatch.setattr(Run, "_sample", Mock(side_effect=KeyboardInterrupt))
    found = {
        "improve": lambda: surefoot.improve(problem, **options).certificate,
        "interrupted": lambda: surefoot.improve(problem, **options).certificate,
        "distill": lambda: surefoot.distill(run, problem=problem, max_steps=100_000).certificate,
        "compare": lambda: surefoot.compare(problem, None, lambda seen: 1, measures=["runs"]),
        "evaluate": lambda: surefoot.evaluate(problem, lambda seen: 1, measures=["runs"]),
    }[verb]()
    assert not armed
    assert (found.lower > 0) != strikes


@pytest.mark.parametrize("claims", [Claims("batched", shape=2.5), Claims("batched", "disaster", 500)])
def test_compare_holds_the_true_gain_on_heavy_tails(claims, monkeypatch):
    def misses():
        gain = 0.15 * claims.horizon * claims.mean_claim
        found = [surefoot.compare(claims.problem, None, [1], seed=seed, episodes=1_500) for seed in range(8)]
        return sum(not each.lower <= gain <= each.upper for each in found)

    assert misses() <= 1
    monkeypatch.setattr("surefoot.certify.audit.lowest_rung", lambda base, reach: (base, 1.0))
    assert misses() >= 3


def test_evaluate_gives_no_interval_from_a_handful_of_episodes():
    claims = Claims("batched", shape=0.5)
    few = surefoot.evaluate(claims.problem, episodes=5)
    assert (few.lower, few.upper, few.episodes) == (-np.inf, np.inf, 5)
    assert "no interval" in str(few)
    mean = -claims.horizon * claims.mean_claim
    for found in (
        surefoot.evaluate(claims.problem, episodes=5, return_range=(-100, 0)),
        surefoot.evaluate(claims.problem, episodes=30),
    ):
        assert -np.inf < found.lower <= mean <= found.upper < np.inf


def test_the_check_of_restoring_meets_no_outcome_past_the_horizon():
    def worst_reward(horizon):
        with a_round("surefoot/LostSales-v0", horizon=horizon) as round:
            assert round.runner.simulator.can_restore()
            return min(round.runner.simulator.check_rewards)

    # Random orders pile stock up, so that a late step costs far more than any early one.
    assert worst_reward(100) < -300 < -100 < worst_reward(5)


def test_a_rare_breakdown_that_repeats_an_ordinary_loss_is_a_hazard(monkeypatch):
    """A third of all steps lose 1 whatever is done. After a breakdown every step does."""

    def step(states, actions, noise):
        broken = np.maximum(states[:, 0], (actions == 1) & (noise.random() < 1e-5))
        return broken[:, None], -np.maximum(broken, noise.random() < 1 / 3), False

    machine = surefoot.BatchedSimulator(start=lambda noise: 0 * noise.random(), step=step, actions=2)

    def hazard():
        with a_round(machine, objective=surefoot.Objective.total(1_000)) as round:
            runner = round.runner
            old, new = (as_policy(lambda seen, action=action: action, runner.simulator) for action in (0, 1))
            keys = round.stream.keys(500)
            worst = runner.play(new, keys).totals.argmin()
            certifier = Certifier(runner, 0.05)
            runner.play(old, keys[:2], record=True)
            runner.returns(old, keys[:32])
            runner.play(new, keys[worst : worst + 1], record=True)
            return certifier.hazard(certifier.cap, [new, old], round.stream)

    assert hazard() > 300
    monkeypatch.setattr("surefoot.certify.hazards._Inquiry._is_routine", lambda _: False)
    assert hazard() == 0


class Yard(gym.Env):
    """Action 1 adds a unit of stock and action 0 clears it all. With `luck`, a rare delivery adds forty."""

    observation_space = gym.spaces.Box(0, np.inf, (1,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self, luck):
        self.luck = luck

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 0
        return np.float32([0]), {}

    def step(self, action):
        delivered = 40 * (self.np_random.random() < self.luck)
        self.stock = 0 if action == 0 else self.stock + (action == 1) + delivered
        return np.float32([self.stock]), -float(self.stock if self.stock >= 40 else 0), False, False, {}


@pytest.mark.parametrize(("luck", "action"), [(0, 1), (1e-4, 2)], ids=["piled up by actions", "brought by luck"])
def test_a_restart_state_is_a_hazard_only_if_luck_led_to_it(luck, action):
    with a_round(lambda: Yard(luck), horizon=60) as round:
        runner = round.runner
        old, filling, new = (as_policy(lambda seen, own=own: own, runner.simulator) for own in (0, action, 2))
        assert runner.simulator.can_restore()
        keys = round.stream.keys(1_500 if luck else 1)
        worst = runner.play(filling, keys, limits=45).totals.argmin()
        start = runner.play(filling, keys[worst : worst + 1], limits=45, keep_states=True).recorded.states[-1:]
        certifier = Certifier(runner, 0.05)
        runner.play(old, keys[:1], record=True)
        runner.play(new, keys[:1], starts=start, limits=1, record=True)
        assert (certifier.hazard(1.0, [new, old], round.stream) > 0) == bool(luck)
