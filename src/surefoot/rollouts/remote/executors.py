"""The two kinds of workers outside this process: processes on this machine, and a Dask cluster."""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import suppress
from typing import Any, Protocol

from surefoot.errors import WorkerError
from surefoot.rollouts.remote.worker import forget, serve

CONNECTING_SECONDS = 10
SECONDS_WITHOUT_WORKERS = 60
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Crew(Protocol):
    latency: float  # roughly the seconds that a task costs beyond its work

    def threads(self) -> dict[Any, int]:
        """The workers, each with its number of threads."""

    def submit(self, worker: Any, message: bytes) -> Future[Any]: ...

    def deaths(self, error: BaseException) -> int:
        """How many workers died under the task that failed with this error."""

    def everywhere(self, function: Callable[[str], Any], run: str) -> list[Any]:
        """What the function gives on each worker that is alive."""

    def close(self, run: str) -> None: ...


class Processes:
    """Each has a pool of its own, since one death breaks a whole pool. Loky neither forks nor reruns the script."""

    latency = 0.001

    def __init__(self, count: int) -> None:
        self._pools = [_start() for _ in range(count)]
        self._latest: dict[int, Future[Any]] = {}

    def threads(self) -> dict[Any, int]:
        return dict.fromkeys(range(len(self._pools)), 1)

    def submit(self, worker: int, message: bytes) -> Future[Any]:
        try:
            self._latest[worker] = self._pools[worker].submit(serve, message)
        except BrokenExecutor:
            self._pools[worker].shutdown(kill_workers=True)
            self._pools[worker] = _start()
            self._latest[worker] = self._pools[worker].submit(serve, message)
        return self._latest[worker]

    def deaths(self, error: BaseException) -> int:
        return int(isinstance(error, BrokenExecutor))

    def everywhere(self, function: Callable[[str], Any], run: str) -> list[Any]:
        futures = self._submit_to(list(self._latest), function, run)
        return [future.result() for future in futures if not isinstance(future.exception(), BrokenExecutor)]

    def close(self, run: str) -> None:
        try:
            wait(self._submit_to([worker for worker, last in self._latest.items() if last.done()], forget, run), 2)
        finally:
            for pool in self._pools:
                pool.shutdown(kill_workers=True)

    def _submit_to(self, workers: list[int], function: Callable[[str], Any], run: str) -> list[Future[Any]]:
        futures = []
        for worker in workers:
            with suppress(BrokenExecutor):
                futures.append(self._pools[worker].submit(function, run))
        return futures


def _start() -> Any:
    from joblib.externals.loky import ProcessPoolExecutor

    # Ctrl-C reaches every process of the terminal, but it is the main one's to handle.
    pool = ProcessPoolExecutor(1, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN), env=_ONE_THREAD)
    try:
        pool.submit(_settle, os.getpid(), sys.stdout is sys.stderr)
    except (OSError, AssertionError) as error:  # the latter inside a daemonic process
        raise WorkerError(f"A worker process could not be started: {error}. Leave out workers.") from error
    return pool


def _settle(parent: int, print_to_errors: bool) -> None:
    """Have this process print where its parent does, and end if its parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    sys.stdout = sys.stderr if print_to_errors else sys.stdout
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


class Cluster:
    """A client that the user handed over stays open. Dask itself moves a dead worker's task to another."""

    latency = 0.01

    def __init__(self, client_or_address: Any) -> None:
        self._own = isinstance(client_or_address, str)
        self._client = _connect(client_or_address) if self._own else client_or_address
        if self._client.asynchronous or self._client.status != "running":
            raise WorkerError("The Dask client given as workers must be open, and not asynchronous.")
        self._threads: dict[Any, int] = {}
        self._asked = -float("inf")
        self._staffed = time.monotonic()

    def threads(self) -> dict[Any, int]:
        """Asked anew each second, since workers come and go."""
        now = time.monotonic()
        if now - self._asked > 1 or not self._threads:
            had_some = bool(self._threads)
            self._threads = self._ask(self._client.nthreads)
            self._asked = now
            self._staffed = now if self._threads or had_some else self._staffed
        if not self._threads and now - self._staffed > SECONDS_WITHOUT_WORKERS:
            raise WorkerError(f"The Dask cluster has had no workers for {SECONDS_WITHOUT_WORKERS} s. Start some.")
        return self._threads

    def submit(self, worker: str, message: bytes) -> Future[Any]:
        executor = self._client.get_executor(workers=[worker], allow_other_workers=True, pure=False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a large simulator, which is sent once
            future: Future[Any] = self._ask(executor.submit, serve, message)
        return future

    def deaths(self, error: BaseException) -> int:
        from distributed import KilledWorker

        return int(error.allowed_failures) + 1 if isinstance(error, KilledWorker) else 0

    def everywhere(self, function: Callable[[str], Any], run: str) -> list[Any]:
        answers = self._ask(self._client.run, _off_the_loop, function, run, on_error="return").values()
        for answer in answers:
            if isinstance(answer, Exception) and not isinstance(answer, OSError):  # which a dead worker gives
                raise WorkerError(f"A Dask worker raised {answer!r}.") from answer
        return [answer for answer in answers if not isinstance(answer, OSError)]

    def close(self, run: str) -> None:
        try:
            with suppress(WorkerError):
                self._ask(self._client.run, _off_the_loop, forget, run, wait=False, on_error="ignore")
        finally:
            if self._own:
                self._client.close()

    def _ask(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            if self._client.status != "running":
                raise OSError(f"the client is {self._client.status}")
            return request(*arguments, **options)
        except Exception as error:
            raise WorkerError(f"The Dask cluster no longer answers: {error!r}.") from error


async def _off_the_loop(function: Callable[[str], Any], run: str) -> Any:
    """`Client.run` would otherwise hold up the worker's event loop, and with it its heartbeat."""
    import asyncio

    return await asyncio.to_thread(function, run)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise WorkerError("A cluster needs Dask: pip install 'surefoot[dask]'.") from None
    try:
        return Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except Exception as error:
        raise WorkerError(f"No Dask scheduler could be reached at {address!r}: {error}") from None
