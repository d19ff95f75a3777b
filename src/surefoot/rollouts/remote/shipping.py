"""Packing a simulator or a policy's component for other processes, with a trial that its copy must pass there."""

import io
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
from numba.extending import is_jitted

from surefoot.errors import WorkerError
from surefoot.introspection.generators import borrowed, reseed
from surefoot.introspection.variables import generators_in, variables
from surefoot.policies.components import Component
from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import UNLIMITED, Job
from surefoot.simulators.gym.simulator import Environment
from surefoot.simulators.protocol import Simulator
from surefoot.spaces.interface import Interface


@dataclass(frozen=True)
class Trial:
    """A few episodes as they went in the main process, with every generator in reach pinned."""

    job: Job
    expected: np.ndarray

    @classmethod
    def record(cls, simulator: Simulator, component: Component, job: Job) -> "Trial | None":
        """None if the episodes do not repeat. Then some noise is out of reach, and copies might all replay it."""
        for _ in range(2):  # see `passes`
            trial = cls(job, _outcome(simulator, component, job))
            if trial.passes(simulator, component, tries=1):
                return trial
        return None

    def passes(self, simulator: Simulator, component: Component, tries: int = 3) -> bool:
        """A generator that is made on first use can be pinned only at the second try."""
        return any(self._matches(_outcome(simulator, component, self.job)) for _ in range(tries))

    def _matches(self, outcome: np.ndarray) -> bool:
        # Another machine may round differently.
        return outcome.shape == self.expected.shape and np.allclose(outcome, self.expected, rtol=1e-6, atol=1e-9)


@dataclass(frozen=True, eq=False)
class Parcel:
    number: int
    name: str
    forms: tuple[bytes, ...]  # ways to rebuild the thing; a worker takes the first that passes the trial
    trial: Trial | None


def pack(thing: Any, name: str, simulator: Simulator, plain: bool = False) -> tuple[bytes, ...]:
    """The thing's forms. Unless it is `plain` data, the first holds the user's modules as they are now.

    A worker may not have those files, and importing them would miss whatever the program has set in them since.
    """
    things = [thing]
    if isinstance(thing, Environment):
        things = [_Rebuilt(thing.env, None, thing.interface)]
        things += [_Rebuilt(None, thing.make, thing.interface)] if thing.make and not thing.instance_variables else []
    forms = []
    failure = None
    for each in things:
        for modules in [[]] if plain else [_own_modules(), []]:
            try:
                with _by_value(modules), io.BytesIO() as file:
                    _Packer(file, None if thing is simulator else simulator).dump(each)
                    forms.append(file.getvalue())
            except Exception as error:
                failure = error
    if not forms:
        raise WorkerError(
            f"Could not send {name} to the workers: pickling it raised {failure!r}. Create locks, files and "
            "connections on first use, pass a function that makes the env, or leave out workers."
        ) from failure
    return tuple(dict.fromkeys(forms))


def unpack(form: bytes, simulator: Simulator | None) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            return simulator

    return Unpacker(io.BytesIO(form)).load()


def generators_of(simulator: Simulator, *components: Component) -> list[Any]:
    """The global generators, and those that the user's code in the simulator or the components can reach."""
    roots = simulator.envs if isinstance(simulator, Environment) else [simulator]
    owners = [getattr(component, "owner", component) for component in components]
    return generators_in(variable for root in [*roots, *owners] for variable in variables(root))


def _outcome(simulator: Simulator, component: Component, job: Job) -> np.ndarray:
    policy = Policy(simulator.interface, [component])
    generators = generators_of(simulator, component)
    with borrowed(generators):
        for generator in generators:  # all alike, since a copy may list them in another order
            reseed([generator], 0)
        trace = simulator.play(policy, job, UNLIMITED).recorded
    # Unequal weights, or a one-hot observation would always give the same sum.
    return np.concatenate([trace.actions, trace.rewards, trace.codes @ np.linspace(1, 2, trace.codes.shape[1])])


class _Packer(cloudpickle.Pickler):
    """Leaves out the simulator, which the worker has already."""

    def __init__(self, file: io.BytesIO, simulator: Simulator | None) -> None:
        super().__init__(file)
        self._simulator = simulator

    def persistent_id(self, value: Any) -> str | None:
        return "simulator" if value is self._simulator and value is not None else None

    def reducer_override(self, value: Any) -> Any:
        # Sent by name, the package's own compiled functions come from Numba's cache.
        if is_jitted(value) and value.__module__.startswith("surefoot."):
            module = sys.modules[value.__module__]
            if getattr(module, name := value.__name__, None) is value:
                return getattr, (module, name)
        return super().reducer_override(value)


@dataclass(frozen=True)
class _Rebuilt:
    """Unpickles as an `Environment` around the env, or around one that is made there."""

    env: Any
    make: Any
    interface: Interface

    def __reduce__(self) -> tuple[Any, ...]:
        return _environment, (self.env, self.make, self.interface)


def _environment(env: Any, make: Any, interface: Interface) -> Environment:
    simulator = Environment(make() if env is None else env, make)
    simulator.interface = interface
    return simulator


def _own_modules() -> list[ModuleType]:
    """The imported modules that are no part of Python or of an installed package."""
    standard = sysconfig.get_path("stdlib")
    found = []
    for name, module in list(sys.modules.items()):
        file = (vars(module).get("__file__") or "") if type(module) is ModuleType else ""
        installed = file.startswith(standard) or "site-packages" in file or "dist-packages" in file
        if file.endswith(".py") and not installed and module.__name__ == name and name.split(".")[0] != "surefoot":
            found.append(module)
    return found


@contextmanager
def _by_value(modules: list[ModuleType]) -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in modules if module.__name__ not in already]
    try:
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
