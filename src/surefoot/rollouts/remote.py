"""Playing a job in other processes: whether it may go there, how it is cut into tasks, and gathering their results.

Where an episode is played never changes it, so the choices here may read the clock and count the workers.
"""

import math
import pickle
import secrets
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle

from surefoot.errors import WorkerError
from surefoot.policies.policy import Policy
from surefoot.rollouts import tasks
from surefoot.rollouts.chunks import cut, spans
from surefoot.rollouts.executors import Executor
from surefoot.rollouts.shipping import MustStayLocal, pack, pickling
from surefoot.simulators.episodes import Allowance, Episodes, Job, Unfinished
from surefoot.simulators.protocol import Simulator

MOST_DEATHS = 3
_MOST_TASKS_A_WORKER = 16
_POLL_SECONDS = 0.2


class Remote:
    """`trial_job` gives the episodes by which a copy is compared with its original. `warn` is told what must stay."""

    def __init__(
        self, executor: Executor, simulator: Simulator, trial_job: Callable[[], Job], warn: Callable[[str], None]
    ) -> None:
        self.executor = executor
        self.simulator = simulator
        self.tasks_sent = 0
        self.busy_seconds = 0.0  # that the workers have spent playing
        self._trial_job = trial_job
        self._warn = warn
        self._run = secrets.token_hex(8)
        # Where the simulator and each component are in the executor's store. None for what must stay here.
        self._keys: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()
        self._stored: set[str] = set()
        self._trial_is_due = False  # some of the user's code has not yet been copied by any worker

    def accepts(self, policy: Policy, job: Job) -> bool:
        """Whether workers may play this. If so, all that they need is then in the store."""
        if policy.has_memory and (job.keep_states or job.keep_final_states):  # it is known only in this process
            return False
        if reason := self.simulator.why_local(policy):
            self._warn(reason)
            return False
        return all(self._key(original) for original in (self.simulator, *policy.components))

    def portable(self, job: Job, seconds: float) -> Job | None:
        """The job as a worker can play it, or None if its states must stay here. It takes about so many seconds."""
        if not job.uses_states:
            return job
        # Packing a snapshot takes about as long as sending a task.
        if not self.simulator.capabilities.lockstep and seconds < len(job) * self.executor.latency:
            return None
        with pickling() as dumps:
            return self.simulator.for_copies(job, dumps)

    def split(self, policy: Policy, job: Job, chunks: list[Job], seconds: float) -> list[list[Job]]:
        """The chunks of each task, for a job of about this many seconds."""
        pace = self.simulator.pace(policy)
        workers = self.executor.capacity(pace.native)
        latencies = seconds / self.executor.latency
        # More tasks even out the workers' loads, but each costs the latency.
        each = max(1, int(min(_MOST_TASKS_A_WORKER, math.sqrt(latencies / workers / 4))))
        count = max(1, int(min(workers * each, latencies / 2)))
        if pace.batch_dependent:
            return [chunks[start:stop] for start, stop in spans(len(chunks), count)]
        if self.simulator.capabilities.lockstep:  # small batches are slow
            count = min(count, max(workers, len(chunks)))
        return [[chunk] for chunk in cut(job, count)]

    def is_worth_sending(self, count: int, seconds: float) -> bool:
        """Whether so many tasks, of so much work in all, would be done sooner by the workers."""
        return self._trial_is_due or (count > 1 and seconds >= 4 * self.executor.latency)

    def play(
        self, shares: list[tuple[Policy, list[Job]]], allowance: Allowance, meanwhile: Callable[[], None]
    ) -> list[Episodes]:
        """A task is submitted only when it can start, so that it is told what is left of the allowance."""
        self._discard(self._stored - set(self._keys.values()))
        native = self.simulator.pace(*(policy for policy, _ in shares)).native
        is_first = True
        parts: dict[int, Episodes] = {}
        running: dict[Future[tasks.Reply], int] = {}
        deaths = Counter[int]()
        spent = 0
        while len(parts) < len(shares):
            capacity = self.executor.capacity(native)
            if deaths.keys() - parts.keys():
                # A death fails every task of a pool. Playing them again one at a time shows which was the cause.
                capacity = 1
            unsent = sorted(set(range(len(shares))).difference(parts, running.values()))
            for place in unsent[: max(0, capacity - len(running))]:
                running[self._submit(*shares[place], allowance.less(spent))] = place
            if is_first:
                meanwhile()
                is_first = False
            timeout = max(0.0, min(_POLL_SECONDS, allowance.deadline - time.time()))
            for future in wait(running, timeout, FIRST_COMPLETED).done:
                place = running.pop(future)
                try:
                    outcome, seconds = future.result()
                except (Exception, CancelledError, SystemExit) as error:
                    deaths[place] += self.executor.deaths(error)
                    self._require_retry(error, deaths[place], shares[place][1])
                    continue
                if isinstance(outcome, Unfinished):
                    raise Unfinished(spent + outcome.args[0])
                if isinstance(outcome, Exception):
                    raise outcome
                parts[place] = outcome
                spent += outcome.steps
                self.busy_seconds += seconds
            if spent > allowance.steps or (allowance.late() and len(parts) < len(shares)):
                raise Unfinished(spent)
        self._trial_is_due = False
        return [parts[place] for place in range(len(shares))]

    def changed(self) -> str | None:
        """The name of something whose copy in a worker no longer behaves as it did at the start."""
        names = self.executor.broadcast(partial(tasks.repeat_trials, self._run)) if self.tasks_sent else []
        return next(filter(None, names), None)

    def close(self) -> None:
        try:
            self._discard(set(self._stored))
        finally:
            self.executor.close(partial(tasks.forget, self._run) if self.tasks_sent else None)

    def _key(self, original: Any) -> str | None:
        if original not in self._keys:
            try:
                shipment = pack(original, self.simulator, self._trial_job)
            except MustStayLocal as reason:
                self._warn(str(reason))
                self._keys[original] = None
                return None
            key = f"surefoot-{secrets.token_hex(8)}"
            self.executor.store(key, pickle.dumps(shipment, protocol=5))
            self._stored.add(key)
            self._keys[original] = key
            self._trial_is_due |= shipment.trial is not None
        return self._keys[original]

    def _discard(self, keys: set[str]) -> None:
        self._stored -= keys
        for key in keys:
            self.executor.discard(key)

    def _submit(self, policy: Policy, chunks: list[Job], allowance: Allowance) -> Future[tasks.Reply]:
        task = tasks.Task(
            run=self._run,
            fetch=self.executor.fetch,
            simulator=str(self._keys[self.simulator]),
            components=tuple(str(self._keys[component]) for component in policy.components),
            weights=policy.weights,
            in_use=frozenset(self._stored),
            chunks=chunks,
            entropy=secrets.randbits(64),
            steps=allowance.steps,
            seconds=allowance.deadline - time.time(),
        )
        self.tasks_sent += 1
        # As bytes, or Dask would search the task's fields for its own objects.
        return self.executor.submit(tasks.play, cloudpickle.dumps(task, protocol=5))

    def _require_retry(self, error: BaseException, deaths: int, chunks: list[Job]) -> None:
        """Raise, unless the task failed by a worker's death and may be played again."""
        if not self.executor.deaths(error):
            raise WorkerError(
                f"A worker failed with {error!r}. Each needs the same versions of Python and Surefoot as this program."
            ) from error
        if deaths >= MOST_DEATHS:
            first = chunks[0].first_number + 1
            last = chunks[-1].first_number + len(chunks[-1])
            raise WorkerError(
                f"A worker died each of the {deaths} times that it was given episodes {first} to {last}. The "
                "simulator or a policy may crash the interpreter there, or run out of memory."
            ) from None
