"""A value function kept from batch to batch, which turns plain episodes into advantages."""

from dataclasses import dataclass, replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.offsets import common_length, shifted
from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import lambda_returns, offset_of
from surefoot.estimation.shared_luck import without_shared_luck
from surefoot.networks.losses import squared_error
from surefoot.networks.network import Network, blend
from surefoot.simulators.episodes import Episodes


@dataclass(frozen=True)
class CriticState:
    """The network's output is in units of `scale` from `centre`, which follow the returns.

    Its values are those of the rewards less `offset`, for as long as every episode has the first batch's `length`.
    """

    network: Network
    discount: float
    centre: float = 0.0
    scale: float = 1.0
    offset: float = 0.0
    length: float = 0.0

    def values(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(self.centre + self.scale * self.network.outputs(codes)[:, 0].astype(np.float64))


@dataclass(frozen=True)
class Critic:
    # Rewards are discounted by at least this much, which biases only the search. Where episodes run a fixed time, a
    # short view keeps noise out. Where play decides their end, it would make putting off a risky ending look best.
    fixed_length_discount: float = 0.985
    ending_discount: float = 0.996
    gae_lambda: float = 0.96

    def init(self, round: Round) -> CriticState:
        return CriticState(learning.new_value_network(round), self.fixed_length_discount)

    def update(
        self, state: CriticState, round: Round, episodes: Episodes, groups: np.ndarray, rates: list[float]
    ) -> tuple[CriticState, np.ndarray]:
        """Fit the λ-returns, a pass for each rate. Also gives (steps,) the advantages by the values before the fit.

        `groups` (episodes,) tells which episodes met the same noise.
        """
        objective = round.runner.objective
        if (episodes.ended & (episodes.lengths < episodes.lengths.max())).any():
            state = replace(state, discount=self.ending_discount)
        state = _with_settled_offset(state, round, episodes)
        episodes = shifted(episodes, state.offset)
        codes, final_codes = learning.with_clock(round, episodes, state.discount)
        network = state.network.copy()
        network.standardise(codes)
        state = replace(state, network=network)
        gamma = min(objective.gamma, state.discount)
        # A new critic has no values to lean on, so it is first fitted to the plain returns.
        for gae_lambda in (self.gae_lambda,) if network.updates else (1.0, self.gae_lambda):
            values = state.values(codes)
            final_values = state.values(final_codes) * (objective.kind != "total")
            returns = lambda_returns(episodes, values, final_values, gamma, gae_lambda)
            centre, scale = _rescale(network, state.centre, state.scale, returns)
            state = replace(state, centre=centre, scale=scale)
            targets = ((returns - centre) / scale).astype(np.float32)[:, None]
            learning.train(round, network, codes, squared_error(targets, np.ones_like(targets)), rates)
        errors = lambda_returns(episodes, values, final_values, gamma, 0.0) - values
        own = replace(episodes.recorded, rewards=without_shared_luck(errors, episodes, groups))
        zeros = np.zeros_like(values), np.zeros_like(final_values)
        advantages = lambda_returns(replace(episodes, trace=own), *zeros, gamma * self.gae_lambda, 1.0)
        return state, advantages - advantages.mean()


def _with_settled_offset(state: CriticState, round: Round, episodes: Episodes) -> CriticState:
    """Once episodes differ in length the offset matters after all, and values learned without it are of no use."""
    length = common_length(round.runner.objective, episodes)
    if not state.network.updates and length is not None:
        return replace(state, offset=offset_of(episodes.recorded.rewards), length=length)
    if state.offset and length != state.length:
        return replace(state, network=learning.new_value_network(round), centre=0.0, offset=0.0)
    return state


def _rescale(network: Network, old_centre: float, old_scale: float, returns: np.ndarray) -> tuple[float, float]:
    """A centre and a scale that follow the returns. The last layer moves against them, so the values do not change."""
    centre = float(returns.mean())
    scale = float(returns.std())
    if network.updates:
        centre, scale = blend(old_centre, old_scale, centre, scale)
        matrix, bias = network.layers()[-1]
        matrix *= old_scale / scale
        bias[:] = (bias.astype(np.float64) * old_scale + old_centre - centre) / scale
    return centre, scale or abs(centre) or 1.0
