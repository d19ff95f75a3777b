"""A model that calls its rule, in Gymnasium's form: a step runs it from one decision to the next."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot.introspection.variables import generators_in, variables
from surefoot.limits import MAX_HORIZON
from surefoot.simulators.callback.pausing import Call, InGreenlet, InThread, NeedsThread, Question, Returned
from surefoot.simulators.gym.stepping import LegalActions
from surefoot.spaces.faults import UnusableValue, brief
from surefoot.spaces.interface import Interface

# A model's generators are looked for among this many of its variables, the nearest first.
_SEARCHED_VARIABLES = 400


class Habits:
    """What a model has been seen to do. All its envs share this, and it changes no episode's total."""

    sealed_for_surefoot = True

    def __init__(self) -> None:
        self.decides_in_threads = False
        self.gives_totals = False
        # The observation and the mask of a real decision. An episode without any shows these, and ignores the action.
        self.opening: tuple[Any, Any] | None = None


class _Progress:
    """Where the present episode stands. The checks must not take any of it for the model's own variables."""

    sealed_for_surefoot = True

    def __init__(self) -> None:
        self.call: Call | None = None
        self.returned: Returned | None = None  # before any decision
        self.observation: Any = None
        self.total = 0.0
        self.actions: list[Any] = []
        self.start: tuple[int, tuple[Any, ...]] = (0, ())  # the seed, and the scenario if there is one

    def __reduce__(self) -> tuple[Any, ...]:
        return _Progress, ()  # a paused model cannot be copied


class CallbackEnv(gym.Env):
    def __init__(
        self, model: Callable[..., Any], observations: gym.Space, actions: gym.Space, costs: bool, habits: Habits
    ) -> None:
        self.model = model
        self.observation_space = observations
        self.action_space = actions
        self.costs = costs
        self.habits = habits
        self._progress = _Progress()

    @property
    def name(self) -> str:
        function = getattr(self.model, "func", self.model)
        return str(getattr(function, "__name__", type(function).__name__))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is None:
            seed = int(self.np_random.integers(2**31))
        scenario = (options["scenario"],) if options and "scenario" in options else ()
        event = self._begin(seed, scenario)
        if isinstance(event, Returned):
            observation, mask = self._stand_in()
            self._progress.returned = event
        else:
            observation, mask, total = event
            self.habits.gives_totals |= total is not None
            self.habits.opening = self.habits.opening or deepcopy((observation, mask))
        self._progress.observation = observation
        return observation, self._info(mask)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        progress = self._progress
        event = progress.returned or self._resume(action)
        if type(event) is Returned:
            return self._finish(event.value)
        observation, mask, total = event  # type: ignore[misc]
        progress.observation = observation
        if len(progress.actions) >= MAX_HORIZON:
            raise UnusableValue(f"no total after {MAX_HORIZON:,} decisions. End the model sooner, or pass horizon=")
        if total is None:
            return observation, 0.0, False, False, self._info(mask)
        self.habits.gives_totals = True
        return observation, self._reward(total), False, False, self._info(mask)

    def close(self) -> None:
        """Abandon the present episode. The env can still be reset."""
        call = self._progress.call
        self._progress = _Progress()
        if call is not None:
            call.close()

    def generators(self) -> list[Any]:
        """Those that the paused model can reach, the global ones included."""
        call = self._progress.call
        held = [] if call is None else call.local_values()
        return generators_in(variables(SimpleNamespace(held=[self.model, *held]), _SEARCHED_VARIABLES))

    def _begin(self, seed: int, scenario: tuple[Any, ...]) -> Question | Returned:
        self.close()
        kind = InThread if self.habits.decides_in_threads else InGreenlet
        call = kind(lambda decide: self.model(decide, seed, *scenario), self._any_action)
        self._progress.call = call
        self._progress.start = (seed, scenario)
        try:
            return call.start(seed)
        except NeedsThread:
            self.habits.decides_in_threads = True
            return self._begin(seed, scenario)

    def _resume(self, action: Any) -> Question | Returned:
        progress = self._progress
        if progress.call is None:
            raise gym.error.ResetNeeded("The model has ended, so it must be reset before its next step.")
        progress.actions.append(action)
        try:
            return progress.call.resume(action)
        except NeedsThread:
            self.habits.decides_in_threads = True
        event = self._begin(*progress.start)
        for earlier in progress.actions:
            event = event if isinstance(event, Returned) else self._resume(earlier)
        progress.call = self._progress.call
        self._progress = progress
        return event

    def _finish(self, returned: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        measures = dict(returned) if isinstance(returned, Mapping) else {"total": returned}
        if measures.get("total") is None:
            raise UnusableValue(
                f"{brief(returned)} at its end. The model must return its total, or a dict of 'total' and measures"
            )
        reward = self._reward(measures.pop("total"))
        observation = self._progress.observation
        self.close()
        return observation, reward, True, False, measures

    def _reward(self, given: Any) -> float:
        try:
            total = float(given)
        except (TypeError, ValueError):
            total = math.nan
        if not math.isfinite(total):
            raise UnusableValue(f"the total {brief(given)}, which is not a single finite number")
        change = total - self._progress.total
        self._progress.total = total
        return -change if self.costs else change

    def _info(self, mask: Any) -> dict[str, Any]:
        opening = self.habits.opening
        if opening is not None and (mask is None) != (opening[1] is None):
            raise UnusableValue("a mask with only some of its decisions. Pass one to every call of decide, or to none")
        return {} if mask is None else {"action_mask": mask}

    def _stand_in(self) -> tuple[Any, Any]:
        """Until a real decision has been met, any observation must do."""
        if self.habits.opening is not None:
            return deepcopy(self.habits.opening)
        space = deepcopy(self.observation_space)
        space.seed(0)
        return space.sample(), None

    def _any_action(self, mask: Any) -> Any:
        """For a model that is only being helped to its end."""
        interface = Interface.of_simulator(self.observation_space, self.action_space, masked=mask is not None)
        return LegalActions(interface).sample(self, self._info(mask), np.random.default_rng(0))
