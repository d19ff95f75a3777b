"""`Exploring`: a user's rule with a little exploration, and a log of it from which a gain can be certified."""

import csv
import math
import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from surefoot.errors import PolicyError, SurefootError
from surefoot.sheets.writing import as_meant, sheet_bytes, sheet_text
from surefoot.spaces.choices import Choices
from surefoot.spaces.interface import Interface

Cell = str | int | float


class Exploring:
    """Call it in place of your rule, and after each step tell `record` what came of it.

    Args:
        rule: a function of the observation.
        actions: all that may be taken: a list of words or numbers, their count, or a Gymnasium space.
        out: the CSV file that gets a row for each step. A log that is there already is added to.
        rate: the share of steps at which the action is drawn from all the actions alike.
        seed: for repeatable draws. Never give one seed twice for one log.
    """

    def __init__(
        self,
        rule: Callable[[Any], Any],
        actions: int | Iterable[Any] | Space,
        out: str | os.PathLike[str],
        *,
        rate: float = 0.05,
        seed: int | None = None,
    ) -> None:
        if not callable(rule):
            raise SurefootError(f"rule must be a function of the observation; got {rule!r}.")
        if not isinstance(rate, int | float) or not 0 < rate <= 1:
            raise SurefootError(f"rate must be above 0 and at most 1; got {rate!r}.")
        self.rule = rule
        self.rate = float(rate)
        self.out = Path(out).expanduser()
        self._interface = Interface.of(spaces.Discrete(1), _as_space(actions))
        self._generator = np.random.default_rng(seed)
        self._header: list[str] | None = None
        self._pending: tuple[dict[str, Cell], Cell, float] | None = None
        self.reset()

    def reset(self) -> None:
        """Begin a new episode. `record` does so by itself at an ending or a cut-off."""
        self._episode = f"e{uuid.uuid4().hex[:16]}"
        self._step = 0

    def __call__(self, observation: Any) -> Any:
        if self._pending is not None:
            raise PolicyError("The last action has no outcome yet. Call record(reward, ...) after every action.")
        space = self._interface.action_space
        encoding = self._interface.actions
        cells = _cells("state", observation)
        wanted = self.rule(observation)
        try:
            usual = space.from_env(wanted)
        except ValueError as cause:
            raise PolicyError(f"The rule returned {cause}.") from None
        explores = self._generator.random() < self.rate
        index = int(self._generator.integers(encoding.count)) if explores else usual
        values = encoding.cells(encoding.codes_at(np.array([index]))[0])
        propensity = self.rate / encoding.count + (1 - self.rate) * (index == usual)
        self._pending = (cells, values[0] if len(values) == 1 else str(values), propensity)
        return space.to_env(index)

    def record(self, reward: float, next_observation: Any = None, ended: bool = False, truncated: bool = False) -> None:
        """Write the last action's row. With no `next_observation`, the step ends its episode."""
        if self._pending is None:
            raise PolicyError("There is no action to record. Call the wrapper first, and record each action once.")
        if not isinstance(reward, int | float | np.number | np.bool_) or not math.isfinite(reward):
            raise SurefootError(f"The reward must be a finite number; got {reward!r}.")
        cells, action, propensity = self._pending
        following = cells if next_observation is None else _cells("state", next_observation)
        if following.keys() != cells.keys():
            raise SurefootError(f"The next observation has the entries {list(following)}, not {list(cells)}.")
        ended = bool(ended) or next_observation is None
        row: list[tuple[str, Cell]] = [("episode", self._episode), ("step", self._step), *cells.items()]
        row += [("action", action), ("propensity", propensity), ("reward", float(reward))]
        row += [(f"next_{name}", following[name]) for name in cells]
        row += [("terminated", int(ended)), ("truncated", int(bool(truncated)))]
        try:
            self._append([name for name, _ in row], [cell for _, cell in row])
        except OSError as error:
            raise SurefootError(f"Cannot write {self.out}: {error.strerror}.") from None
        self._pending = None
        self._step += 1
        if ended or truncated:
            self.reset()

    def _append(self, header: list[str], row: Sequence[Cell]) -> None:
        if len(set(header)) < len(header):
            raise SurefootError(f"An entry of the observation has the name of another column of the log: {header}.")
        if not self.out.exists() or not self.out.stat().st_size:
            self.out.write_bytes(sheet_bytes(header, []))
            self._header = None
        lead = ""
        if self._header is None:
            with self.out.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                self._header = [as_meant(name) for name in next(csv.reader(file), [])]
            with self.out.open("rb") as raw:  # a file that was edited by hand may lack its last line ending
                raw.seek(-1, os.SEEK_END)
                lead = "" if raw.read() == b"\n" else "\r\n"
        if header != self._header:
            raise SurefootError(f"{self.out} has the columns {self._header}, not {header}. Choose another file.")
        with self.out.open("ab") as raw:
            raw.write((lead + sheet_text([row])).encode())


def _as_space(actions: Any) -> Space:
    if isinstance(actions, Space):
        return actions
    if isinstance(actions, Integral) and int(actions) > 0:
        return spaces.Discrete(int(actions))
    if not isinstance(actions, Iterable):
        raise SurefootError(f"actions must be a list, a count or a Gymnasium space; got {actions!r}.")
    return Choices(actions)


def _cells(name: str, value: Any) -> dict[str, Cell]:
    """An observation's numbers and words, each under the name of its column."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, str) or (isinstance(value, int | float) and math.isfinite(value)):
        return {name: int(value) if isinstance(value, bool) else value}
    if isinstance(value, Mapping):
        parts = [(str(key) if name == "state" else f"{name}_{key}", part) for key, part in value.items()]
    elif isinstance(value, Iterable):
        parts = [(f"{name}_{place}", part) for place, part in enumerate(value)]
    else:
        raise SurefootError(f"An observation must be made of finite numbers and words; got {value!r}.")
    return {column: cell for key, part in parts for column, cell in _cells(key, part).items()}
