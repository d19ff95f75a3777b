"""Telling whether a user's rule is deterministic or random, and refusing one that remembers earlier calls.

With every generator seeded before each call, a rule without memory gives each observation the same action in
whatever order the observations come.
"""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from surefoot.checks.statistics import RUNS, groups_differ
from surefoot.errors import PolicyError
from surefoot.introspection.generators import generator_states, preserving_states, reseed
from surefoot.introspection.variables import Variable, generators_in, iterators_in, names, rewind, variables

RuleKind = Literal["deterministic", "random"]

# A short list is gone through several times, so that a counter has room to show.
_FEWEST_CALLS = 100


def inspect_rule(owner: Any, call: Callable[[int], int], observations: Sized) -> RuleKind:
    """Classify the rule `owner`, whose action on the i-th observation is `call(i)`; raise if it has memory."""
    count = len(observations)
    if count == 0:
        raise ValueError("A rule cannot be inspected without observations.")
    before_first_call = variables(owner)
    try:
        return _classify(owner, call, count, before_first_call)
    finally:
        rewind(_moved(before_first_call))  # the trials set the rule's variables, which are the user's


def _classify(owner: Any, call: Callable[[int], int], count: int, before_first_call: list[Variable]) -> RuleKind:
    call(0)  # a rule may make its generator, or its memory, on first use
    start = variables(owner)
    trial = _Trial(call, count, generators_in(start))
    before = generator_states(trial.generators)
    for index in range(count):
        call(index)
    draws = generator_states(trial.generators) != before
    with preserving_states(trial.generators):
        if trial.order_matters(_moved(start) + _moved(before_first_call)):
            _refuse_if_memory(owner, trial, start, before_first_call)
            return "random"
    return "random" if draws else "deterministic"


@dataclass(frozen=True)
class _Trial:
    call: Callable[[int], int]
    count: int
    generators: list[Any]

    def orders(self) -> list[np.ndarray]:
        forward = np.arange(max(self.count, _FEWEST_CALLS))
        return [forward, np.random.default_rng(0).permutation(forward), forward[::-1]]

    def actions(self, order: np.ndarray, held: Sequence[Variable] = (), noise: int = 0) -> np.ndarray:
        """The action on each observation when they come in this order, with `held` put back before every call."""
        actions = np.empty(len(order), dtype=np.int64)
        for index in order.tolist():
            rewind(held)
            reseed(self.generators, noise * len(order) + index)
            actions[index] = self.call(index % self.count)
        return actions

    def order_matters(self, start: Sequence[Variable], held: Sequence[Variable] = ()) -> bool:
        # Only the first pass is from the start, so a latch that is set once shows as well.
        rewind(start)
        first, *others = self.orders()
        expected = self.actions(first, held)
        return any(not np.array_equal(self.actions(order, held), expected) for order in others)

    def order_matters_on_average(self, start: Sequence[Variable]) -> bool:
        """The same question for a rule whose noise cannot be seeded."""
        runs = []
        for noise, order in enumerate(self.orders()[:2] * RUNS):
            rewind(start)
            runs.append(self.actions(order, noise=noise))
        actions = np.array(runs)
        # One feature for each observation and each action seen on it.
        features = np.hstack([column[:, None] == np.unique(column) for column in actions.T]).astype(float)
        return groups_differ(features[::2], features[1::2])


def _moved(found: list[Variable]) -> list[Variable]:
    return [
        variable for variable in found if variable.changed() and variable.can_rewind() and _safe_to_rewind(variable)
    ]


def _safe_to_rewind(variable: Variable) -> bool:
    """False for a None that has since become a generator. Rewinding it would make a new, unseeded one."""
    return not (variable.value is None and generators_in([variable.binding.now()]) != generators_in([]))


def _refuse_if_memory(owner: Any, trial: _Trial, start: list[Variable], before_first_call: list[Variable]) -> None:
    """The actions differed between passes: because of memory, or of fresh entropy?"""
    moved = _moved(start)
    initial = moved + _moved(before_first_call)
    if initial and not any(trial.order_matters([], held=initial) for _ in range(2)):
        blamed = [variable for variable in moved[:8] if _matters(variable, initial, trial)]
        # Rare fresh entropy can stay quiet for a while, so the difference has to come back too.
        if all(trial.order_matters(initial) for _ in range(4)):
            raise refusal(owner, names(blamed or initial))
    if iterators := iterators_in(start):
        raise refusal(owner, names(iterators))
    if trial.order_matters_on_average(initial):
        raise refusal(owner, names(initial))


def _matters(variable: Variable, initial: list[Variable], trial: _Trial) -> bool:
    return trial.order_matters(
        initial, held=[other for other in initial if other.binding.name != variable.binding.name]
    )


def refusal(owner: Any, where: str) -> PolicyError:
    rule = getattr(owner, "__qualname__", type(owner).__name__)
    return PolicyError(
        f"The rule {rule} has memory: its action on an observation depends on earlier calls"
        f"{f', through {where}' if where else ''}. Surefoot asks it about many episodes in any order, so the result "
        "would be wrong. Put the memory in the observation, or declare it: make the rule a callable object that keeps "
        "it in attributes, with a reset() method that clears them. Each episode then gets its own copy."
    )
