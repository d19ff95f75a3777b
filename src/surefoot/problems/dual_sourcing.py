"""Dual sourcing: the instances of Böttcher, Asikis and Fragkos, INFORMS Journal on Computing, repository 2022.0136.

The state is the stock after this period's arrival, less any backlog, then the regular orders in transit, oldest first.
The action is a regular order, which is free but slow, and an expedited one, which comes before demand.
"""

from numbers import Integral, Real
from typing import Any

from surefoot.errors import SurefootError
from surefoot.native.jit import cached_njit
from surefoot.objective import Objective
from surefoot.problems.starts import start_empty
from surefoot.simulators.compiled.simulator import CompiledSimulator

OBJECTIVE = Objective.average(500, warmup=100, costs=True)

MAX_DEMAND = 4
MAX_REGULAR = 5
MAX_EXPEDITED = 8
HOLDING_COST = 5
BACKLOG_COST = 495

_PREMIUM = 0


class DualSourcing(CompiledSimulator):
    """The action is 9 × the regular order + the expedited order. An expedited unit costs `premium`.

    The default baseline orders 1 regular unit a period, and expedites up to a stock of 4.
    """

    lead_time: int
    premium: float

    def __init__(self, lead_time: int = 2, premium: float = 10) -> None:
        if not isinstance(lead_time, Integral) or not 1 <= lead_time <= 20:
            raise SurefootError(f"lead_time must be a whole number of periods from 1 to 20; got {lead_time!r}.")
        if not isinstance(premium, Real) or not 0 <= premium <= 10**6:
            raise SurefootError(f"premium must be a number from 0 to 1,000,000; got {premium!r}.")
        self.arguments = {"lead_time": lead_time, "premium": premium}
        self.lead_time = int(lead_time)
        self.premium = float(premium)
        super().__init__(
            step=_step,
            start=start_empty,
            sample_state=_sample_state,
            heuristic=base_surge,
            state_size=self.lead_time,
            actions=(MAX_REGULAR + 1) * (MAX_EXPEDITED + 1),
            parameters=[premium],
            objective=OBJECTIVE,
            name=f"DualSourcing(lead_time={lead_time}, premium={premium})",
        )


@cached_njit(nogil=True)
def apply_demand(state: Any, action: int, demand: int, parameters: Any) -> float:
    """Play one period in place, and give its reward."""
    regular = action // (MAX_EXPEDITED + 1)
    expedited = action % (MAX_EXPEDITED + 1)
    left = state[0] + expedited - demand
    for place in range(len(state) - 1):
        state[place] = state[place + 1]
    state[-1] = regular
    state[0] += left
    return -(parameters[_PREMIUM] * expedited + max(HOLDING_COST * left, -BACKLOG_COST * left))


@cached_njit(nogil=True)
def base_surge(observation: Any, parameters: Any) -> float:
    """A constant regular order, and whatever else it takes to meet the highest demand."""
    regular = 1
    expedited = min(max(MAX_DEMAND - observation[0], 0.0), MAX_EXPEDITED)
    return regular * (MAX_EXPEDITED + 1) + expedited


@cached_njit(nogil=True)
def _step(state: Any, action: int, noise: Any, parameters: Any) -> tuple[float, bool]:
    demand = int(noise.random() * (MAX_DEMAND + 1))
    return apply_demand(state, action, demand, parameters), False


@cached_njit(nogil=True)
def _sample_state(state: Any, noise: Any, parameters: Any) -> None:
    """A stock from one period's backlog to three periods' cover, and any orders in transit."""
    state[0] = int(noise.random() * (4 * MAX_DEMAND + 1)) - MAX_DEMAND
    for place in range(1, len(state)):
        state[place] = int(noise.random() * (MAX_REGULAR + 1))
