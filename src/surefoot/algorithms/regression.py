"""The paper's own chooser: regress rollout estimates of Q on (state, action), afresh each round, and act greedily.

A value of the state alone is taken off every estimate first. That leaves the greedy action as it is, and spares the
learner from fitting V.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.labels import Labelling, Labels, by_branching, find_lookahead
from surefoot.algorithms.offsets import episodes_less_offset
from surefoot.algorithms.trials import branched_advantage
from surefoot.cpi.parts import Proposal, Round
from surefoot.errors import SurefootError
from surefoot.estimation.advantages import lambda_returns
from surefoot.estimation.branches import Lookahead
from surefoot.limits import MAX_TABLE_PAIRS
from surefoot.networks.losses import squared_error
from surefoot.networks.network import Network
from surefoot.policies import regressors
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Table
from surefoot.spaces.actions import action_flags, greedy
from surefoot.spaces.interface import Interface


@dataclass(frozen=True)
class RegressionState:
    """Nothing: each round's fit is fresh."""


@dataclass(frozen=True)
class Regression:
    """`regressor` is any scikit-learn-style regressor. The default is a table of means where observations are finite,
    and else the built-in network.

    `labels` come from "branching" every action, or along plain "episodes"; "auto" branches if the simulator can.
    Along episodes, a `gae_lambda` below 1 trades noise for bias. `steps` fixes the data of a round, which otherwise
    doubles at each stall, and `lookahead` the length of a branch, which is otherwise measured.
    """

    regressor: Any = None
    labels: Literal["auto", "branching", "episodes"] = "auto"
    gae_lambda: float = 1.0
    steps: int | None = None
    lookahead: int | None = None
    _: KW_ONLY
    round_work: int = 2  # times the pace's `work_steps`
    most_episode_steps: int = 32_768  # of a round along episodes, before any doubling
    # The share of random actions along episodes, without which only the held policy's own would get labels.
    exploration: float = 0.3
    # Along episodes, rewards are discounted by at least this much. That biases only the search, never a test.
    discount: float = 0.99
    noisy_repeats: int = 2  # of one branch
    steps_per_estimate: int = 10  # steps of branching for each one spent on estimating 𝔸
    learning_rate: float = 0.005  # of the built-in network
    most_updates: int = 1_000  # of one fit, before any doubling

    state_type = RegressionState

    def init(self, round: Round) -> RegressionState:
        return RegressionState()

    def update(self, state: RegressionState, round: Round) -> tuple[RegressionState, Proposal]:
        lockstep = round.runner.simulator.capabilities.lockstep
        steps = self.round_work * round.runner.pace(round.policy).work_steps
        if self.labels == "episodes" or (self.labels == "auto" and not lockstep):
            return state, self._along_episodes(round, self.steps or min(steps, self.most_episode_steps) * round.effort)
        return state, self._by_branching(round, self.steps or steps * round.effort)

    def timeless(self, state: RegressionState) -> None:
        return None

    def _by_branching(self, round: Round, steps: float) -> Proposal:
        simulator = round.runner.simulator
        if not simulator.can_restore():
            raise SurefootError(
                f"Branching needs to restore states, and no faithful way was found for {simulator.name}."
            )
        found = Lookahead(self.lookahead) if self.lookahead else find_lookahead(round)
        labelling = Labelling(found.horizon, self.noisy_repeats if found.noisy else 1)
        candidate = self._fit(round, by_branching(round, steps, labelling))
        advantage = branched_advantage(round, candidate, labelling, steps / self.steps_per_estimate)
        return Proposal(candidate, advantage.mean, "regression", advantage_error=advantage.error)

    def _along_episodes(self, round: Round, steps: float) -> Proposal:
        objective = round.runner.objective
        explorer = learning.soften(round.policy, self.exploration)
        steps = min(steps, round.affordable_steps() * 0.8)
        episodes = learning.collect(round, explorer, steps, length=round.runner.mean_length)
        episodes = episodes_less_offset(objective, episodes)
        trace = episodes.recorded
        gamma = min(objective.gamma, self.discount)
        codes, final_codes = learning.with_clock(round, episodes, self.discount)
        plain = lambda_returns(episodes, np.zeros(len(codes)), np.zeros(len(episodes)), gamma, 1.0)
        values, final_values = np.split(self._values(round, codes, plain, final_codes), [len(codes)])
        final_values = final_values * (objective.kind != "total")
        advantages = lambda_returns(episodes, values, final_values, gamma, self.gae_lambda) - values
        known = action_flags(trace.actions, trace.masks.shape[1])
        candidate = self._fit(round, Labels(trace.codes, known, (known * advantages[:, None]).astype(np.float32)))
        # 𝔸 by importance sampling, on an even sample of the steps.
        rows = np.unique(np.linspace(0, len(codes) - 1, 8_192).astype(np.int64))
        view = trace.view.rows(rows)
        taken = known[rows]
        weights = candidate.distribution(view)[taken] / np.maximum(explorer.distribution(view)[taken], 1e-9)
        return Proposal(candidate, float(((weights - 1) * advantages[rows]).mean()), "regression")

    def _values(self, round: Round, codes: np.ndarray, returns: np.ndarray, final_codes: np.ndarray) -> np.ndarray:
        """V, fitted to `returns`, at `codes` and then at `final_codes`."""
        everywhere = np.concatenate([codes, final_codes])
        if self.regressor is not None:
            inputs = np.hstack([regressors.features(round.policy.interface, everywhere), everywhere[:, -2:]])
            model = regressors.fit_copy(self.regressor, inputs[: len(codes)], returns, round.stream.seed())
            return regressors.predict(model, inputs)
        critic = learning.new_value_network(round)
        centre = returns.mean()
        scale = returns.std() or 1.0
        self._regress(round, critic, codes, (returns[:, None] - centre) / scale, np.ones((len(codes), 1), bool))
        return np.asarray(centre + scale * critic.outputs(everywhere)[:, 0])

    def _fit(self, round: Round, labels: Labels) -> Policy:
        interface = round.policy.interface
        if not labels.known.any():
            return round.policy
        if self.regressor is not None:
            arguments = (labels.codes, labels.advantages, labels.known, round.stream.seed())
            return Policy(interface, [regressors.Regressors.fit(interface, self.regressor, *arguments)])
        if fits_a_table(interface):
            return Policy(interface, [_table_of_means(round, labels)])
        scorer = learning.new_scorer(round)
        scale = np.abs(labels.advantages[labels.known]).mean() or 1.0
        self._regress(round, scorer, labels.codes, labels.advantages / scale, labels.known)
        return learning.as_neural(round, scorer)

    def _regress(
        self, round: Round, network: Network, codes: np.ndarray, targets: np.ndarray, known: np.ndarray
    ) -> None:
        network.standardise(codes)
        updates = min(self.most_updates * round.effort, len(codes) // 8)
        rates = learning.annealed(self.learning_rate, len(codes), updates)
        learning.train(round, network, codes, squared_error(targets.astype(np.float32), known), rates)


def fits_a_table(interface: Interface) -> bool:
    """Whether a policy can be a table, which cannot read the time."""
    return 0 < interface.observations.count * interface.actions.count <= MAX_TABLE_PAIRS and not interface.timed


def _table_of_means(round: Round, labels: Labels) -> Table:
    """Greedy on each state's mean labels. A state without any keeps what the held policy does, if that is a table."""
    encoding = round.policy.interface.observations
    actions = labels.known.shape[1]
    states, places = np.unique(encoding.indices(labels.codes), return_inverse=True)
    pairs = (places[:, None] * actions + np.arange(actions)).ravel()
    totals, counts = (np.bincount(pairs, x.ravel()).reshape(-1, actions) for x in (labels.advantages, labels.known))
    weights = held_table(round.policy)
    tried = counts.any(axis=1)
    weights[states[tried]] = greedy(totals / np.maximum(counts, 1), counts > 0)[tried]
    return Table(encoding, weights)


def held_table(policy: Policy) -> np.ndarray:
    """(states, actions) weights for a finite problem. Only our own components are asked about states never met."""
    encoding = policy.interface.observations
    actions = policy.interface.actions.count
    weights = np.zeros((encoding.count, actions), np.float32)
    for component, weight in zip(policy.components, policy.weights, strict=True):
        if isinstance(component, Table):
            weights += weight * component.weights
        elif component.is_plain and component.program is not None:
            view = View(encoding.codes_at(np.arange(encoding.count)), np.ones(weights.shape, bool))
            weights += weight * component.probabilities(view)
    return weights
