"""What to charge: for a season's stock, and for a place in a queue."""

import numpy as np
from suite_model import Model, compiled, normalised

from surefoot import Objective

PRICES = 12
PRICE_STEP = 10.0
SHOPPER_CHANCE = 0.8
# The share of shoppers who would pay one step more.
RETAINED = 0.75


def markdown(periods: int, stock: int, rule: str) -> Model:
    """The state is the periods and the units left. At most one shopper comes a period, and leftovers are worthless.

    The rule is the highest price at which the stock is expected to sell out: "fixed" at the start, or "paced" anew
    each period. It never goes below the price that would be best with unlimited stock.
    """
    # The event is how many of the prices the shopper would pay.
    at_least = SHOPPER_CHANCE * RETAINED ** np.arange(PRICES)
    return Model(
        apply=_offer,
        rule=_sell_out,
        chances=-np.diff(at_least, prepend=1, append=0),
        parameters=[rule == "paced", stock / periods],
        actions=PRICES,
        start=[periods, stock],
        highs=[periods, stock],
        objective=Objective.total(periods),
    )


@compiled
def _offer(state, action, event, parameters):
    state[0] -= 1
    if action >= event or state[1] == 0:
        return 0.0
    state[1] -= 1
    return PRICE_STEP * (action + 1)


@compiled
def _sell_out(state, parameters):
    pace = state[1] / max(state[0], 1.0) if parameters[0] else parameters[1]
    action = round(1 / (1 - RETAINED)) - 1
    while action < PRICES - 1 and SHOPPER_CHANCE * RETAINED ** (action + 1) >= pace:
        action += 1
    return action


TOLLS = 10
ROOM = 25
WAITING_COST = 0.3
SWITCH_RATE = 0.05
QUIET_SHARE = 0.3  # of the customers who come at busy times


def queue_pricing(busy_rate: float, toll: int, limit: int) -> Model:
    """One server of rate 1, whose market turns between quiet and busy. The state is the queue, and 1 if it is busy.

    A customer joins if the toll, from 1 to 10, is no more than a uniform valuation. The last action admits nobody. The
    rule charges `toll` until the queue reaches `limit`, and then closes.
    """
    always = np.full(TOLLS, busy_rate * QUIET_SHARE / TOLLS)
    when_busy = np.full(TOLLS, busy_rate * (1 - QUIET_SHARE) / TOLLS)
    rates = [*always, *when_busy, 1, SWITCH_RATE]
    return Model(
        apply=_charge,
        rule=_flat_toll,
        chances=normalised(rates),
        parameters=[toll, limit, WAITING_COST / sum(rates)],
        actions=TOLLS + 1,
        start=[0, 0],
        highs=[ROOM, 1],
        objective=Objective.average(1_600, warmup=400),
    )


@compiled
def _charge(state, action, event, parameters):
    reward = -parameters[2] * state[0]
    if event < 2 * TOLLS:
        comes = event < TOLLS or state[1] == 1
        if comes and action <= event % TOLLS and state[0] < ROOM:
            state[0] += 1
            reward += action + 1
    elif event == 2 * TOLLS:
        state[0] = max(state[0] - 1, 0.0)
    else:
        state[1] = 1 - state[1]
    return reward


@compiled
def _flat_toll(state, parameters):
    return parameters[0] - 1 if state[0] < parameters[1] else TOLLS
