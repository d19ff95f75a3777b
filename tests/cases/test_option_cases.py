"""Time as an input, features for each action, the user's own restarts, budgets and workers."""

from dataclasses import replace

import cues
import gymnasium as gym
import numpy as np
import planted
import pytest
from cues import Cue, problem, wrong

from surefoot import MDP, BatchedSimulator, Objective, SurefootError, evaluate, improve, load
from surefoot.simulators.compiled import simulator
from surefoot.simulators.gym.simulator import Environment


class Deadline(Cue):
    """Action 1 pays on the last step and action 0 before it, and nothing shows which step it is."""

    def show(self):
        return np.zeros(1)

    def reward(self, action):
        return float(action == (self.time == cues.STEPS))


def deadline_rows():
    return BatchedSimulator(
        start=lambda noise: np.zeros(len(noise)),
        step=lambda times, actions, noise: (times + 1, actions == (times[:, 0] == cues.STEPS - 1), False),
        observe=np.zeros_like,
        actions=3,
    )


@pytest.mark.parametrize("make", [Deadline, deadline_rows])
def test_a_policy_can_read_the_time_left(make, tmp_path):
    options = {"horizon": cues.STEPS, "max_steps": 20_000, "target": 3.5}
    result = improve(make, use_time=True, out=tmp_path / "run", **options)
    assert evaluate(make, load(tmp_path / "run").policy, horizon=cues.STEPS, episodes=100).mean > 3
    assert result.policy.probabilities([[0.0]] * 2, time_left=[4, 1]).argmax(axis=1).tolist() == [0, 1]
    with pytest.raises(SurefootError, match="time_left"):
        result.policy([0.0])


@pytest.mark.parametrize("linear", [False, True])
def test_one_function_scores_each_action_from_its_features(linear, tmp_path):
    from sklearn.linear_model import Ridge

    def offers(noise):
        return np.column_stack([noise.random() for _ in range(10)])

    simulator = BatchedSimulator(
        start=offers,
        step=lambda states, actions, noise: (offers(noise), states[np.arange(len(states)), 2 * actions], False),
        observe=lambda states: states.reshape(-1, 5, 2),
        actions=5,
        per_action=True,
        objective=Objective.total(2),
    )
    regressor = Ridge() if linear else None
    result = improve(simulator, regressor=regressor, max_steps=12_000, target=1.3, out=tmp_path / "run")
    assert result.certificate.verdict == "confirmed"
    seen = [np.column_stack([0.1 + 0.8 * (np.arange(5) == best), np.full(5, 0.5)]) for best in range(5)]
    assert load(tmp_path / "run").policy.probabilities(seen).argmax(axis=1).tolist() == list(range(5))


class Hidden(Cue):
    """Always starts at cue 0, and notes the cues that it is asked to act on."""

    def __init__(self, acted_on):
        super().__init__()
        self.note = lambda cue: acted_on.add(cue)

    def deal(self):
        self.cue = 0
        return self.show()

    def reward(self, action):
        self.note(self.cue)
        return super().reward(action)


def set_cue(env, state):
    env.cue, env.time = state
    return env.show()


@pytest.mark.parametrize(
    ("restarts", "expected"),
    [
        ("start", {0}),
        (lambda generator: (int(generator.integers(1, 3)), 0), {0, 1, 2}),
        ([(2, 0), (2, 1)], {0, 2}),
        ([("start", 1), ([(1, 0)], 3), ([(2, 0)], 0)], {0, 1}),
    ],
)
def test_training_starts_from_the_users_states_and_certificates_do_not(restarts, expected):
    acted_on = set()
    functions = {"get_state": lambda env: (env.cue, env.time), "set_state": set_cue}
    result = improve(
        lambda: Hidden(acted_on), baseline=wrong, restarts=restarts, max_steps=4_000, target=2, **functions
    )
    assert acted_on == expected
    assert result.certificate.baseline_mean == 0 < result.certificate.lower


@pytest.mark.parametrize("form", ["batched", "compiled"])
def test_array_simulators_restart_from_the_users_states(form):
    restarts = [("start", 1), (lambda generator: [generator.integers(3), 2], 1), ([[1, 3]], 1)]
    assert improve(problem(form), restarts=restarts, max_steps=6_000, target=2).improved
    with pytest.raises(SurefootError, match="must be 2 numbers"):
        improve(problem(form), restarts=[[1, 2, 3]], max_steps=20_000)


def test_restarts_that_cannot_be_made_are_refused():
    with pytest.raises(SurefootError, match="Pass get_state and set_state"):
        improve(Cue, restarts=[[1.0]], max_steps=5_000)
    with pytest.raises(SurefootError, match="unbounded"):
        improve("CartPole-v1", restarts="uniform", max_steps=5_000)
    with pytest.raises(SurefootError, match="failed their self-check"):
        improve(planted.Shop, restarts=[0], get_state=lambda env: 0, set_state=lambda env, _: None, max_steps=5_000)


@pytest.mark.parametrize(("name", "options"), [("MountainCar-v0", {}), ("FrozenLake-v1", {"is_slippery": False})])
def test_uniform_restarts_put_the_env_in_the_state_that_they_show(name, options):
    simulator, twin = Environment(gym.make(name, **options)), gym.make(name, **options)
    for snapshot in simulator.sample_states(np.arange(20, dtype=np.uint64)):
        twin.reset()
        twin.unwrapped.state = twin.unwrapped.s = snapshot.observation
        simulator.restoring.env.restore(snapshot.saved, 0)
        assert simulator.restoring.env.step(2)[0] == pytest.approx(twin.step(2)[0])
    result = improve(name, env_kwargs=options, restarts="uniform", horizon=10, max_steps=5_000)
    assert any(record.kind == "proposed" for record in result.records)


@pytest.mark.parametrize("form", ["factory", "batched", "compiled"])
@pytest.mark.parametrize("max_steps", [1, 7, 60, 250, 700])
def test_max_steps_holds_to_a_tenth(form, max_steps):
    taken = []

    class Counted(Cue):
        def reward(self, action):
            taken.append(action)
            return super().reward(action)

    result = improve(Counted if form == "factory" else problem(form), baseline=None, max_steps=max_steps)
    assert len(taken) <= result.simulator_steps <= 1.1 * max_steps


def test_one_seed_gives_one_result_at_any_number_of_workers(monkeypatch):
    small = replace(simulator.NATIVE, min_batch=16, chunk_steps=2**10)  # so that threads get work
    monkeypatch.setattr(simulator, "NATIVE", small)
    generator = np.random.default_rng(0)
    table = MDP(generator.dirichlet(np.ones(4), (4, 2)), generator.random((4, 2)), gamma=0.9)
    runs = ((1, 0), (2, 0), (2, 1))
    one, two, other = (improve(table, workers=count, seed=seed, max_steps=400_000) for count, seed in runs)
    assert one.improved
    assert (one.certificate, one.simulator_steps) == (two.certificate, two.simulator_steps)
    assert one.certificate != other.certificate
    states = np.arange(4)
    assert np.array_equal(one.policy.probabilities(states), two.policy.probabilities(states))
