"""The names that `chooser` accepts."""

from collections.abc import Callable

from surefoot.algorithms.branching import Branching
from surefoot.algorithms.parts import Chooser
from surefoot.algorithms.regression import Regression
from surefoot.algorithms.relay import Relay
from surefoot.algorithms.scout import Scout
from surefoot.api.settings import Settings, look_up
from surefoot.errors import SurefootError
from surefoot.simulators.environment import Environment
from surefoot.simulators.protocol import Simulator


def as_chooser(settings: Settings, simulator: Simulator) -> Chooser:
    given, regressor = settings.chooser, settings.regressor
    if isinstance(given, Chooser):
        return given
    if given == "auto" and regressor is not None:
        return Regression(regressor, trace_decay=0.95)
    if given == "regression":
        return Regression(regressor)
    named: dict[str, Callable[[], Chooser]] = {
        "auto": lambda: _default_chooser(simulator),
        "scout": Scout,
        "branching": Branching,
    }
    chooser = look_up("chooser", given, named, "'regression', or an object with a propose method")()
    if regressor is not None:
        raise SurefootError(f"The chooser {given!r} has its own learner. With a regressor, use 'auto' or 'regression'.")
    return chooser


def _default_chooser(simulator: Simulator) -> Chooser:
    if isinstance(simulator, Environment):
        return Scout()
    if simulator.interface.observations.count and not simulator.interface.timed:
        return Regression()
    return Relay((Branching(), Scout()))
