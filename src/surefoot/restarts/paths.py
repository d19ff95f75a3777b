"""The way back to an archive's cells, as plain data.

A Gymnasium env's snapshots are live objects, which are never stored. But all of an episode's noise follows from its
key, so the same keys and actions lead to the same states again.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from surefoot.cpi.parts import Round
from surefoot.policies.policy import Policy
from surefoot.policies.script import Script
from surefoot.simulators.episodes import Episodes

# Stands for a node where a walk begins with a real reset.
RESET = -1


@dataclass(frozen=True)
class Paths:
    """A tree of walks. A node is a state before an action, and the nodes of one walk are consecutive."""

    parents: np.ndarray  # (nodes,) the node before it in its walk, or for a walk's first, the node that was restored
    firsts: np.ndarray  # (nodes,) whether it begins a walk
    keys: np.ndarray  # (nodes,) its walk's
    actions: np.ndarray  # (nodes, ...) what the walk did there

    @classmethod
    def empty(cls) -> "Paths":
        return cls(np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, np.uint64), np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.parents)

    def after(self, episodes: Episodes, keys: np.ndarray, origins: np.ndarray) -> "Paths":
        """With a new node for each step of these walks, which began at the nodes `origins`."""
        firsts = episodes.times == 0
        parents = len(self) + np.arange(len(firsts)) - 1
        parents[firsts] = origins
        actions = episodes.recorded.actions
        return Paths(
            np.append(self.parents, parents),
            np.append(self.firsts, firsts),
            np.append(self.keys, np.repeat(keys, episodes.lengths)),
            np.concatenate([self.actions, actions]) if len(self) else actions,
        )

    def leading_to(self, nodes: np.ndarray) -> tuple["Paths", np.ndarray]:
        """Only the paths to these nodes, and the nodes' numbers there."""
        needed = np.zeros(len(self), bool)
        frontier = nodes
        while len(frontier := frontier[frontier != RESET]):
            frontier = frontier[~needed[frontier]]
            needed[frontier] = True
            frontier = np.unique(self.parents[frontier])
        numbers = np.cumsum(needed) - 1
        parents = self.parents[needed]
        parents = np.where(parents == RESET, RESET, numbers[parents])
        return Paths(parents, self.firsts[needed], self.keys[needed], self.actions[needed]), numbers[nodes]

    def retrace(self, round: Round, steps: float) -> np.ndarray:
        """(nodes,) the snapshot at each node, or None where about `steps` steps did not last to reach it."""
        runner = round.runner
        last_step = runner.budget.steps + steps
        snapshots = np.full(len(self), None, object)
        bounds = np.append(np.flatnonzero(self.firsts), len(self))
        for first, end in pairwise(bounds):
            if runner.budget.steps + end - first > last_step or round.overdue:
                break
            origin = self.parents[first]
            if origin != RESET and snapshots[origin] is None:
                continue
            script = Policy(round.policy.interface, [Script(self.actions[first:end].tolist())])
            starts = None if origin == RESET else snapshots[[origin]]
            walk = runner.play(script, self.keys[[first]], starts=starts, limits=end - first, keep_states=True)
            snapshots[first : first + walk.lengths[0]] = walk.recorded.states
        return snapshots
