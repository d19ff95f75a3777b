"""Models that call their rule: SimPy, Ciw, salabim, threads and plain loops."""

import gc
import json
import random
import sys
import threading
import traceback
import weakref
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import simpy
from hypothesis import given, settings
from hypothesis import strategies as st

import surefoot
from surefoot import CallbackSimulator, cli
from surefoot.cli import names
from surefoot.errors import SimulatorError, SurefootError
from surefoot.seeding import Stream
from surefoot.simulators.callback.credit import Credit
from surefoot.simulators.episodes import UNLIMITED, Job
from surefoot.simulators.gym.simulator import Environment

ROUTING = Path(__file__).parents[2] / "examples" / "routing.py"
NUMBERS = gym.spaces.Box(0, np.inf, (2,))


def guessing(decide, seed):
    """Costs 1 for each wrong guess of a face that is shown. One episode in five has no guess."""
    wrong = 0
    for _ in range(random.randrange(5)):
        face = int(np.random.randint(3))  # noqa: NPY002
        wrong += decide(face, total=wrong) != face
    return {"total": wrong, "wrong": wrong}


GUESSING = CallbackSimulator(guessing, 3, 3, costs=True)


def in_simpy(decide, seed):
    env = simpy.Environment()
    chosen = []

    def ask():
        for _ in range(6):
            yield env.timeout(random.random())
            chosen.append(env.now * decide([env.now, len(chosen)]))

    env.run(env.process(ask()))
    return sum(chosen)


def in_ciw(decide, seed):
    import ciw

    class Ask(ciw.routing.NodeRouting):
        def next_node(self, ind):
            queues = [node.number_of_individuals for node in self.simulation.nodes[2:4]]
            return self.simulation.nodes[2 + decide(queues)]

    ciw.seed(seed)
    network = ciw.create_network(
        arrival_distributions=[ciw.dists.Exponential(2), None, None],
        service_distributions=[ciw.dists.Deterministic(0), ciw.dists.Exponential(2), ciw.dists.Exponential(1)],
        number_of_servers=[1, 1, 1],
        routing=ciw.routing.NetworkRouting([Ask(), ciw.routing.Leave(), ciw.routing.Leave()]),
    )
    simulation = ciw.Simulation(network)
    simulation.simulate_until_max_time(6)
    return sum(record.exit_date - record.arrival_date for record in simulation.get_all_records())


def in_salabim(decide, seed, made=None):
    import salabim

    class Asker(salabim.Component):
        def process(self):
            while True:
                self.hold(salabim.Exponential(1).sample())
                chosen.append(env.now() * decide([env.now(), len(chosen)]))

    chosen = []
    env = salabim.Environment(random_seed=seed, yieldless=True)
    askers = [Asker(), Asker()]
    if made is not None:
        made += [asker._glet for asker in askers]
    env.run(4)
    return sum(chosen)


def in_threads(decide, seed):
    """Its first decision is its own, and the others come from a thread."""
    noise = random.Random(seed)
    chosen = [noise.random() * decide([0, 0])]

    def work():
        for _ in range(4):
            chosen.append(noise.random() * decide([sum(chosen), len(chosen)]))

    worker = threading.Thread(target=work)
    worker.start()
    worker.join()
    return sum(chosen)


def alternating(observation):
    return int(observation[1]) % 2


def played(env, seed, rule=alternating, steps=10**6):
    observation, _ = env.reset(seed=seed)
    rewards = []
    ended = False
    while not ended and len(rewards) < steps:
        observation, reward, ended, _, _ = env.step(rule(observation))
        rewards.append(reward)
    return rewards


@pytest.mark.parametrize("model", [in_ciw, in_salabim, in_threads])
def test_an_episode_is_that_of_the_model_calling_the_rule_itself(model):
    env = CallbackSimulator(model, NUMBERS, 2).as_env()
    for seed in range(3):
        assert sum(played(env, seed)) == model(alternating, seed) > 0
        played(env, seed, steps=2)  # the next episode follows one that was abandoned
    env.close()


@pytest.mark.parametrize("model", [in_simpy, in_ciw, in_salabim, in_threads])
def test_the_checks_pass_and_leave_nothing_behind(model):
    threads = set(threading.enumerate())
    state = random.getstate()
    checkup = surefoot.check(CallbackSimulator(model, NUMBERS, 2), baseline=alternating, max_steps=800)
    assert checkup.ok
    assert checkup["memory"].status == checkup["seeding"].status == "ok"
    assert not set(threading.enumerate()) - threads
    assert random.getstate() == state


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.none() | st.integers(-9, 9), max_size=6), st.integers(-9, 9), st.booleans())
def test_rewards_add_up_to_the_total_whatever_is_said_on_the_way(totals, final, costs):
    def model(decide, seed):
        for total in totals:
            decide([0, 0], total=total)
        return final

    rewards = played(CallbackSimulator(model, NUMBERS, 2, costs=costs).as_env(), 0)
    assert len(rewards) == max(1, len(totals))
    assert sum(rewards) == (-final if costs else final)


def test_paused_episodes_keep_their_own_global_noise():
    simulator = CallbackSimulator(in_simpy, NUMBERS, 2)
    alone = [sum(played(simulator.as_env(), seed, lambda observation: 1)) for seed in (1, 2)]
    envs = [simulator.as_env(), simulator.as_env()]
    for seed, env in enumerate(envs, start=1):
        env.reset(seed=seed)
    rewards = [[env.step(1)[1] for env in envs] for _ in range(6)]
    assert rewards[-1] == alone
    assert alone[0] != alone[1]


def test_episodes_without_a_decision_count_and_measures_come_back():
    """A constant guess is wrong two times in three, and there are two guesses on average."""
    certificate = surefoot.compare(GUESSING, lambda face: 0, lambda face: face, episodes=400, measures="wrong")
    assert 0 < certificate.lower < 4 / 3 < certificate.upper
    assert certificate.baseline_mean == pytest.approx(4 / 3, abs=0.25)  # four standard errors
    assert certificate.policy_mean == certificate.measures[0].policy_mean == 0


def test_no_horizon_cuts_a_model_short_unasked():
    def dithering(decide, seed):
        patience = 1_500 if random.random() < 0.2 else 1
        while patience and decide(0):
            patience -= 1
        return 7 if patience else 8

    simulator = CallbackSimulator(dithering, 1, 2)
    certificate = surefoot.compare(simulator, lambda _: 0, lambda _: 1, episodes=20)
    assert (certificate.baseline_mean, certificate.policy_mean) == (7, 8)
    with pytest.raises(SurefootError, match="cuts dithering off before it returns its total"):
        surefoot.evaluate(simulator, lambda _: 1, episodes=20, horizon=10)


def test_a_horizon_that_hides_a_models_measures_is_refused():
    def wearing(decide, seed):
        runs = 0
        for _ in range(3):
            if decide(0, total=runs):
                runs += 1 + decide(0, total=runs + 1)
        return {"total": runs, "wear": runs}

    simulator = CallbackSimulator(wearing, 1, 2)
    options = {"constraints": ["wear:sum <= 1"], "episodes": 200}
    assert surefoot.compare(simulator, lambda _: 0, lambda _: 1, **options).verdict == "infeasible"
    with pytest.raises(SurefootError, match="before it returns its measures"):
        surefoot.compare(simulator, lambda _: 0, lambda _: 1, horizon=4, **options)


@pytest.mark.parametrize("habit", ["goes on", "asks again", "never stops"])
def test_an_abandoned_model_is_unwound_even_if_it_catches_everything(habit):
    ended = []

    def model(decide, seed):
        try:
            answered = 0
            while answered < 50 or habit == "never stops":
                try:
                    decide([0, 0])
                    answered += 1
                except BaseException:
                    answered += habit == "goes on"
            return 0
        finally:
            ended.append(seed)

    env = CallbackSimulator(model, NUMBERS, 2).as_env()
    for seed in (1, 2):
        assert len(played(env, seed, steps=3)) == 3
    env.close()
    assert ended == ([] if habit == "never stops" else [1, 2])


def test_the_generators_and_greenlets_of_an_abandoned_model_are_ended():
    generators = []
    greenlets = []

    def with_generators(decide, seed):
        def ask():
            while True:
                yield env.timeout(1 + decide([0, 0]))

        env = simpy.Environment()
        generators.extend(weakref.ref(env.process(ask())._generator) for _ in range(2))
        env.run()

    gc.disable()
    try:
        for model in (with_generators, lambda decide, seed: in_salabim(decide, seed, greenlets)):
            simulator = Environment(CallbackSimulator(model, NUMBERS, 2).as_env())
            played(simulator.env, 0, steps=2)
            assert any(greenlets) or generators[-1]()
            simulator.close()
            assert not any(greenlets)
            assert not any(generator() for generator in generators)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (lambda decide: 1 / 0, "raised ZeroDivisionError"),
        (lambda decide: None, "must return its total"),
        (lambda decide: {"cost": 1}, "must return its total"),
        (lambda decide: decide([0, 0], total="a lot"), "the total 'a lot'"),
        (lambda decide: decide([0, 0], [1, 0]), "a mask with only some of its decisions"),
    ],
)
def test_a_fault_is_named_with_the_users_own_traceback(ending, message):
    def faulty_model(decide, seed):
        decide([0, 0])
        return ending(decide)

    with pytest.raises(SimulatorError, match=message) as caught:
        surefoot.evaluate(CallbackSimulator(faulty_model, NUMBERS, 2))
    assert "raised" not in message or "in faulty_model" in "".join(traceback.format_exception(caught.value))


def job(count, limit, **options):
    limits = np.full(count, limit)
    return Job(Stream(0).keys(count), limits, limits, np.full(count, -1), gamma=1.0, warmup=0, record=True, **options)


def test_a_replayed_state_meets_new_noise():
    def walk(decide, seed):
        noise = np.random.default_rng(seed)
        place = 0.0
        for time in range(20):
            place += decide([place, time]) + noise.random()
        return place

    simulator = Environment(CallbackSimulator(walk, NUMBERS, 2).as_env())
    policy = simulator.default_policy()
    assert simulator.can_restore()
    trace = simulator.play(policy, job(1, 9, starts=None, keep_states=True), UNLIMITED).recorded
    again = simulator.play(policy, job(4, 1, starts=trace.states[[8] * 4]), UNLIMITED).recorded
    moves = again.final_codes[:, 0] - trace.codes[8, 0] - again.actions
    assert len(set(moves)) == 4
    assert ((moves > 0) & (moves < 1)).all()


def test_noise_that_is_drawn_beforehand_is_not_replayed():
    def drawn_at_once(decide, seed):
        return sum(decide([draw, 0]) for draw in np.random.default_rng(seed).random(30))

    assert not Environment(CallbackSimulator(drawn_at_once, NUMBERS, 2).as_env()).can_restore()


def test_a_final_total_is_credited_to_the_steps_that_earned_it():
    def model(decide, seed):
        faces = [random.randrange(3) for _ in range(random.randrange(5, 15))]
        return sum(decide(face) == face for face in faces)

    simulator = Environment(CallbackSimulator(model, 3, 3).as_env())
    episodes = simulator.play(simulator.default_policy(), job(200, 20, starts=None), UNLIMITED)
    rewards = Credit(simulator.interface).spread(episodes).recorded.rewards
    earned = episodes.recorded.actions == episodes.recorded.codes[:, 0]
    assert np.abs(rewards - earned).max() < 0.05 < np.abs(episodes.recorded.rewards - earned).mean()
    assert np.ptp(np.add.reduceat(rewards, np.flatnonzero(episodes.times == 0)) - episodes.totals) < 1e-9


def test_masks_and_stored_runs(tmp_path):
    def masked(decide, seed):
        noise = random.Random(seed)
        earned = 0
        for _ in range(4):
            banned = noise.randrange(3)
            action = decide(banned, np.arange(3) != banned, earned)
            assert action != banned
            earned += action
        return earned

    def lowest(observation, mask):
        return int(np.argmax(mask))

    simulator = CallbackSimulator(masked, 3, 3)
    result = surefoot.improve(simulator, baseline=lowest, max_steps=5_000, out=tmp_path / "run")
    assert result.certificate.lower > 0
    loaded = surefoot.load(tmp_path / "run", baseline=lowest).policy
    assert sum(masked(loaded, seed) for seed in range(20)) > 1.5 * sum(
        masked(lambda seen, mask, total: lowest(seen, mask), seed) for seed in range(20)
    )


def test_workers_give_the_same_result_for_a_model_and_a_rule_with_memory():
    class Repeating:
        def reset(self):
            self.seen = 0

        def __call__(self, face):
            guess, self.seen = self.seen, face
            return guess

    here, there = (surefoot.evaluate(GUESSING, Repeating, episodes=200, workers=count) for count in (1, 2))
    assert here.mean == there.mean == pytest.approx(4 / 3, abs=0.35)  # four standard errors


def test_vector_actions_and_scenarios_with_a_tuned_rule():
    def ordering(decide, seed, day):
        return sum((decide([demand, 0])[0] - demand) ** 2 for demand in day)

    def order(observation, share=0.5):
        return [share * observation[0]]

    days = np.random.default_rng(0).uniform(0, 1, (300, 3)).tolist()
    simulator = CallbackSimulator(ordering, NUMBERS, gym.spaces.Box(0, 2, (1,)), costs=True)
    options = {"scenarios": days, "tune": {"share": (0.0, 2.0)}, "chooser": "tune", "max_steps": 20_000}
    result = surefoot.improve(simulator, baseline=order, **options)
    assert result.certificate.lower > 0
    assert result.tuned.parameters["share"] == pytest.approx(1, abs=0.2)


def test_a_constraint_on_a_returned_measure():
    options = {"constraints": ["wrong:sum <= 0.5 * baseline"], "max_steps": 8_000}
    result = surefoot.improve(GUESSING, baseline=lambda face: 0, **options)
    assert result.certificate.lower > 0
    assert result.certificate.constraints[0].confirmed


def test_the_command_plays_the_simpy_example(monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    arguments = [f"{ROUTING}:routing", "uniform", f"{ROUTING}:shortest_queue", "--episodes", "40", "--json"]
    monkeypatch.setattr(sys, "argv", ["surefoot", "compare", *arguments])
    with pytest.raises(SystemExit) as stop:
        cli.main()
    assert not stop.value.code
    certificate = json.loads(capsys.readouterr().out)
    assert certificate["baseline_mean"] > 2 * certificate["policy_mean"]
    assert names.own(f"{ROUTING}:model")(names.own(f"{ROUTING}:main")(3_000).policy, 0) > 0
