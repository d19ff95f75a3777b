"""Directed exploration for large state spaces: return to rarely seen cells, walk on from there, and serve as μ."""

from collections.abc import Callable

import numpy as np

from surefoot.cpi.parts import Round
from surefoot.errors import SurefootError
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.policies.scorers import new_scorer
from surefoot.restarts.cells import Grid, fit_grid
from surefoot.restarts.distributions import Start
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Episodes
from surefoot.simulators.protocol import Simulator

WALKS = 8
WALK_STEPS = 32
# This share of the walks follows a random rule, whose scores have about this deviation.
RULE_SHARE = 0.6
RULE_STRENGTH = 4.0
# Until there are this many, each distinct observation is a cell. Past it, a grid merges them down to a quarter.
MOST_CELLS = 1_024
STEPS_AN_EXPEDITION = 32_768


class Archive:
    """One state for each cell. Memory is bounded by `MOST_CELLS`, and a resumed run explores afresh."""

    def __init__(self) -> None:
        self.states: np.ndarray = np.zeros(0)
        self.codes = self.visits = self._changes = self.states[:]
        self._grid: Grid | None = None
        self._stalls = -1
        self.greatest_reward, self.found_ending = -np.inf, False  # an ending that is no worse than a usual step

    def __len__(self) -> int:
        return len(self.states)

    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        """Uniform over the cells."""
        if not len(self):
            return Start().draw(simulator, count, stream)
        return np.asarray(self.states[stream.generator().integers(len(self), size=count)])

    def explore(
        self, round: Round, steps: float = STEPS_AN_EXPEDITION, found: Callable[[], bool] = lambda: False
    ) -> None:
        """An expedition at the start, and a longer one whenever the run has stalled further than before.

        Once it has `found` what it was sent for, it goes on only a little.
        """
        simulator = round.runner.simulator
        if not simulator.can_restore():
            raise SurefootError(
                f"The archive must restore states, and no way to do so in {simulator.name} passed its self-check. "
                "Pass get_state and set_state, or use restarts='start'."
            )
        if round.stalls > self._stalls or not len(self):
            self._stalls = round.stalls
            self._expedition(round, min(steps * 2 ** (round.stalls / 2), round.affordable_steps() / 2), found)

    def _expedition(self, round: Round, steps: float, found: Callable[[], bool]) -> None:
        """Walk until the steps run out, or new cells stop turning up."""
        runner = round.runner
        stream = round.stream
        began = runner.budget.steps
        generator = stream.generator()
        idle = 0
        walks = int(np.clip(steps / WALK_STEPS / 8, 1, WALKS))
        # The held policy may reach places that no random walk does.
        reach = int(min(runner.objective.steps, max(WALK_STEPS, steps / 64)))
        self._add(round, runner.play(round.policy, stream.keys(2), limits=reach, keep_states=True))
        while runner.budget.steps - began < steps and idle < 24:
            weights = self.visits**-2.0
            chosen = generator.choice(len(self), walks, p=weights / weights.sum())
            limit = min(WALK_STEPS, runner.objective.steps)
            wanderer = _wanderer(round, self.codes, generator)
            episodes = runner.play(
                wanderer, stream.keys(walks), starts=self.states[chosen], limits=limit, keep_states=True
            )
            idle = 0 if self._add(round, episodes) else idle + 1
            if found():
                steps = min(steps, 1.2 * (runner.budget.steps - began))

    def _add(self, round: Round, episodes: Episodes) -> bool:
        """Count the episodes' visits, and keep the first state seen in each cell. Says whether any cell was new."""
        trace = episodes.recorded
        known = len(self)
        assert trace.states is not None
        self.greatest_reward = max(self.greatest_reward, trace.rewards.max())
        self.found_ending = self.found_ending or bool(
            (trace.rewards[episodes.endings()] >= np.median(trace.rewards)).any()
        )
        codes = trace.codes[:, : round.policy.interface.observations.size]
        changes = np.diff(codes, axis=0)[episodes.times[1:] > 0]
        self._changes = changes if len(changes) else np.zeros_like(codes[:1])
        self.states = np.concatenate([self.states, trace.states]) if known else trace.states
        self.codes = np.concatenate([self.codes, codes]) if known else codes
        self.visits = np.concatenate([self.visits, np.ones(len(codes))])
        self._merge()
        grew = len(self) > known
        if len(self) > MOST_CELLS:
            self._grid = fit_grid(self.codes, self._changes, MOST_CELLS // 4)
            self._merge()
        return grew

    def _merge(self) -> None:
        cells = self.codes if self._grid is None else self._grid.cells(self.codes)
        _, firsts, places = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        self.states = self.states[firsts]
        self.codes = self.codes[firsts]
        self.visits = np.bincount(places.ravel(), self.visits).astype(np.float64)


def _wanderer(round: Round, codes: np.ndarray, generator: np.random.Generator) -> Policy:
    """Uniform actions, or a smooth random rule. Uniform actions undo each other; a rule keeps going its way."""
    if generator.random() > RULE_SHARE:
        return uniform_policy(round.policy.interface)
    network = new_scorer(round.policy.interface, round.stream.generator(), hidden=())
    network.standardise(np.pad(codes, ((0, 0), (0, round.policy.interface.timed))))
    network.weights[:] = generator.normal(0, RULE_STRENGTH / network.sizes[0] ** 0.5, len(network.weights))
    return Policy(round.policy.interface, [Neural(network, soft=True)])
