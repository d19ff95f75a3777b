"""The answer to "is it near optimal?"."""

from surefoot.algorithms.loop import Ledger
from surefoot.algorithms.parts import Parts
from surefoot.api.settings import Settings
from surefoot.policies.policy import Policy
from surefoot.records import Optimality
from surefoot.rollouts.runner import Runner


def near_optimal(runner: Runner, policy: Policy, parts: Parts, settings: Settings, ledger: Ledger) -> Optimality:
    return Optimality()
