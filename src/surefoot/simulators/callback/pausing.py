"""One call of a model, paused at each decision.

A greenlet pauses it for a fraction of a microsecond, but cannot be reached from another thread. So a model that decides
from threads of its own is given a thread too.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from traceback import walk_stack
from typing import Any, NamedTuple

from greenlet import getcurrent, greenlet, settrace

from surefoot.introspection.generators import global_generators, reseed, saved_states, set_states

# A model that is no longer wanted may call `decide` this often before it is left paused for good.
_MOST_LATE_CALLS = 20_000
# A model that has greenlets of its own is expected to use one within this many decisions.
_TRACED_DECISIONS = 8

Question = tuple[Any, Any, Any]  # the arguments of `decide`
AnyAction = Callable[[Any], Any]  # gives an action that this mask allows


class Returned(NamedTuple):
    value: Any


class Abandoned(BaseException):
    """Raised by `decide` once its episode is no longer wanted. Not an Exception, so that few handlers catch it."""


class NeedsThread(Exception):
    """The model called `decide` from another thread, so this call of it is void."""


class Call(ABC):
    """`start` and `resume` run the model until it asks its next `Question`, or has `Returned`."""

    sealed_for_surefoot = True
    # The call whose noise is in the global generators. Swapping states at every decision would be slow, so that waits
    # until another call runs.
    _latest: "Call | None" = None

    def __init__(self, model: Callable[[Callable[..., Any]], Any], any_action: AnyAction) -> None:
        self._model = model
        self._any_action = any_action
        self._states: list[Any] | None = None  # of the global generators, while another call has them
        self._late_calls = 0
        self.is_over = False

    def start(self, seed: int) -> Question | Returned:
        self._claim_generators()
        reseed(global_generators(), seed)
        return self._start()

    @abstractmethod
    def resume(self, action: Any) -> Question | Returned: ...

    @abstractmethod
    def local_values(self) -> list[Any]:
        """What the functions of the paused model hold, from the one that asked outwards."""

    @abstractmethod
    def close(self) -> None:
        """Unwind the model, wherever it stands."""

    @abstractmethod
    def _start(self) -> Question | Returned: ...

    def _claim_generators(self) -> None:
        latest = Call._latest
        if latest is self:
            return
        if latest is not None and not latest.is_over:
            latest._states = saved_states(global_generators())
        if self._states is not None:
            set_states(global_generators(), self._states)
        Call._latest = self


class InGreenlet(Call):
    # Models that would not unwind. Freeing one would only wake it again.
    _stuck: list[greenlet] = []  # noqa: RUF012

    def _start(self) -> Question | Returned:
        self._thread = threading.get_ident()
        self._needs_thread = False
        self._root = greenlet(self._run)
        # The model may have greenlets of its own, as salabim's do, and any of them may be the one that asks.
        self._asking = self._root
        self._met: set[greenlet] = set()
        self._resumes = 0
        return self.resume(None)

    def resume(self, action: Any) -> Question | Returned:
        if Call._latest is not self:
            self._claim_generators()
        self._caller = getcurrent()
        self._resumes += 1
        # Tracing is slow, so it stops if only the caller and the root have been met by now.
        if self._resumes > _TRACED_DECISIONS and len(self._met) <= 2:
            event: Question | Returned = self._asking.switch(action)
            return event
        tracer = settrace(self._note_switch)
        try:
            event = self._asking.switch(action)
        finally:
            settrace(tracer)
        return event

    def local_values(self) -> list[Any]:
        frames = (frame for each in dict.fromkeys([self._asking, self._root]) for frame, _ in walk_stack(each.gr_frame))
        return [value for frame in frames for value in frame.f_locals.values()] if self._root else []

    def close(self) -> None:
        can_enter = self._thread == threading.get_ident()  # a greenlet can be entered only from its own thread
        if can_enter and not self._root.dead:
            self._claim_generators()
        self.is_over = True
        if can_enter:
            self._unwind()

    def _run(self, _: None) -> Returned:
        try:
            return Returned(self._model(self._decide))
        finally:
            if self._needs_thread:
                raise NeedsThread

    def _decide(self, observation: Any, mask: Any = None, total: Any = None) -> Any:
        if self.is_over:
            return self._late_answer(mask)
        if self._needs_thread or threading.get_ident() != self._thread:
            # The model may be waiting for this thread, so it is helped to its end.
            self._needs_thread = True
            return self._any_action(mask)
        self._asking = getcurrent()
        action = self._caller.switch((observation, mask, total))
        return self._late_answer(mask) if self.is_over else action

    def _note_switch(self, event: str, greenlets: tuple[greenlet, greenlet]) -> None:
        self._met.add(greenlets[0])

    def _unwind(self) -> None:
        """The garbage collector cannot free a paused greenlet, so the model's other ones are ended too."""
        self._caller = getcurrent()
        own = [each for each in self._met if each and _descends(each, self._root)]
        self._met.clear()
        self._root.parent = self._caller
        if self._root:
            with suppress(Abandoned, Exception):
                self._asking.switch(None)
        for each in own if self._late_calls <= _MOST_LATE_CALLS else ():
            if each:
                each.parent = self._caller
                with suppress(Abandoned, Exception):
                    each.throw()

    def _late_answer(self, mask: Any) -> Any:
        """A model may catch the exception and go on, or ask until it is answered. So each is tried in turn."""
        self._late_calls += 1
        if self._late_calls > _MOST_LATE_CALLS:
            self._stuck.append(getcurrent())
            self._caller.switch()
        if self._late_calls % 2:
            raise Abandoned
        return self._any_action(mask)


def _descends(child: greenlet | None, ancestor: greenlet) -> bool:
    while child is not None and child is not ancestor:
        child = child.parent
    return child is ancestor


class InThread(Call):
    # How long an abandoned model is given to end.
    _UNWINDING_SECONDS = 5.0

    def _start(self) -> Question | Returned:
        self._events: SimpleQueue[Question | Returned | BaseException] = SimpleQueue()
        self._actions: SimpleQueue[Any] = SimpleQueue()
        self._one_at_a_time = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="surefoot-model", daemon=True)
        self._thread.start()
        return self._next_event()

    def resume(self, action: Any) -> Question | Returned:
        self._claim_generators()
        self._actions.put(action)
        return self._next_event()

    def local_values(self) -> list[Any]:
        return []

    def close(self) -> None:
        if self._thread.is_alive():
            self._claim_generators()
        self.is_over = True
        self._actions.put(None)
        self._thread.join(self._UNWINDING_SECONDS)

    def _next_event(self) -> Question | Returned:
        event = self._events.get()
        if isinstance(event, BaseException):
            raise event
        return event

    def _run(self) -> None:
        try:
            self._events.put(Returned(self._model(self._decide)))
        except BaseException as error:
            self._events.put(error)

    def _decide(self, observation: Any, mask: Any = None, total: Any = None) -> Any:
        with self._one_at_a_time:
            if not self.is_over:
                self._events.put((observation, mask, total))
                action = self._actions.get()
                if not self.is_over:
                    return action
            # Ending one of the model's threads could leave the others waiting for it, so all are helped to their end.
            self._late_calls += 1
            if self._late_calls <= _MOST_LATE_CALLS:
                return self._any_action(mask)
        raise SystemExit  # the one exception on which a thread ends in silence
