"""Directed exploration for large state spaces: return to rarely seen cells, walk on from there, and serve as μ."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from surefoot.cpi.memory import from_memory, to_memory
from surefoot.cpi.parts import Memory, Round
from surefoot.errors import SurefootError
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.policy import Policy
from surefoot.policies.scorers import random_rule
from surefoot.restarts.cells import Grid, fit_grid
from surefoot.restarts.distributions import Start
from surefoot.restarts.paths import RESET, Paths
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Episodes, join
from surefoot.simulators.protocol import Simulator


@dataclass(frozen=True)
class Exploration:
    """How an archive explores."""

    expedition_steps: float = 32_768.0  # before any stall
    walks: int = 8  # at a time
    walk_steps: int = 32
    # This share of the walks follows a random rule, whose scores have about this deviation.
    rule_share: float = 0.6
    rule_strength: float = 4.0
    # Until there are this many, each distinct observation is a cell. Past it, a grid merges them down to a quarter.
    most_cells: int = 1_024
    patience: int = 24  # the batches of walks without a new cell that end an expedition
    overrun: float = 1.2  # an expedition ends at this many times the steps that found what it was sent for


@dataclass(frozen=True)
class Cells:
    """The first state seen in each cell."""

    states: np.ndarray  # (cells, ...) in the simulator's form. A snapshot that has not been retraced is None.
    codes: np.ndarray  # (cells, observation size)
    visits: np.ndarray  # (cells,)
    nodes: np.ndarray  # (cells,) in the archive's paths

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "Cells":
        return Cells(self.states[rows], self.codes[rows], self.visits[rows], self.nodes[rows])

    @property
    def are_snapshots(self) -> bool:
        return self.states.dtype.hasobject

    @cached_property
    def at_hand(self) -> np.ndarray:
        """(cells,) which states can be restored."""
        return np.array([state is not None for state in self.states], bool)

    def merged(self, grid: Grid | None) -> "Cells":
        """One for each cell of the grid, or with none, for each distinct observation."""
        names = self.codes if grid is None else grid.cells(self.codes)
        _, firsts, places = np.unique(names, axis=0, return_index=True, return_inverse=True)
        return replace(self[firsts], visits=np.bincount(places.ravel(), self.visits).astype(np.float64))


@dataclass(frozen=True)
class ArchiveState:
    """All that an archive has found. It is plain data, but for any snapshots among the cells' states."""

    cells: Cells | None = None
    paths: Paths = field(default_factory=Paths.empty)
    grid: Grid | None = None
    stalls: int = -1  # the run's, at the last expedition
    greatest_reward: float = -np.inf
    found_ending: bool = False  # one that is no worse than a usual step

    def storable(self) -> "ArchiveState":
        """Snapshots are left out, since the paths lead back to them. Rows of numbers stay, and need no paths."""
        if self.cells is None:
            return self
        if self.cells.are_snapshots:
            return replace(self, cells=replace(self.cells, states=np.zeros(0)))
        return replace(self, paths=Paths.empty())


class Archive:
    """One state for each cell, as a restart distribution and an `Explorer`.

    What it has found is in the memory that `explore` is given. The object keeps the latest of that, to draw from.
    """

    def __init__(self, settings: Exploration | None = None) -> None:
        self.settings = settings or Exploration()
        self.state = ArchiveState()

    def __len__(self) -> int:
        return 0 if self.state.cells is None else int(self.state.cells.at_hand.sum())

    def draw(self, simulator: Simulator, count: int, stream: Stream) -> np.ndarray:
        """Uniform over the cells."""
        cells = self.state.cells
        if cells is None or not len(self):
            return Start().draw(simulator, count, stream)
        rows = np.flatnonzero(cells.at_hand)
        return np.asarray(cells.states[rows[stream.generator().integers(len(rows), size=count)]])

    def explore(self, round: Round) -> Memory:
        stored = from_memory(ArchiveState, round.memory) or ArchiveState()
        return to_memory(self.widen(stored, round, self.settings.expedition_steps))

    def widen(
        self, stored: ArchiveState, round: Round, steps: float, found: Callable[[ArchiveState], bool] | None = None
    ) -> ArchiveState:
        """An expedition at the start, and a longer one whenever the run has stalled further than before.

        Once it has `found` what it was sent for, it goes on only a little. Gives the new state, fit for storing.
        """
        simulator = round.runner.simulator
        if not simulator.can_restore():
            raise SurefootError(
                f"The archive must restore states, and no way to do so in {simulator.name} passed its self-check. "
                "Pass get_state and set_state, or use restarts='start'."
            )
        state = self._with_snapshots(stored, round)
        if round.stalls > state.stalls or state.cells is None:
            steps = min(steps * 2 ** (round.stalls / 2), round.affordable_steps() / 2)
            state = self._expedition(replace(state, stalls=round.stalls), round, steps, found)
        self.state = state
        return state.storable()

    def _with_snapshots(self, stored: ArchiveState, round: Round) -> ArchiveState:
        """The snapshots are those at hand, unless the run was resumed. Then they are retraced, within the budget."""
        cells = stored.cells
        if cells is None or len(cells.states) == len(cells):
            return stored
        own = self.state
        same_paths = np.array_equal(own.paths.keys, stored.paths.keys)
        if own.cells is not None and same_paths and np.array_equal(own.cells.nodes, cells.nodes):
            return replace(stored, cells=replace(cells, states=own.cells.states))
        cells = replace(cells, states=stored.paths.retrace(round, round.affordable_steps() / 2)[cells.nodes])
        # An env that does not repeat itself leads elsewhere, and such a cell is lost.
        strayed = cells.at_hand & (round.runner.simulator.view(cells.states).codes != cells.codes).any(axis=1)
        return replace(stored, cells=None if strayed.all() else cells[~strayed])

    def _expedition(
        self, state: ArchiveState, round: Round, steps: float, found: Callable[[ArchiveState], bool] | None
    ) -> ArchiveState:
        """Walk until the steps run out, or new cells stop turning up."""
        settings = self.settings
        runner = round.runner
        began = runner.budget.steps
        generator = round.stream.generator()
        walks = int(np.clip(steps / settings.walk_steps / 8, 1, settings.walks))
        limit = min(settings.walk_steps, runner.objective.steps)

        # The held policy may reach places that no random walk does.
        reach = int(min(runner.objective.steps, max(settings.walk_steps, steps / 64)))
        keys = round.stream.keys(2)
        episodes = runner.play(round.policy, keys, limits=reach, keep_states=True)
        state, cells, _ = self._add(state, round, episodes, keys, np.full(len(keys), RESET))

        idle = 0
        while runner.budget.steps - began < steps and idle < settings.patience:
            weights = cells.visits**-2.0
            origins = cells[generator.choice(len(cells), walks, p=weights / weights.sum())]
            wanderer = self._wanderer(round, cells.codes, generator)
            keys = round.stream.keys(walks)
            episodes = runner.play(wanderer, keys, starts=origins.states, limits=limit, keep_states=True)
            nodes = np.where(origins.at_hand, origins.nodes, RESET)  # a walk from None begins with a reset
            state, cells, grew = self._add(state, round, episodes, keys, nodes)
            idle = 0 if grew else idle + 1
            if found is not None and found(state):
                steps = min(steps, settings.overrun * (runner.budget.steps - began))
        if not cells.are_snapshots:
            return state
        paths, nodes = state.paths.leading_to(cells.nodes)
        return replace(state, cells=replace(cells, nodes=nodes), paths=paths)

    def _add(
        self, state: ArchiveState, round: Round, episodes: Episodes, keys: np.ndarray, origins: np.ndarray
    ) -> tuple[ArchiveState, Cells, bool]:
        """Count the episodes' visits. Gives the new state, its cells, and whether any of them is new."""
        trace = episodes.recorded
        assert trace.states is not None
        codes = trace.codes[:, : round.policy.interface.observations.size]
        # Rows are stored as plain numbers, so a rule with memory starts afresh from them.
        states = trace.states if trace.states.ndim == 1 else trace.states.astype(np.float64)
        cells = Cells(states, codes, np.ones(len(codes)), len(state.paths) + np.arange(len(codes)))
        if state.cells is not None:
            cells = join([state.cells, cells])
        grid = state.grid
        cells = cells.merged(grid)
        grew = state.cells is None or len(cells) > len(state.cells)
        if len(cells) > self.settings.most_cells:
            changes = np.diff(codes, axis=0)[episodes.times[1:] > 0]
            changes = changes if len(changes) else np.zeros_like(codes[:1])
            grid = fit_grid(cells.codes, changes, self.settings.most_cells // 4)
            cells = cells.merged(grid)
        harmless_ending = (trace.rewards[episodes.endings()] >= np.median(trace.rewards)).any()
        state = replace(
            state,
            cells=cells,
            paths=state.paths.after(episodes, keys, origins),
            grid=grid,
            greatest_reward=max(state.greatest_reward, float(trace.rewards.max())),
            found_ending=state.found_ending or bool(harmless_ending),
        )
        return state, cells, grew

    def _wanderer(self, round: Round, codes: np.ndarray, generator: np.random.Generator) -> Policy:
        """Uniform actions, or a smooth random rule. Uniform actions undo each other; a rule keeps going its way."""
        interface = round.policy.interface
        if generator.random() > self.settings.rule_share:
            return uniform_policy(interface)
        codes = np.pad(codes, ((0, 0), (0, interface.timed)))
        return Policy(interface, [random_rule(interface, codes, self.settings.rule_strength, generator)])
