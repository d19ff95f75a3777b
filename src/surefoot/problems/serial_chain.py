"""A serial supply chain, as in Alvo, Russo and Kanoria's test of HDPO, arXiv 2306.11246.

Four stages each order a real amount from the next, and get no more than it has on hand. The top one's supplier has no
limit. Demand then comes at the store, and is backlogged. The state has, for each stage from the store upwards, its
stock on hand and then its orders in transit, oldest first.
"""

from numbers import Integral, Real
from typing import Any

import numpy as np
from gymnasium import spaces

from surefoot.errors import SurefootError
from surefoot.native.jit import cached_njit
from surefoot.objective import Objective
from surefoot.simulators.compiled.simulator import CompiledSimulator

OBJECTIVE = Objective.average(500, warmup=100, costs=True)
STAGES = 4
HOLDING_COSTS = (1.0, 0.5, 0.2, 0.1)
UPPER_LEAD_TIMES = (3, 4, 2)
MEAN_DEMAND = 5.0
DEMAND_DEVIATION = 2.0

# The parameters: the penalty, then for each stage its lead time, then for each its level.
_PENALTY = 0
_LEAD_TIMES = 1
_LEVELS = 1 + STAGES


class SerialChain(CompiledSimulator):
    """`lead_time` is the store's. The default baseline orders each echelon up to its level, the store's first.

    Without `levels`, they cover the mean demand, with little safety stock.
    """

    def __init__(self, penalty: float = 9, lead_time: int = 4, levels: list[float] | None = None) -> None:
        if not isinstance(lead_time, Integral) or not 1 <= lead_time <= 100:
            raise SurefootError(f"lead_time must be a whole number of periods from 1 to 100; got {lead_time!r}.")
        if not isinstance(penalty, Real) or not 0 < penalty <= 10**6:
            raise SurefootError(f"penalty must be a number above 0 and at most 1,000,000; got {penalty!r}.")
        lead_times = np.array([lead_time, *UPPER_LEAD_TIMES])
        if levels is None:
            levels = (MEAN_DEMAND * (1 + np.cumsum(lead_times)) + np.arange(2, 2 + STAGES)).tolist()
        if np.shape(levels) != (STAGES,) or not all(isinstance(x, Real) and np.isfinite(float(x)) for x in levels):
            raise SurefootError(f"levels must be {STAGES} finite numbers, the store's first; got {levels!r}.")
        self.arguments = {"penalty": penalty, "lead_time": lead_time, "levels": list(map(float, levels))}
        super().__init__(
            step=_step,
            start=_start,
            heuristic=_echelon_stock,
            state_size=int(lead_times.sum()),
            action_space=spaces.Box(0, np.inf, (STAGES,), np.float64),
            parameters=[penalty, *lead_times, *levels],
            objective=OBJECTIVE,
            name=f"SerialChain(penalty={penalty}, lead_time={lead_time})",
        )


@cached_njit(nogil=True)
def _start(state: Any, noise: Any, parameters: Any) -> None:
    for place in range(len(state)):
        state[place] = MEAN_DEMAND


@cached_njit(nogil=True)
def _step(state: Any, orders: Any, noise: Any, parameters: Any) -> tuple[float, bool]:
    state[0] -= max(0.0, noise.normal(MEAN_DEMAND, DEMAND_DEVIATION))
    cost = max(0.0, -state[0]) * parameters[_PENALTY]
    first = 0
    for stage in range(STAGES):
        supplier = first + int(parameters[_LEAD_TIMES + stage])
        shipped = orders[stage]
        if stage < STAGES - 1:
            shipped = min(shipped, state[supplier])
            state[supplier] -= shipped
        left = state[first]
        cost += HOLDING_COSTS[stage] * max(0.0, left)
        for place in range(first, supplier - 1):
            state[place] = state[place + 1]
        state[supplier - 1] = shipped
        state[first] += left
        first = supplier
    return -cost, False


@cached_njit(nogil=True)
def _echelon_stock(observation: Any, orders: Any, parameters: Any) -> None:
    position = 0.0
    first = 0
    for stage in range(STAGES):
        supplier = first + int(parameters[_LEAD_TIMES + stage])
        for place in range(first, supplier):
            position += observation[place]
        orders[stage] = max(0.0, parameters[_LEVELS + stage] - position)
        if stage < STAGES - 1:
            orders[stage] = min(orders[stage], observation[supplier])
        first = supplier
