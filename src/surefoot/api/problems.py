"""Whatever a user offers as a problem, as a simulator."""

import copy
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import msgspec

from surefoot.api.options import Settings
from surefoot.errors import SimulatorError, SurefootError
from surefoot.models.learn import PREFIX, learn_model
from surefoot.models.transitions import Transitions
from surefoot.problems import BUNDLED
from surefoot.runs.manifest import ProblemEntry
from surefoot.sheets import is_frame
from surefoot.simulators.choosing import as_env, simulator_for
from surefoot.simulators.gym.adapter import is_env
from surefoot.simulators.protocol import Simulator
from surefoot.simulators.scenarios import on_scenarios


def as_simulator(problem: Any, settings: Settings, spend: Callable[[int], None]) -> Simulator:
    arguments = settings.env_kwargs or {}
    make: Callable[[], Any] | None = None
    if is_logs(problem):
        problem = learn_model(problem, columns=settings.columns)
    elif settings.columns and settings.logs is None and not is_logs(settings.restarts):
        raise SurefootError("columns names the headers of logs, and no logs were given.")
    if isinstance(problem, str):
        make = partial(_build, bundled(problem) or partial(_make_registered, problem), problem, arguments)
    elif callable(problem) and not is_env(problem):
        make = partial(_build, problem, getattr(problem, "__name__", repr(problem)), arguments)
    elif arguments:
        raise SurefootError("env_kwargs need a problem that is still to be made: an id, a name or a function.")
    built = problem if make is None else make()

    if isinstance(built, _table_type()):
        from surefoot.tabular.simulator import MDPSimulator

        built = MDPSimulator(built)
    if settings.scenarios is not None and (split := settings.split) is not None:
        built, make = as_env(built, make)
        wrap = partial(on_scenarios, scenarios=settings.scenarios, training=len(split.training))
        built = wrap(built)
        make = None if make is None else partial(_wrapped, wrap, make)
    on_screen = arguments.get("render_mode") == "human"
    simulator = simulator_for(built, make, spend, settings.get_state, settings.set_state, on_screen)
    if settings.use_time:
        if simulator.interface.per_action:
            raise SurefootError("use_time does not go with features per action. Put the time among the features.")
        simulator = copy.copy(simulator)
        simulator.interface = msgspec.structs.replace(simulator.interface, timed=True)
    return simulator


def is_logs(given: Any) -> bool:
    """Whether it is `Transitions`, a DataFrame or "logs:FILE"."""
    return given.startswith(PREFIX) if isinstance(given, str) else isinstance(given, Transitions) or is_frame(given)


def bundled(name: str) -> type | None:
    """The bundled problem of this name, in any case and with or without dashes."""
    plain = name.lower().replace("-", "").replace("_", "")
    return next((problem for known, problem in BUNDLED.items() if known.lower() == plain), None)


def entry_for(problem: Any, simulator: Simulator, settings: Settings, probes: list[float]) -> ProblemEntry:
    """How a stored run names its problem."""
    built: Any = simulator.source
    arguments = settings.env_kwargs or {}
    if type(built) in BUNDLED.values() and _is_plain(built.arguments):
        return ProblemEntry("bundled", type(built).__name__, built.arguments, probes)
    if isinstance(problem, str) and ":" not in problem and _is_plain(arguments):
        return ProblemEntry("gymnasium", problem, arguments, probes)
    return ProblemEntry("own", simulator.name, {}, probes)


def from_entry(entry: ProblemEntry) -> Any:
    """The problem, if it can be built without running code that the entry names; else None."""
    if entry.kind == "bundled" and entry.name in BUNDLED:
        return partial(BUNDLED[entry.name], **entry.arguments)
    # Gymnasium imports whatever module an id names before a colon, so only an id that it knows already will do.
    if entry.kind == "gymnasium" and entry.name in gym.registry:
        return partial(_make_registered, entry.name, **entry.arguments)
    return None


def _table_type() -> Any:
    """`MDP`, if it has been imported. Otherwise no problem can be one, and importing it is slow."""
    return getattr(sys.modules.get("surefoot.tabular.mdp"), "MDP", ())


def _build(make: Callable[..., Any], name: str, arguments: dict[str, Any]) -> Any:
    try:
        return make(**arguments)
    except SurefootError:
        raise
    except Exception as error:
        raise SimulatorError(f"Making the problem {name} raised {error!r}.") from error


def _wrapped(wrap: Callable[[Any], Any], make: Callable[[], Any]) -> Any:
    return wrap(make())


def _make_registered(name: str, /, **arguments: Any) -> gym.Env:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return gym.make(name, **{"disable_env_checker": True, **arguments})
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv) as error:
        others = f"Bundled problems: {', '.join(BUNDLED)}. On the command line, name your own as file.py:object."
        raise SurefootError(f"Unknown problem {name!r}. {error} {others}") from None
    except gym.error.Error as error:
        raise SurefootError(f"Gymnasium could not make {name!r}: {error}") from None


def _is_plain(arguments: dict[str, Any]) -> bool:
    """Whether JSON holds them exactly."""
    try:
        return bool(msgspec.json.decode(msgspec.json.encode(arguments)) == arguments)
    except TypeError:
        return False
