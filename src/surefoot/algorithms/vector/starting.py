"""An actor that starts as the held policy: exactly so where it can lean on it, and by imitation otherwise."""

from dataclasses import replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.vector.actor import Actor, Frame, Inputs, as_rows, as_vectors
from surefoot.algorithms.vector.ordering import find_ordered
from surefoot.cpi.parts import Round
from surefoot.networks.network import Network
from surefoot.policies.correction import Correction
from surefoot.policies.heads import Head
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Uniform
from surefoot.policies.vector_kernels import BONUS
from surefoot.simulators.episodes import Episodes, Trace

# A new network must raise another value's score by this much to overrule the anchor's choice.
HEAD_START = 1.0
# An amount's unit is at least this share of its typical size, in case the held policy hardly varies it.
LEAST_UNIT = 0.2
# In a dimension without bounds, a network's output goes at most this many units past the held policy's actions.
REACH = 256.0
IMITATION_RATE = 0.005
IMITATION_UPDATES = 600
SAMPLE_STEPS = 1_024


def start(round: Round, hidden: tuple[int, ...]) -> tuple[Actor, Network, Episodes]:
    """Also gives the episodes of the held policy on which it was settled."""
    held = round.policy
    runner = round.runner
    steps = min(max(SAMPLE_STEPS, runner.pace(held).work_steps / 64), round.affordable_steps() / 4)
    episodes = learning.collect(round, held, steps, length=runner.mean_length)
    trace = episodes.recorded
    actor, exact = _actor(round, trace)
    network = actor.new_network(hidden, round.stream.generator())
    inputs = actor.read(trace.view)
    network.standardise(inputs.features)
    if not (exact or actor.is_listed):  # listed actions are chosen by a critic
        imitate(round, actor, network, inputs, as_rows(trace.actions), IMITATION_UPDATES)
    return actor, network, episodes


def _actor(round: Round, trace: Trace) -> tuple[Actor, bool]:
    """Also says whether outputs of zero are the place to start."""
    held = round.policy
    main = held.heaviest
    actions = as_rows(trace.actions)
    if isinstance(main, Correction):
        frame = free_frame(Head(as_vectors(held.interface), main.ordered), actions)
        ones = np.ones(len(frame.units))
        fixed = tuple(part.in_units(x * ones, 0 * ones) for part, x in zip(main.networks, main.shares, strict=True))
        reach = np.maximum(frame.reach, np.inf if main.reach is None else main.reach)
        return Actor(held, Frame(frame.ordered, frame.units, 0 * ones, reach, main.defers, fixed)), True
    space = held.interface.vectors
    ordered = np.zeros(1, bool) if space is None else find_ordered(round, space)
    frame = free_frame(Head(as_vectors(held.interface), ordered), actions)
    if space is not None and not main.is_plain and main is held.anchor and _repeats(held, trace):
        return Actor(held, replace(frame, origins=0 * frame.origins, defers=True)), True
    return Actor(held, frame), isinstance(main, Uniform)


def _repeats(held: Policy, trace: Trace) -> bool:
    """Whether the anchor acts as it did. A correction would inherit the noise of one that draws at random."""
    space = held.interface.action_space
    again = held.anchor.act(space, None, trace.view, np.zeros(len(trace.codes)))
    return bool(space.same(again, trace.actions).mean() >= held.weights[0] - 0.1 * held.is_mixture)


def free_frame(head: Head, actions: np.ndarray) -> Frame:
    """One that leans on nothing, with the units and origins of these actions."""
    space = head.space
    values = actions[:, head.ordered]
    sizes = np.maximum(values.std(axis=0), LEAST_UNIT * np.abs(values.mean(axis=0)))
    half_widths = (space.highs / 2 - space.lows / 2)[head.ordered]
    # An amount that is always zero says nothing of its scale, so it takes that of the others, or else of its bounds.
    usual = np.median(sizes[sizes > 0]) if sizes.any() else space.at_random(64, np.random.default_rng(0)).std(axis=0)
    sizes = np.minimum(np.where(sizes > 0, sizes, usual if sizes.any() else usual[head.ordered]), half_widths)
    units = np.full(head.outputs, BONUS / HEAD_START)
    units[head.values] = np.maximum(np.where(sizes > 0, sizes, 1.0), space.whole[head.ordered])
    origins = np.zeros(head.outputs)
    origins[head.values] = values.mean(axis=0)
    reach = np.where(np.repeat(space.unbounded, head.widths), np.abs(origins) + REACH * units, np.inf)
    return Frame(head.ordered, units, origins, reach)


def imitate(round: Round, actor: Actor, network: Network, inputs: Inputs, actions: np.ndarray, updates: float) -> None:
    """Fit the network to these actions: by least squares where they are ordered, and else by cross-entropy."""
    head = actor.head
    units = actor.frame.units
    targets = head.leaning(actions) / np.where(np.isin(np.arange(head.outputs), head.values), units, BONUS)
    at_low = (actions == head.space.lows)[:, head.ordered]
    at_high = (actions == head.space.highs)[:, head.ordered]

    def slopes(outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        outputs = outputs + inputs.offsets[rows]
        if len(head.scores):
            outputs[:, head.scores] = head.chances(outputs, inputs.masks[rows])
        errors = outputs - targets[rows]
        # Past a bound the action is clipped, so it is right however far out the output lies.
        over = errors[:, head.values]
        errors[:, head.values] = over * ~np.where(over < 0, at_low[rows], at_high[rows])
        return np.asarray(errors / len(rows))

    learning.train(round, network, inputs.features, slopes, learning.annealed(IMITATION_RATE, len(inputs), updates))
