"""Packing a simulator or a policy's component for other processes, with a trial that its copy must pass there."""

import io
import pickle
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
from numba.extending import is_jitted

from surefoot.errors import SurefootError, WorkerError
from surefoot.introspection.generators import preserving_states, reseed
from surefoot.introspection.variables import generators_in, variables
from surefoot.policies.components import Component
from surefoot.policies.policy import Policy
from surefoot.policies.regressors import Regressors
from surefoot.policies.tables import Uniform
from surefoot.simulators.episodes import UNLIMITED, Job
from surefoot.simulators.protocol import Simulator


@dataclass(frozen=True)
class Trial:
    """A few episodes as they went in the main process, with every generator in reach seeded."""

    job: Job
    expected: np.ndarray

    def passes(self, simulator: Simulator, component: Component, tries: int = 3) -> bool:
        """A generator that is made on first use can be seeded only at the second try."""
        return any(self._matches(_outcome(simulator, component, self.job)) for _ in range(tries))

    def _matches(self, outcome: np.ndarray) -> bool:
        # Another machine may round differently.
        return outcome.shape == self.expected.shape and np.allclose(outcome, self.expected, rtol=1e-6, atol=1e-9)


@dataclass(frozen=True)
class Shipment:
    name: str
    pickles: tuple[bytes, ...]  # a worker takes the first that passes the trial
    trial: Trial | None  # None for what holds no code of the user's


@dataclass(frozen=True)
class Copy:
    """A worker's simulator, or one of its components."""

    name: str
    value: Any
    trial: Trial | None

    def is_faithful(self, simulator: Simulator) -> bool:
        return self.trial is None or self.trial.passes(simulator, Uniform() if self.value is simulator else self.value)


class MustStayLocal(Exception):
    """Copies could not be trusted, for the reason given."""


def pack(original: Any, simulator: Simulator, trial_job: Callable[[], Job]) -> Shipment:
    """`original` is the simulator or a component."""
    if original is not simulator:
        name = f"the policy {original.name}"
        plain = original.is_plain
        trial = None if plain or isinstance(original, Regressors) else _trial(name, simulator, original, trial_job())
        return Shipment(name, _pickles(name, [original], simulator, plain), trial)
    recipes = simulator.recipes()
    if recipes.obstacle:
        raise MustStayLocal(recipes.obstacle)
    trial = _trial(simulator.name, simulator, Uniform(), trial_job())
    try:
        return Shipment(simulator.name, _pickles(simulator.name, recipes.objects, None, plain=False), trial)
    except WorkerError:
        if recipes.if_unpicklable:
            raise MustStayLocal(recipes.if_unpicklable) from None
        raise


def unpack(shipment: Shipment, simulator: Simulator | None) -> Copy:
    """A copy that has passed its trial. `simulator` is None if the shipment is the simulator's own."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            return simulator

    faults = []
    for pickled in shipment.pickles:
        try:
            copy = Copy(shipment.name, Unpickler(io.BytesIO(pickled)).load(), shipment.trial)
            if copy.is_faithful(copy.value if simulator is None else simulator):
                return copy
            faults.append("plays differently from the original on the same seeds")
        except Exception as error:
            faults.append(f"raised {error!r}")
    raise WorkerError(
        f"A worker's copy of {shipment.name} {faults[0]}. Workers need the same packages and data files, and "
        "pickling must keep all that was set on it. Pass a function that makes the env, or leave out workers."
    )


@contextmanager
def pickling() -> Iterator[Callable[[Any], bytes]]:
    """Gives a function that pickles a value with the user's modules as they are now; see `_pickles`."""
    with _by_value(_own_modules()):
        yield cloudpickle.dumps


def generators_of(simulator: Simulator, *components: Component) -> list[Any]:
    """The global generators, and those that the user's code in the simulator or the components can reach."""
    owners = [getattr(component, "owner", component) for component in components]
    return generators_in(variable for root in [*simulator.generator_owners, *owners] for variable in variables(root))


def _trial(name: str, simulator: Simulator, component: Component, job: Job) -> Trial:
    """If its episodes do not repeat, some noise is out of reach, and the copies might all replay it."""
    try:
        for _ in range(2):  # see `Trial.passes`
            trial = Trial(job, _outcome(simulator, component, job))
            if trial.passes(simulator, component, tries=1):
                return trial
    except SurefootError as error:  # a run on one worker might never have met it
        raise MustStayLocal(f"a trial of {name} failed: {str(error).removesuffix('.')}") from None
    raise MustStayLocal(f"{name} draws noise that cannot be seeded")


def _outcome(simulator: Simulator, component: Component, job: Job) -> np.ndarray:
    policy = Policy(simulator.interface, [component])
    generators = generators_of(simulator, component)
    with preserving_states(generators):
        for generator in generators:  # all alike, since a copy may list them in another order
            reseed([generator], 0)
        trace = simulator.play(policy, job, UNLIMITED).recorded
    # Unequal weights, or a one-hot observation would always give the same sum.
    seen = trace.codes @ np.linspace(1, 2, trace.codes.shape[1])
    return np.concatenate([trace.actions.ravel(), trace.rewards, seen])


def _pickles(name: str, objects: Sequence[Any], leave_out: Simulator | None, plain: bool) -> tuple[bytes, ...]:
    """Unless an object is `plain` data, its first pickle holds the user's modules as they are now.

    A worker may not have those files, and importing them would miss whatever the program has set in them since.
    """
    pickles = []
    failure = None
    for value, modules in product(objects, [[]] if plain else [_own_modules(), []]):
        try:
            with _by_value(modules), io.BytesIO() as file:
                _Pickler(file, leave_out).dump(value)
                pickles.append(file.getvalue())
        except Exception as error:
            failure = error
    if not pickles:
        raise WorkerError(
            f"Could not send {name} to the workers: pickling it raised {failure!r}. Create locks, files and "
            "connections on first use, pass a function that makes the env, or leave out workers."
        ) from failure
    return tuple(dict.fromkeys(pickles))


class _Pickler(cloudpickle.Pickler):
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
