"""The two executors outside this process: loky's pool on this machine, and that of a Dask cluster.

A new process imports this module before it can ignore Ctrl-C, so nothing slow is imported at the top.
"""

import importlib
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from surefoot.errors import WorkerError

CONNECTING_SECONDS = 10
SECONDS_WITHOUT_WORKERS = 60
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Executor(Protocol):
    """A standard executor, which decides where a task runs, with a store for what is too large to send with each."""

    latency: float  # roughly the seconds that a task costs beyond its work

    @property
    def fetch(self) -> Callable[[str], bytes]:
        """What a worker calls to read from the store. It can be pickled."""

    def store(self, key: str, data: bytes) -> None: ...

    def discard(self, key: str) -> None: ...

    def capacity(self, native: bool) -> int:
        """How many tasks can run at once. Python code runs one at a time in a process."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]: ...

    def deaths(self, error: BaseException) -> int:
        """How many workers died while the task that failed with this error was running."""

    def broadcast(self, function: Callable[[], Any]) -> list[Any]:
        """What the function gives on each worker that is alive."""

    def close(self, clean_up: Callable[[], None] | None) -> None:
        """Workers that are free call `clean_up` first."""


class ProcessPool:
    """Loky neither forks nor reruns the user's script. The store is a temporary folder."""

    latency = 0.001

    def __init__(self, count: int) -> None:
        self._count = count
        self._futures: list[Future[Any]] = []
        try:
            self._temporary = tempfile.TemporaryDirectory(prefix="surefoot-", ignore_cleanup_errors=True)
            self._folder = Path(self._temporary.name)
            self._start()
        except (OSError, AssertionError) as error:  # the latter inside a daemonic process
            raise WorkerError(f"A worker process could not be started: {error}. Leave out workers.") from error
        self.fetch = partial(_read_file, self._folder)

    def store(self, key: str, data: bytes) -> None:
        try:
            (self._folder / key).write_bytes(data)
        except OSError as error:
            raise WorkerError(f"Could not write a copy for the workers: {error}. Set TMPDIR elsewhere.") from error

    def discard(self, key: str) -> None:
        with suppress(OSError):
            (self._folder / key).unlink()

    def capacity(self, native: bool) -> int:
        return self._count

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        try:
            future: Future[Any] = self._pool.submit(function, *arguments)
        except BrokenExecutor:  # after one death, loky ends all the processes of a pool
            self._pool.shutdown(kill_workers=True)
            self._start()
            future = self._pool.submit(function, *arguments)
        self._futures = [earlier for earlier in self._futures if not earlier.done()] + [future]
        return future

    def deaths(self, error: BaseException) -> int:
        return int(isinstance(error, BrokenExecutor))

    def broadcast(self, function: Callable[[], Any]) -> list[Any]:
        futures = self._submit_to_each(function)
        return [future.result() for future in futures if not isinstance(future.exception(), BrokenExecutor)]

    def close(self, clean_up: Callable[[], None] | None) -> None:
        try:
            if clean_up is not None:
                idle = all(future.done() for future in self._futures)
                wait(self._submit_to_each(clean_up), timeout=2 if idle else 0.2)
        finally:
            self._pool.shutdown(kill_workers=True)
            self._temporary.cleanup()

    def _start(self) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        settings = (os.getpid(), self._folder, sys.stdout is sys.stderr)
        self._pool = ProcessPoolExecutor(self._count, initializer=_initialise, initargs=settings, env=_ONE_THREAD)
        self._pool.submit(int)  # the first task starts the processes

    def _submit_to_each(self, function: Callable[[], Any]) -> list[Future[Any]]:
        barrier = Path(tempfile.mkdtemp(dir=self._folder))
        try:
            return [self._pool.submit(_call_and_wait, function, barrier, self._count) for _ in range(self._count)]
        except BrokenExecutor:
            return []


def _initialise(parent: int, folder: Path, print_to_errors: bool) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    # Ctrl-C reaches every process of the terminal, but it is the main one's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if print_to_errors:
        sys.stdout = sys.stderr
    if os.name == "posix":
        threading.Thread(target=end_with_parent, daemon=True).start()
    importlib.import_module("surefoot.rollouts.tasks")  # slow, so it is done while the main process runs the checks


def _read_file(folder: Path, key: str) -> bytes:
    return (folder / key).read_bytes()


def _call_and_wait(function: Callable[[], Any], barrier: Path, count: int) -> Any:
    """A pool cannot address its processes. Each waits here for the others, so that none takes two of these calls."""
    (barrier / str(os.getpid())).touch()
    try:
        return function()
    finally:
        while len(list(barrier.iterdir())) < count:
            time.sleep(0.001)


class DaskCluster:
    """A client that the user handed over stays open. Dask itself moves a dead worker's task to another.

    The store is the scheduler's datasets. Scattered data would be lost with its worker, and would draw all the tasks
    to the workers that hold it.
    """

    latency = 0.01

    def __init__(self, client_or_address: Any) -> None:
        self._owns_client = isinstance(client_or_address, str)
        self._client = _connect(client_or_address) if self._owns_client else client_or_address
        if self._client.asynchronous or self._client.status != "running":
            raise WorkerError("The Dask client given as workers must be open, and not asynchronous.")
        self._executor = self._client.get_executor(pure=False)
        self._threads: list[int] = []  # of each worker
        self._asked_at = self._had_workers_at = time.monotonic()
        self.fetch = _read_dataset

    def store(self, key: str, data: bytes) -> None:
        self._ask(self._client.publish_dataset, data, name=key)

    def discard(self, key: str) -> None:
        with suppress(WorkerError):
            self._ask(self._client.unpublish_dataset, key)

    def capacity(self, native: bool) -> int:
        now = time.monotonic()
        if self._threads:
            self._had_workers_at = now
        if now - self._asked_at > 1 or not self._threads:  # workers come and go
            self._threads = list(self._ask(self._client.nthreads).values())
            self._asked_at = now
        if not self._threads and now - self._had_workers_at > SECONDS_WITHOUT_WORKERS:
            raise WorkerError(f"The Dask cluster has had no workers for {SECONDS_WITHOUT_WORKERS} s. Start some.")
        return max(1, sum(self._threads) if native else len(self._threads))

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = self._ask(self._executor.submit, function, *arguments)
        return future

    def deaths(self, error: BaseException) -> int:
        from distributed import KilledWorker

        return int(error.allowed_failures) + 1 if isinstance(error, KilledWorker) else 0

    def broadcast(self, function: Callable[[], Any]) -> list[Any]:
        answers = self._ask(self._client.run, _in_a_thread, function, on_error="return").values()
        alive = [answer for answer in answers if not isinstance(answer, OSError)]
        for answer in alive:
            if isinstance(answer, Exception):
                raise WorkerError(f"A Dask worker raised {answer!r}.") from answer
        return alive

    def close(self, clean_up: Callable[[], None] | None) -> None:
        try:
            if clean_up is not None:
                with suppress(WorkerError):
                    self._ask(self._client.run, _in_a_thread, clean_up, wait=False, on_error="ignore")
        finally:
            if self._owns_client:
                self._client.close()

    def _ask(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            if self._client.status != "running":
                raise OSError(f"the client is {self._client.status}")
            return request(*arguments, **options)
        except Exception as error:
            raise WorkerError(f"The Dask cluster no longer answers: {error!r}.") from error


def _read_dataset(key: str) -> bytes:
    from distributed import get_client

    return bytes(get_client().get_dataset(key))


async def _in_a_thread(function: Callable[[], Any]) -> Any:
    """`Client.run` would otherwise hold up the worker's event loop, and with it its heartbeat."""
    import asyncio

    return await asyncio.to_thread(function)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise WorkerError("A cluster needs Dask: pip install 'surefoot[dask]'.") from None
    try:
        return Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except Exception as error:
        raise WorkerError(f"No Dask scheduler could be reached at {address!r}: {error}") from None
