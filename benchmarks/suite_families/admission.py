"""Which requests to accept: calls on a shared link, and bookings on a small network of flights."""

from suite_model import Model, compiled, normalised

from surefoot import Objective

CHANNELS = 12
WIDTHS = (1, 2, 3)  # the channels that a call of each class takes
FEES = (1.0, 5.0, 12.0)
CALL_RATES = (3.0, 1.5, 1.0)
ENDING_RATE = 1.0


def loss_system(load: float, reserve: int) -> Model:
    """A stochastic knapsack in continuous time. The state is the calls of each class that are under way.

    The action has a bit for each class that is admitted if it fits. The rule keeps `reserve` channels from class 0.
    """
    # Each channel has a clock, which ends a call only if the channel is the first that the call holds.
    rates = [*(load * rate for rate in CALL_RATES), *[ENDING_RATE] * CHANNELS]
    return Model(
        apply=_connect,
        rule=_trunk_reservation,
        chances=normalised(rates),
        parameters=[reserve],
        actions=2 ** len(WIDTHS),
        start=[0] * len(WIDTHS),
        highs=[CHANNELS // width for width in WIDTHS],
        objective=Objective.average(800, warmup=200),
    )


@compiled
def _free_channels(state):
    return CHANNELS - WIDTHS[0] * state[0] - WIDTHS[1] * state[1] - WIDTHS[2] * state[2]


@compiled
def _connect(state, action, event, parameters):
    if event < len(WIDTHS):
        if action >> event & 1 and WIDTHS[event] <= _free_channels(state):
            state[event] += 1
            return FEES[event]
        return 0.0
    call = event - len(WIDTHS)
    for call_class in range(len(WIDTHS)):
        if call < state[call_class]:
            state[call_class] -= 1
            break
        call -= int(state[call_class])
    return 0.0


@compiled
def _trunk_reservation(state, parameters):
    return 0b111 if _free_channels(state) > parameters[0] else 0b110


# A product is the first leg, the second, or both, at a low fare and then at a high one.
FARES = (100.0, 120.0, 180.0, 250.0, 280.0, 450.0)
REQUEST_CHANCES = (0.20, 0.15, 0.20, 0.07, 0.06, 0.07)
NO_REQUEST = len(FARES)


def booking(periods: int, seats: int, protected: float) -> Model:
    """The state is the periods left, the seats left on two legs, and the product now requested. Action 1 accepts.

    The rule refuses a low fare unless each of its legs has more than `protected` seats for each period left.
    """
    return Model(
        apply=_book,
        rule=_protection_levels,
        chances=[*REQUEST_CHANCES, 1 - sum(REQUEST_CHANCES)],
        parameters=[protected],
        actions=2,
        start=[periods, seats, seats, NO_REQUEST],
        highs=[periods, seats, seats, NO_REQUEST],
        objective=Objective.total(periods),
    )


@compiled
def _seats_for(state):
    """The seats left on the fullest leg of the request."""
    route = int(state[3]) % 3
    return min(state[1], state[2]) if route == 2 else state[1 + route]


@compiled
def _book(state, action, event, parameters):
    product = int(state[3])
    fare = 0.0
    if action == 1 and product != NO_REQUEST and _seats_for(state) > 0:
        fare = FARES[product]
        state[1] -= product % 3 != 1
        state[2] -= product % 3 != 0
    state[0] -= 1
    state[3] = event
    return fare


@compiled
def _protection_levels(state, parameters):
    high_fare = state[3] >= 3
    return 1 if high_fare or _seats_for(state) > parameters[0] * state[0] else 0
