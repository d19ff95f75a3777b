"""A user's simulator written with NumPy, stepping many episodes at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from surefoot.errors import SimulatorError
from surefoot.objective import Objective
from surefoot.seeding import BEFORE_START
from surefoot.simulators.action_rows import array_interface, as_rows, require_projected, row_space
from surefoot.simulators.arrays import ArraySimulator, Stepped, declared_measures
from surefoot.simulators.batched.noise import Noise
from surefoot.spaces.faults import codes_fault
from surefoot.spaces.masks import joint_flags


def unbounded(shape: int | tuple[int, ...]) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, shape if isinstance(shape, tuple) else (shape,), np.float64)


class BatchedSimulator(ArraySimulator):
    """States are a (batch, state size) array of floats, and `noise` is a `Noise` with a stream for each row.

    - `start(noise)` gives states from the start distribution.
    - `step(states, actions, noise)` gives (next states, rewards, ended).
    - `observe(states)` gives what the policy sees. Default: the states.
    - `mask(states)` gives (batch, actions) legal flags. Default: all are legal.
    - `sample_states(noise)` gives states from the whole space, for uniform restarts.
    - `heuristic(observations)` gives the actions of the default baseline.
    - `project(observations, actions)` gives actions that keep to joint limits. Every action goes through it.

    With `measures`, a list of names, `step` gives a fourth result: a tuple with an array for each of them.

    `actions` is their number. With an `action_space` in its place, actions are rows, and a mask has a flag for each
    value of each dimension.

    `observation_space` marks observations as finite (Discrete or MultiDiscrete). With `per_action`, an observation is
    (actions, features) and one function scores each action from its own row.
    """

    def __init__(
        self,
        *,
        start: Callable[[Noise], Any],
        step: Callable[[np.ndarray, np.ndarray, Noise], tuple[Any, ...]],
        actions: int | None = None,
        action_space: Space | None = None,
        observe: Callable[[np.ndarray], Any] | None = None,
        mask: Callable[[np.ndarray], Any] | None = None,
        sample_states: Callable[[Noise], Any] | None = None,
        heuristic: Callable[..., Any] | None = None,
        project: Callable[[np.ndarray, np.ndarray], Any] | None = None,
        observation_space: Space | None = None,
        measures: Sequence[str] = (),
        per_action: bool = False,
        objective: Objective | None = None,
        name: str = "batched simulator",
    ) -> None:
        actions, self.action_space = row_space(actions, action_space)
        self._project = project
        self._start = start
        self._step = step
        self._mask = mask
        self._sample = sample_states
        self._observe = observe or np.asarray
        self.heuristic = heuristic
        self.measures = declared_measures(measures)
        self.name = name
        self.objective = objective or Objective()
        self.samples_states = sample_states is not None
        if observation_space is None:
            example = self._call("observe", self._observe, self.start_states(np.arange(2, dtype=np.uint64)))
            observation_space = unbounded(np.shape(example)[1:] or 1)
        self.observation_space = observation_space
        traits = mask is not None, per_action, project is not None
        self.interface = array_interface(observation_space, actions, self.action_space, *traits)
        self._declared = self.interface.observations  # a learned model replaces its interface

    def start_states(self, keys: np.ndarray) -> np.ndarray:
        return _rows("start", self._call("start", self._start, Noise(keys, BEFORE_START)), len(keys))

    def sample_states(self, keys: np.ndarray) -> np.ndarray:
        states = self._call("sample_states", self._sample, Noise(keys, BEFORE_START))
        return _rows("sample_states", states, len(keys))

    def observe(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(states)
        all_legal = self.interface.action_space.all_legal(count)
        codes = _rows("observe", self._call("observe", self._observe, states), count, self.interface.observations.size)
        if self._declared.integer_boxes:
            for row in np.flatnonzero(self._declared.lost_in_dtype(codes).any(axis=1)):
                raise SimulatorError(f"The simulator gave {codes_fault(self._declared, codes[row])}.")
        if self._mask is None:
            return codes, all_legal
        given = self._call("mask", self._mask, states)
        if self.action_space is None or self.interface.vectors:
            return codes, _rows("mask", given, *all_legal.shape) != 0
        actions = self.interface.actions
        return codes, joint_flags(actions, _rows("mask", given, count, int(actions.categories.sum())) != 0)

    def measured_step(self, states: np.ndarray, actions: np.ndarray, keys: np.ndarray, step: int) -> Stepped:
        if self._project is not None:
            actions = self._projected(states, actions)
        given = actions.copy() if self.action_space is None else as_rows(self.interface, actions)
        outcome = self._step(states, given, Noise(keys, step))
        if not isinstance(outcome, tuple) or len(outcome) != 3 + bool(self.measures):
            raise SimulatorError(f"step must return (next states, rewards, ended{', measures' * bool(self.measures)}).")
        count = len(states)
        rewards, ended = (np.full(count, part) if np.ndim(part) == 0 else part for part in outcome[1:3])
        return Stepped(
            _rows("step's next states", outcome[0], count, states.shape[1]),
            _rows("step's rewards", rewards, count, 1)[:, 0],
            _rows("step's ended flags", ended, count, 1)[:, 0] != 0,
            self._measured(outcome[3], count) if self.measures else np.empty((count, 0)),
        )

    def _measured(self, given: Any, count: int) -> np.ndarray:
        if not isinstance(given, tuple | list) or len(given) != len(self.measures):
            raise SimulatorError(f"step's fourth result must be a tuple with an array for each of {self.measures}.")
        named = zip(self.measures, given, strict=True)
        return np.hstack([_rows(f"step's measure {name!r}", values, count, 1) for name, values in named])

    def _projected(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        codes, masks = self.observe(states)
        encoding = self.interface.observations
        observations = codes.astype(encoding.dtype).reshape(len(codes), *encoding.shape)
        given = self._call("project", self._project, observations, as_rows(self.interface, actions))
        actions = _rows("project", given, *actions.shape)
        require_projected(self.interface, actions, masks)
        return actions

    def _call(self, role: str, function: Any, *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise SimulatorError(f"The simulator's {role} function raised {error!r}.") from error


def _rows(what: str, values: Any, count: int, width: int | None = None) -> np.ndarray:
    """A fresh (count, width) array, since the user's function may reuse its own."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise SimulatorError(f"Expected an array of numbers from {what}, but got {values!r}.") from None
    if array.shape[:1] != (count,) or (width is not None and array.size != count * width):
        numbers = "" if width is None else f" of {width} numbers"
        raise SimulatorError(f"Expected {count} rows{numbers} from {what}, but got the shape {array.shape}.")
    return array.reshape(count, -1)
