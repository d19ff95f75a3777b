"""Random finite problems with noisy rewards, in which one state says nothing about another."""

import numpy as np
from suite_model import Model, compiled, independent

from surefoot import Objective

SUCCESSOR_CHANCES = (0.4, 0.3, 0.2, 0.1)
SUCCESSORS = len(SUCCESSOR_CHANCES)

# The parameters: three numbers, the rule's action in each state, and for each pair its mean reward and its successors.
_STATES = 0
_ACTIONS = 1
_NOISE = 2
_RULE = 3


def random_mdp(states: int, actions: int, noise: float) -> Model:
    """A step pays a value of its state plus one of its action, each uniform on 0 to 1, plus or minus `noise`.

    The rule is myopic: it takes the action with the best mean reward, wherever that leads.
    """
    # Unlike a Generator's, this stream is frozen, so the stored optima hold under every version of NumPy.
    random = np.random.RandomState(states)
    rewards = random.random_sample((states, 1)) + random.random_sample((states, actions))
    successors = random.randint(states, size=(states, actions, SUCCESSORS), dtype=np.int64)
    return Model(
        apply=_move,
        rule=_myopic,
        chances=independent([0.5, 0.5], SUCCESSOR_CHANCES),
        parameters=[states, actions, noise, *rewards.argmax(axis=1), *np.dstack([rewards, successors]).ravel()],
        actions=actions,
        start=[0],
        highs=[states - 1],
        objective=Objective.average(200, warmup=20),
        categorical=True,
    )


@compiled
def _move(state, action, event, parameters):
    pair = int(state[0] * parameters[_ACTIONS]) + action
    row = _RULE + int(parameters[_STATES]) + pair * (1 + SUCCESSORS)
    state[0] = parameters[row + 1 + event % SUCCESSORS]
    return parameters[row] + (parameters[_NOISE] if event < SUCCESSORS else -parameters[_NOISE])


@compiled
def _myopic(state, parameters):
    return parameters[_RULE + int(state[0])]
