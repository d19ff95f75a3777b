"""The families whose compiled simulators are in `surefoot.problems`."""

import numpy as np
from suite_model import Model, compiled

from surefoot.problems import CrissCross, DualSourcing, LostSales
from surefoot.problems import criss_cross as network
from surefoot.problems import dual_sourcing as sourcing


def lost_sales(demand: str, penalty: float, lead_time: int) -> Model:
    """The rule is the best base-stock rule."""
    problem = LostSales(penalty, lead_time, demand)
    # No optimal order exceeds this fractile of one period's demand.
    fractile = np.searchsorted(np.cumsum(problem.demand_probabilities), penalty / (penalty + 1))
    return Model(
        apply=_sell,
        rule=_base_stock,
        chances=problem.demand_probabilities,
        parameters=[penalty, problem.base_stock_level],
        actions=problem.max_order + 1,
        start=[0] * lead_time,
        highs=[2 * problem.max_order] + [problem.max_order] * (lead_time - 1),
        objective=problem.objective,
        optimal_below=fractile + 1,
        bundled=problem,
    )


@compiled
def _sell(state, order, demand, parameters):
    left = max(state[0] - demand, 0.0)
    lost = max(demand - state[0], 0.0)
    for place in range(len(state) - 1):
        state[place] = state[place + 1]
    state[-1] = order
    state[0] += left
    return -(left + parameters[0] * lost)


@compiled
def _base_stock(state, parameters):
    return max(parameters[1] - state.sum(), 0.0)


def dual_sourcing(lead_time: int, premium: float) -> Model:
    problem = DualSourcing(lead_time, premium)
    demands = sourcing.MAX_DEMAND + 1
    return Model(
        apply=sourcing.apply_demand,
        rule=sourcing.base_surge,
        chances=np.full(demands, 1 / demands),
        parameters=problem.parameters,
        actions=problem.interface.actions.count,
        start=[0] * lead_time,
        lows=[-15] + [0] * (lead_time - 1),
        highs=[45] + [sourcing.MAX_REGULAR] * (lead_time - 1),
        objective=problem.objective,
        bundled=problem,
    )


def criss_cross(arrival: float, service: float) -> Model:
    """The region is large enough for loads up to 0.6."""
    problem = CrissCross(arrival, service)
    return Model(
        apply=network.apply_event,
        rule=network.class_1_first,
        mask=network.mask_empty_classes,
        chances=problem.event_probabilities,
        parameters=problem.parameters,
        actions=3,
        start=[0, 0, 0],
        highs=[34, 30, 30],
        objective=problem.objective,
        bundled=problem,
    )
