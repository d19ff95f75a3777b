"""A component that is greedy on the predictions of scikit-learn-style regressors."""

import warnings
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.errors import StoredRunError, SurefootError
from surefoot.networks.network import MOST_CATEGORIES, spread
from surefoot.policies.components import Arrays, Component, View
from surefoot.spaces.actions import greedy
from surefoot.spaces.interface import Interface

# scikit-learn's trees read float32, which leaves few digits to a column whose spread is below this share of its mean.
LEAST_RELATIVE_SPREAD = 1e-5


def features(interface: Interface, codes: np.ndarray) -> np.ndarray:
    """What a regressor sees: the codes, and then each finite column one-hot."""
    encoding = interface.observations
    finite = np.flatnonzero((encoding.categories > 2) & (encoding.categories <= MOST_CATEGORIES))
    flags = [codes[:, [at]] - encoding.lows[at] == np.arange(encoding.categories[at]) for at in finite]
    return np.hstack([codes[:, : interface.width], *flags])


def fit_copy(regressor: Any, inputs: np.ndarray, targets: np.ndarray, seed: int) -> Any:
    """A fitted copy of `regressor`, behind a step that centres any column which a large constant would drown."""
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    centre, deviation = spread(inputs)
    drowned = (deviation > 0) & (deviation < LEAST_RELATIVE_SPREAD * np.abs(centre))
    if not drowned.any():
        return _fit_clone(regressor, inputs, targets, seed)
    centring = StandardScaler(with_std=False).fit([centre * drowned])
    model = _fit_clone(regressor, centring.transform(inputs), targets, seed)
    return Pipeline([("centring", centring), ("model", model)])


def _fit_clone(regressor: Any, inputs: np.ndarray, targets: np.ndarray, seed: int) -> Any:
    """Any random state that the user left unset is set from the run's seed."""
    from sklearn.base import clone

    try:
        model = clone(regressor, safe=False)
        parameters = model.get_params() if hasattr(model, "get_params") else {}
        for name, value in parameters.items():
            if name.endswith("random_state") and value is None:
                model.set_params(**{name: seed})
            # None means one thread to scikit-learn, but every core to LightGBM, which is slow on small batches.
            if name.endswith("n_jobs") and value is None:
                model.set_params(**{name: 1})
            # LightGBM logs every fit to standard output unless it is told not to.
            if name.endswith("boosting_type") and not any("verbos" in other for other in parameters):
                model.set_params(**{name.replace("boosting_type", "verbose"): -1})
        model.fit(inputs, targets)
    except Exception as error:
        raise SurefootError(f"The regressor {regressor!r} raised {error!r} while fitting.") from error
    return model


def predict(model: Any, inputs: np.ndarray) -> np.ndarray:
    try:
        with warnings.catch_warnings():
            # LightGBM names the columns itself, and scikit-learn then misses the names at every call.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            values = np.asarray(model.predict(inputs), np.float64).reshape(len(inputs))
    except Exception as error:
        raise SurefootError(f"The regressor {model!r} raised {error!r} while predicting.") from error
    if not np.isfinite(values).all():
        raise SurefootError(f"The regressor {model!r} predicted a value that is not finite.")
    return values


def dump_models(models: tuple[Any, ...]) -> bytes:
    import skops.io

    try:
        return bytes(skops.io.dumps(list(models)))
    except Exception as error:
        raise StoredRunError(f"The regressor cannot be stored without pickle ({error!r}). Run without out=.") from error


@dataclass(frozen=True, eq=False)
class Regressors(Component):
    """One model an action, None for an action with too few labels. Where actions have features, one model for all."""

    interface: Interface
    models: tuple[Any, ...]

    kind = "regressors"

    @classmethod
    def fit(
        cls, interface: Interface, regressor: Any, codes: np.ndarray, labels: np.ndarray, known: np.ndarray, seed: int
    ) -> "Regressors":
        """Fit the `known` entries of `labels` (batch, actions)."""
        if interface.per_action:
            rows = codes.reshape(*labels.shape, -1)[known]
            return cls(interface, (fit_copy(regressor, rows, labels[known], seed),))
        inputs = features(interface, codes)
        models = [
            fit_copy(regressor, inputs[rows], labels[rows, action], seed) if rows.sum() >= 10 else None
            for action, rows in enumerate(known.T)
        ]
        return cls(interface, tuple(models))

    def scores(self, view: View) -> np.ndarray:
        scores = np.full(view.masks.shape, -np.inf)
        if self.interface.per_action:
            scores[view.masks] = predict(self.models[0], view.codes.reshape(*scores.shape, -1)[view.masks])
            return scores
        inputs = features(self.interface, view.codes)
        for action in np.flatnonzero(view.masks.any(axis=0)):
            if self.models[action] is not None:
                rows = view.masks[:, action]
                scores[rows, action] = predict(self.models[action], inputs[rows])
        return scores

    def probabilities(self, view: View) -> np.ndarray:
        return greedy(self.scores(view), view.masks)

    def to_arrays(self) -> Arrays:
        return {"skops": np.frombuffer(dump_models(self.models), np.uint8)}

    def fingerprint(self) -> int:
        """Of its scores at the origin, since fitted models have no bytes that every library version agrees on."""
        origin = View(np.zeros((1, self.interface.width)), self.interface.action_space.all_legal(1))
        return zlib.crc32(self.scores(origin).tobytes())
