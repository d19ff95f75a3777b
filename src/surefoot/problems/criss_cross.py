"""The criss-cross network, as in Dai and Gluzman, "Queueing Network Controls via Deep Reinforcement Learning", 2020.

Server 1 serves classes 1 and 3. A job of class 1 then joins class 2, at server 2, and the others leave. The state is
the number of jobs in each class, and a step is one event of the uniformised chain.
"""

import math
from numbers import Real
from typing import Any

import numpy as np

from surefoot.errors import SurefootError
from surefoot.native.jit import cached_njit
from surefoot.objective import Objective
from surefoot.problems.starts import start_empty
from surefoot.simulators.compiled.simulator import CompiledSimulator

IDLE = 0
SERVE_CLASS_1 = 1
SERVE_CLASS_3 = 2

FIRST_SERVER_RATE = 2.0
MAX_LOAD = 0.95

# The events. The parameters are their distribution function, and then the typical length of a long queue.
_CLASS_1_ARRIVES = 0
_CLASS_3_ARRIVES = 1
_FIRST_SERVER_ENDS = 2
_LONG_QUEUE = 4


class CrissCross(CompiledSimulator):
    """Classes 1 and 3 each arrive at the rate `arrival`, and server 2 works at the rate `service`.

    Server 1 idles (0), serves class 1 (1) or serves class 3 (2). The default baseline gives class 1 priority.
    """

    event_probabilities: np.ndarray

    def __init__(self, arrival: float = 0.6, service: float = 1) -> None:
        for name, rate in (("arrival", arrival), ("service", service)):
            if not isinstance(rate, Real) or not 0.1 <= rate <= 10:
                raise SurefootError(f"{name} must be a rate from 0.1 to 10; got {rate!r}.")
        # Each server's rate of work, and its load.
        servers = [(FIRST_SERVER_RATE, 2 * arrival / FIRST_SERVER_RATE), (service, arrival / service)]
        highest_load = max(load for _, load in servers)
        if highest_load > MAX_LOAD:
            raise SurefootError(
                f"A server's load is {highest_load:.3g}, so its queue would settle too slowly or never. "
                f"arrival must be at most {MAX_LOAD}, and at most {MAX_LOAD} times service."
            )
        self.arguments = {"arrival": arrival, "service": service}
        rates = np.array([arrival, arrival, FIRST_SERVER_RATE, service], np.float64)
        self.event_probabilities = rates / rates.sum()
        # An M/M/1 queue forgets its start at the rate μ(1 − √ρ)².
        relaxation_steps = rates.sum() / min(rate * (1 - math.sqrt(load)) ** 2 for rate, load in servers)
        warmup = 100 * math.ceil(3 * relaxation_steps / 100)
        super().__init__(
            step=_step,
            start=start_empty,
            sample_state=_sample_state,
            mask=mask_empty_classes,
            heuristic=class_1_first,
            state_size=3,
            actions=3,
            parameters=[*np.cumsum(self.event_probabilities)[:-1], 1, 1 / (1 - highest_load)],
            objective=Objective.average(4 * warmup, warmup=warmup, costs=True),
            name=f"CrissCross(arrival={arrival}, service={service})",
        )


@cached_njit(nogil=True)
def apply_event(state: Any, action: int, event: int, parameters: Any) -> float:
    """Play one event in place, and give its reward."""
    if event == _CLASS_1_ARRIVES:
        state[0] += 1
    elif event == _CLASS_3_ARRIVES:
        state[2] += 1
    elif event == _FIRST_SERVER_ENDS:
        if action == SERVE_CLASS_1 and state[0] > 0:
            state[0] -= 1
            state[1] += 1
        elif action == SERVE_CLASS_3 and state[2] > 0:
            state[2] -= 1
    elif state[1] > 0:
        state[1] -= 1
    return -(state[0] + state[1] + state[2])


@cached_njit(nogil=True)
def mask_empty_classes(state: Any, legal: Any, parameters: Any) -> None:
    legal[SERVE_CLASS_1] = state[0] > 0
    legal[SERVE_CLASS_3] = state[2] > 0


@cached_njit(nogil=True)
def class_1_first(observation: Any, parameters: Any) -> float:
    if observation[0] > 0:
        return SERVE_CLASS_1
    return SERVE_CLASS_3 if observation[2] > 0 else IDLE


@cached_njit(nogil=True)
def _step(state: Any, action: int, noise: Any, parameters: Any) -> tuple[float, bool]:
    draw = noise.random()
    event = int(draw >= parameters[0]) + int(draw >= parameters[1]) + int(draw >= parameters[2])
    return apply_event(state, action, event, parameters), False


@cached_njit(nogil=True)
def _sample_state(state: Any, noise: Any, parameters: Any) -> None:
    """Independent geometric queues, each about as long as the busier server's."""
    for job_class in range(3):
        state[job_class] = int(-parameters[_LONG_QUEUE] * math.log(1 - noise.random()))
