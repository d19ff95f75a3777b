"""Stock that perishes, and two items that share a delivery."""

import numpy as np
from scipy import stats
from suite_model import Model, compiled, independent

from surefoot import Objective

OBJECTIVE = Objective.average(500, warmup=100, costs=True)

MAX_ORDER = 10
ORDER_COST = 3
SHORTAGE_COST = 5
WASTE_COST = 7


def perishable(life: int, issued: str, level: int) -> Model:
    """De Moor, Gijsbrechts and Boute's problem, as set out in Farrington's viso_jax. The rule orders up to `level`.

    The state is the stock of each age, oldest first. Demand is gamma with mean 4 and deviation 2, rounded.
    """
    below = stats.gamma.cdf(np.arange(30) + 0.5, 4)
    return Model(
        apply=_age,
        rule=_order_up_to,
        chances=np.diff(below, prepend=0, append=1),
        parameters=[issued == "oldest", level],
        actions=MAX_ORDER + 1,
        start=[0] * life,
        highs=[MAX_ORDER] * life,
        objective=OBJECTIVE,
    )


@compiled
def _age(state, order, demand, parameters):
    unmet = float(demand)
    for turn in range(len(state)):
        place = turn if parameters[0] else len(state) - 1 - turn
        sold = min(state[place], unmet)
        state[place] -= sold
        unmet -= sold
    cost = ORDER_COST * order + SHORTAGE_COST * unmet + WASTE_COST * state[0]
    for place in range(len(state) - 1):
        state[place] = state[place + 1]
        cost += state[place]
    state[-1] = order
    return -cost


@compiled
def _order_up_to(state, parameters):
    return max(parameters[1] - state.sum(), 0.0)


SHELF = 16
BATCH = 2
ORDER_SIZES = 7
DEMANDS = 7
ITEM_SETUP_COST = 2
LOST_SALE_COST = 15


def joint_replenishment(delivery_cost: float, reorder_point: int, level: int) -> Model:
    """Two items are ordered in batches, and arrive at once. The rule is an (s, S) rule for each item on its own.

    The state is the two stocks. A unit costs 1 to hold overnight, and what does not fit on the shelf is lost.
    """
    demands = [stats.binom.pmf(np.arange(DEMANDS), DEMANDS - 1, chance) for chance in (0.4, 0.25)]
    return Model(
        apply=_replenish,
        rule=_each_on_its_own,
        chances=independent(*demands),
        parameters=[delivery_cost, reorder_point, level],
        actions=ORDER_SIZES**2,
        start=[0, 0],
        highs=[SHELF, SHELF],
        objective=OBJECTIVE,
    )


@compiled
def _replenish(state, action, event, parameters):
    cost = parameters[0] if action else 0.0
    for item, batches, demand in (
        (0, action // ORDER_SIZES, event // DEMANDS),
        (1, action % ORDER_SIZES, event % DEMANDS),
    ):
        stock = min(state[item] + BATCH * batches, SHELF)
        state[item] = max(stock - demand, 0.0)
        cost += ITEM_SETUP_COST * (batches > 0) + state[item] + LOST_SALE_COST * max(demand - stock, 0.0)
    return -cost


@compiled
def _each_on_its_own(state, parameters):
    action = 0.0
    for stock in state:
        batches = (parameters[2] - stock) // BATCH if stock <= parameters[1] else 0.0
        action = ORDER_SIZES * action + batches
    return action
