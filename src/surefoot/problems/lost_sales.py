"""Lost-sales inventory control: the test bed of Zipkin, Operations Research 56(5), 2008.

The state is the stock on hand after this period's arrival, then the orders in transit, oldest first. The action is the
order. Then comes demand: each unit left over costs 1, and each unit of demand that is lost costs the penalty.
"""

import math
from numbers import Integral, Real
from typing import Any

import numba
import numpy as np
from gymnasium import spaces

from surefoot.errors import SurefootError
from surefoot.limits import MAX_ACTION_DIMENSIONS
from surefoot.native.jit import cached_njit
from surefoot.objective import Objective
from surefoot.problems.starts import start_empty
from surefoot.simulators.compiled.simulator import CompiledSimulator

OBJECTIVE = Objective.average(500, warmup=100, costs=True)

# The parameters: three numbers, the least demand for each equal slice of a uniform draw, and the distribution function
# of demand. The slices nearly always give the demand at once, which spares a search that the processor cannot predict.
_SLICES = 256
_PENALTY = 0
_LEVEL = 1
_POSITION_BOUND = 2
_GUIDE = 3
_DEMAND = 3 + _SLICES


class LostSales(CompiledSimulator):
    """`demand` is "poisson" or "geometric" (from 0). The default baseline is the best base-stock rule.

    Orders run from 0 to `max_order`, by default well above any level that a good rule orders up to.
    """

    arguments: dict[str, Any]
    penalty: float
    lead_time: int
    max_order: int
    demand_probabilities: np.ndarray

    def __init__(
        self,
        penalty: float = 4,
        lead_time: int = 2,
        demand: str = "poisson",
        mean: float = 5,
        max_order: int | None = None,
    ) -> None:
        if not isinstance(lead_time, Integral) or not 1 <= lead_time <= 100:
            raise SurefootError(f"lead_time must be a whole number of periods from 1 to 100; got {lead_time!r}.")
        for name, value, most in (("penalty", penalty, 10**6), ("mean", mean, 500)):
            if not isinstance(value, Real) or not 0 < value <= most:
                raise SurefootError(f"{name} must be a number above 0 and at most {most:,}; got {value!r}.")
        self.arguments = {"penalty": penalty, "lead_time": lead_time, "demand": demand, "mean": mean}
        self.penalty = float(penalty)
        self.lead_time = int(lead_time)
        self.demand_probabilities = _demand_probabilities(demand, mean)
        # No optimal rule lets stock and orders pass this fractile of the demand over the lead time and one period.
        over_lead_time = np.ones(1)
        for _ in range(lead_time + 1):
            over_lead_time = np.convolve(over_lead_time, self.demand_probabilities)
        bound = int(np.searchsorted(np.cumsum(over_lead_time), penalty / (penalty + 1)))
        self.max_order = self.arguments["max_order"] = bound + math.ceil(2 * mean) if max_order is None else max_order
        totals = np.append(np.cumsum(self.demand_probabilities)[:-1], 1)
        guide = np.searchsorted(totals, np.arange(_SLICES) / _SLICES, side="right")
        parameters = np.concatenate([[penalty, 0, bound], guide, totals])
        parameters[_LEVEL] = self.base_stock_level = _best_level(parameters, self.lead_time)
        if not isinstance(self.max_order, Integral) or self.max_order < self.base_stock_level:
            raise SurefootError(f"max_order must be at least the base-stock level, {self.base_stock_level}.")
        super().__init__(
            step=_step,
            start=start_empty,
            sample_state=_sample_state,
            heuristic=_base_stock,
            state_size=self.lead_time,
            actions=self.max_order + 1,
            parameters=parameters,
            objective=OBJECTIVE,
            name=f"LostSales(penalty={penalty}, lead_time={lead_time}, demand={demand!r}, mean={mean})",
        )


class ManyItems(CompiledSimulator):
    """Independent `LostSales` items, given as one action with an order for each, and one summed cost.

    The state is that of each item in turn. The other arguments are those of `LostSales`.
    """

    max_order: int

    def __init__(self, items: int = 10, **arguments: Any) -> None:
        if not isinstance(items, Integral) or not 1 <= items <= MAX_ACTION_DIMENSIONS:
            raise SurefootError(f"items must be a whole number from 1 to {MAX_ACTION_DIMENSIONS:,}; got {items!r}.")
        item = LostSales(**arguments)
        self.arguments: dict[str, Any] = {"items": items, **item.arguments}
        self.max_order = item.max_order
        super().__init__(
            step=_step_items,
            start=start_empty,
            heuristic=_base_stocks,
            state_size=items * item.lead_time,
            action_space=spaces.Box(0, item.max_order, (items,), np.int64),
            parameters=item.parameters,
            objective=OBJECTIVE,
            name=item.name.replace("LostSales(", f"ManyItems(items={items}, "),
        )


def _demand_probabilities(demand: str, mean: float) -> np.ndarray:
    """The chance of each demand from 0, cut where the rest is below what a float can add to 1."""
    units = np.arange(int(40 * (mean + 1)))
    if demand == "poisson":
        chances = np.exp(units * math.log(mean) - mean - np.array([math.lgamma(unit + 1) for unit in units]))
    elif demand == "geometric":
        chances = (mean / (mean + 1)) ** units / (mean + 1)
    else:
        raise SurefootError(f"demand must be 'poisson' or 'geometric'; got {demand!r}.")
    chances = chances[: np.flatnonzero(chances > 1e-17)[-1] + 1]
    return np.asarray(chances / chances.sum())


@cached_njit(nogil=True)
def _step(state: Any, order: int, noise: Any, parameters: Any) -> tuple[float, bool]:
    return -_period(state, order, noise.random(), parameters), False


@cached_njit(nogil=True)
def _step_items(state: Any, orders: Any, noise: Any, parameters: Any) -> tuple[float, bool]:
    size = len(state) // len(orders)
    cost = 0.0
    for item in range(len(orders)):
        cost += _period(state[item * size : (item + 1) * size], orders[item], noise.random(), parameters)
    return -cost, False


@numba.njit(inline="always")
def _period(state: Any, order: float, draw: float, parameters: Any) -> float:
    demand = int(parameters[_GUIDE + int(draw * _SLICES)])
    while parameters[_DEMAND + demand] <= draw:
        demand += 1
    left = (state[0] - demand + abs(state[0] - demand)) / 2
    lost = left - (state[0] - demand)
    for place in range(len(state) - 1):
        state[place] = state[place + 1]
    state[-1] = order
    state[0] += left
    return left + parameters[_PENALTY] * lost


@cached_njit(nogil=True)
def _sample_state(state: Any, noise: Any, parameters: Any) -> None:
    """Each unit of a position up to half again its bound, in any place of the pipeline."""
    for _ in range(int(noise.random() * (1.5 * parameters[_POSITION_BOUND] + 1))):
        state[int(noise.random() * len(state))] += 1


@cached_njit(nogil=True)
def _base_stock(observation: Any, parameters: Any) -> float:
    order = parameters[_LEVEL]
    for units in observation:
        order -= units
    return order if order > 0 else 0.0


@cached_njit(nogil=True)
def _base_stocks(observation: Any, orders: Any, parameters: Any) -> None:
    size = len(observation) // len(orders)
    for item in range(len(orders)):
        orders[item] = _base_stock(observation[item * size : (item + 1) * size], parameters)


def _best_level(parameters: np.ndarray, lead_time: int) -> int:
    """The base-stock level with the least cost, on one long run of demand. The cost is convex in the level."""

    draws = np.random.default_rng(0).random(500_000)

    def cost(level: int) -> float:
        return _base_stock_cost(level, np.zeros(lead_time), draws, parameters)

    low = 0
    high = int(parameters[_POSITION_BOUND])
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if cost(middle) <= cost(middle + 1) else (middle + 1, high)
    return low


@cached_njit(nogil=True)
def _base_stock_cost(level: int, state: Any, draws: Any, parameters: Any) -> float:
    total = 0.0
    for draw in draws:
        order = float(level)
        for units in state:
            order -= units
        total += _period(state, order, draw, parameters)
    return total
