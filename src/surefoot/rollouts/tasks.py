"""What runs in a worker: the tasks of a run, played with the worker's copies of its simulator and components."""

import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event, Lock
from typing import Any

from threadpoolctl import ThreadpoolController

from surefoot.errors import SurefootError
from surefoot.introspection.generators import reseed
from surefoot.policies.policy import Policy
from surefoot.rollouts.chunks import in_order
from surefoot.rollouts.shipping import Copy, generators_of, unpack
from surefoot.simulators.episodes import Episodes, Job, Revocable, Unfinished, join

# A run that was killed cannot ask a cluster to forget it, so the copies of the oldest runs are dropped.
_MOST_RUNS = 8

Reply = tuple[Episodes | Unfinished | SurefootError, float]  # and the seconds spent playing


@dataclass(frozen=True)
class Task:
    run: str
    fetch: Callable[[str], bytes]  # reads the executor's store, by the keys below
    simulator: str
    components: tuple[str, ...]
    weights: tuple[float, ...]
    in_use: frozenset[str]  # the keys whose copies are worth keeping
    chunks: list[Job]
    entropy: int  # for generators that the episodes' keys do not seed; never the same in two tasks
    steps: float
    seconds: float  # not a time of day, since clocks differ between machines


class _Run:
    """One run's copies in this process."""

    def __init__(self) -> None:
        self.simulator: Any = None
        self.copies: dict[str, Copy] = {}
        self.generators: list[Any] = []
        self.libraries = ThreadpoolController()
        self.stop = Event()
        self.played = False  # since the trials were last repeated

    def prepare(self, task: Task) -> Policy:
        """Copy what the task needs and this process lacks."""
        self.copies = {key: copy for key, copy in self.copies.items() if key in task.in_use}
        new = []
        for key in (task.simulator, *task.components):
            if key not in self.copies:
                self.copies[key] = unpack(pickle.loads(task.fetch(key)), self.simulator)
                self.simulator = self.copies[task.simulator].value
                new.append(self.copies[key])
        policy = Policy(self.simulator.interface, [self.copies[key].value for key in task.components], task.weights)
        owners = len(self.simulator.generator_owners)
        self.simulator.prepare(policy, max(task.chunks, key=len))
        # Both searches are slow, so they are repeated only when there may be more to find.
        if any(copy.trial for copy in new) or len(self.simulator.generator_owners) > owners:
            tried = [copy.value for copy in self.copies.values() if copy.trial and copy.value is not self.simulator]
            self.generators = generators_of(self.simulator, *tried)
        if any(copy.trial or copy.value.wants_batches for copy in new):
            self.libraries = ThreadpoolController()
        return policy

    def play(self, policy: Policy, task: Task) -> Reply:
        allowance = Revocable.of(task.steps, time.time() + task.seconds, self.stop)
        self.played = True
        began = time.perf_counter()
        episodes = join(in_order(self.simulator, policy, task.chunks, allowance))
        return episodes, time.perf_counter() - began


_runs: dict[str, _Run] = {}  # the latest to be used comes last
# A Dask worker has several threads, and the user's Python code may keep its state anywhere in the process.
_python_lock = Lock()


def play(pickled: bytes) -> Reply:
    task: Task = pickle.loads(pickled)
    try:
        with _python_lock:
            run = _runs.pop(task.run) if task.run in _runs else _Run()
            _runs[task.run] = run
            for name in list(_runs)[:-_MOST_RUNS]:
                del _runs[name]
            policy = run.prepare(task)
            if not run.simulator.pace(policy).native:
                # Every worker was sent the same generators. Left as they came, all would replay the same noise.
                reseed(run.generators, task.entropy)
                with run.libraries.limit(limits=1):
                    return run.play(policy, task)
        return run.play(policy, task)
    except (Unfinished, SurefootError) as error:  # returned, since Dask would log it as a failure
        return error, 0.0


def repeat_trials(name: str) -> str | None:
    """The name of a copy that has played in this run, and no longer passes its trial."""
    with _python_lock:
        run = _runs.get(name)
        if run is None or not run.played:
            return None
        run.played = False
        for copy in run.copies.values():
            try:
                if not copy.is_faithful(run.simulator):
                    return copy.name
            except SurefootError:
                return copy.name
    return None


def forget(name: str) -> None:
    """End the run's tasks, and let go of its copies."""
    run = _runs.pop(name, None)
    if run is not None:
        run.stop.set()
        with _python_lock:
            if run.simulator is not None:
                run.simulator.close()
    sys.stdout.flush()
