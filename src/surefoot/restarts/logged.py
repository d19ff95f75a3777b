"""Restarts from the states that a user's logs met."""

from surefoot.models.transitions import Transitions
from surefoot.restarts.distributions import States
from surefoot.seeding import Stream

MOST_STATES = 20_000


def logged_states(logs: Transitions) -> States:
    """Each observation is taken for a state, and is as likely as it is common in the logs."""
    rows = Stream("logged restarts").generator().permutation(len(logs))[:MOST_STATES]
    return States([logs.interface.observations.decode(codes) for codes in logs.codes[rows]])
