"""The extended six-class network of Dai and Gluzman, "Queueing Network Controls via Deep Reinforcement Learning", 2020.

Stations in a row serve three classes each. A job keeps its place among the three from station to station. After the
last station, the first class returns to the first station as class 2, and the other two leave. The state is the number
of jobs in each class, and a step is one event of the uniformised chain.
"""

import math
from numbers import Integral
from typing import Any

from gymnasium import spaces

from surefoot.errors import SurefootError
from surefoot.native.jit import cached_njit
from surefoot.objective import Objective
from surefoot.problems.starts import start_empty
from surefoot.simulators.compiled.simulator import CompiledSimulator

ARRIVAL_RATE = 9 / 140
# Of the first station's classes and of the second's. Later stations repeat them in turn.
SERVICE_RATES = ((1 / 8, 1 / 2, 1 / 4), (1 / 6, 1 / 7, 1.0))
MAX_STATIONS = 8  # nine would have more joint actions than Surefoot takes

_MEAN_SAMPLED_QUEUE = 4

# The parameters: the rate of all events, then for each station the rate of its clock and those of its classes.
_TOTAL_RATE = 0
_STATIONS = 1
_PER_STATION = 4


class SixClassNetwork(CompiledSimulator):
    """Each station picks one of its three classes. The action has a digit in base 3 for each, the first station's last.

    A station must pick a class that has a job, or its first if it has none. The default baseline picks the highest.
    With `per_station`, the action is a row with one choice for each station.
    """

    stations: int

    def __init__(self, stations: int = 2, per_station: bool = False) -> None:
        if not isinstance(stations, Integral) or not 2 <= stations <= MAX_STATIONS:
            raise SurefootError(f"stations must be a whole number from 2 to {MAX_STATIONS}; got {stations!r}.")
        self.arguments = {"stations": stations} | ({"per_station": True} if per_station else {})
        self.stations = int(stations)
        parameters = [2 * ARRIVAL_RATE]
        for station in range(self.stations):
            rates = SERVICE_RATES[station % 2]
            # A station serves one class at a time, so one clock at its fastest rate is enough.
            parameters[_TOTAL_RATE] += max(rates)
            parameters += [max(rates), *rates]
        # More stations take longer to fill, and also have more events in the same time.
        warmup = 2_500 * self.stations**2
        super().__init__(
            step=_step_per_station if per_station else _step,
            start=start_empty,
            sample_state=_sample_state,
            mask=_mask_per_station if per_station else _mask,
            heuristic=_highest_per_station if per_station else _highest_class_first,
            state_size=3 * self.stations,
            actions=None if per_station else 3**self.stations,
            action_space=spaces.MultiDiscrete([3] * self.stations) if per_station else None,
            parameters=parameters,
            objective=Objective.average(4 * warmup, warmup=warmup, costs=True),
            name=f"SixClassNetwork(stations={stations}{', per_station=True' if per_station else ''})",
        )


@cached_njit(nogil=True)
def _step(state: Any, action: int, noise: Any, parameters: Any) -> tuple[float, bool]:
    draw = noise.random() * parameters[_TOTAL_RATE]
    if draw < ARRIVAL_RATE:
        state[0] += 1
    elif draw < 2 * ARRIVAL_RATE:
        state[2] += 1
    else:
        _serve(state, action, draw - 2 * ARRIVAL_RATE, parameters)
    jobs = 0.0
    for queue in state:
        jobs += queue
    return -jobs, False


@cached_njit(nogil=True)
def _step_per_station(state: Any, choices: Any, noise: Any, parameters: Any) -> tuple[float, bool]:
    action = 0
    for station in range(len(choices) - 1, -1, -1):
        action = 3 * action + choices[station]
    return _step(state, action, noise, parameters)


@cached_njit(nogil=True)
def _serve(state: Any, action: int, draw: float, parameters: Any) -> None:
    """`draw` is uniform over the stations' clocks, laid end to end. It picks a station, and whether its job is done."""
    station = 0
    clock = _STATIONS
    while draw >= parameters[clock] and clock + _PER_STATION < len(parameters):
        draw -= parameters[clock]
        clock += _PER_STATION
        station += 1
        action //= 3
    choice = action % 3
    job_class = 3 * station + choice
    if draw >= parameters[clock + 1 + choice] or state[job_class] == 0:
        return
    state[job_class] -= 1
    if job_class + 3 < len(state):
        state[job_class + 3] += 1
    elif choice == 0:
        state[1] += 1


@cached_njit(nogil=True)
def _mask(state: Any, legal: Any, parameters: Any) -> None:
    """The flags for the stations so far are repeated for each choice of the next one."""
    done = 1
    for first in range(0, len(state), 3):
        empty = state[first] + state[first + 1] + state[first + 2] == 0
        # Choice 0 comes last, since it overwrites the flags that the others read.
        for choice in range(2, -1, -1):
            allowed = state[first + choice] > 0 or (empty and choice == 0)
            for action in range(done):
                legal[choice * done + action] = allowed and legal[action]
        done *= 3


@cached_njit(nogil=True)
def _mask_per_station(state: Any, legal: Any, parameters: Any) -> None:
    for first in range(0, len(state), 3):
        legal[first + 1] = state[first + 1] > 0
        legal[first + 2] = state[first + 2] > 0
        legal[first] = state[first] > 0 or not (legal[first + 1] or legal[first + 2])


@cached_njit(nogil=True)
def _highest_class_first(observation: Any, parameters: Any) -> float:
    action = 0
    for first in range(len(observation) - 3, -1, -3):
        action = 3 * action + _highest_class(observation, first)
    return action


@cached_njit(nogil=True)
def _highest_per_station(observation: Any, choices: Any, parameters: Any) -> None:
    for station in range(len(choices)):
        choices[station] = _highest_class(observation, 3 * station)


@cached_njit(nogil=True)
def _highest_class(observation: Any, first: int) -> int:
    return 2 if observation[first + 2] > 0 else 1 if observation[first + 1] > 0 else 0


@cached_njit(nogil=True)
def _sample_state(state: Any, noise: Any, parameters: Any) -> None:
    """Independent geometric queues."""
    for job_class in range(len(state)):
        state[job_class] = int(-_MEAN_SAMPLED_QUEUE * math.log(1 - noise.random()))
