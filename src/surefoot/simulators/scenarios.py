"""An env that plays a finite history: each reset is given one scenario."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import islice
from typing import Any

import gymnasium as gym

from surefoot.errors import SurefootError
from surefoot.limits import require_at_most
from surefoot.sheets import is_frame
from surefoot.simulators.arrays import ArraySimulator
from surefoot.simulators.gym.adapter import attach, is_env
from surefoot.simulators.gym.stepping import SCENARIO_PLACE

MOST_SCENARIOS = 1_000_000


def as_history(given: Any) -> tuple[Any, ...]:
    if is_frame(given):
        raise SurefootError(
            "scenarios must be a list with an entry for each episode, and a DataFrame does not say which rows belong "
            "together. Pass, for example, [rows for _, rows in frame.groupby('day')]."
        )
    if isinstance(given, str | bytes | Mapping | set | frozenset) or not isinstance(given, Iterable):
        raise SurefootError(f"scenarios must be a list, oldest first; got a {type(given).__name__}.")
    history = tuple(islice(given, MOST_SCENARIOS + 1))
    require_at_most(len(history), MOST_SCENARIOS, "scenarios", "Give the latest ones.")
    return history


class OnScenarios(gym.Wrapper):
    """A seed picks among the first `training` scenarios. The later ones are met only by a job that names them."""

    def __init__(self, env: gym.Env, scenarios: Sequence[Any], training: int) -> None:
        super().__init__(env)
        # A search for the env's state does not look inside a function, and copies of the env share it. The env gets a
        # copy of its scenario, which it may use up.
        self._scenario = lambda place: deepcopy(scenarios[place])
        self._training = training

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        place = options[SCENARIO_PLACE] if options else (seed or 0) % self._training
        return self.env.reset(seed=seed, options={"scenario": self._scenario(place)})


def on_scenarios(problem: Any, scenarios: Sequence[Any], training: int) -> OnScenarios:
    if isinstance(problem, ArraySimulator) or not is_env(problem):
        raise SurefootError(
            "scenarios need an env whose reset reads options['scenario'], or a CallbackSimulator whose model takes a "
            f"scenario; got {getattr(problem, 'name', problem)!r}."
        )
    return OnScenarios(problem if isinstance(problem, gym.Env) else attach(problem)[0], scenarios, training)
