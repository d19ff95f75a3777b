"""Parts that wear out, and machines that wait for a mechanic."""

import numpy as np
from suite_model import Model, compiled, independent, normalised

from surefoot import Objective

PARTS = 3
FAILED = 9  # the level of wear
WEAR_CHANCES = ((0.5, 0.4, 0.1), (0.6, 0.3, 0.1), (0.3, 0.5, 0.2))  # of 0, 1 or 2 more levels, for each part
PART_COST = 5
FAILURE_COST = 40


def replacement(visit_cost: float, limit: int) -> Model:
    """The state is each part's wear, and the action has a bit for each part to replace.

    A visit costs the same however many parts it replaces. The rule replaces each part when it reaches `limit`.
    """
    return Model(
        apply=_replace_and_wear,
        rule=_control_limit,
        chances=independent(*WEAR_CHANCES),
        parameters=[visit_cost, limit],
        actions=2**PARTS,
        start=[0] * PARTS,
        highs=[FAILED] * PARTS,
        objective=Objective.average(800, warmup=200, costs=True),
    )


@compiled
def _replace_and_wear(state, action, event, parameters):
    cost = parameters[0] if action else 0.0
    for part in range(PARTS - 1, -1, -1):
        if action >> part & 1:
            state[part] = 0
            cost += PART_COST
        state[part] = min(state[part] + event % 3, FAILED)
        event //= 3
        cost += FAILURE_COST * (state[part] == FAILED)
    return -cost


@compiled
def _control_limit(state, parameters):
    action = 0
    for part in range(PARTS):
        if state[part] >= parameters[1]:
            action += 1 << part
    return action


MACHINES = 4
BROKEN = 4
LOSSES = (0.0, 0.1, 0.3, 0.6, 2.0)  # of a machine's output, by its wear
OUTPUTS = (4.0, 1.0, 3.0, 2.0)
WEAR_RATES = (0.10, 0.16, 0.08, 0.12)
REPAIR_RATE = 0.5


def repair_crew(travel_rate: float, limit: int) -> Model:
    """One mechanic tends four machines on a ring, in continuous time. The state is their wear, then a place.

    The action is the machine to walk towards, or to restore on the spot. The rule finishes the job at hand, and then
    makes for the machine that loses most, among those whose wear has reached `limit`.
    """
    return Model(
        apply=_tend,
        rule=_greatest_loss,
        chances=normalised([*WEAR_RATES, REPAIR_RATE, travel_rate]),
        parameters=[limit],
        actions=MACHINES,
        start=np.zeros(MACHINES + 1, int),
        highs=[BROKEN] * MACHINES + [MACHINES - 1],
        objective=Objective.average(1_600, warmup=400, costs=True),
    )


@compiled
def _tend(state, action, event, parameters):
    place = int(state[MACHINES])
    if event < MACHINES:
        state[event] = min(state[event] + 1, BROKEN)
    elif event == MACHINES:
        if action == place:
            state[place] = 0
    elif action != place:
        forward = (action - place) % MACHINES <= MACHINES // 2
        state[MACHINES] = (place + (1 if forward else -1)) % MACHINES
    cost = 0.0
    for machine in range(MACHINES):
        cost += OUTPUTS[machine] * LOSSES[int(state[machine])]
    return -cost


@compiled
def _greatest_loss(state, parameters):
    chosen = int(state[MACHINES])
    if state[chosen] > 0:
        return chosen
    greatest = 0.0
    for machine in range(MACHINES):
        loss = OUTPUTS[machine] * LOSSES[int(state[machine])]
        if state[machine] >= parameters[0] and loss > greatest:
            chosen = machine
            greatest = loss
    return chosen
