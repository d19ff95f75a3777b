"""Giving a model from another library its observations as it had them in training."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.errors import PolicyError
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.interface import Interface


def preparation(call: Any, interface: Interface) -> Callable[[Any], Any] | None:
    """What to do to an observation first, if `call` is the `predict` of a model that needs anything."""
    if getattr(call, "__name__", None) != "predict":
        return None
    model: Any = getattr(call, "__self__", None)
    if hasattr(model, "get_vec_normalize_env"):
        return _normalisation(model)
    if hasattr(model, "n_features_in_"):
        return Samples.for_estimator(model, interface.observations)
    return None


def _normalisation(model: Any) -> Callable[[Any], Any] | None:
    """A Stable-Baselines3 model's `predict` leaves normalising to the VecNormalize that it was trained under."""
    if (wrapper := model.get_vec_normalize_env()) is not None:
        return wrapper.normalize_obs
    # A saved model lacks the statistics. An on-policy one keeps a raw observation only if there were any.
    if hasattr(model, "rollout_buffer") and getattr(model, "_last_original_obs", None) is not None:
        name = type(model).__name__
        raise PolicyError(
            f"This {name} model was trained under VecNormalize but loaded without it, so it would be measured on "
            f"observations that it never saw. Load it with its statistics: {name}.load(path, "
            "env=VecNormalize.load(statistics_path, vec_env)). If only rewards were normalised, pass "
            "lambda observation: model.predict(observation, deterministic=True)."
        )
    return None


@dataclass(frozen=True)
class Samples:
    """Observations as the rows of a table, which is what a scikit-learn estimator predicts from."""

    encoding: Encoding
    names: list[str] | None  # the columns that it was fitted on, if they had names

    @classmethod
    def for_estimator(cls, estimator: Any, encoding: Encoding) -> "Samples":
        names = list(estimator.feature_names_in_) if hasattr(estimator, "feature_names_in_") else None
        kind = type(estimator).__name__
        remedy = "Pass a function that builds its features: lambda observation: model.predict([features(observation)])."
        if encoding.kind == "dict":
            sizes = {key: part.size for key, part in zip(encoding.keys, encoding.parts, strict=True)}
            if names is None or any(sizes.get(name) != 1 for name in names):
                raise PolicyError(
                    f"The observation is a dict, and nothing says in which order the {kind} takes its numbers. {remedy}"
                )
        elif estimator.n_features_in_ != encoding.size:
            raise PolicyError(
                f"The {kind} was fitted on {estimator.n_features_in_} features, but an observation has "
                f"{encoding.size} numbers. {remedy}"
            )
        return cls(encoding, names)

    def __call__(self, observation: Any) -> Any:
        return self.of([observation])

    def of(self, observations: Sequence[Any]) -> Any:
        rows = [self._row(observation) for observation in observations]
        if self.names is None:
            # Without `object`, words would turn the numbers beside them into words too.
            return np.array(rows, object if any(leaf.values for leaf in self.encoding.leaves()) else np.float64)
        import pandas as pd

        return pd.DataFrame(rows, columns=self.names)

    def _row(self, observation: Any) -> list[Any]:
        """By name where the observation has the estimator's names, since their order may differ."""
        has_names = isinstance(observation, Mapping) or hasattr(observation, "iloc")
        if self.names is not None and has_names and all(name in observation for name in self.names):
            return [np.asarray(observation[name]).item() for name in self.names]
        return self.encoding.cells(self.encoding.flatten(observation))
