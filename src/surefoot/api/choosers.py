"""The names that `chooser` accepts."""

from collections.abc import Callable

from surefoot.algorithms.auto import BranchOrScout
from surefoot.algorithms.branching import Branching
from surefoot.algorithms.counts.chooser import Counting
from surefoot.algorithms.counts.counters import Counters
from surefoot.algorithms.counts.e3 import E3
from surefoot.algorithms.counts.gathering import require_finite
from surefoot.algorithms.model_based import Confined, ModelBased
from surefoot.algorithms.policy_gradient import PolicyGradient
from surefoot.algorithms.regression import Regression
from surefoot.algorithms.relay import Relay
from surefoot.algorithms.scout import Scout
from surefoot.api.options import Settings, look_up
from surefoot.cpi.parts import Chooser
from surefoot.errors import SurefootError
from surefoot.simulators.protocol import Simulator

# Past this many pairs of an observation and an action, a run of the usual length could not try each a few times.
MOST_DEFAULT_PAIRS = 2**17


def as_chooser(settings: Settings, simulator: Simulator) -> Chooser:
    chooser = settings.chooser if isinstance(settings.chooser, Chooser) else _named_chooser(settings, simulator)
    return Confined(chooser) if simulator.capabilities.model else chooser


def _named_chooser(settings: Settings, simulator: Simulator) -> Chooser:
    name = settings.chooser
    regressor = settings.regressor
    named: dict[str, Callable[[], Chooser]] = {
        "auto": lambda: _default_chooser(simulator) if regressor is None else Regression(regressor, trace_decay=0.95),
        "regression": lambda: Regression(regressor),
        "model": lambda: ModelBased(regressor),
        "scout": Scout,
        "branching": Branching,
        "policy_gradient": PolicyGradient,
        "counts": Counting,
        "counters": Counters,
        "e3": E3,
    }
    chooser = look_up("chooser", name, named, "or an object with a propose method")()
    if regressor is not None and name not in ("auto", "regression", "model"):
        raise SurefootError(
            f"The chooser {name!r} has its own learner. With a regressor, use 'auto', 'regression' or 'model'."
        )
    if isinstance(chooser, Counting | Counters | E3):
        require_finite(name, simulator.interface)
    return chooser


def _default_chooser(simulator: Simulator) -> Chooser:
    interface = simulator.interface
    # A table cannot read the time.
    tabular = interface.observations.count > 0 and not interface.timed
    small = tabular and interface.observations.count * interface.actions.count <= MOST_DEFAULT_PAIRS
    if not simulator.capabilities.lockstep:
        return Relay((Counting(), Scout())) if small else Scout()
    if simulator.capabilities.model == "counted":
        return Counting()
    if simulator.capabilities.model:
        return Scout()
    return Regression() if tabular else BranchOrScout()
