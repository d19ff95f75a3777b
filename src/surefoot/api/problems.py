"""Whatever a user offers as a problem, as a simulator."""

import copy
import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import msgspec

from surefoot.api.options import Settings
from surefoot.errors import SimulatorError, SurefootError
from surefoot.limits import UnsupportedError
from surefoot.problems import BUNDLED
from surefoot.rollouts.budget import OutOfBudget
from surefoot.runs.manifest import ProblemEntry
from surefoot.simulators.gym.adapter import is_env
from surefoot.simulators.gym.simulator import Environment
from surefoot.simulators.protocol import ArraySimulator, Simulator
from surefoot.spaces.faults import ONE_AGENT


def as_simulator(problem: Any, settings: Settings, spend: Callable[[int], None]) -> Simulator:
    arguments, make = settings.env_kwargs or {}, None
    if isinstance(problem, str):
        make = partial(_build, bundled(problem) or partial(_make_registered, problem), problem, arguments)
    elif callable(problem) and not is_env(problem):
        make = partial(_build, problem, getattr(problem, "__name__", repr(problem)), arguments)
    elif arguments:
        raise SurefootError("env_kwargs need a problem that is still to be made: an id, a name or a function.")
    built = problem if make is None else make()

    simulator: Simulator
    _require_one_env(built)
    if is_env(built):
        simulator = Environment(
            built,
            make,
            spend=spend,
            get_state=settings.get_state,
            set_state=settings.set_state,
            trial_step=arguments.get("render_mode") != "human" and _pay_for_a_step(spend),
        )
    elif isinstance(built, ArraySimulator):
        simulator = built
    else:
        simulator = _from_table(built)
    if settings.use_time:
        if simulator.interface.per_action:
            raise SurefootError("use_time does not go with features per action. Put the time among the features.")
        simulator = copy.copy(simulator)
        simulator.interface = msgspec.structs.replace(simulator.interface, timed=True)
    return simulator


def bundled(name: str) -> type | None:
    """The bundled problem of this name, in any case and with or without dashes."""
    plain = name.lower().replace("-", "").replace("_", "")
    return next((problem for known, problem in BUNDLED.items() if known.lower() == plain), None)


def entry_for(problem: Any, simulator: Simulator, settings: Settings, probes: list[float]) -> ProblemEntry:
    """How a stored run names its problem."""
    built: Any = simulator.env if isinstance(simulator, Environment) else simulator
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


def _from_table(built: Any) -> Simulator:
    from surefoot.tabular.mdp import MDP
    from surefoot.tabular.simulator import MDPSimulator

    if isinstance(built, MDP):
        return MDPSimulator(built)
    raise SurefootError(
        "A problem must be a Gymnasium id, an env with reset and step, a function that makes one, an MDP, a bundled "
        f"problem, a BatchedSimulator or a CompiledSimulator; got {built!r}."
    )


def _pay_for_a_step(spend: Callable[[int], None]) -> bool:
    try:
        spend(1)
    except OutOfBudget:
        return False
    return True


def _require_one_env(built: Any) -> None:
    name = type(built).__name__
    if hasattr(built, "num_envs") and not isinstance(built, gym.Env):
        raise UnsupportedError(f"{name} is a vector of envs. Pass one of its envs, or the function that makes one.")
    # In PettingZoo's interface, each agent's space comes from a method.
    if inspect.ismethod(getattr(built, "action_space", None)) and hasattr(built, "possible_agents"):
        raise UnsupportedError(f"{name} has several agents, as a PettingZoo env does. {ONE_AGENT}.")


def _build(make: Callable[..., Any], name: str, arguments: dict[str, Any]) -> Any:
    try:
        return make(**arguments)
    except SurefootError:
        raise
    except Exception as error:
        raise SimulatorError(f"Making the problem {name} raised {error!r}.") from error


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
