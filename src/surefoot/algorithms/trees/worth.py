"""Learning what a departure from the teacher's action costs, from branches on shared noise.

One branch says little, so a regression pools them. The teacher is taken to be right: no other action is counted as a
gain, and each costs a little at least. Where states cannot be restored, only that least cost is known.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from surefoot.algorithms.labels import find_lookahead
from surefoot.algorithms.trees.regrets import Listed, Quadratic, Regrets, Sample
from surefoot.algorithms.visits import visit
from surefoot.cpi.parts import Round
from surefoot.estimation.advantages import Visits
from surefoot.estimation.branches import Start, paired_legs, stops_for
from surefoot.policies.components import View
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import join
from surefoot.spaces.actions import action_flags
from surefoot.spaces.interface import Interface

# With more actions than this, regrets are taken to be quadratic, as for vectors.
MOST_LISTED = 128
RIVALS = 4  # of the teacher's action, in each state
MOST_STATES = 16_384  # branched from in one lesson
FEWEST_STATES = 8
FIRST_STATES = 64
MOST_REPEATS = 8
MOST_INPUTS = 32
FEWEST_BRANCHES = 64
# Any departure costs at least this share of a typical one, and more while there are few branches to go by.
LEAST_SHARE = 0.02
LEAST_SHARE_OF_ONE_BRANCH = 4.0
LEAST_CURVATURE_SHARE = 0.2
# A nudge moves one dimension of a vector by this many deviations of the teacher's values.
NUDGE = 0.7
VECTOR_LOOKAHEAD = 32


@dataclass(frozen=True)
class Tried:
    """Departures from the teacher's action, a row for each."""

    codes: np.ndarray  # (tries, width)
    taught: np.ndarray  # (tries, dimensions)
    actions: np.ndarray  # (tries, dimensions)
    losses: np.ndarray  # (tries,)


def as_rows(interface: Interface, actions: np.ndarray) -> np.ndarray:
    """(batch, dimensions) the codes of actions, whether they are listed or vectors."""
    return actions if interface.vectors else interface.actions.codes_at(actions)


def likeliest(round: Round, policy: Policy, view: View) -> np.ndarray:
    """The policy's likeliest actions, as `Policy.choose` gives them."""
    if policy.interface.vectors or not policy.is_mixture:
        main = policy.with_only(policy.heaviest)
        if policy.interface.vectors or main.is_deterministic or not main.heaviest.is_plain:
            return main.choose(view, *round.stream.generator().random((2, len(view))))
    return np.asarray(policy.distribution(view).argmax(axis=1))


@dataclass
class Worth:
    """The round's policy is the teacher. It follows every branch."""

    round: Round
    ordered: np.ndarray  # (dimensions,)
    tries: list[Tried] = field(default_factory=list)
    horizon: int = 0

    @property
    def is_listed(self) -> bool:
        interface = self.round.policy.interface
        return interface.vectors is None and interface.actions.count <= MOST_LISTED

    def measure(self, guide: Policy, sample: Sample, steps: float) -> None:
        """Spend about `steps` on branches from states that `guide` visits."""
        round = self.round
        runner = round.runner
        if not runner.simulator.can_restore():
            return
        last_step = runner.budget.steps + steps
        if not self.horizon:
            self.horizon = find_lookahead(round).horizon if self.is_listed else VECTOR_LOOKAHEAD
        if runner.simulator.capabilities.pays_at_end:
            self.horizon = runner.objective.steps
        most_at_once = 2**21 // round.policy.interface.step_width
        # The first states measure what one costs.
        count = int(np.clip(steps / (4 * RIVALS * self.horizon), FEWEST_STATES, FIRST_STATES))
        repeats = 1
        done = 0
        while count >= FEWEST_STATES:
            began = runner.budget.steps
            self._branch(visit(replace(round, policy=guide), count), sample, repeats)
            done += count
            affordable = (last_step - runner.budget.steps) * count * repeats / (runner.budget.steps - began)
            count = int(min(affordable, MOST_STATES - done, 16 * done, most_at_once))
            repeats = int(np.clip(affordable / max(MOST_STATES - done, 1), 1, MOST_REPEATS))

    def regrets(self, sample: Sample) -> Regrets:
        interface = self.round.policy.interface
        tried = join(self.tries) if sum(len(part.losses) for part in self.tries) >= FEWEST_BRANCHES else None
        if tried is not None and not tried.losses.any():
            tried = None
        if not self.is_listed:
            return Quadratic(sample.taught, self._curvatures(sample, tried), self.ordered)
        codes = interface.actions.codes_at(np.arange(interface.actions.count))
        rows, actions = np.nonzero(sample.masks & ~action_flags(interface.actions.indices(sample.taught), len(codes)))
        table = np.zeros(sample.masks.shape)
        misses = np.abs(codes[actions] - sample.taught[rows])
        sizes = np.where(self.ordered, misses, misses > 0).sum(axis=1)
        table[rows, actions] = sizes
        if tried is not None and len(rows):
            wanted = self._inputs(sample.codes[rows], sample.taught[rows], codes[actions])
            losses = self._predicted(self._inputs(tried.codes, tried.taught, tried.actions), tried.losses, wanted)
            nearest = sizes == 1 if (sizes == 1).any() else sizes > 0
            typical = np.average(np.abs(losses[nearest]), weights=sample.weights[rows[nearest]])
            least = max(LEAST_SHARE, LEAST_SHARE_OF_ONE_BRANCH / len(tried.losses) ** 0.5)
            table[rows, actions] = self._as_regrets(losses / (typical or 1)) + least * sizes
        return Listed.under_masks(interface.actions, table, sample.masks)

    def _curvatures(self, sample: Sample, tried: Tried | None) -> np.ndarray:
        """(states, dimensions) from the losses of nudges, which are about a unit in size."""
        units = self._units(sample)
        found = np.ones(sample.taught.shape)
        if tried is not None:
            misses = (tried.actions - tried.taught) / units
            moved = np.abs(misses).argmax(axis=1)
            squares = np.where(self.ordered, misses**2, misses != 0).sum(axis=1)

            def inputs(codes: np.ndarray, taught: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
                own = np.take_along_axis(taught, dimensions[:, None], axis=1)
                return np.column_stack([codes[:, :MOST_INPUTS], dimensions, own])

            dimensions = [np.full(len(sample), dimension) for dimension in range(len(units))]
            wanted = np.vstack([inputs(sample.codes, sample.taught, own) for own in dimensions])
            known = inputs(tried.codes, tried.taught, moved)
            losses = self._predicted(known, tried.losses / squares, wanted, weights=squares**2)
            typical = np.abs(losses).mean() or 1
            found = self._as_regrets(losses.reshape(len(units), -1).T / typical) + LEAST_CURVATURE_SHARE
        return np.asarray(found / units**2)

    def _as_regrets(self, losses: np.ndarray) -> np.ndarray:
        """Under constraints, what seems a gain was passed up for the sake of a limit, and matters as much as a loss."""
        return np.asarray(np.abs(losses) if self.round.runner.constraints else np.maximum(losses, 0))

    def _units(self, sample: Sample) -> np.ndarray:
        """(dimensions,) the size of a nudge."""
        space = self.round.policy.interface.vectors
        units = NUDGE * sample.taught.std(axis=0)
        whole = np.ones(len(units), bool) if space is None else space.whole
        units = np.where(whole, np.maximum(1, np.round(units)), np.where(units > 1e-9, units, 1))
        return np.where(self.ordered, units, 1)

    def _inputs(self, codes: np.ndarray, taught: np.ndarray, actions: np.ndarray) -> np.ndarray:
        misses = actions - taught
        columns = [codes[:, :MOST_INPUTS], codes.sum(axis=1), taught, actions, misses, np.abs(misses).sum(axis=1)]
        main = self.round.policy.heaviest
        if isinstance(main, Neural):
            # A network's scores say which of its choices were close calls.
            states, places = np.unique(codes, axis=0, return_inverse=True)
            scores = main.network.outputs(states)
            index = self.round.policy.interface.actions.indices
            columns.append(scores[places.ravel(), index(taught)] - scores[places.ravel(), index(actions)])
        return np.column_stack(columns)

    def _predicted(
        self, inputs: np.ndarray, losses: np.ndarray, wanted: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """The losses at the `wanted` inputs, by a regression on those that were tried."""
        from sklearn.ensemble import HistGradientBoostingRegressor
        from threadpoolctl import threadpool_limits

        # Branches are noisy, so a leaf of the regression must pool many.
        fewest = int(max(16, len(losses) ** 0.5 / 2))
        seed = int(self.round.stream.generator().integers(2**31))
        model = HistGradientBoostingRegressor(
            learning_rate=0.2, max_iter=30, min_samples_leaf=fewest, early_stopping=False, random_state=seed
        )
        # On a busy machine its threads spend far longer waiting for each other than working.
        with threadpool_limits(1):
            return np.asarray(model.fit(inputs, losses, sample_weight=weights).predict(wanted))

    def _branch(self, visits: Visits, sample: Sample, repeats: int) -> None:
        round = self.round
        interface = round.policy.interface
        taught = likeliest(round, round.policy, visits.view)
        rivals = self._listed_rivals if self.is_listed else self._nudged_rivals
        rows, actions = rivals(visits, taught, sample)
        if not len(rows):
            return
        # The rivals' branches come first, and then those of the teacher's actions.
        origins = np.repeat(np.concatenate([rows, np.arange(len(visits))]), repeats)
        copies = np.tile(np.arange(repeats), len(origins) // repeats)
        keys = round.stream.keys(len(visits) * repeats)[origins * repeats + copies]
        firsts = np.repeat(np.concatenate([actions, taught]), repeats, axis=0)
        start = Start(visits.states[origins], visits.time_left[origins], firsts, keys)
        partners = ((len(rows) + origins) * repeats + copies)[: len(rows) * repeats]
        *_, last = paired_legs(round.runner, round.policy, start, partners, stops_for(self.horizon))
        losses = -last.gains.reshape(-1, repeats).mean(axis=1)
        self.tries.append(
            Tried(visits.codes[rows], as_rows(interface, taught[rows]), as_rows(interface, actions), losses)
        )

    def _listed_rivals(self, visits: Visits, taught: np.ndarray, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The guide's own action, and a few at random: mostly near the teacher's, or ones that it often takes."""
        actions = self.round.policy.interface.actions
        codes = actions.codes_at(np.arange(actions.count))
        distances = np.abs(codes[:, None] - codes).sum(axis=2)
        shares = np.bincount(actions.indices(sample.taught), sample.weights, actions.count) / sample.weights.sum()
        chances = shares + 0.5 / np.maximum(distances[taught], 1) ** 2 + 0.2 / actions.count
        ranks = self.round.stream.generator().exponential(size=chances.shape) / chances
        ranks[np.arange(len(visits)), visits.actions] = 0
        ranks[action_flags(taught, actions.count) | ~visits.masks] = np.inf
        rows, rivals = np.nonzero(np.isfinite(ranks) & (ranks.argsort(axis=1).argsort(axis=1) < RIVALS))
        return rows, rivals

    def _nudged_rivals(self, visits: Visits, taught: np.ndarray, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The teacher's action with one dimension moved up, and with it moved down, so that the slope cancels."""
        interface = self.round.policy.interface
        space = interface.vectors
        generator = self.round.stream.generator()
        own = as_rows(interface, taught)
        moved = action_flags(generator.integers(own.shape[1], size=len(own)), own.shape[1]) * self._units(sample)
        rows = np.tile(np.arange(len(own)), 2)
        actions = np.concatenate([own + moved, own - moved])
        if space is None:
            actions = actions.clip(interface.actions.lows, interface.actions.lows + interface.actions.categories - 1)
            legal = visits.masks[rows, interface.actions.indices(actions)]
        else:
            actions = actions.clip(space.lows, space.highs)
            legal = space.allows(actions, visits.masks[rows]).all(axis=1)
        kept = legal & (np.abs(actions - own[rows]).sum(axis=1) > 0.25 * moved[rows].sum(axis=1))
        return rows[kept], actions[kept] if space else interface.actions.indices(actions[kept])
