"""Where a job is played: in this thread, on several, in other processes, or on a cluster."""

import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Integral
from typing import TYPE_CHECKING, Any

from surefoot.errors import PolicyError, SimulatorError
from surefoot.policies.policy import Policy
from surefoot.rollouts import chunks
from surefoot.simulators.episodes import Allowance, Episodes, Job
from surefoot.simulators.protocol import Simulator

if TYPE_CHECKING:
    from surefoot.rollouts.remote.dispatch import Remote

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
        self._seconds_a_step: dict[tuple[bool, bool], float] = {}  # on one worker, by the kind of rollout
        self.threads: ThreadPoolExecutor | None = None
        self.remote: Remote | None = None
        # A bad address is then found at once, and processes do their imports while the checks run.
        if self._on_cluster or (self._may_leave and not simulator.capabilities.lockstep):
            self._hire()

    def play(self, policy: Policy, job: Job, plan: list[Job], steps: float, allowance: Allowance) -> list[Episodes]:
        """The episodes of the job, in parts and in order. `plan` is its chunks, and `steps` a guess at its size."""
        is_native = self._simulator.pace(policy).native
        leaves = self._may_leave and (self._on_cluster or not is_native) and not policy.is_local
        if not leaves or not (remote := self._hire()).takes(policy, job):
            return self._here(policy, job, plan, allowance)
        kind = (is_native, self._simulator.pace(policy).batch_dependent)
        shares = remote.share_out(policy, job, plan, steps * self._seconds_a_step.get(kind, _SECONDS_A_STEP))
        began = time.monotonic()
        busy = remote.traffic.busy_seconds
        if shares:
            with self._explained(policy, job, plan, allowance):
                parts = remote.play(policy, shares, allowance)
        else:
            parts = self._here(policy, job, plan, allowance)
        seconds = remote.traffic.busy_seconds - busy if shares else time.monotonic() - began
        self._seconds_a_step[kind] = seconds / sum(part.steps for part in parts)
        return parts

    def stay_here(self, reason: str) -> None:
        """Use no other process from now on."""
        if self._may_leave:
            from surefoot.rollouts.remote.dispatch import warn

            warn(reason)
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
        with self._explained(policy, job, plan, allowance):
            return chunks.on_threads(self.threads, threads - 1, self._simulator, policy, merged, allowance)

    def _merged(self, policy: Policy, job: Job, plan: list[Job], threads: int) -> list[Job]:
        """Native code plays an episode the same in any company, so each thread gets a few large chunks."""
        if len(plan) == 1 or not self._simulator.pace(policy).native:
            return plan
        return chunks.cut(job, threads * math.ceil(len(plan) / threads / _MERGED))

    @contextmanager
    def _explained(self, policy: Policy, job: Job, plan: list[Job], allowance: Allowance) -> Iterator[None]:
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

    def _hire(self) -> "Remote":
        if self.remote is None:
            from surefoot.rollouts.remote.dispatch import Remote
            from surefoot.rollouts.remote.executors import Cluster, Processes

            crew = Cluster(self._given) if self._on_cluster else Processes(self._count)
            self.remote = Remote(crew, self._simulator, self._trial_job)
        return self.remote


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
