"""Finding out which parts of a problem have nothing to do with each other, and a network that starts from that.

Many large actions are small ones side by side: an order for each item, a power for each battery. A dense network would
make every order answer to the noise in every other item's stock. So where a nudge to one dimension never shows in the
numbers that another one moves, each dimension gets hidden units of its own. The weights across learn too, but slowly.
"""

import math
from dataclasses import replace

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.vector.actor import Actor
from surefoot.algorithms.vector.nudges import nudged, twin_start
from surefoot.algorithms.visits import visit
from surefoot.cpi.parts import Round
from surefoot.networks.network import Network

TRIES = 16  # for each dimension
STEPS = 12
# A problem is taken to be in parts if this share of the features is foreign to the average dimension.
LEAST_FOREIGN_SHARE = 0.5
UNITS_A_DIMENSION = 8
HIDDEN_RANGE = (64, 512)
# The pace at which a weight across parts learns, beside 1 for the others.
FOREIGN_PACE = 0.05


def find_foreign(round: Round, actor: Actor, network: Network) -> np.ndarray | None:
    """(dimensions, features) those that other dimensions move and this one does not. None if there are few."""
    space = actor.head.space
    interface = round.policy.interface
    steps = min(STEPS, round.runner.objective.steps)
    if space.size < 3 or 2 * TRIES * steps * space.size > round.affordable_steps() / 8:
        return None
    policy = actor.policy(network)
    visits = visit(replace(round, policy=policy), 16 * TRIES)
    generator = round.stream.generator()
    moves = np.zeros((space.size, interface.width), bool)
    together = max(1, learning.MOST_NUMBERS // (8 * TRIES * steps * interface.step_width))
    for dimensions in np.array_split(np.arange(space.size), math.ceil(space.size / together)):
        moved = np.repeat(dimensions, TRIES)
        some = visits[generator.integers(len(visits), size=len(moved))]
        inputs = actor.read(some.view)
        actions, _ = nudged(actor, network.outputs(inputs.features) + inputs.offsets, inputs.masks, 1.0, generator)
        actions[1] = np.where(moved[:, None] == np.arange(space.size), actions[1], actions[0])
        episodes = twin_start(round, some, actions).recorded(round.runner, policy, steps)
        codes = np.full((len(episodes), steps, interface.width), np.nan)
        codes[np.repeat(np.arange(len(episodes)), episodes.lengths), episodes.times] = episodes.recorded.codes
        apart = np.abs(np.subtract(*np.split(codes, 2))) > 0
        moves[dimensions] = apart.reshape(len(dimensions), -1, interface.width).any(axis=1)
    from scipy.sparse.csgraph import connected_components

    # Parts that move the same numbers now and then are one system, in which all else may matter too.
    overlap = moves.astype(np.float32) @ moves.T.astype(np.float32)
    linked = connected_components(overlap, directed=False)[1]
    foreign = (moves.T.astype(np.float32) @ (linked[:, None] == linked) == 0).T & moves.any(axis=0)
    foreign &= moves.any(axis=1, keepdims=True)  # a dimension that moved nothing has shown nothing
    if foreign.mean() < LEAST_FOREIGN_SHARE:
        return None
    if not actor.frame.defers:
        return np.asarray(foreign)
    return np.hstack([(linked[:, None] != linked) & moves.any(axis=1, keepdims=True), foreign])


def network_in_parts(actor: Actor, foreign: np.ndarray, generator: np.random.Generator) -> tuple[Network, np.ndarray]:
    """A network with one hidden layer, shared out among the dimensions; and the pace of each of its weights."""
    dimensions = len(foreign)
    hidden = int(np.clip(UNITS_A_DIMENSION * dimensions, *HIDDEN_RANGE))
    network = actor.new_network((hidden,), generator)
    # Where there are more dimensions than units, several share each unit.
    owns = np.arange(hidden)[:, None] % min(dimensions, hidden) == np.arange(dimensions) % hidden
    reads = (~foreign).T.astype(np.float32) @ owns.T.astype(np.float32) > 0
    columns = np.arange(len(network.categories))
    rows = np.append(columns, np.repeat(columns, network.categories))
    first, _ = network.layers()[0]
    first *= reads[rows] * np.sqrt(len(reads) / np.maximum(1, reads.sum(axis=0)))

    paces = replace(network, weights=np.ones_like(network.weights))
    (inward, _), (outward, _) = paces.layers()
    inward[~reads[rows]] = FOREIGN_PACE
    outward[~np.repeat(owns, actor.head.widths, axis=1)] = FOREIGN_PACE
    return network, paces.weights
