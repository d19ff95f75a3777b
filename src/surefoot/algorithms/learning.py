"""What the learners share: episodes from μ, and networks shaped for a problem and trained within the budget."""

import numpy as np

from surefoot.cpi.parts import Round
from surefoot.networks.losses import Loss, imitation
from surefoot.networks.network import LossGradient, Network, Rates
from surefoot.policies import scorers
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.components import View
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.policies.scorers import HIDDEN
from surefoot.policies.tables import Uniform
from surefoot.rollouts.runner import RESET_COST
from surefoot.seeding import with_shared_seeds
from surefoot.simulators.episodes import Episodes, Job, join

# Recorded steps are held to about this many numbers at a time.
MOST_NUMBERS = 2**24
# An episode that learning cuts short keeps at least this many steps.
SHORTEST_CUT = 200
# How a new learner copies the held policy.
IMITATION_STEPS = 4_096
IMITATION_RATE = 0.01
IMITATION_UPDATES = 600
# An annealed learning rate falls this many times in a pass.
TURNS_A_PASS = 32
MINIBATCH_ROWS = 256


def collect(
    round: Round, policy: Policy, steps: float, *, length: float, keep_states: bool = False, seed_group: int = 1
) -> Episodes:
    """About `steps` recorded steps of whole episodes from μ, which are expected to last `length` steps each.

    Each run of `seed_group` episodes of a Gymnasium env has one start and one seed, but the policy's draws differ.
    """
    runner = round.runner
    room = MOST_NUMBERS // round.policy.interface.step_width
    steps = min(steps, room)
    limit = episode_limit(round, steps / max(1, seed_group / 2))
    parts = list[Episodes]()
    spent = 0
    while spent < 0.75 * steps or not parts:
        # Episodes may be far longer than expected, so where each costs, the first few price the rest.
        planned = steps - spent if parts or runner.pace(policy).min_batch > 1 else steps / 3
        # For the same reason, no more are risked than would fit at full length, or four times those seen so far.
        count = min(planned / (min(length, limit) + RESET_COST), max(room / limit, 4 * sum(map(len, parts))))
        count = seed_group * max(1, int(count / seed_group))
        parts.append(runner.run(policy, restart_job(round, count, limit, keep_states, seed_group)))
        spent += parts[-1].steps + RESET_COST * count
        length = parts[-1].steps / count
    return runner.simulator.credited(join(parts))


def episode_limit(round: Round, steps: float) -> int:
    """Where to cut the episodes of a batch of so many steps.

    Past the horizon of a total, time matters; elsewhere a long episode is only more of the same.
    """
    objective = round.runner.objective
    room = MOST_NUMBERS // round.policy.interface.step_width
    return int(min(objective.steps, room if objective.kind == "total" else max(steps / 2, SHORTEST_CUT)))


def restart_job(round: Round, count: int, limit: int, keep_states: bool = False, seed_group: int = 1) -> Job:
    """So many recorded episodes from μ, of at most `limit` steps."""
    objective = round.runner.objective
    warmup = objective.warmup if limit == objective.steps else 0
    keys = with_shared_seeds(round.stream.keys(count), seed_group)
    starts = np.repeat(round.starts(count // seed_group), seed_group, axis=0)
    return round.runner.job(keys, starts=starts, limits=limit, warmup=warmup, record=True, keep_states=keep_states)


def returns_of(round: Round, episodes: Episodes) -> np.ndarray:
    """(episodes,) returns of recorded episodes. An average is over all their steps, however short they were cut."""
    if round.runner.objective.kind != "average":
        return episodes.totals
    firsts = np.cumsum(episodes.lengths) - episodes.lengths
    return np.asarray(np.add.reduceat(episodes.recorded.rewards, firsts) / episodes.lengths.max())


def new_scorer(round: Round, narrow: bool = False, hidden: tuple[int, ...] = HIDDEN) -> Network:
    return scorers.new_scorer(round.policy.interface, round.stream.generator(), hidden, narrow)


def new_value_network(round: Round) -> Network:
    """A network for the codes that `with_clock` gives."""
    return Network.new(*scorers.columns(round.policy.interface, 2), (*HIDDEN, 1), round.stream.generator())


def train(
    round: Round, network: Network, codes: np.ndarray, loss: LossGradient, rates: Rates, batch: int = MINIBATCH_ROWS
) -> None:
    for _ in network.train(codes, loss, rates, batch, round.stream.generator(), round.runner.workers.helper):
        round.runner.budget.spend()


def with_log_barrier(loss: Loss, weight: float) -> Loss:
    """The loss, plus `weight` times the cross-entropy from an even draw among each row's actions.

    A softmax's gradient vanishes with an action's probability, so a wrong favourite could never be unlearned. This
    keeps every probability off zero, and leaves their order as it is (Agarwal, Kakade, Lee and Mahajan, 2021).
    """
    counts = np.diff(loss.starts)
    terms = loss.terms.copy()
    terms[:, 0] = 1 / np.repeat(counts, counts)
    return loss._replace(terms=terms, distance_weight=weight)


def annealed(rate: float, rows: int, updates: float) -> np.ndarray:
    """(passes, turns) learning rates for about `updates` updates.

    They fall towards zero within a pass too. Many rows make few passes, and the last rate sets the weights' noise.
    """
    passes = int(np.clip(updates * MINIBATCH_ROWS / max(rows, MINIBATCH_ROWS), 2, 300))
    return np.reshape(falling(rate, passes * TURNS_A_PASS), (passes, TURNS_A_PASS))


def falling(rate: float, passes: int) -> list[float]:
    return [rate * (1 - done / passes) for done in range(passes)]


def imitate(round: Round, softening: float) -> Network:
    """A network whose softmax is the held policy, with `softening` of its weight spread over all legal actions."""
    network = new_scorer(round)
    held = round.policy
    if held.components == (Uniform(),):
        return network
    softened = soften(held, softening)
    view = states_to_imitate(round, softened)
    network.standardise(view.codes)
    loss = imitation(softened.distribution(view).astype(np.float32), view.masks)
    train(round, network, view.codes, loss, annealed(IMITATION_RATE, len(view), IMITATION_UPDATES))
    return network


def states_to_imitate(round: Round, policy: Policy) -> View:
    steps = min(IMITATION_STEPS, round.affordable_steps() / 4)
    return collect(round, policy, steps, length=round.runner.mean_length).recorded.view


def soften(policy: Policy, share: float) -> Policy:
    return policy.mix(uniform_policy(policy.interface), share)


def as_neural(round: Round, network: Network, soft: bool = False) -> Policy:
    return Policy(round.policy.interface, [Neural(network.frozen(), soft)])


def with_clock(round: Round, episodes: Episodes, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """What a value function sees at each step, and after the last: the observation, and two measures of time left.

    The value of a total depends on the time left even when the policy cannot see it. Other objectives have no clock.
    """
    objective = round.runner.objective
    size = round.policy.interface.observations.size

    def timed(codes: np.ndarray, times: np.ndarray) -> np.ndarray:
        left = (objective.steps - times) * (objective.kind == "total")
        return np.column_stack([codes[:, :size], left / objective.steps, gamma**left])

    trace = episodes.recorded
    final_codes = np.where(episodes.ended[:, None], trace.codes[0], trace.final_codes)
    return timed(trace.codes, episodes.times), timed(final_codes, episodes.lengths)
