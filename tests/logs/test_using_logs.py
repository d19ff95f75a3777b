"""Logs as users bring them, the runs that come of them, and logs beside a simulator."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from logged_problems import Offers
from typer.main import get_command

import surefoot
from surefoot import cli
from surefoot.api.options import Settings
from surefoot.api.problems import as_simulator
from surefoot.api.restarts import as_restarts
from surefoot.seeding import Stream

FIXTURE = Path(__file__).parents[1] / "fixtures" / "logs_v2"


def customers(rows=2_000, seed=0):
    """New customers like a coupon, and the others do not."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": np.arange(rows),
            "kind": generator.choice(["new", "<b>old</b>"], rows),
            "visits": generator.integers(3, size=rows),
            "action": generator.choice(["coupon", "nothing"], rows),
            "propensity": 0.5,
        }
    )
    return frame.assign(
        reward=1 * (generator.random(rows) < 0.2 + 0.6 * ((frame.kind == "new") == (frame.action == "coupon")))
    )


def never(observation):
    return "nothing"


def command(capsys, *words):
    verb = get_command(cli.app).commands[words[0]]
    verb.invoke(verb.make_context(words[0], [*words[1:], "--json", "--quiet"]))
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("change", "options", "verdict"),
    [
        (lambda frame: frame, {}, "confirmed"),
        (lambda frame: frame.assign(done=True), {}, "confirmed"),
        (lambda frame: frame.rename(columns={"customer_id": "episode"}), {}, "confirmed"),
        (lambda frame: frame.rename(columns={"propensity": "odds"}), {"columns": {"propensity": "odds"}}, "confirmed"),
        (lambda frame: frame.drop(columns="propensity"), {"horizon": 1}, "uncertified"),
    ],
)
def test_one_step_logs_in_their_usual_layouts(change, options, verdict):
    result = surefoot.improve(change(customers()), **options)
    assert (result.certificate.verdict, result.certificate.objective.horizon) == (verdict, 1)
    assert result.certificate.lower < 0.3 < result.certificate.upper
    assert result.policy.probabilities([("new", 1), ("<b>old</b>", 1)])[:, 0] == pytest.approx([1, 0], abs=0.05)


def test_logs_with_no_observation_find_the_best_action():
    frame = customers().query("kind == 'new'")[["action", "reward", "propensity"]]
    assert surefoot.improve(frame).policy.probabilities([0])[0, 0] > 0.95


def test_rows_that_lead_to_each_other_are_not_taken_for_separate_decisions():
    frame = customers()
    frame["visits"] = np.roll(frame.action == "coupon", 1) * 1
    with pytest.raises(surefoot.SurefootError, match="seem to bear on the next row"):
        surefoot.improve(frame)


def test_an_episodes_last_reward_counts_where_there_is_no_next_observation():
    frame = customers(4_000).assign(episode=np.arange(4_000) // 2, state=np.arange(4_000) % 2)
    frame["reward"] = frame.state * (frame.action == "coupon")
    certificate = surefoot.improve(frame).certificate
    assert 0 < certificate.lower < 0.5 < certificate.upper
    assert certificate.objective.horizon == 2


def test_a_run_is_stored_loaded_reported_and_exported(tmp_path):
    heard = []
    result = surefoot.improve(customers(), baseline=never, out=tmp_path / "run", callback=heard.append)
    loaded = surefoot.load(tmp_path / "run", baseline=never)
    page = result.report.read_text(encoding="utf-8")
    assert (loaded.certificate, loaded.records, str(loaded)) == (result.certificate, tuple(heard), str(result))
    assert loaded.baseline(("new", 0)) == "nothing"
    assert "beats the baseline" in page
    assert "simulat" not in page
    assert "<b>old" not in page
    table = pd.read_csv(surefoot.export(tmp_path / "run", baseline=never).out)
    assert table.action.tolist() == [result.policy(state) for state in table.iloc[:, :2].to_numpy()]
    with pytest.raises(surefoot.SurefootError, match="logs alone"):
        surefoot.resume(tmp_path / "run")
    with pytest.raises(surefoot.SurefootError, match="logs alone"):
        surefoot.distill(tmp_path / "run", baseline=never)
    for policy in (result.policy, loaded.policy):
        with pytest.raises(surefoot.SurefootError, match="these very logs"):
            surefoot.compare(customers()[::-1], None, policy)
    # Newer logs may show fewer observations than the policy knows.
    assert surefoot.compare(customers(seed=1).query("kind == 'new'"), never, loaded.policy).verdict == "confirmed"


def test_a_continuous_policy_is_exported_as_a_model(tmp_path):
    result = surefoot.improve(Offers(False, "uniform", "normal").logs(1_000, np.random.default_rng(0)))
    model = onnxruntime.InferenceSession(surefoot.export(result, tmp_path / "policy.onnx").out)
    seen = np.random.default_rng(1).normal(size=(5, 3))
    (chances,) = model.run(["probabilities"], {"observation": seen, "draw": np.zeros(5, np.float32)})
    assert result.improved
    assert chances == pytest.approx(result.policy.probabilities(seen), abs=1e-4)


def test_a_stored_run_from_logs_keeps_opening(tmp_path):
    result = surefoot.load(FIXTURE)
    assert (result.certificate.verdict, result.certificate.logs.steps) == ("confirmed", 2_000)
    assert result.policy.probabilities([("new", 1)])[0, 0] > 0.95
    assert "held-out" in surefoot.report(FIXTURE, tmp_path).read_text(encoding="utf-8")


def test_the_command_takes_logs(tmp_path, capsys):
    for seed in (0, 1):
        customers(seed=seed).rename(columns={"reward": "sold"}).to_csv(tmp_path / f"{seed}.csv", index=False)
    column = ("--column", "reward=sold")
    run = str(tmp_path / "run")
    assert command(capsys, "improve", f"logs:{tmp_path}/0.csv", "--out", run, *column)["certificate"]["logs"][
        "certified"
    ]
    assert command(capsys, "compare", f"logs:{tmp_path}/1.csv", run, *column)["verdict"] == "confirmed"


def test_an_argument_that_needs_a_simulator_is_refused():
    with pytest.raises(surefoot.SurefootError, match="chooser needs a simulator"):
        surefoot.improve(customers(), chooser="scout")


def test_exploring_writes_logs_that_certify_a_gain_over_the_rule(tmp_path):
    generator = np.random.default_rng(0)
    for seed in (0, 1):  # the second adds to the first one's log
        agent = surefoot.Exploring(never, ["nothing", "=half price"], tmp_path / "log.csv", rate=0.4, seed=seed)
        for _ in range(300):
            for day in range(2):
                action = agent({"day": day, "shop": "café"})
                agent.record(generator.normal(action != "nothing", 0.1), {"day": 1, "shop": "café"}, ended=day == 1)
    written = pd.read_csv(tmp_path / "log.csv")
    assert written.groupby("action").propensity.mean().to_dict() == pytest.approx({"nothing": 0.8, "'=half price": 0.2})
    assert (written.action == "nothing").mean() == pytest.approx(0.8, abs=4 * (0.16 / 1_200) ** 0.5)
    assert written.episode.nunique() == 600
    result = surefoot.improve(written, baseline=never)
    truth = result.policy.probabilities([(0, "café"), (1, "café")])[:, 0].sum()
    assert 0 < result.certificate.lower < truth < result.certificate.upper
    assert surefoot.Transitions.from_csv(tmp_path / "log.csv").interface.action_space.to_env(0) == "=half price"


def test_exploring_refuses_misuse_and_loses_nothing(tmp_path):
    (tmp_path / "other.csv").write_text("name,age\n")
    with pytest.raises(surefoot.SurefootError, match="rate must be"):
        surefoot.Exploring(never, ["nothing"], tmp_path / "log.csv", rate=5)
    with pytest.raises(surefoot.SurefootError, match="not one of the actions"):
        surefoot.Exploring(never, 3, tmp_path / "log.csv")(0)
    agent = surefoot.Exploring(never, ["nothing", "coupon"], tmp_path / "other.csv")
    with pytest.raises(surefoot.SurefootError, match="no action to record"):
        agent.record(1.0)
    agent(0)
    with pytest.raises(surefoot.SurefootError, match="no outcome yet"):
        agent(0)
    with pytest.raises(surefoot.SurefootError, match="Choose another file"):
        agent.record(1.0)
    assert (tmp_path / "other.csv").read_text() == "name,age\n"


def guessing_game():
    """The right action is the state's number. Episodes begin in states 0 to 4 of 10."""
    return surefoot.MDP(np.tile(np.eye(10)[:, None], (1, 10, 1)), np.eye(10), gamma=0.5, start=np.repeat([0.2, 0], 5))


def guesses(right):
    states, actions = np.random.default_rng(0).integers(10, size=(2, 3_000))
    return surefoot.Transitions.from_arrays(states, actions, actions == (states + (not right)) % 10, states)


@pytest.mark.parametrize("right", [True, False])
def test_logs_give_a_head_start_unless_they_mislead(right):
    result = surefoot.improve(guessing_game(), logs=guesses(right), target=1.9, max_steps=300_000, workers=1)
    assert (result.history[0]["method"] == "logs") == right
    assert result.certificate.verdict == "confirmed"


def test_logs_serve_as_restarts():
    simulator = as_simulator(guessing_game(), Settings(), lambda steps: None)
    frame = pd.DataFrame({"state": [7, 7, 7, 9] * 10, "action": 0, "reward": 0, "next_state": 7})
    drawn = simulator.view(as_restarts(frame, simulator).draw(simulator, 400, Stream("test"))).codes[:, 0]
    assert set(drawn) == {7, 9}
    assert (drawn == 7).mean() == pytest.approx(0.75, abs=4 * (0.1875 / 400) ** 0.5)
    with pytest.raises(surefoot.SurefootError, match=r"observation of logged step 1 \(70\)"):
        as_restarts(frame.assign(state=70), simulator)
