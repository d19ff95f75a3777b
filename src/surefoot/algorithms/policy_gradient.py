"""The paper's first rival: sampled softmax policy gradient (REINFORCE), as a chooser.

With `step=1.0` each candidate is taken untested, which is the plain method. Under the default step rule the gradient
runs on ahead, and the user's policy follows only by certified steps.
"""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.regression import held_table
from surefoot.cpi.parts import Proposal, Round
from surefoot.errors import SurefootError
from surefoot.estimation.advantages import lambda_returns
from surefoot.limits import MAX_TABLE_PAIRS
from surefoot.networks.losses import softmax
from surefoot.networks.network import Network
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Table
from surefoot.simulators.episodes import Episodes
from surefoot.spaces.actions import one_hot

TABLE_RATE = 10.0
NETWORK_RATE = 0.005
# A softmax cannot learn an action that it never takes, so every action starts with about this chance or more.
LEAST_CHANCE = 0.02
# The baseline of one episode comes from the others, so a batch needs several.
FEWEST_EPISODES = 8


@dataclass(frozen=True)
class PolicyGradient:
    """One logit for each state and action where observations are finite, and else the built-in network.

    A round makes `updates` updates, doubled at each stall, each from about `steps` fresh steps from μ. Gradients are
    divided by the spread of the returns, so `learning_rate` has no unit; the network's is Adam's.
    """

    learning_rate: float | None = None
    updates: int = 8
    steps: int = 2_048

    def __post_init__(self) -> None:
        if min(self.updates, self.steps) < 1 or not (self.learning_rate is None or 0 < self.learning_rate < np.inf):
            raise SurefootError(f"Policy gradient needs a positive learning_rate, updates and steps; got {self}.")

    def propose(self, round: Round) -> Proposal:
        interface = round.policy.interface
        finite = 0 < interface.observations.count * interface.actions.count <= MAX_TABLE_PAIRS and not interface.timed
        learner = _Logits(round) if finite else _Scorer(round)
        length = round.runner.mean_length
        for _ in range(self.updates * round.effort):
            steps = min(max(self.steps, FEWEST_EPISODES * length), round.affordable_steps())
            episodes = learning.collect(round, learner.policy(), steps, length=length)
            length = float(episodes.lengths.mean())
            weights = step_weights(episodes, round.runner.objective.gamma)
            if spread := np.abs(weights).sum():
                learner.ascend(episodes, weights / spread, self.learning_rate)
            if round.overdue:
                break
        return Proposal(learner.policy(), None, "policy_gradient", learner.memory())


def step_weights(episodes: Episodes, gamma: float) -> np.ndarray:
    """(steps,) γᵗ times the return from each step, less the other episodes' mean return from that time.

    The baseline leaves the episode's own return out, so it adds no bias.
    """
    times = episodes.times
    returns = lambda_returns(episodes, np.zeros(len(times)), np.zeros(len(episodes)), gamma, 1.0)
    others = np.maximum(np.bincount(times)[times] - 1, 1)
    return np.asarray(gamma**times * (returns - (np.bincount(times, returns)[times] - returns) / others))


def table_gradient(policy: Policy, episodes: Episodes, weights: np.ndarray) -> np.ndarray:
    """(states, actions) Σ weight · ∇ log π(a|s), in the logits of the policy that played the episodes."""
    trace = episodes.recorded
    encoding = policy.interface.observations
    actions = policy.interface.actions.count
    scores = one_hot(trace.actions, actions) - policy.distribution(trace.view)
    gradient = np.zeros((encoding.count, actions))
    np.add.at(gradient, encoding.indices(trace.codes), weights[:, None] * scores)
    return gradient


class _Logits:
    def __init__(self, round: Round) -> None:
        self.interface = round.policy.interface
        self.logits = round.memory["logits"] if "logits" in round.memory else _first_logits(round)

    def policy(self) -> Policy:
        weights = softmax(self.logits, np.ones(self.logits.shape, bool))
        return Policy(self.interface, [Table(self.interface.observations, weights)])

    def ascend(self, episodes: Episodes, weights: np.ndarray, rate: float | None) -> None:
        self.logits = self.logits + (rate or TABLE_RATE) * table_gradient(self.policy(), episodes, weights)

    def memory(self) -> dict[str, np.ndarray]:
        return {"logits": self.logits}


def _first_logits(round: Round) -> np.ndarray:
    """The held policy's. A user's rule is asked only about states that episodes reach."""
    table = held_table(round.policy)
    steps = min(4_096, round.affordable_steps() / 4)
    view = learning.collect(round, round.policy, steps, length=round.runner.mean_length).recorded.view
    table[round.policy.interface.observations.indices(view.codes)] = round.policy.distribution(view)
    return np.log(np.maximum(table.astype(np.float64), min(LEAST_CHANCE, 0.2 / table.shape[1])))


class _Scorer:
    def __init__(self, round: Round) -> None:
        self.round = round
        known = "scorer.weights" in round.memory
        self.network = Network.from_arrays(round.memory, "scorer.") if known else learning.imitate(round, 0.2)

    def policy(self) -> Policy:
        return learning.as_neural(self.round, self.network, True)

    def ascend(self, episodes: Episodes, weights: np.ndarray, rate: float | None) -> None:
        trace = episodes.recorded
        taken = one_hot(trace.actions, trace.masks.shape[1])

        def loss_gradient(outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return np.asarray(weights[rows, None] * (softmax(outputs, trace.masks[rows]) - taken[rows]))

        self.network.standardise(trace.codes)
        learning.train(self.round, self.network, trace.codes, loss_gradient, [rate or NETWORK_RATE], len(weights))

    def memory(self) -> dict[str, np.ndarray]:
        return self.network.arrays("scorer.")
