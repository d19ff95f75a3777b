"""Whether a learner that runs ahead of the held policy is still gaining, by the returns of its own episodes."""

import math

import numpy as np

from surefoot.cpi.parts import Round

# The held policy is in reach if this many more rounds like the last would pass it.
ROUNDS_IN_REACH = 4.0


def is_record(round: Round, returns: np.ndarray, best: float, errors: float) -> bool:
    """Whether their mean passes the `best` so far by ε, and by this many standard errors."""
    return bool(returns.mean() > best + max(round.epsilon, errors * returns.std() / math.sqrt(len(returns))))


def is_in_reach(round: Round, mean: float, best: float, ceiling: float = math.inf) -> bool:
    """Whether a climb from `best` to `mean` may soon pass the held policy, if it goes no higher than the `ceiling`."""
    hoped = min(ceiling, mean + ROUNDS_IN_REACH * (mean - best))
    return round.current_return is None or hoped > round.current_return + round.epsilon
