"""Playing a job in other processes: what may go there, when that pays, and handing out its tasks.

Where an episode is played never changes it, so the choices here may read the clock and count the workers.
"""

import itertools
import math
import pickle
import secrets
import time
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from surefoot.errors import SurefootError, WorkerError
from surefoot.policies.policy import Policy
from surefoot.policies.regressors import Regressors
from surefoot.policies.rules import Rule
from surefoot.policies.tables import Uniform
from surefoot.policies.tabulating import PLAIN
from surefoot.rollouts.chunks import cut, spans
from surefoot.rollouts.remote.executors import Crew
from surefoot.rollouts.remote.shipping import Parcel, Trial, pack
from surefoot.rollouts.remote.worker import SIMULATOR, Reply, Task, changed
from surefoot.simulators.episodes import Allowance, Episodes, Job, Unfinished
from surefoot.simulators.gym import loop as environment
from surefoot.simulators.gym.simulator import Environment
from surefoot.simulators.gym.twins import redrawn_in_copies
from surefoot.simulators.protocol import Simulator

MOST_DEATHS = 3
_MOST_TURNS = 16
_POLL_SECONDS = 0.2


@dataclass
class Traffic:
    """What has gone to the workers and come back."""

    tasks: int = 0
    parcels: int = 0
    bytes_sent: int = 0
    busy_seconds: float = 0.0


class Remote:
    """`trial_job` gives the episodes by which a copy is compared with its original."""

    def __init__(self, crew: Crew, simulator: Simulator, trial_job: Callable[[], Job]) -> None:
        self.crew = crew
        self.simulator = simulator
        self.traffic = Traffic()
        self._trial_job = trial_job
        self._run = secrets.token_hex(8)
        self._numbers = itertools.count(SIMULATOR)
        self._parcels: WeakKeyDictionary[Any, Parcel | None] = WeakKeyDictionary()  # None for what must stay here
        self._sent: defaultdict[Any, set[int]] = defaultdict(set)
        self._untried = False  # some parcel of the user's code has not yet been opened by any worker

    def takes(self, policy: Policy, job: Job) -> bool:
        """Whether workers may play this. A snapshot is tied to the objects of the env that it was taken from."""
        if job.uses_states and not self.simulator.capabilities.lockstep:
            return False
        if getattr(self.simulator, "read_by_policy", False) and any(isinstance(c, Rule) for c in policy.components):
            warn("the baseline holds the live environment")
            return False
        return all(self._parcel(thing) for thing in (self.simulator, *policy.components))

    def share_out(self, policy: Policy, job: Job, chunks: list[Job], seconds: float) -> list[list[Job]]:
        """The chunks of each task, for a job of about this many seconds. None at all if it is better played here."""
        seats = max(1, len(self._seats(policy)))
        latency = self.crew.latency
        # More tasks even out the workers' loads, and each costs the latency.
        turns = max(1, int(min(_MOST_TURNS, math.sqrt(seconds / seats / latency / 4))))
        count = max(1, int(min(seats * turns, seconds / latency / 2)))
        # Only a batched simulator or a regressor can round a row differently in another batch.
        if self.simulator.pace(policy).batch_dependent or environment.wants_batches(policy):
            tasks = [chunks[start:stop] for start, stop in spans(len(chunks), count)]
        else:
            count = min(count, max(seats, len(chunks))) if self.simulator.capabilities.lockstep else count
            tasks = [[chunk] for chunk in cut(job, count)]
        return tasks if len(tasks) > 1 or self._untried else []

    def play(self, policy: Policy, shares: list[list[Job]], allowance: Allowance) -> list[Episodes]:
        parcels = [parcel for thing in (self.simulator, *policy.components) if (parcel := self._parcel(thing))]
        numbers = tuple(parcel.number for parcel in parcels[1:])
        in_use = frozenset(parcel.number for parcel in self._parcels.values() if parcel)
        tasks = [Task(self._run, numbers, policy.weights, share, secrets.randbits(64), in_use) for share in shares]
        waiting = deque(range(len(tasks)))
        parts = dict[int, Episodes]()
        deaths = Counter[int]()
        spent = 0
        running: dict[Future[Reply], tuple[Any, int]] = {}
        while len(parts) < len(tasks):
            for worker in (Counter(self._seats(policy)) - Counter(seat for seat, _ in running.values())).elements():
                if waiting:
                    place = waiting.popleft()
                    running[self._submit(worker, tasks[place], parcels, allowance.less(spent))] = worker, place
            for future in _next_done(list(running), allowance):
                worker, place = running.pop(future)
                outcome = self._outcome(future, tasks[place], deaths, place)
                self._sent[worker] = set() if outcome is None else self._sent[worker] & in_use | {SIMULATOR, *numbers}
                if outcome is None:
                    tasks[place] = replace(tasks[place], parcels=tuple(parcels))
                    waiting.appendleft(place)
                elif isinstance(outcome, Exception):
                    raise Unfinished(spent + outcome.args[0]) if isinstance(outcome, Unfinished) else outcome
                else:
                    parts[place] = outcome
                    spent = spent + outcome.steps
            if spent > allowance.steps or (allowance.late() and len(parts) < len(tasks)):
                raise Unfinished(spent)
        self._untried = False
        return [parts[place] for place in range(len(tasks))]

    def changed(self) -> str | None:
        """The name of something whose copy in a worker no longer behaves as it did at the start."""
        return next(filter(None, self.crew.everywhere(changed, self._run)), None) if self.traffic.tasks else None

    def close(self) -> None:
        self.crew.close(self._run)

    def _seats(self, policy: Policy) -> list[Any]:
        """A worker for each task that can run at once. Python code runs one at a time in a process."""
        threads = self.crew.threads()
        free_of_lock = self.simulator.pace(policy).native
        return [worker for worker in threads for _ in range(threads[worker] if free_of_lock else 1)]

    def _parcel(self, thing: Any) -> Parcel | None:
        if thing not in self._parcels:
            self._parcels[thing] = self._packed(thing)
        return self._parcels[thing]

    def _packed(self, thing: Any) -> Parcel | None:
        simulator = self.simulator
        plain = type(thing) in PLAIN
        trial = None
        name = simulator.name if thing is simulator else f"the policy {getattr(thing, 'name', type(thing).__name__)}"
        is_env = thing is simulator and isinstance(simulator, Environment)
        if is_env and (redrawn := redrawn_in_copies(thing.env, partial(thing.reset, seed=0))):
            warn(f"each copy of {name} draws {redrawn[0]} anew, so a worker would play another instance")
            return None
        if not plain and not isinstance(thing, Regressors):
            try:
                trial = Trial.record(simulator, Uniform() if thing is simulator else thing, self._trial_job())
            except SurefootError as error:  # a run on one worker might never have met it
                warn(f"a trial of {name} failed: {str(error).removesuffix('.')}")
                return None
            if trial is None:
                warn(f"{name} draws noise that cannot be seeded")
                return None
        try:
            forms = pack(thing, name, simulator, plain)
        except WorkerError:
            if not (is_env and thing.instance_variables):
                raise
            warn(f"{name} cannot be pickled, and a new one would differ from it in {thing.instance_variables[0]}")
            return None
        self._untried |= trial is not None
        return Parcel(next(self._numbers), name, forms, trial)

    def _submit(self, worker: Any, task: Task, parcels: list[Parcel], allowance: Allowance) -> Future[Reply]:
        needed = task.parcels or tuple(parcel for parcel in parcels if parcel.number not in self._sent[worker])
        seconds = allowance.deadline - time.time()
        message = pickle.dumps(replace(task, parcels=needed, steps=allowance.steps, seconds=seconds), protocol=5)
        self.traffic.tasks += 1
        self.traffic.parcels += len(needed)
        self.traffic.bytes_sent += len(message)
        return self.crew.submit(worker, message)

    def _outcome(self, future: Future[Reply], task: Task, deaths: Counter[int], place: int) -> Any:
        """As `Reply.outcome`, and None too if the worker died."""
        try:
            reply = future.result()
        except (Exception, CancelledError, SystemExit) as error:
            if not (died := self.crew.deaths(error)):
                raise WorkerError(
                    f"A worker failed with {error!r}. Each needs the same versions of Python and Surefoot as this "
                    "program."
                ) from error
            deaths[place] += died
            if deaths[place] < MOST_DEATHS:
                return None
            first = task.chunks[0].first_number + 1
            last = task.chunks[-1].first_number + len(task.chunks[-1])
            raise WorkerError(
                f"A worker died each of the {deaths[place]} times that it was given episodes {first} to {last}. The "
                "simulator or a policy may crash the interpreter there, or run out of memory."
            ) from None
        self.traffic.busy_seconds += reply.seconds
        return reply.outcome


def _next_done(futures: list[Future[Reply]], allowance: Allowance) -> set[Future[Reply]]:
    seconds = max(0.0, min(_POLL_SECONDS, allowance.deadline - time.time()))
    if not futures:  # a cluster that has no workers yet
        time.sleep(seconds)
    return wait(futures, seconds, FIRST_COMPLETED).done


def warn(reason: str) -> None:
    warnings.warn(f"Some episodes are played in this process and not by the workers, since {reason}.", stacklevel=1)
