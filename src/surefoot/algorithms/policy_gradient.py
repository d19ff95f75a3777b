"""The paper's first rival: sampled softmax policy gradient (REINFORCE), as a learner.

With `step=1.0` each candidate is taken untested, which is the plain method. Under the default step rule the gradient
runs on ahead, and the user's policy follows only by certified steps.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.regression import fits_a_table, held_table
from surefoot.cpi.parts import Proposal, Round
from surefoot.errors import SurefootError
from surefoot.estimation.advantages import lambda_returns
from surefoot.networks.losses import softmax
from surefoot.networks.network import Network
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Table
from surefoot.simulators.episodes import Episodes
from surefoot.spaces.actions import one_hot


@dataclass(frozen=True)
class GradientState:
    """One of the two is set."""

    logits: np.ndarray | None = None  # (states, actions)
    scorer: Network | None = None

    def policy(self, round: Round) -> Policy:
        if self.scorer is not None:
            return learning.as_neural(round, self.scorer, soft=True)
        assert self.logits is not None
        interface = round.policy.interface
        weights = softmax(self.logits, np.ones(self.logits.shape, bool))
        return Policy(interface, [Table(interface.observations, weights)])


@dataclass(frozen=True)
class PolicyGradient:
    """One logit for each state and action where observations are finite, and else the built-in network.

    A round makes `updates` updates, doubled at each stall, each from about `steps` fresh steps from μ. Gradients are
    divided by the spread of the returns, so `learning_rate` has no unit; the network's is Adam's.
    """

    learning_rate: float | None = None
    updates: int = 8
    steps: int = 2_048
    _: KW_ONLY
    table_rate: float = 10.0  # these two are the defaults of `learning_rate`
    network_rate: float = 0.005
    # A softmax cannot learn an action that it never takes. So this share of its first weight is spread over all
    # actions, though in a table none needs more than the least probability.
    softening: float = 0.2
    least_probability: float = 0.02
    least_episodes: int = 8  # of a batch, because the baseline of one episode comes from the others

    state_type = GradientState

    def __post_init__(self) -> None:
        if min(self.updates, self.steps) < 1 or not (self.learning_rate is None or 0 < self.learning_rate < np.inf):
            raise SurefootError(
                "Policy gradient needs a positive learning_rate, updates and steps; "
                f"got {self.learning_rate}, {self.updates} and {self.steps}."
            )

    def init(self, round: Round) -> GradientState:
        held = round.policy
        if not fits_a_table(held.interface):
            return GradientState(scorer=learning.imitate(round, self.softening))
        # A user's rule is asked only about states that episodes reach.
        table = held_table(held)
        view = learning.states_to_imitate(round, held)
        table[held.interface.observations.indices(view.codes)] = held.distribution(view)
        floor = min(self.least_probability, self.softening / table.shape[1])
        return GradientState(logits=np.log(np.maximum(table.astype(np.float64), floor)))

    def update(self, state: GradientState, round: Round) -> tuple[GradientState, Proposal]:
        length = round.runner.mean_length
        for _ in range(self.updates * round.effort):
            steps = min(max(self.steps, self.least_episodes * length), round.affordable_steps())
            episodes = learning.collect(round, state.policy(round), steps, length=length)
            length = float(episodes.lengths.mean())
            weights = step_weights(episodes, round.runner.objective.gamma)
            if spread := np.abs(weights).sum():
                state = self._ascend(state, round, episodes, weights / spread)
            if round.overdue:
                break
        return state, Proposal(state.policy(round), None, "policy_gradient")

    def timeless(self, state: GradientState) -> None:
        return None

    def _ascend(self, state: GradientState, round: Round, episodes: Episodes, weights: np.ndarray) -> GradientState:
        if state.scorer is None:
            gradient = table_gradient(state.policy(round), episodes, weights)
            return GradientState(logits=state.logits + (self.learning_rate or self.table_rate) * gradient)
        trace = episodes.recorded
        taken = one_hot(trace.actions, trace.masks.shape[1])

        def loss_gradient(outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return np.asarray(weights[rows, None] * (softmax(outputs, trace.masks[rows]) - taken[rows]))

        scorer = state.scorer.copy()
        scorer.standardise(trace.codes)
        rates = [self.learning_rate or self.network_rate]
        learning.train(round, scorer, trace.codes, loss_gradient, rates, batch=len(weights))
        return GradientState(scorer=scorer)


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
