"""The names that `chooser` accepts."""

from collections.abc import Callable
from typing import Any

from surefoot.algorithms.auto import default_learner
from surefoot.algorithms.branching import Branching
from surefoot.algorithms.counts.chooser import Counting
from surefoot.algorithms.counts.counters import Counters
from surefoot.algorithms.counts.e3 import E3
from surefoot.algorithms.counts.gathering import require_finite
from surefoot.algorithms.learner import Learner, LearnerChooser
from surefoot.algorithms.model_based import Confined, ModelBased
from surefoot.algorithms.policy_gradient import PolicyGradient
from surefoot.algorithms.regression import Regression
from surefoot.algorithms.replay.learner import Replay
from surefoot.algorithms.scout import Scout
from surefoot.algorithms.vector.auto import default_vector_learner
from surefoot.algorithms.vector.twins import Twins
from surefoot.api.options import Settings, look_up
from surefoot.cpi.parts import Chooser
from surefoot.cpi.theorem import Theorem
from surefoot.errors import SurefootError
from surefoot.simulators.protocol import Simulator


def as_chooser(settings: Settings, simulator: Simulator) -> Chooser:
    given = settings.chooser
    if simulator.interface.vectors:
        _require_suited_to_vectors(settings)
    if isinstance(given, Chooser):
        chooser = given
    else:
        chooser = LearnerChooser(given if isinstance(given, Learner) else _named_learner(settings, simulator))
    return Confined(chooser) if simulator.capabilities.model else chooser


def _named_learner(settings: Settings, simulator: Simulator) -> Learner[Any]:
    name = settings.chooser
    regressor = settings.regressor
    named: dict[str, Callable[[], Learner[Any]]] = {
        "auto": lambda: default_learner(simulator, regressor),
        "regression": lambda: Regression(regressor),
        "model": lambda: ModelBased(regressor),
        "scout": Scout,
        "branching": Branching,
        "replay": Replay,
        "policy_gradient": PolicyGradient,
        "counts": Counting,
        "counters": Counters,
        "e3": E3,
    }
    if simulator.interface.vectors:
        named = {"auto": lambda: default_vector_learner(simulator), "branching": Twins, "replay": Replay}
    argument = "With continuous or many-dimensional actions, chooser" if simulator.interface.vectors else "chooser"
    learner = look_up(argument, name, named, "or an object with a propose method")()
    if regressor is not None and name not in ("auto", "regression", "model"):
        raise SurefootError(
            f"The chooser {name!r} has its own learner. With a regressor, use 'auto', 'regression' or 'model'."
        )
    if isinstance(learner, Counting | Counters | E3):
        require_finite(str(name), simulator.interface)
    return learner


def _require_suited_to_vectors(settings: Settings) -> None:
    if settings.any_regressor is not None or isinstance(settings.chooser, Regression):
        raise SurefootError(
            "A regressor scores each action, and these are continuous or too many to list. Leave it out, and the "
            "built-in network learns them."
        )
    if isinstance(settings.step, Theorem) or (isinstance(settings.step, str) and settings.step == "theorem"):
        raise SurefootError(
            "The theorem is about mixtures, and a step between continuous or many-dimensional actions goes part of "
            "the way instead. Use step='certified'."
        )
