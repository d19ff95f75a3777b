"""Pricing the seats of a flight, as a compiled step function.

Each day has one fare. Shoppers arrive at random, and those who come later will pay more. Unsold seats earn nothing.

    python examples/pricing.py
    surefoot improve examples/pricing.py:flight
"""

import numba
import numpy as np

import surefoot

SEATS, DAYS, SHOPPERS_A_DAY = 40, 30, 6.0
FARES = np.arange(60.0, 401.0, 20.0)


@numba.njit
def chance_of_buying(fare, days_left):
    usual_budget = 260.0 - 5.0 * days_left
    return 1 / (1 + np.exp((fare - usual_budget) / 30.0))


def start(state, noise):
    state[0], state[1] = SEATS, DAYS


def step(state, action, noise):
    seats, days_left = state[0], state[1]
    # The same shoppers come whatever the fare, so two policies are compared on the same luck.
    buyers = 0
    for _ in range(noise.poisson(SHOPPERS_A_DAY)):
        buyers += noise.random() < chance_of_buying(FARES[action], days_left)
    sold = min(buyers, seats)
    state[0], state[1] = seats - sold, days_left - 1
    return FARES[action] * sold, state[0] == 0 or state[1] == 0


def even_pace(observation):
    """Today's rule: the highest fare that is expected to sell an equal share of the remaining seats today."""
    seats, days_left = observation[0], observation[1]
    action = len(FARES) - 1
    while action > 0 and SHOPPERS_A_DAY * chance_of_buying(FARES[action], days_left) * days_left < seats:
        action -= 1
    return action


flight = surefoot.CompiledSimulator(
    start=start,
    step=step,
    heuristic=even_pace,
    state_size=2,
    actions=len(FARES),
    objective=surefoot.Objective.total(DAYS),
    name="flight",
)


def main(max_steps=20_000_000):
    result = surefoot.improve(flight, max_steps=max_steps)
    print(result)
    return result


if __name__ == "__main__":
    main()
