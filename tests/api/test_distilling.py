"""Runs here take fixed steps towards given tables, so that nothing depends on a learner but the distilling itself."""

import shutil
from dataclasses import replace

import cues
import numpy as np
import pytest
from gymnasium import spaces
from hostile import Gamble
from offers import AlwaysTest, Offer, improve_on, ladder

import surefoot
from surefoot import SurefootError
from surefoot.algorithms import distillation
from surefoot.api.distill import distill
from surefoot.api.export import export
from surefoot.api.reopening import Past
from surefoot.estimation.paired import Pairs
from surefoot.policies.neural import Neural
from surefoot.policies.tables import Ranking, Table
from surefoot.rollouts.runner import Runner
from surefoot.runs.distilled import Distilled

SMALL = {"max_steps": 40_000, "workers": 1}
MOSTLY = AlwaysTest(alpha=0.75)


def lowest(observation):
    return 0


@pytest.fixture(autouse=True)
def short_lessons(monkeypatch):
    monkeypatch.setattr(distillation, "UPDATES_A_LESSON", 100)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "ladder"
    settings = {"baseline": lowest, "step": MOSTLY, "out": folder, "return_range": (0, 3), "delta": 0.1}
    return improve_on(ladder(), np.array([2, 2]), **settings)


def test_a_stored_run_gives_a_table_with_its_true_gain_and_stays_as_it_was(stored):
    before = {path: path.read_bytes() for path in stored.out.rglob("*.*")}
    found = distill(stored.out, problem=ladder().problem, baseline=lowest, **SMALL)
    [table] = found.policy.components
    assert isinstance(table, Table)
    assert table.weights.tolist() == [[0, 0, 1], [0, 0, 1]]
    certificate = found.certificate
    assert stored.certificate.upper < certificate.lower <= 2 <= certificate.upper
    assert (certificate.range_known, certificate.cap, certificate.delta) == (True, 3, 0.1)
    assert "divide delta" in str(found)
    assert before == {path: path.read_bytes() for path in stored.out.rglob("*.*")}


@pytest.mark.parametrize(
    ("again", "message"),
    [
        ({"baseline": lowest}, "is your own. Pass it again"),
        ({"problem": ladder().problem}, "baseline is the rule lowest"),
        ({"problem": ladder().problem, "baseline": lambda observation: 1}, "does not act as"),
        ({"problem": ladder(3).problem, "baseline": lowest}, "other observations"),
        ({"problem": replace(ladder(), payoffs=ladder().payoffs / 2).problem, "baseline": lowest}, "does not behave"),
        ({"delta": 2}, "delta must be"),
    ],
)
def test_what_is_passed_again_must_be_the_runs_own(stored, again, message):
    with pytest.raises(SurefootError, match=message):
        distill(stored.out, **again, **SMALL)


def test_the_test_meets_no_episode_of_the_run_or_the_search_and_a_seed_gives_one_answer(monkeypatch):
    gamble, keys, tested = ladder(), [], []
    job, pairs = Runner.job, Pairs.play
    monkeypatch.setattr(Runner, "job", lambda *a, **k: keys.extend(a[1]) or job(*a, **k))
    result = improve_on(gamble, np.array([2, 1]), step=MOSTLY)
    monkeypatch.setattr(Pairs, "play", lambda *arguments: tested.extend(arguments[-1]) or pairs(*arguments))
    first = distill(result, problem=gamble.problem, **SMALL)
    assert len(tested) >= first.certificate.episodes >= 3_000
    assert np.isin(keys, tested).sum() == 2 * len(tested)
    assert distill(result, problem=gamble.problem, **SMALL).certificate == first.certificate
    assert distill(result, problem=gamble.problem, seed=1, **SMALL).certificate != first.certificate


def test_a_gain_that_needs_the_coin_is_not_certified(tmp_path):
    """Two actions in a row must differ, and the policy cannot see the first. Only a coin ever manages it."""

    def step(states, actions, noise):
        second = states[:, 0] > 0
        return 1.0 + actions[:, None], 1.0 * (second & (states[:, 0] != 1 + actions)), second

    problem = surefoot.BatchedSimulator(
        start=lambda noise: np.zeros((len(noise), 1)),
        step=step,
        observe=lambda states: np.zeros(len(states)),
        actions=2,
        observation_space=spaces.Discrete(1),
    )
    result = surefoot.improve(problem, baseline=[0], chooser=Offer("uniform"), step=AlwaysTest(), restarts="start")
    found = distill(result, problem=problem, **SMALL)
    assert result.certificate.verdict == "confirmed"
    assert (found.policy, found.certified, found.certificate.verdict) == (None, False, "inconclusive")
    assert str(found).startswith("No deterministic policy could be certified")
    with pytest.raises(SurefootError, match="Nothing was written"):
        export(found, tmp_path / "policy.csv")
    assert not list(tmp_path.iterdir())


def test_a_crash_past_the_caps_of_the_run_is_never_clipped():
    """The run sees no crashes. In the distilling they come, and clipping them to the cap would hide the loss."""
    calm = Gamble(np.array([[[0, 0], [1, 1]]], float), np.array([0.998, 0.002]), np.zeros(1, int))
    stormy = replace(calm, payoffs=np.array([[[0, 0], [1, -2_000]]], float))
    result = improve_on(calm, np.array([1]), step=MOSTLY)
    found = [distill(result, problem=stormy.problem, seed=seed, max_steps=10_000) for seed in range(8)]
    assert not any(each.certified for each in found)
    assert any(each.certificate.worst == -2_000 >= -each.certificate.cap for each in found)
    assert distill(result, problem=calm.problem, **SMALL).certified


def test_a_mixture_of_functions_becomes_one_network_that_can_be_stored(tmp_path):
    problem = cues.batched()
    result = surefoot.improve(problem, baseline=cues.wrong, chooser=Offer(cues.right), step=MOSTLY, max_steps=20_000)
    found = distill(result, problem=problem, **SMALL)
    export(found, tmp_path / "policy.npz")
    loaded = Distilled.load(tmp_path / "policy.npz")
    [network] = loaded.policy.components
    assert isinstance(network, Neural)
    assert loaded.policy.probabilities([[0], [1], [2]]).tolist() == np.eye(3).tolist()
    assert loaded.certificate == found.certificate
    assert surefoot.evaluate(problem, loaded.policy, episodes=20).estimate == cues.STEPS
    for damaged in ((tmp_path / "policy.npz").read_bytes()[:-40], b"text"):
        (tmp_path / "policy.npz").write_bytes(damaged)
        with pytest.raises(SurefootError, match="cannot be read as a distilled policy"):
            Distilled.load(tmp_path / "policy.npz")


def test_a_table_stays_deterministic_where_the_mask_forbids_its_first_choice():
    problem = cues.batched(masked=True, observation_space=spaces.Discrete(3))
    result = surefoot.improve(problem, chooser=Offer(np.arange(3)), step=MOSTLY, max_steps=20_000)
    policy = distill(result, problem=problem, **SMALL).policy
    assert isinstance(policy.components[0], Ranking)
    assert policy.probabilities(range(3), np.ones((3, 3))).tolist() == np.eye(3).tolist()
    assert (policy.probabilities(range(3), 1 - np.eye(3)).max(axis=1) == 1).all()


def test_nothing_is_certified_without_a_gain_a_budget_or_the_range():
    gamble = ladder()
    unchanged = improve_on(gamble, gamble.baseline, step=MOSTLY)
    assert "did not improve" in str(distill(unchanged))
    result = improve_on(gamble, np.array([2, 2]), step=MOSTLY, return_range=(0, 3))
    with pytest.raises(SurefootError, match="does not know its problem"):
        distill(result)
    with pytest.raises(SurefootError, match="had a return_range"):
        distill(result, problem=gamble.problem)
    with pytest.raises(SurefootError, match="no other can take its place"):
        distill(result, problem=gamble.problem, baseline=lowest)
    for steps in (0, 1, 5, 12):
        assert distill(result, problem=gamble.problem, return_range=(0, 3), max_steps=steps).policy is None


def test_a_result_does_not_take_its_problem_from_another_run_that_has_its_folder(tmp_path):
    folder, parts = tmp_path / "run", {"chooser": Offer("uniform"), "step": 1.0, "max_steps": 2_000, "horizon": 10}
    lakes = [{"is_slippery": slippery} for slippery in (True, False)]
    first = surefoot.improve("FrozenLake-v1", env_kwargs=lakes[0], baseline=lowest, out=folder, **parts)
    assert first.improved
    assert Past.of(first, None, None, None).manifest.problem.arguments == lakes[0]
    shutil.rmtree(folder)
    surefoot.improve("FrozenLake-v1", env_kwargs=lakes[1], baseline=lowest, out=folder, **parts)
    with pytest.raises(SurefootError, match="does not know its problem"):
        distill(first, max_steps=2_000)
