"""The learner for problems that settle slowly: an evolution strategy on a linear change to the user's rule.

In a busy network of queues, one action's effect takes thousands of steps to show, and is tiny beside their noise. A
change that lasts for the whole episode adds up, while the noise does not. So two policies, whose weights differ in
opposite random directions, play whole episodes on the same noise, and the weights move towards the better one
(Salimans, Ho, Chen, Sidor and Sutskever, 2017). It estimates no advantage, and is not the paper's chooser.
"""

from dataclasses import dataclass, replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.deferring import as_candidate, new_deferring_scorer
from surefoot.algorithms.labels import LONGEST_LOOKAHEAD
from surefoot.algorithms.trials import paired_gain
from surefoot.algorithms.vector import starting
from surefoot.algorithms.vector.actor import Actor, Frame
from surefoot.algorithms.visits import visit
from surefoot.cpi.parts import Proposal, Round
from surefoot.estimation.branches import Start, can_pause, is_lingering, paired_legs
from surefoot.networks.network import Network
from surefoot.policies.policy import Policy

# The pairs of states that show whether a problem settles slowly.
PROBES = 128
# An episode is played in this many legs, and given up after one that lies this many spans below all returns seen.
LEGS = 8
RUNAWAY_SPANS = 2


@dataclass(frozen=True)
class EvolvingState:
    network: Network
    average: Network
    spread: float  # of the change in an output
    generations: int = 0
    frame: Frame | None = None  # for vector actions


@dataclass(frozen=True)
class Evolving:
    directions: int = 16  # in a generation
    episodes: int = 2  # for each side of a direction
    round_generations: int = 128
    widest_spread: float = 1.0  # beside the rule's head start of 1
    narrowing: float = 0.8  # of the spread, after a generation whose policies differed more than its episodes did
    rate: float = 1.2  # of the spread, at first
    settling_generations: int = 16  # the rate falls with the root of how many times this many have passed
    most_weight: float = 3.0  # of one direction, beside the median one
    steps_per_trial: int = 8  # steps of learning for each one spent on trying the average

    state_type = EvolvingState

    def init(self, round: Round) -> EvolvingState:
        if round.policy.interface.vectors:
            actor, network, _ = starting.start(round, ())
            return EvolvingState(network, network, self.widest_spread, frame=actor.frame)
        network = new_deferring_scorer(round, hidden=())
        network.standardise(learning.states_to_imitate(round, round.policy).codes)
        return EvolvingState(network, network, self.widest_spread)

    def update(self, state: EvolvingState, round: Round) -> tuple[EvolvingState, Proposal]:
        budget = round.runner.budget
        began = budget.steps
        earlier = replace(round, policy=_policy(round, state, state.average))
        for _ in range(max(self.round_generations, state.generations)):
            state = self._generation(state, round)
            if round.overdue:
                break
        candidate = _policy(round, state, state.average)
        gain = paired_gain(earlier, candidate, (budget.steps - began) / self.steps_per_trial)
        progress = gain is not None and gain.is_gain_of(round.epsilon)
        return state, Proposal(candidate, None, "evolving", progress=progress)

    def timeless(self, state: EvolvingState) -> EvolvingState:
        return state

    def _generation(self, state: EvolvingState, round: Round) -> EvolvingState:
        network = state.network
        draws = round.stream.generator().normal(size=(self.directions, len(network.weights)))
        if state.frame is None and _policy(round, state, network).defers:
            draws = _beside_deferring(draws, network.output_count)
        changes = state.spread * _sizes(network) * draws
        sides = [[_policy(round, state, _moved(network, sign * change)) for sign in (1, -1)] for change in changes]
        returns = np.stack([_returns(round, policies, self.episodes) for policies in sides], axis=1)
        gains = (returns[0] - returns[1]).mean(axis=1)
        if gains.any():
            # One policy that runs away must not decide the whole generation.
            weights = np.clip(gains / np.median(np.abs(gains[gains != 0])), -self.most_weight, self.most_weight)
            rate = self.rate / (1 + state.generations / self.settling_generations) ** 0.5
            network = _moved(network, rate * weights @ changes / self.directions)
        is_wide = np.median(np.abs(returns[0] - returns[1])) > np.median(np.ptp(returns, axis=2))
        spread = min(self.widest_spread, state.spread * (self.narrowing if is_wide else 1 / self.narrowing))
        # Each generation counts in proportion to the square of how late it came.
        average = state.average.towards(network, 3 / (state.generations + 3))
        return EvolvingState(network, average, spread, state.generations + 1, state.frame)


def settles_slowly(round: Round) -> bool:
    """Whether two states go on earning differently past every lookahead, where whole episodes are cheap to play."""
    runner = round.runner
    stops = [LONGEST_LOOKAHEAD // 4, LONGEST_LOOKAHEAD // 2, LONGEST_LOOKAHEAD]
    is_long = runner.objective.gamma == 1 and runner.mean_length == runner.objective.steps > 2 * LONGEST_LOOKAHEAD
    is_cheap = runner.pace(round.policy).native and can_pause(runner, round.policy)
    if not (is_long and is_cheap and round.affordable_steps() > 8 * PROBES * LONGEST_LOOKAHEAD):
        return False
    visits = visit(round, 2 * PROBES, spacing=LONGEST_LOOKAHEAD)
    unforced = round.policy.interface.action_space.unforced(len(visits))
    time_left = np.full(len(visits), runner.objective.steps)
    start = Start(visits.states, time_left, unforced, np.tile(round.stream.keys(PROBES), 2))
    legs = paired_legs(runner, round.policy, start, PROBES + np.arange(PROBES), stops)
    return is_lingering(*(leg.gains for leg in legs))


def _returns(round: Round, policies: list[Policy], episodes: int) -> np.ndarray:
    """(policies, episodes) on the same noise, warm-up and all. They stop once one of them ends or runs away."""
    runner = round.runner
    objective = runner.objective
    length = objective.steps // LEGS
    scale = 1 / length if objective.kind == "average" else LEGS
    floor = (runner.seen.least_return or 0.0) - (RUNAWAY_SPANS * runner.seen.span or np.inf)
    states: list[np.ndarray | None] = [None] * len(policies)
    rates = []
    for leg in range(LEGS):
        keys = round.stream.keys(episodes)
        left = objective.steps - leg * length
        legs = [
            runner.play(policy, keys, starts=starts, limits=length, time_left=left, keep_final_states=True)
            for policy, starts in zip(policies, states, strict=True)
        ]
        states = [own.final_states for own in legs]
        rates.append([scale * own.totals for own in legs])
        if np.min(rates[-1]) < floor or any(own.ended.any() for own in legs):
            break
    return np.asarray(np.mean(rates, axis=0))


def _policy(round: Round, state: EvolvingState, network: Network) -> Policy:
    return as_candidate(round, network) if state.frame is None else Actor(round.policy, state.frame).policy(network)


def _moved(network: Network, change: np.ndarray) -> Network:
    return replace(network, weights=(network.weights + change).astype(np.float32))


def _beside_deferring(draws: np.ndarray, outputs: int) -> np.ndarray:
    """Draws that leave the rule's head start as it is. Most changes lose, so it would grow until none mattered."""
    rows = draws.reshape(len(draws), -1, outputs)[:, :, :-1]
    return np.pad(rows - rows.mean(axis=2, keepdims=True), ((0, 0), (0, 0), (0, 1))).reshape(draws.shape)


def _sizes(network: Network) -> np.ndarray:
    """(weights,) such that an output's bias moves it as much as all its other weights do, and together they by 1."""
    sizes = replace(network, weights=np.full_like(network.weights, 0.5**0.5))
    [(matrix, _)] = sizes.layers()
    matrix /= np.sqrt(len(network.centre) + np.count_nonzero(network.categories))
    return sizes.weights
