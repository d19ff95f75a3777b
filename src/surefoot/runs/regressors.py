"""Fitted regressors in skops' format, which builds only the types that it is told to trust."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from surefoot.errors import StoredRunError

_TREE = "sklearn.tree._tree.Tree"
_HISTOGRAM_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
# Beyond skops' own list. It leaves the trees out because their indices are used unchecked; `_check_trees` checks them.
_TRUSTED = {
    _TREE,
    _HISTOGRAM_TREE,
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMRegressor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
}


def dump_models(models: tuple[Any, ...]) -> bytes:
    import skops.io

    try:
        return bytes(skops.io.dumps(list(models)))
    except Exception as error:
        raise StoredRunError(f"The regressor cannot be stored without pickle ({error!r}). Run without out=.") from error


def load_models(data: bytes, regressor: Any) -> tuple[Any, ...]:
    """Other types are trusted only if the user passes a `regressor` that, once fitted, is made of them too."""
    import skops.io

    foreign = set(skops.io.get_untrusted_types(data=data))
    unknown = foreign - _TRUSTED
    if unknown and regressor is not None:
        unknown -= _types_of(regressor)
    if unknown:
        raise StoredRunError(
            f"The run's regressor is made of types that are not loaded on a file's word alone: "
            f"{', '.join(sorted(unknown))}. Pass the same regressor again: load(path, regressor=...)."
        )
    try:
        models = skops.io.loads(data, trusted=sorted(foreign))
    except ImportError as error:
        raise StoredRunError(f"The run's regressor needs a library that is not installed: {error}.") from error
    _check_trees(models, None, set())
    return tuple(models)


def _types_of(regressor: Any) -> set[str]:
    import skops.io

    from surefoot.policies.regressors import fit_copy

    inputs = np.random.default_rng(0).random((64, 2))
    return set(skops.io.get_untrusted_types(data=dump_models((fit_copy(regressor, inputs, inputs[:, 0], 0),))))


def _check_trees(value: Any, features: int | None, visited: set[int]) -> None:
    """Every child must come after its parent and inside the tree, and every split must be on a real feature."""
    if id(value) in visited:
        return
    visited.add(id(value))
    kind = f"{type(value).__module__}.{type(value).__name__}"
    if kind == _TREE:
        nodes = value.__getstate__()["nodes"]
        _check_nodes(nodes["left_child"] != -1, nodes["left_child"], nodes["right_child"], nodes["feature"], features)
    elif kind == _HISTOGRAM_TREE:
        nodes = value.nodes
        _check_nodes(nodes["is_leaf"] == 0, nodes["left"], nodes["right"], nodes["feature_idx"], features)
        if (nodes["bitset_idx"][nodes["is_categorical"] != 0] >= len(value.raw_left_cat_bitsets)).any():
            raise ValueError("a tree that points outside itself")
    else:
        features = getattr(value, "__dict__", {}).get("n_features_in_", features)
        for part in _parts(value):
            _check_trees(part, features, visited)


def _check_nodes(inner: np.ndarray, left: Any, right: Any, feature: Any, features: int | None) -> None:
    places = np.flatnonzero(inner)
    children, splits = np.stack([left[places], right[places]]), feature[places]
    in_order = len(inner) and (children > places).all() and (children < len(inner)).all()
    if not in_order or (splits < 0).any() or (splits >= (features or 0)).any():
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
