"""When to fill a store and when to draw on it: a battery that trades, and a reservoir through a dry season."""

import math

from suite_model import Model, compiled, independent

from surefoot import Objective

HOURS = 12
SHOCKS = 7  # levels of the price's random part
POWER = 3
EFFICIENCY = 0.85
WEAR_COST = 0.4  # times the square of an hour's flow
MEAN_PRICE = 30.0
SHOCK_SIZE = 4.0


def battery(capacity: int, daily_swing: float, band: float) -> Model:
    """The state is the charge, the hour, and the level of a price shock that wanders. The action is the flow, plus 3.

    The rule buys all it can when the price is `band` below its mean, and sells when it is that far above.
    """
    return Model(
        apply=_trade,
        rule=_price_band,
        mask=_within_capacity,
        chances=[0.3, 0.4, 0.3],
        parameters=[capacity, daily_swing, band],
        actions=2 * POWER + 1,
        start=[0, 0, SHOCKS // 2],
        highs=[capacity, HOURS - 1, SHOCKS - 1],
        objective=Objective.average(50 * HOURS, warmup=10 * HOURS),
    )


@compiled
def _price(state, parameters):
    cycle = parameters[1] * math.sin(2 * math.pi * state[1] / HOURS)
    return MEAN_PRICE + cycle + SHOCK_SIZE * (state[2] - SHOCKS // 2)


@compiled
def _trade(state, action, event, parameters):
    flow = action - POWER
    paid = _price(state, parameters) * flow * (1.0 if flow > 0 else EFFICIENCY)
    state[0] += flow
    state[1] = (state[1] + 1) % HOURS
    state[2] = min(max(state[2] + event - 1, 0.0), SHOCKS - 1)
    return -paid - WEAR_COST * flow**2


@compiled
def _within_capacity(state, legal, parameters):
    for action in range(len(legal)):
        legal[action] = 0 <= state[0] + action - POWER <= parameters[0]


@compiled
def _price_band(state, parameters):
    price = _price(state, parameters)
    if price < MEAN_PRICE - parameters[2]:
        return POWER + min(POWER, parameters[0] - state[0])
    if price > MEAN_PRICE + parameters[2]:
        return POWER - min(POWER, state[0])
    return POWER


WEEKS = 30
NEED = 6
WET_INFLOW = 5  # more than in a dry week
INFLOW_CHANCES = (0.2, 0.3, 0.3, 0.2)  # of 1 to 4 units in a dry week
TURN_CHANCE = 0.15


def reservoir(capacity: int, hedging: float) -> Model:
    """The state is the weeks left, the water held, and 1 in a wet spell. The action is the release, up to the need.

    A shortfall costs its square. The rule releases the share `hedging` of the water, or the need if that is less.
    """
    return Model(
        apply=_release,
        rule=_linear_hedging,
        chances=independent([1 - TURN_CHANCE, TURN_CHANCE], INFLOW_CHANCES),
        parameters=[capacity, hedging],
        actions=NEED + 1,
        start=[WEEKS, capacity // 2, 0],
        highs=[WEEKS, capacity, 1],
        objective=Objective.total(WEEKS, costs=True),
    )


@compiled
def _release(state, action, event, parameters):
    released = min(action, state[1])
    inflow = 1 + event % len(INFLOW_CHANCES) + WET_INFLOW * state[2]
    state[0] -= 1
    state[1] = min(state[1] - released + inflow, parameters[0])
    if event >= len(INFLOW_CHANCES):
        state[2] = 1 - state[2]
    return -((NEED - released) ** 2)


@compiled
def _linear_hedging(state, parameters):
    return min(math.ceil(parameters[1] * state[1]), NEED)
