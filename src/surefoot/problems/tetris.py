"""Tetris as in Scherrer, Ghavamzadeh, Gabillon, Lesner and Geist, Journal of Machine Learning Research 16, 2015."""

from numbers import Integral

import numpy as np

from surefoot.errors import SurefootError
from surefoot.networks.network import Network
from surefoot.objective import Objective
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.problems import tetris_kernels as kernels
from surefoot.simulators.batched.simulator import unbounded
from surefoot.simulators.compiled.simulator import CompiledSimulator

# The paper's best player of the 10×10 board, in the order of the features.
DT10_WEIGHTS = (-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27)
# Twenty times that player's mean game.
HORIZON = 250_000


class Tetris(CompiledSimulator):
    """Drop the current piece in any rotation and column. A cleared line pays 1, and a piece that sticks out loses.

    Actions count through the piece's rotations, and within each from left to right. Row `a` of an observation holds the
    `features` of move `a`, or zeros if the move loses or the piece has no such move. Those moves are masked, except
    that when every move loses, the piece's moves are all legal. The default baseline plays at random.
    """

    features = kernels.FEATURES

    def __init__(self, width: int = 10, height: int = 10) -> None:
        for name, value, most in (("width", width, kernels.MAX_WIDTH), ("height", height, kernels.MAX_HEIGHT)):
            if not isinstance(value, Integral) or not 4 <= value <= most:
                raise SurefootError(f"{name} must be a whole number of cells from 4 to {most}; got {value!r}.")
        self.width = int(width)
        self.height = int(height)
        self.arguments = {"width": self.width, "height": self.height}
        moves = 4 * self.width - 6  # of a piece with two rotations that are 2 wide and two that are 3 wide
        super().__init__(
            step=kernels.step,
            start=kernels.start,
            sample_state=kernels.sample_state,
            observe=kernels.observe,
            mask=kernels.mask,
            state_size=self.width + 1,
            actions=moves,
            observation_space=unbounded((moves, len(self.features))),
            per_action=True,
            parameters=[self.height],
            objective=Objective.total(HORIZON),
            name=f"Tetris(width={self.width}, height={self.height})",
        )

    def dt10(self) -> Policy:
        """The reference player DT-10: the legal move whose features have the greatest sum under its weights."""
        count = len(self.features)
        network = Network(
            sizes=np.array([count, 1]),
            repeats=np.array(self.interface.actions.count),
            lows=np.zeros(count, np.int64),
            categories=np.zeros(count, np.int64),
            centre=np.zeros(count, np.float32),
            scale=np.ones(count, np.float32),
            weights=np.array([*DT10_WEIGHTS, 0], np.float32),
        )
        return Policy(self.interface, [Neural(network)])
