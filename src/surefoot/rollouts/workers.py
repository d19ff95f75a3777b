"""Where a job is played: in this thread, on several, in other processes, or on a cluster."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from surefoot.errors import PolicyError, SimulatorError
from surefoot.policies.policy import Policy
from surefoot.rollouts import chunks
from surefoot.simulators.episodes import Allowance, Episodes, Job, join
from surefoot.simulators.protocol import Pace, Simulator

if TYPE_CHECKING:
    from surefoot.rollouts.remote import Remote

# Until a kind of job has been timed, a step is taken to last this long.
_SECONDS_A_STEP = 1e-4
# Each native chunk costs a trip through Python, so a thread plays this many planned ones as one.
_MERGED = 4
_MOST_CHUNKS_A_THREAD = 8  # after merging


class Order(NamedTuple):
    policy: Policy
    job: Job
    plan: list[Job]  # its chunks
    steps: float  # a guess at its size


class Workers:
    """`given` is a count, a Dask client or a scheduler's address.

    A count means threads for native rollouts and processes for the others. None means all cores, and no processes.
    """

    def __init__(self, given: Any, simulator: Simulator, trial_job: Callable[[], Job]) -> None:
        self._given = given
        self._simulator = simulator
        self._trial_job = trial_job
        self._count = int(given) if isinstance(given, Integral) else _cores()
        self._most_threads = self._count
        self._on_cluster = given is not None and not isinstance(given, Integral)
        self._may_leave = self._on_cluster or (given is not None and self._count > 1)
        self._seconds_a_step: dict[Pace, float] = {}  # on one worker, by the kind of rollout
        self.threads: ThreadPoolExecutor | None = None
        self.remote: Remote | None = None
        # A bad address is then found at once, and processes do their imports while the checks run.
        if self._on_cluster or (self._may_leave and not simulator.capabilities.lockstep):
            self._start_remote()

    @property
    def helper(self) -> ThreadPoolExecutor | None:
        """The other threads of this process, if it may use any."""
        if self.threads is None and self._count > 1:
            self.threads = ThreadPoolExecutor(self._count - 1, "surefoot")
        return self.threads

    def play(self, orders: list[Order], allowance: Allowance, meanwhile: Callable[[], None]) -> list[Episodes]:
        """The episodes of each order. `meanwhile` is called while other processes play them, or else afterwards."""
        began = time.monotonic()
        pace = self._simulator.pace(*(order.policy for order in orders))
        shares = self._shares(orders, self._seconds_a_step.get(pace, _SECONDS_A_STEP))
        if shares:
            remote = self._start_remote()
            busy_before = remote.busy_seconds
            tasks = [(order.policy, share) for order, own in zip(orders, shares, strict=True) for share in own]
            with self._replaying_faults(orders, allowance):
                parts = iter(remote.play(tasks, allowance, meanwhile))
            played = [join(list(islice(parts, len(own)))) for own in shares]
            seconds = remote.busy_seconds - busy_before
        else:
            played = self._in_turn(orders, allowance, self._most_threads)
            seconds = time.monotonic() - began
            meanwhile()
        self._seconds_a_step[pace] = seconds / sum(episodes.steps for episodes in played)
        return played

    def stay_here(self, reason: str) -> None:
        """Use no other process from now on."""
        if self._may_leave:
            _warn(reason)
        self._may_leave = False

    def use_one_thread(self, reason: str) -> None:
        """A process then plays one chunk at a time. A cluster's workers may have threads, so they are left out."""
        self._most_threads = 1
        if self._on_cluster:
            self.stay_here(reason)

    def changed(self) -> str | None:
        """The name of something whose copy in another process no longer behaves as it did at the start."""
        return None if self.remote is None else self.remote.changed()

    def close(self) -> None:
        if self.remote is not None:
            self.remote.close()
        if self.threads is not None:
            self.threads.shutdown(cancel_futures=True)

    def _shares(self, orders: list[Order], seconds_a_step: float) -> list[list[list[Job]]]:
        """For each order, the chunks of each of its tasks. Empty if they are better played here."""
        for policy, job, _, _ in orders:
            leaves = self._may_leave and (self._on_cluster or not self._simulator.pace(policy).native)
            if not leaves or policy.is_local or not self._start_remote().accepts(policy, job):
                return []
        remote = self._start_remote()
        shares = []
        for policy, job, plan, steps in orders:
            if (portable := remote.portable(job, steps * seconds_a_step)) is None:
                return []
            own_plan = plan if portable is job else chunks.cut(portable, len(plan))
            shares.append(remote.split(policy, portable, own_plan, steps * seconds_a_step))
        seconds = seconds_a_step * sum(order.steps for order in orders)
        return shares if remote.is_worth_sending(sum(map(len, shares)), seconds) else []

    def _in_turn(self, orders: list[Order], allowance: Allowance, most_threads: int) -> list[Episodes]:
        def play(order: Order, left: Allowance) -> Episodes:
            episodes: Episodes = join(self._here(order, left, most_threads))
            return episodes

        return chunks.in_turn(play, orders, allowance)

    def _here(self, order: Order, allowance: Allowance, most_threads: int) -> list[Episodes]:
        policy, job, plan, _ = order
        threads = min(most_threads, len(plan)) if self._simulator.pace(policy).native else 1
        merged = self._merged(policy, job, plan, threads)
        if threads == 1 or self.helper is None:
            return chunks.in_order(self._simulator, policy, merged, allowance)
        with self._replaying_faults([order], allowance):
            return chunks.on_threads(self.helper, threads - 1, self._simulator, policy, merged, allowance)

    def _merged(self, policy: Policy, job: Job, plan: list[Job], threads: int) -> list[Job]:
        """Native code plays an episode the same in any company, so each thread gets a few large chunks."""
        if len(plan) == 1 or not self._simulator.pace(policy).native:
            return plan
        fewest = chunks.fewest_chunks(self._simulator.interface, len(job))
        count = min(len(plan), max(fewest, _MERGED * _MOST_CHUNKS_A_THREAD * threads))
        return chunks.cut(job, threads * math.ceil(count / threads / _MERGED))

    @contextmanager
    def _replaying_faults(self, orders: list[Order], allowance: Allowance) -> Iterator[None]:
        """After a fault in the user's code, play the jobs here in order, to raise the one that one worker would."""
        try:
            yield
        except (SimulatorError, PolicyError) as fault:
            cause: BaseException | None = fault
            while isinstance(cause, Exception):
                cause = cause.__cause__
            if cause is None:  # or else Ctrl-C, which comes out of native code wrapped in other errors
                self._in_turn(orders, allowance, most_threads=1)
            raise

    def _start_remote(self) -> "Remote":
        if self.remote is None:
            # Imported late, so that a run in one process does not pay for it.
            from surefoot.rollouts.executors import DaskCluster, ProcessPool
            from surefoot.rollouts.remote import Remote

            executor = DaskCluster(self._given) if self._on_cluster else ProcessPool(self._count)
            self.remote = Remote(executor, self._simulator, self._trial_job, _warn)
        return self.remote


def _warn(reason: str) -> None:
    warnings.warn(f"Some episodes are played in this process and not by the workers, since {reason}.", stacklevel=1)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
