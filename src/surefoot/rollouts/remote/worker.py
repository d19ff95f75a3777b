"""What runs in a worker: its copy of a run's simulator and components, and the tasks that it plays with them."""

import pickle
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from threading import Event, Lock
from typing import Any

from threadpoolctl import ThreadpoolController

from surefoot.errors import SurefootError, WorkerError
from surefoot.introspection.generators import reseed
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Uniform
from surefoot.rollouts.chunks import in_order
from surefoot.rollouts.remote.shipping import Parcel, generators_of, unpack
from surefoot.simulators.episodes import Episodes, Job, Revocable, Unfinished, join
from surefoot.simulators.gym import loop as environment
from surefoot.simulators.gym.simulator import Environment

SIMULATOR = 0  # the number of the simulator's parcel
# A run that was killed cannot ask a cluster to forget it, so the oldest copies make way.
_MOST_RUNS = 8


@dataclass(frozen=True)
class Task:
    run: str
    components: tuple[int, ...]  # the numbers of their parcels
    weights: tuple[float, ...]
    chunks: list[Job]
    entropy: int  # for generators that the episodes' keys do not seed; never the same in two tasks
    in_use: frozenset[int]  # the parcels worth keeping
    parcels: tuple[Parcel, ...] = ()  # those that the worker is not known to have
    steps: float = 0
    seconds: float = 0  # not a time of day, since clocks differ between machines


@dataclass(frozen=True)
class Reply:
    """`outcome` is None if the worker lacks a parcel."""

    outcome: Episodes | Unfinished | SurefootError | None
    seconds: float = 0.0


class _Replica:
    def __init__(self) -> None:
        self.things: dict[int, Any] = {}
        self.on_trial: dict[int, Parcel] = {}
        self.generators: list[Any] = []
        self.stop = Event()
        self.played = False
        self.libraries = ThreadpoolController()

    def policy(self, task: Task) -> Policy | None:
        for number in self.things.keys() - task.in_use:
            del self.things[number]
            self.on_trial.pop(number, None)
        new = [parcel for parcel in task.parcels if parcel.number not in self.things]
        if {SIMULATOR, *task.components} - self.things.keys() - {parcel.number for parcel in new}:
            return None
        for parcel in new:
            self._open(parcel)
        simulator = self.things[SIMULATOR]
        policy = Policy(simulator.interface, [self.things[number] for number in task.components], task.weights)
        grew = isinstance(simulator, Environment) and environment.wants_batches(policy) and _add_lanes(simulator)
        if grew or any(parcel.trial for parcel in new):
            tried = [self.things[number] for number in self.on_trial if number != SIMULATOR]
            self.generators = generators_of(simulator, *tried)
        if any(parcel.trial for parcel in new) or (new and environment.wants_batches(policy)):
            self.libraries = ThreadpoolController()
        return policy

    def play(self, simulator: Any, policy: Policy, task: Task) -> Reply:
        allowance = Revocable.of(task.steps, time.time() + task.seconds, self.stop)
        self.played = True
        began = time.perf_counter()
        return Reply(join(in_order(simulator, policy, task.chunks, allowance)), time.perf_counter() - began)

    def passes(self, parcel: Parcel, thing: Any) -> bool:
        subjects = (thing, Uniform()) if parcel.number == SIMULATOR else (self.things[SIMULATOR], thing)
        return parcel.trial is None or parcel.trial.passes(*subjects)

    def _open(self, parcel: Parcel) -> None:
        faults = []
        for form in parcel.forms:
            try:
                thing = unpack(form, self.things.get(SIMULATOR))
                if self.passes(parcel, thing):
                    self.things[parcel.number] = thing
                    self.on_trial |= {parcel.number: parcel} if parcel.trial else {}
                    return
                faults.append("plays differently from the original on the same seeds")
            except Exception as error:
                faults.append(f"raised {error!r}")
        raise WorkerError(
            f"A worker's copy of {parcel.name} {faults[0]}. Workers need the same packages and data files, and "
            "pickling must keep all that was set on it. Pass a function that makes the env, or leave out workers."
        )


def _add_lanes(simulator: Environment) -> bool:
    """Make the envs that are stepped in turn, so that their generators are found. Says whether any is new."""
    before = len(simulator.envs)
    return len(simulator.lanes(environment.LANES)) > before


_replicas: dict[str, _Replica] = {}
# A Dask worker has several threads, and the user's Python code may keep its state anywhere in the process.
_python = Lock()


def serve(message: bytes) -> Reply:
    task: Task = pickle.loads(message)
    try:
        with _python:
            replica = _replicas[task.run] = _replicas.pop(task.run) if task.run in _replicas else _Replica()
            for run in list(_replicas)[:-_MOST_RUNS]:
                del _replicas[run]
            if (policy := replica.policy(task)) is None:
                return Reply(None)
            simulator = replica.things[SIMULATOR]
            if not simulator.pace(policy).native:
                # Every worker was sent the same generators. Left as they came, all would replay the same noise.
                reseed(replica.generators, task.entropy)
                with replica.libraries.limit(limits=1):
                    return replica.play(simulator, policy, task)
        return replica.play(simulator, policy, task)
    except (Unfinished, SurefootError) as error:
        return Reply(error)


def changed(run: str) -> str | None:
    """The name of a copy that has played, and no longer passes its trial."""
    with _python:
        replica = _replicas.get(run)
        if replica is None or not replica.played:
            return None
        replica.played = False
        for number, parcel in replica.on_trial.items():
            with suppress(SurefootError):
                if replica.passes(parcel, replica.things[number]):
                    continue
            return parcel.name
    return None


def forget(run: str) -> None:
    """End the run's tasks, and let go of its copies."""
    if (replica := _replicas.pop(run, None)) is not None:
        replica.stop.set()
        with _python:
            if isinstance(simulator := replica.things.get(SIMULATOR), Environment):
                simulator.close()
    sys.stdout.flush()
