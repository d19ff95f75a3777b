"""A round of the loop, made by hand, for trying one part at a time."""

from contextlib import contextmanager

from surefoot import Round
from surefoot.api.options import Settings
from surefoot.api.restarts import as_restarts
from surefoot.api.session import session
from surefoot.certify.certifier import Certifier
from surefoot.policies.adapting import as_policy
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream


@contextmanager
def a_round(problem, policy=None, restarts="start", stalls=0, seed=0, **settings):
    with session(problem, Settings(workers=1, **settings), Budget()) as runner:
        held, restarts = as_policy(policy, runner.simulator), as_restarts(restarts, runner.simulator)
        yield Round(
            runner,
            held,
            restarts,
            Stream(seed),
            stalls=stalls,
            baseline=held,
            doublings=stalls,
            pairs_needed=Certifier(runner, 0.05).pairs_needed,
        )
