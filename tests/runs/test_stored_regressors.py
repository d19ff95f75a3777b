import io
import re
import zipfile

import numpy as np
import pytest
from lightgbm import Booster, LGBMRegressor
from offers import AlwaysTest, improve_on, ladder
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import surefoot
from surefoot.errors import StoredRunError
from surefoot.policies.regressors import Regressors, dump_models, fit_copy, predict
from surefoot.runs.regressors import load_models

STATES = np.arange(4)


class Nearest(BaseEstimator):
    """A user's own regressor."""

    def fit(self, inputs, targets):
        self.inputs_, rows = np.unique(inputs, axis=0, return_index=True)
        self.targets_ = targets[rows]
        return self

    def predict(self, inputs):
        return self.targets_[np.abs(inputs[:, None] - self.inputs_).sum(axis=2).argmin(axis=1)]


class Fits:
    """Fits `regressor` to labels whose best action differs from state to state."""

    def __init__(self, regressor):
        self.regressor = regressor

    def propose(self, round):
        interface, states = round.policy.interface, np.repeat(STATES, 50)
        labels = (1 + states[:, None] % 2 == np.arange(3)).astype(float)
        fitted = Regressors.fit(interface, self.regressor, states[:, None].astype(float), labels, labels >= 0, 0)
        return surefoot.Proposal(surefoot.Policy(interface, [fitted]))


def run_with(regressor, out, **settings):
    return improve_on(ladder(4), chooser=Fits(regressor), step=AlwaysTest(), max_steps=3_000, out=out, **settings)


MAKERS = {
    "ridge": Ridge,
    "histograms": lambda: HistGradientBoostingRegressor(max_iter=3),
    "lightgbm": lambda: LGBMRegressor(n_estimators=3),
    "pipeline": lambda: make_pipeline(StandardScaler(), Ridge()),
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_library_regressor_comes_back_by_itself(tmp_path, name):
    expected = run_with(MAKERS[name](), tmp_path).policy.probabilities(STATES)
    assert expected.argmax(axis=1).tolist() == [1, 2, 1, 2]
    assert (surefoot.load(tmp_path).policy.probabilities(STATES) == expected).all()


@pytest.mark.parametrize(
    "regressor", [Nearest(), make_pipeline(make_column_transformer(("passthrough", [1, 2, 3, 4])), Nearest())]
)
def test_a_users_own_class_must_be_vouched_for(tmp_path, regressor):
    expected = run_with(regressor, tmp_path).policy.probabilities(STATES)
    for stranger in (None, Ridge()):
        with pytest.raises(StoredRunError, match=r"Nearest.*regressor=\.\.\."):
            surefoot.load(tmp_path, regressor=stranger)
    assert (surefoot.load(tmp_path, regressor=regressor).policy.probabilities(STATES) == expected).all()
    parts = {"problem": ladder(4).problem, "chooser": Fits(regressor), "step": AlwaysTest()}
    assert (surefoot.resume(tmp_path, max_steps=1_000, **parts).policy.probabilities(STATES) == expected).all()


def test_one_that_cannot_be_stored_is_refused_before_any_work(tmp_path):
    class Local(Nearest):
        pass

    for regressor in (Local(), make_pipeline(FunctionTransformer(lambda inputs: inputs), Ridge())):
        records = []
        with pytest.raises(StoredRunError, match="cannot be stored"):
            improve_on(ladder(), chooser="auto", regressor=regressor, out=tmp_path / "run", callback=records.append)
        assert not records
        assert not (tmp_path / "run").exists()
        assert run_with(regressor, None).improved


def test_a_tree_that_points_outside_itself_is_never_run():
    inputs = np.arange(20.0)[:, None]
    tree = fit_copy(DecisionTreeRegressor(max_depth=2), inputs, inputs[:, 0], 0)
    tree.tree_.children_left[0] = 10**6
    with pytest.raises(ValueError, match="points outside"):
        load_models(dump_models((tree,)), None, ladder().problem.interface)


INPUTS = np.column_stack([np.random.default_rng(0).random(200), np.arange(200) % 4])
TARGETS = INPUTS[:, 0] + INPUTS[:, 1] % 2


def edited(data, old, new):
    """The skops file with the first match of `old` in its schema replaced."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "schema.json":
                content, count = re.subn(old.encode(), new.encode(), content, count=1)
                assert count
            target.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "regressor", [HistGradientBoostingRegressor(max_iter=2), GradientBoostingRegressor(loss="huber", n_estimators=2)]
)
def test_boosted_trees_from_an_older_scikit_learn_open(regressor):
    model = fit_copy(regressor, INPUTS, TARGETS, 0)
    # How every scikit-learn before 1.9 names the module of a compiled loss.
    data = edited(dump_models((model,)), r'"(sklearn\._loss\.)?_loss",', '"_loss",')
    (again,) = load_models(data, None, ladder().problem.interface)
    assert (predict(again, INPUTS) == predict(model, INPUTS)).all()


def lightgbm_model(targets=TARGETS, **options):
    regressor = LGBMRegressor(n_estimators=2, num_leaves=3, verbose=-1, n_jobs=1, **options)
    return regressor.fit(INPUTS, targets, categorical_feature=[1])


@pytest.mark.parametrize(
    "options", [{}, {"linear_tree": True}, {"targets": 0 * TARGETS}, {"objective": "quantile", "reg_sqrt": True}]
)
def test_sound_lightgbm_models_pass_the_check(options):
    model = lightgbm_model(**options)
    (again,) = load_models(dump_models((model,)), None, ladder().problem.interface)
    assert type(again.booster_) is Booster
    assert (predict(again, INPUTS) == predict(model, INPUTS)).all()


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("right_child=1", "right_child=0", "right_child"),
        ("left_child=-1", "left_child=-9", "left_child"),
        ("split_feature=1", "split_feature=7", "split_feature"),
        ("num_leaves=3", "num_leaves=9", "split_feature"),
        ("cat_boundaries=0 1", "cat_boundaries=0 9", "cat_threshold"),
        ("nthreshold=0", "nthreshold=5", "threshold"),
        ("tree_sizes=", "tree_sizes=9", "tree_sizes"),
        ("num_tree_per_iteration=1", "num_tree_per_iteration=0", "number of outputs"),
    ],
)
def test_damaged_lightgbm_text_never_reaches_its_parser(old, new, fault, monkeypatch):
    data = edited(dump_models((lightgbm_model(),)), old, new)
    monkeypatch.setattr(Booster, "__setstate__", lambda *_: pytest.fail("the text was parsed"))
    with pytest.raises(ValueError, match=f"faulty {fault}"):
        load_models(data, None, ladder().problem.interface)
