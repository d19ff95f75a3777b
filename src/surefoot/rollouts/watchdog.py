"""Ending a run whose simulator or policy never returns from a call, once `max_seconds` has passed."""

import ctypes
import math
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from surefoot.errors import SimulatorError
from surefoot.rollouts.budget import Budget

# One call may last this long, or half of the budget, before it counts as stuck.
PATIENCE_SECONDS = 5.0
_PLAYING = ("surefoot.rollouts.", "surefoot.simulators.", "surefoot.policies.", "surefoot.checks.")
_WAITING_FOR_WORKERS = "surefoot.rollouts.executors"
# Compiling and importing are slow, but they do end.
_SLOW = ("numba.core.", "importlib.")
# Nothing else uses this signal, and unlike an exception set from another thread it also ends a sleep or a wait.
_WAKE = getattr(signal, "SIGURG", None)


class Stuck(BaseException):
    """Not an Exception, so that no handler around a user's code can swallow it, or call that code again."""

    def as_error(self) -> SimulatorError:
        frames = [frame for frame, _ in traceback.walk_tb(self.__traceback__)]
        return SimulatorError(_message(next(frame for frame in reversed(frames) if frame.f_globals is not globals())))


@contextmanager
def watchdog(budget: Budget) -> Iterator[None]:
    """Raise `Stuck` in this thread if one call of the user's code is still running well after the time is up."""
    if math.isinf(budget.max_seconds):
        yield
        return
    thread = threading.get_ident()
    done = threading.Event()
    by_signal = _WAKE is not None and threading.current_thread() is threading.main_thread()
    earlier = signal.signal(_WAKE, _raise_stuck) if _WAKE and by_signal else None
    watcher = threading.Thread(target=_watch, args=(budget, thread, by_signal, done), daemon=True)
    watcher.start()
    try:
        yield
    except Stuck as stuck:
        raise stuck.as_error() from None
    finally:
        done.set()
        if _WAKE and by_signal:
            signal.signal(_WAKE, earlier or signal.SIG_DFL)
        watcher.join()


def _raise_stuck(number: int, frame: FrameType | None) -> None:
    raise Stuck


def _watch(budget: Budget, thread: int, by_signal: bool, done: threading.Event) -> None:
    call = None
    since = time.monotonic()
    while not done.wait(PATIENCE_SECONDS / 10):
        present = _call_in_progress(sys._current_frames()[thread])
        patience = max(PATIENCE_SECONDS, budget.max_seconds / 2)
        if present is None or present != call:
            call = present
            since = time.monotonic()
        elif budget.seconds > budget.max_seconds and time.monotonic() - since > patience:
            break
    else:
        return
    if _WAKE and by_signal:
        signal.pthread_kill(thread, _WAKE)
    else:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Stuck))
    if not done.wait(PATIENCE_SECONDS):  # native code cannot be interrupted
        print(_message(sys._current_frames()[thread]), file=sys.stderr)


def _call_in_progress(frame: FrameType | None) -> tuple[object, ...] | None:
    """What identifies the call that a rollout or a check is waiting for, or None if there is none."""
    callee = None
    while frame is not None and not (module := str(frame.f_globals.get("__name__"))).startswith("surefoot."):
        if module.startswith(_SLOW):
            return None
        callee = frame
        frame = frame.f_back
    if frame is None or not module.startswith(_PLAYING):
        return None
    # A wait for workers wakes now and then, so there the waiting frame alone stands for the call.
    return (frame,) if module == _WAITING_FOR_WORKERS else (frame, frame.f_lasti, callee)


def _message(frame: FrameType) -> str:
    stack = traceback.StackSummary.extract(traceback.walk_stack(frame), limit=3)
    return (
        "The time is up, and one call of the simulator or of a policy has not returned. Mend it, or raise max_seconds "
        "if a step can be this slow. It was here:\n" + "".join(reversed(stack.format()))
    )
