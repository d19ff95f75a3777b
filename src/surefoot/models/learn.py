"""`learn_model`: from logs to a simulator."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from surefoot.errors import SurefootError
from surefoot.models.continuous import ContinuousModel
from surefoot.models.counts import countable
from surefoot.models.finite import FiniteModel
from surefoot.models.fitting import Fitter
from surefoot.models.model import Model
from surefoot.models.transitions import Transitions
from surefoot.objective import DEFAULT_HORIZON, Objective
from surefoot.seeding import Stream

if TYPE_CHECKING:
    from surefoot.api.types import Regressor, TableSource
    from surefoot.sheets.headers import ColumnNames

LEAST_STEPS = 20
# Before a file's name, this says that it holds logs and not a table of transitions.
PREFIX = "logs:"


def learn_model(
    logs: "Transitions | TableSource",
    *,
    columns: "ColumnNames | None" = None,
    regressor: "Regressor | None" = None,
    objective: Objective | None = None,
    seed: int = 0,
) -> Model:
    """A simulator learned from logged steps. What is measured in it holds only for the model, and says so.

    Args:
        logs: `Transitions`, a DataFrame, or the path of a CSV, xlsx or Parquet file.
        columns: headers that are not the usual ones, as in `{"reward": "profit", "state": ["stock", "price"]}`.
        regressor: a scikit-learn-style regressor for continuous observations. Default: the built-in network.
        objective: the model's own. Default: an episode's total, within the time limit that the logs show.
    """
    steps = read_logs(logs, columns)
    if not isinstance(objective, Objective | None):
        raise SurefootError(f"objective must be a surefoot.Objective; got {objective!r}.")
    if not isinstance(seed, Integral):
        raise SurefootError(f"seed must be a whole number; got {seed!r}.")
    objective = objective or own_objective(steps)
    generator = Stream(int(seed), "model").generator()
    model: Model
    if countable(steps.interface):
        require_no_regressor(regressor)
        model = FiniteModel.fit(steps, objective, generator)
    else:
        with threadpool_limits(1):
            model = ContinuousModel(steps, objective, Fitter(steps.interface, regressor, generator))
    model.logs = steps
    return model


def read_logs(logs: "Transitions | TableSource", columns: "ColumnNames | None", one_step: bool = False) -> Transitions:
    if isinstance(logs, Transitions) and columns:
        raise SurefootError("columns is for a file or a DataFrame. These Transitions have been read already.")
    source: Any = logs.removeprefix(PREFIX) if isinstance(logs, str) else logs
    steps = logs if isinstance(logs, Transitions) else Transitions.from_csv(source, columns=columns, one_step=one_step)
    if len(steps) < LEAST_STEPS:
        raise SurefootError(f"Logs need at least {LEAST_STEPS} steps, to hold some out; got {len(steps)}.")
    return steps


def own_objective(steps: Transitions) -> Objective:
    """An episode's total, within the time limit that the logs show."""
    return Objective.total(1 if steps.ended.all() else _time_limit(steps))


def require_no_regressor(regressor: Any) -> None:
    if regressor is not None:
        raise SurefootError(
            "These observations are finite, so their model is a table of counts. Leave the regressor out, or make the "
            "observation space a Box."
        )


def _time_limit(steps: Transitions) -> int | None:
    """The length at which several episodes were cut off, if none was longer. Logs out of order show none."""
    follows_on = np.isclose(steps.codes[1:], steps.next_codes[:-1]).all(axis=1)
    if np.mean(follows_on | steps.first[1:]) < 0.99:
        return None
    firsts = np.flatnonzero(steps.first)
    lengths = np.diff(firsts, append=len(steps))
    cut_off = ~steps.ended[firsts + lengths - 1]
    lengths += cut_off & steps.lacks_last_steps
    cut = lengths[cut_off]
    at_longest = np.count_nonzero(cut == lengths.max())
    shown = at_longest >= max(2, len(cut) / 2) and 1 < lengths.max() <= 100 * DEFAULT_HORIZON
    return int(lengths.max()) if shown else None
