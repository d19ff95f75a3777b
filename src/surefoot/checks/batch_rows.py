"""Finding out whether an array simulator's episodes can be repeated, paired, and counted as independent.

Rows that share a draw or a variable rise and fall together, so a test would count one piece of luck many times.
"""

from collections.abc import Callable

import numpy as np

from surefoot.checks.env_probes import Probe
from surefoot.checks.statistics import move_together
from surefoot.introspection.generators import generator_states, global_generators
from surefoot.introspection.variables import names, variables
from surefoot.policies.components import View
from surefoot.policies.memories import Answers
from surefoot.policies.policy import NO_ANSWERS, Policy
from surefoot.policies.tables import Uniform
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream

_ROWS = 8
_LONGEST = 1_000
_NOISY_ROWS = 48
_NOISY_RUNS = 8


class _SameActions(Policy):
    """Random legal actions, the same in every row and every batch, so that only the simulator makes rows differ."""

    is_local = True

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner.simulator.interface, [Uniform()])
        self._shared = np.random.default_rng(0)

    def choose(self, view: View, picks: np.ndarray, draws: np.ndarray, answers: Answers = NO_ANSWERS) -> np.ndarray:
        return super().choose(view, picks, np.full(len(view), self._shared.random()))


def probe_rows(runner: Runner, steps: float) -> tuple[Probe, Callable[[], bool]]:
    """What about `steps` steps show, and a cheap way to ask later whether the simulator still plays the same."""
    keys = Stream("rows").keys(_ROWS)
    limit = _length(runner, steps / (4 * _ROWS))
    before = variables(runner.simulator)
    globals_before = generator_states(global_generators())
    first = _summaries(runner, keys, limit)

    def again(places: list[int]) -> bool:
        return _same(first[places], _summaries(runner, keys[places], limit))

    everyone = list(range(_ROWS))
    regrouped = [5, 2, 7]
    whole = again(everyone)
    repeats = whole and again(regrouped)
    memory = None
    global_noise = generator_states(global_generators()) != globals_before
    # Rare noise from outside can spoil one comparison, but not the same one every time.
    depends_on_row = whole and not repeats and all(again(everyone) and not again(regrouped) for _ in range(3))
    if depends_on_row or (not repeats and _share_noise(runner, steps)):
        changed = names(variable for variable in before if variable.changed() and variable.can_rewind())
        memory = changed or "a draw or a number that the rows of a batch share"
    varies = not repeats or not _same(first, first[0]) or _varies_rarely(runner, steps)

    def unchanged() -> bool:
        return not repeats or any(again([0, 1]) for _ in range(3))

    return Probe(repeats, varies, global_noise, memory), unchanged


def _share_noise(runner: Runner, steps: float) -> bool:
    """Whether the rows of a batch move together from one playing of the same keys to the next."""
    keys = Stream("rows").keys(_NOISY_ROWS)
    limit = _length(runner, max(2, steps / (_NOISY_ROWS * _NOISY_RUNS)))
    return move_together(np.array([_summaries(runner, keys, limit) for _ in range(_NOISY_RUNS)]))


def _varies_rarely(runner: Runner, steps: float) -> bool:
    limit = _length(runner, steps / 2)
    rows = _summaries(runner, Stream("rows", "rare").keys(int(np.clip(steps / limit, 2, 128))), limit)
    return not _same(rows, rows[0])


def _length(runner: Runner, wanted: float) -> int:
    interface = runner.simulator.interface
    room = 2**15 // interface.step_width  # the steps are recorded
    return int(max(1, min(wanted, runner.objective.steps, _LONGEST, room)))


def _summaries(runner: Runner, keys: np.ndarray, limit: int) -> np.ndarray:
    """(episodes, 3) the length of each episode, and the sums of its rewards and of its observations."""
    episodes = runner.play(_SameActions(runner), keys, limits=limit, gamma=1.0, record=True)
    trace = episodes.recorded
    size = runner.simulator.interface.observations.size
    # Unequal weights, or a one-hot observation would always give the same sum.
    weights = np.linspace(1, 2, size)
    seen = np.add.reduceat((trace.codes[:, :size] * weights).sum(axis=1), np.flatnonzero(episodes.times == 0))
    return np.column_stack([episodes.lengths, episodes.totals, seen + trace.final_codes[:, :size] @ weights])


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    # A matrix product may round a row differently in another batch.
    return bool(np.allclose(first, second, rtol=1e-5, atol=1e-7 * np.abs(first).max()))
