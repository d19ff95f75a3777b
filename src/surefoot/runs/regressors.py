"""Loading fitted regressors from skops' format, which builds only the types that it is told to trust."""

import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from surefoot.errors import StoredRunError, SurefootError
from surefoot.policies.components import Arrays
from surefoot.policies.regressors import Regressors, dump_models, features, fit_copy, predict
from surefoot.runs.lightgbm_text import CheckedBooster
from surefoot.spaces.interface import Interface

_TREE = "sklearn.tree._tree.Tree"
_HISTOGRAM_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
_LOSSES = ("AbsoluteError", "HalfGammaLoss", "HalfPoissonLoss", "HalfSquaredError", "HuberLoss", "PinballLoss")
# Beyond skops' own list. It leaves the trees out because their indices are used unchecked; `_check_trees` checks them.
_TRUSTED = {
    _TREE,
    _HISTOGRAM_TREE,
    "collections.OrderedDict",
    f"{CheckedBooster.__module__}.{CheckedBooster.__name__}",
    "lightgbm.sklearn.LGBMRegressor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    # The other parts of boosted trees. Whether skops lists them depends on its version, and on scikit-learn's.
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    *(f"sklearn._loss.link.{link}" for link in ("IdentityLink", "Interval", "LogLink")),
    *(f"sklearn._loss.loss.{loss}" for loss in _LOSSES),
    *(f"sklearn._loss._loss.Cy{loss}" for loss in _LOSSES),
}


def require_storable(regressor: Any, interface: Interface) -> None:
    """Refuse, before any work is spent on it, a regressor that would not come back from its file as it was."""
    try:
        model, inputs = _trial_fit(regressor, interface)
        expected = predict(model, inputs)
    except SurefootError:
        return  # made-up data may not suit it; a real fault shows at the first real fit
    try:
        (again,) = load_models(dump_models((model,)), regressor, interface)
        if not np.allclose(predict(again, inputs), expected) and np.allclose(predict(model, inputs), expected):
            raise ValueError("it predicts other values after loading")
    except Exception as error:
        raise StoredRunError(
            f"The regressor {regressor!r} cannot be stored without pickle ({error.__cause__ or error}). Its classes "
            "and functions must be defined at the top of a module, with no lambdas. Or run without out=."
        ) from error


def load_regressors(arrays: Arrays, interface: Interface, regressor: Any) -> Regressors:
    return Regressors(interface, load_models(arrays["skops"].tobytes(), regressor, interface))


def load_models(data: bytes, regressor: Any, interface: Interface) -> tuple[Any, ...]:
    """Other types are trusted only if the user passes a `regressor` that, once fitted, is made of them too."""
    import skops.io

    data = _redirected(data)
    foreign = set(skops.io.get_untrusted_types(data=data))
    unknown = foreign - _TRUSTED
    if unknown and regressor is not None:
        model, _ = _trial_fit(regressor, interface)
        unknown -= set(skops.io.get_untrusted_types(data=_redirected(dump_models((model,)))))
    if unknown:
        remedy = "Pass the same regressor again: load(path, regressor=...)."
        if regressor is not None:
            remedy += " If it is the same, install the library versions that the run's run.json lists."
        raise StoredRunError(
            f"The run's regressor is made of types that are not loaded on a file's word alone: "
            f"{', '.join(sorted(unknown))}. {remedy}"
        )
    try:
        models = skops.io.loads(data, trusted=sorted(foreign))
    except ImportError as error:
        raise StoredRunError(f"The run's regressor needs a library that is not installed: {error}.") from error
    _check_trees(models, None, set())
    return tuple(models)


def _redirected(data: bytes) -> bytes:
    """The skops file, naming the types that are to be built in place of some that it was written with."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=_redirect)).encode()
            target.writestr(name, content)
    return buffer.getvalue()


def _redirect(node: dict[str, Any]) -> dict[str, Any]:
    # Before 1.9, scikit-learn's compiled losses gave their module's name without its package.
    if node.get("__module__") == "_loss":
        return node | {"__module__": "sklearn._loss._loss"}
    if (node.get("__module__"), node.get("__class__")) == ("lightgbm.basic", "Booster"):
        return node | {"__module__": CheckedBooster.__module__, "__class__": CheckedBooster.__name__}
    return node


def _trial_fit(regressor: Any, interface: Interface) -> tuple[Any, np.ndarray]:
    """A copy fitted to made-up inputs as wide as the real ones, and those inputs."""
    width = features(interface, np.zeros((1, interface.width))).shape[1]
    if interface.per_action:
        width //= interface.action_space.outputs
    inputs = np.random.default_rng(0).random((64, width))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return fit_copy(regressor, inputs, inputs[:, 0], 0), inputs


def _check_trees(value: Any, columns: int | None, visited: set[int]) -> None:
    """Every child must come after its parent and inside the tree, and every split must be on a real feature."""
    if id(value) in visited:
        return
    visited.add(id(value))
    kind = f"{type(value).__module__}.{type(value).__name__}"
    if kind == _TREE:
        nodes = value.__getstate__()["nodes"]
        _check_nodes(nodes["left_child"] != -1, nodes["left_child"], nodes["right_child"], nodes["feature"], columns)
    elif kind == _HISTOGRAM_TREE:
        nodes = value.nodes
        _check_nodes(nodes["is_leaf"] == 0, nodes["left"], nodes["right"], nodes["feature_idx"], columns)
        if (nodes["bitset_idx"][nodes["is_categorical"] != 0] >= len(value.raw_left_cat_bitsets)).any():
            raise ValueError("a tree that points outside itself")
    else:
        columns = getattr(value, "__dict__", {}).get("n_features_in_", columns)
        for part in _parts(value):
            _check_trees(part, columns, visited)


def _check_nodes(inner: np.ndarray, left: Any, right: Any, feature: Any, columns: int | None) -> None:
    places = np.flatnonzero(inner)
    children = np.stack([left[places], right[places]])
    splits = feature[places]
    in_order = len(inner) and (children > places).all() and (children < len(inner)).all()
    if not in_order or (splits < 0).any() or (splits >= (columns or 0)).any():
        raise ValueError("a tree that points outside itself")


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from value.values()
    elif isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, np.ndarray):
        yield from value.ravel() if value.dtype == object else ()
    elif not isinstance(value, type):
        yield from getattr(value, "__dict__", {}).values()
