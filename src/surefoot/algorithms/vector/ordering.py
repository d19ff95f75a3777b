"""Finding out whether a choice's values are in order, as order sizes are and job classes are not.

A MultiDiscrete space does not say. An ordered choice needs one output and learns from its neighbours, so it is worth
a few episodes to know.
"""

import numpy as np

from surefoot.cpi.parts import Round
from surefoot.policies.adapting import uniform_policy
from surefoot.spaces.vectors import Vectors

# With fewer values, a score for each costs little, and a neighbour is hardly nearer than any other value.
FEWEST_VALUES = 5
TRIES = 48
STEPS = 4
# Values are in order if moving to a neighbour has at most this share of the effect of moving anywhere.
NEAR_SHARE = 0.7


def find_ordered(round: Round, space: Vectors) -> np.ndarray:
    """(dimensions,) flags. The choices of one array are judged together."""
    ordered = space.counts == 0
    sizes = [leaf.size for leaf in space.encoding.leaves()]
    leaves = np.repeat(np.arange(len(sizes)), sizes)
    for leaf in np.unique(leaves[space.counts >= FEWEST_VALUES]):
        moved = (leaves == leaf) & (space.counts >= FEWEST_VALUES)
        ordered |= moved & _neighbours_are_alike(round, space, moved)
    return np.asarray(ordered)


def _neighbours_are_alike(round: Round, space: Vectors, moved: np.ndarray) -> bool:
    """Both in what is seen next and in what is earned, from the same starts and on the same noise."""
    runner = round.runner
    generator = round.stream.generator()
    keys = round.stream.keys(TRIES)
    starts = round.starts(TRIES)
    opening = runner.play(uniform_policy(round.policy.interface), keys, starts=starts, limits=1, record=True).recorded
    here = opening.actions
    near = here + generator.choice([-1.0, 1.0], here.shape)
    near = np.where((near < space.lows) | (near > space.highs), 2 * here - near, near)
    counts = np.maximum(space.counts, 2)
    lows = np.where(moved, space.lows, 0)
    far = lows + (here - lows + generator.integers(1, counts, here.shape)) % counts
    near, far = (np.where(moved, actions, here) for actions in (near, far))
    legal = space.allows(near, opening.masks) & space.allows(far, opening.masks)

    def effects(actions: np.ndarray) -> np.ndarray:
        limit = min(STEPS, runner.objective.steps)
        first = np.where(legal, actions, here)
        episodes = runner.play(round.policy, keys, starts=starts, limits=limit, first_actions=first, record=True)
        seen = episodes.next_codes()[episodes.times == 0] * (episodes.lengths > 1)[:, None]
        return np.column_stack([episodes.totals, seen])

    usual = effects(here)
    small, large = (np.abs(effects(actions) - usual).mean(axis=0) for actions in (near, far))
    shares = np.divide(small, large, out=np.full(len(large), np.nan), where=large > 0)
    known = [np.nanmean(part) for part in (shares[:1], shares[1:]) if not np.isnan(part).all()]
    return bool(known) and bool(max(known) <= NEAR_SHARE)
