"""A value function kept from batch to batch, which turns plain episodes into advantages."""

from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.offsets import common_length, shifted
from surefoot.cpi.parts import Memory, Round
from surefoot.estimation.advantages import lambda_returns, offset_of
from surefoot.networks.losses import squared_error
from surefoot.networks.network import Network, blend
from surefoot.simulators.episodes import Episodes

# Rewards are discounted by at least this much, which biases only the search. Where episodes run a fixed time, a short
# view keeps noise out. Where play decides their end, it would make putting off a risky ending look best.
FIXED_LENGTH_DISCOUNT = 0.985
ENDING_DISCOUNT = 0.996
TRACE_DECAY = 0.96


@dataclass
class Critic:
    """The network's output is in units of `scale` from `centre`, which follow the returns.

    Its values are those of the rewards less `offset`, for as long as every episode has the first batch's `length`.
    """

    network: Network
    centre: float = 0.0
    scale: float = 1.0
    discount: float = FIXED_LENGTH_DISCOUNT
    offset: float = 0.0
    length: float = 0.0

    @classmethod
    def recall(cls, round: Round) -> "Critic":
        if "critic.units" not in round.memory:
            return cls(learning.new_value_network(round))
        return cls(Network.from_arrays(round.memory, "critic."), *round.memory["critic.units"].tolist())

    def memory(self) -> Memory:
        units = np.array([self.centre, self.scale, self.discount, self.offset, self.length])
        return self.network.arrays("critic.") | {"critic.units": units}

    def advantages(self, round: Round, episodes: Episodes, rates: list[float]) -> np.ndarray:
        """(steps,) λ-returns less the values. The critic is then fitted to those returns, a pass for each rate."""
        objective = round.runner.objective
        if (episodes.ended & (episodes.lengths < episodes.lengths.max())).any():
            self.discount = ENDING_DISCOUNT
        self._settle_offset(round, episodes)
        episodes = shifted(episodes, self.offset)
        codes, final_codes = learning.with_clock(round, episodes, self.discount)
        self.network.standardise(codes)
        # A new critic has no values to lean on, so it is first fitted to the plain returns.
        for decay in (TRACE_DECAY,) if self.network.updates else (1.0, TRACE_DECAY):
            values = self._values(codes)
            final_values = self._values(final_codes) * (objective.kind != "total")
            returns = lambda_returns(episodes, values, final_values, min(objective.gamma, self.discount), decay)
            self._rescale(returns)
            targets = ((returns - self.centre) / self.scale).astype(np.float32)[:, None]
            learning.train(round, self.network, codes, squared_error(targets, np.ones_like(targets)), rates)
        return np.asarray(returns - values)

    def _settle_offset(self, round: Round, episodes: Episodes) -> None:
        """Once episodes differ in length the offset matters after all, and values learned without it are of no use."""
        length = common_length(round.runner.objective, episodes)
        if not self.network.updates and length is not None:
            self.offset = offset_of(episodes.recorded.rewards)
            self.length = length
        elif self.offset and length != self.length:
            self.network = learning.new_value_network(round)
            self.centre = self.offset = 0.0

    def _values(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(self.centre + self.scale * self.network.outputs(codes)[:, 0].astype(np.float64))

    def _rescale(self, returns: np.ndarray) -> None:
        """Follow the returns, and move the last layer against that: the values do not change."""
        centre = float(returns.mean())
        scale = float(returns.std())
        if self.network.updates:
            centre, scale = blend(self.centre, self.scale, centre, scale)
            matrix, bias = self.network.layers()[-1]
            matrix *= self.scale / scale
            bias[:] = (bias.astype(np.float64) * self.scale + self.centre - centre) / scale
        self.centre = centre
        self.scale = scale or abs(centre) or 1.0
