"""Where a job is played: in this thread, on several, in other processes, or on a cluster."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Integral
from typing import TYPE_CHECKING, Any

from surefoot.errors import PolicyError, SimulatorError
from surefoot.policies.policy import Policy
from surefoot.rollouts import chunks
from surefoot.simulators.episodes import Allowance, Episodes, Job
from surefoot.simulators.protocol import Pace, Simulator

if TYPE_CHECKING:
    from surefoot.rollouts.remote import Remote

# Until a kind of job has been timed, a step is taken to last this long.
_SECONDS_A_STEP = 1e-4
# The most native chunks that a thread plays as one.
_MERGED = 4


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

    def play(self, policy: Policy, job: Job, plan: list[Job], steps: float, allowance: Allowance) -> list[Episodes]:
        """The episodes of the job, in parts and in order. `plan` is its chunks, and `steps` a guess at its size."""
        pace = self._simulator.pace(policy)
        leaves = self._may_leave and (self._on_cluster or not pace.native) and not policy.is_local
        if not leaves or not self._start_remote().accepts(policy, job):
            return self._here(policy, job, plan, allowance)
        remote = self._start_remote()
        shares = remote.split(policy, job, plan, steps * self._seconds_a_step.get(pace, _SECONDS_A_STEP))
        if shares:
            busy_before = remote.busy_seconds
            with self._replaying_faults(policy, job, plan, allowance):
                parts = remote.play(policy, shares, allowance)
            seconds = remote.busy_seconds - busy_before
        else:
            began = time.monotonic()
            parts = self._here(policy, job, plan, allowance)
            seconds = time.monotonic() - began
        self._seconds_a_step[pace] = seconds / sum(part.steps for part in parts)
        return parts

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

    def _here(self, policy: Policy, job: Job, plan: list[Job], allowance: Allowance) -> list[Episodes]:
        threads = min(self._most_threads, len(plan)) if self._simulator.pace(policy).native else 1
        merged = self._merged(policy, job, plan, threads)
        if threads == 1:
            return chunks.in_order(self._simulator, policy, merged, allowance)
        self.threads = self.threads or ThreadPoolExecutor(self._count - 1, "surefoot")
        with self._replaying_faults(policy, job, plan, allowance):
            return chunks.on_threads(self.threads, threads - 1, self._simulator, policy, merged, allowance)

    def _merged(self, policy: Policy, job: Job, plan: list[Job], threads: int) -> list[Job]:
        """Native code plays an episode the same in any company, so each thread gets a few large chunks."""
        if len(plan) == 1 or not self._simulator.pace(policy).native:
            return plan
        return chunks.cut(job, threads * math.ceil(len(plan) / threads / _MERGED))

    @contextmanager
    def _replaying_faults(self, policy: Policy, job: Job, plan: list[Job], allowance: Allowance) -> Iterator[None]:
        """After a fault in the user's code, play the job here in order, to raise the one that one worker would."""
        try:
            yield
        except (SimulatorError, PolicyError) as fault:
            cause: BaseException | None = fault
            while isinstance(cause, Exception):
                cause = cause.__cause__
            if cause is None:  # or else Ctrl-C, which comes out of native code wrapped in other errors
                chunks.in_order(self._simulator, policy, self._merged(policy, job, plan, 1), allowance)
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
