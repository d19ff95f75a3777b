"""Baselines that come as tables, or as models from other libraries."""

import cues
import numpy as np
import pandas as pd
import pytest
from cues import Cue
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from surefoot import MDP, SurefootError, evaluate, improve


def finite():
    """The fourth state is never acted in."""
    return TransformObservation(Cue(), lambda row: int(row[0]), spaces.Discrete(4))


@pytest.mark.parametrize(
    "table", [np.eye(4, 3), np.vstack([np.eye(3), np.full(3, np.nan)]), [0, 1, 2, None], np.array([0, 1, 2, np.nan])]
)
def test_a_state_where_episodes_end_needs_no_action(table):
    assert evaluate(finite, table, episodes=20).estimate == cues.STEPS


def test_a_table_may_have_an_axis_for_each_part_of_the_state():
    env = TransformObservation(Cue(), lambda row: [1, int(row[0])], spaces.MultiDiscrete([2, 3]))
    actions = np.array([[0, 0, 0], [0, 1, 2]])
    for table in (actions, np.eye(3)[actions]):
        assert evaluate(env, table, episodes=20).estimate == cues.STEPS


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.eye(4, 3) * [1, 0.5, 1], "Row 1 .* sums to 0.5"),
        ([0, 1, 2, -1], "Entry 3 .* is -1.*None or NaN"),
        (np.zeros((4, 3)), "no action in any state"),
        (np.eye(5), r"shape \(5, 5\)"),
    ],
)
def test_a_bad_table_is_refused_by_its_row(table, message):
    with pytest.raises(SurefootError, match=message):
        evaluate(finite, table)


def test_a_result_names_the_columns_of_a_table_that_it_did_not_use():
    rows = pd.DataFrame({"state": 0, "action": [0, 1], "next_state": 0, "probability": 1, "reward": [0, 1], "fee": 5})
    found = evaluate(MDP.from_csv(rows, gamma=0.5), [1], episodes=20)
    assert any("fee" in note for note in found.notes)


CUES = np.arange(3.0)[:, None]


@pytest.mark.parametrize("form", ["instance", "batched"])
def test_a_classifier_is_a_policy(form):
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(CUES, [0, 1, 2])
    for given in (model, model.predict):
        assert evaluate(cues.problem(form), given, episodes=4, max_steps=400).estimate == cues.STEPS


def test_a_classifier_is_improved():
    model = DecisionTreeClassifier().fit(CUES, [1, 2, 0])
    result = improve(Cue, baseline=model, max_steps=4_000, target=2)
    assert result.certificate.baseline_mean == 0 < result.certificate.lower


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("space", "kind"),
    [(spaces.Dict(a=spaces.Discrete(3), cue=spaces.Discrete(3)), dict), (spaces.Box(0, 2, (2,)), pd.Series)],
)
def test_a_classifier_gets_its_columns_by_name(space, kind):
    env = TransformObservation(Cue(), lambda row: kind({"a": 0, "cue": int(row[0])}), space)
    model = DecisionTreeClassifier().fit(pd.DataFrame({"cue": [0, 1, 2], "a": 0}), [0, 1, 2])
    assert evaluate(env, model, episodes=4, max_steps=200).estimate == cues.STEPS


def test_a_classifier_fitted_on_other_features_is_refused_with_the_remedy():
    with pytest.raises(SurefootError, match=r"fitted on 3 features.*Pass a function"):
        evaluate(Cue, DecisionTreeClassifier().fit(np.eye(3), [0, 1, 2]))


def test_a_model_trained_under_vecnormalize_gets_its_normalisation(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    def far():
        return TransformObservation(Cue(), lambda row: row + 1_000, spaces.Box(0, 2_000, (1,), np.float64))

    normalised = VecNormalize(DummyVecEnv([far]))
    model = sb3.A2C("MlpPolicy", normalised, learning_rate=0.003, seed=0).learn(600)

    def worth(policy):
        return evaluate(far, policy, episodes=20, max_steps=400).estimate

    expected = worth(lambda seen: model.predict(normalised.normalize_obs(seen), deterministic=True))
    assert expected > 1 + worth(lambda seen: model.predict(seen, deterministic=True))
    assert worth(model) == expected
    model.save(tmp_path / "model")
    assert worth(sb3.A2C.load(tmp_path / "model", env=normalised)) == expected
    with pytest.raises(SurefootError, match=r"loaded without it.*VecNormalize.load"):
        worth(sb3.A2C.load(tmp_path / "model"))
