"""A small sample of states for the report: where the policy departs from the baseline, and what the restarts cover."""

import numpy as np

from surefoot.checks.guard import Guard
from surefoot.errors import OutOfBudget, SurefootError
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.tabulating import Grid
from surefoot.restarts.archive import Archive
from surefoot.restarts.auto import Automatic
from surefoot.restarts.distributions import Mixture, Sampler, Start, States, Uniform
from surefoot.rollouts.runner import Runner
from surefoot.runs.attachments import StateSample
from surefoot.runs.whole_numbers import grid_in
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Episodes, join
from surefoot.simulators.protocol import Restarts

MOST_STATES = 2_000
MOST_COLUMNS = 12
MOST_DRAWS = 256
# The sample takes a twentieth of the steps that the run has spent, within these limits.
FEWEST_STEPS = 256
MOST_STEPS = 16_384
_MOST_NUMBERS = 2**22
_BLOCK = 64

# The fields of a `StateSample` from `restarts_in_words` to `obstacle`.
Facts = tuple[str, bool, int, int, str]


def sample_states(guard: Guard, baseline: Policy, policy: Policy, restarts: Restarts, stream: Stream) -> StateSample:
    """As much as the budget that is left buys. If the simulator or a rule fails here, the sample says so."""
    runner = guard.runner.aside()
    restarts = restarts.current(runner.simulator) if isinstance(restarts, Automatic) else restarts
    sampler = _Sampler(runner, stream)
    obstacle = ""
    try:
        sampler.play(_watched(policy, baseline))
        sampler.draw(restarts)
        if any(behaviour.reads_env for behaviour in guard.behaviours.values()):
            obstacle = "the baseline reads the live environment, so it cannot be asked about another policy's states"
        else:
            sampler.ask(baseline, policy)
    except OutOfBudget:
        obstacle = "the budget was spent before the sample was complete"
    except SurefootError as error:
        obstacle = f"taking the sample failed: {str(error).removesuffix('.')}"
    return sampler.sample(in_words(restarts), policy is not baseline, obstacle).with_grid(sampler.grid)


def in_words(restarts: Restarts) -> str:
    if isinstance(restarts, Mixture):
        shares = np.array(restarts.weights) / sum(restarts.weights)
        return " and ".join(f"{in_words(part)} ({x:.0%})" for part, x in zip(restarts.parts, shares, strict=True))
    if isinstance(restarts, Archive):
        return f"an archive of {len(restarts):,} states found by exploring"
    if isinstance(restarts, States):
        return f"a given list of {len(restarts.states):,} states"
    named = {Start: "the usual start", Uniform: "states from the whole space", Sampler: "a given sampler"}
    return named.get(type(restarts), f"the restart distribution {type(restarts).__name__}")


def _watched(policy: Policy, baseline: Policy) -> Policy:
    """A rule with memory can say what it would do only if it has seen the episode, so it joins with a weight of 0."""
    watchers = [rule for rule in baseline.remembering if rule not in policy.components]
    return Policy(policy.interface, [*policy.components, *watchers], [*policy.weights, *[0.0] * len(watchers)])


class _Sampler:
    """Each stage keeps what it has, if the budget ends inside it."""

    def __init__(self, runner: Runner, stream: Stream) -> None:
        self.runner = runner
        self.stream = stream
        self.interface = runner.simulator.interface
        empty = View.empty(self.interface)
        self.visited = empty
        self.openings = empty
        self.drawn = [empty]
        vectors = self.interface.vectors
        # Each policy's probabilities, or its action where that is a vector.
        self.answers = [np.zeros((2, 0, vectors.size if vectors else empty.masks.shape[1]))]
        self.cut_at = 0
        self.grid: Grid | None = None

    def play(self, policy: Policy) -> None:
        runner = self.runner
        budget = runner.budget
        parts = list[Episodes]()
        room = _MOST_NUMBERS / self.interface.step_width
        steps = min(np.clip(budget.steps / 20, FEWEST_STEPS, MOST_STEPS), room, budget.affords(1, 0, share=0.9))
        limit = int(np.clip(steps / 4, 1, runner.objective.steps))
        began = budget.steps
        played = 0
        count = 1
        with budget.at_most(budget.left / 2 if budget.max_seconds < np.inf else 1):  # asking the rules takes time too
            while count > 0 and played < MOST_STATES:
                parts.append(runner.play(policy, self.stream.keys(count), limits=limit, record=True))
                played += count
                spent = budget.steps - began
                count = int(min(4 * played, (steps - spent) * played / spent))
        if not parts:
            raise OutOfBudget
        episodes: Episodes = join(parts)
        self.grid = grid_in(runner, episodes)
        view = episodes.recorded.view
        cut = ~episodes.ended & (episodes.lengths == limit)
        self.visited = view.rows(self.stream.generator().permutation(len(view))[:MOST_STATES])
        self.openings = view.rows(np.flatnonzero(episodes.times == 0))
        self.cut_at = limit if limit < runner.objective.steps and cut.any() else 0

    def draw(self, restarts: Restarts) -> None:
        simulator = self.runner.simulator
        budget = self.runner.budget
        with budget.at_most(budget.left / 2):
            for _ in range(MOST_DRAWS // _BLOCK):
                budget.spend()
                states = restarts.draw(simulator, _BLOCK, self.stream)
                self.drawn.append(self._with_openings(simulator.view(states)))

    def ask(self, *policies: Policy) -> None:
        """A component that both policies hold is asked once, lest a rule that draws at random depart from itself."""
        components = dict.fromkeys(part for policy in policies for part in policy.components)
        for first in range(0, len(self.visited), _BLOCK):
            if first:
                self.runner.budget.spend()  # a slow rule must not outlast the clock
            view = self.visited.rows(np.arange(first, min(first + _BLOCK, len(self.visited))))
            if self.interface.vectors:
                noise = self.stream.generator().random((2, len(view)))
                actions = {policy: policy.choose(view, *noise) for policy in policies}
                self.answers.append(np.array([actions[policy] for policy in policies]))
                continue
            answers = {part: part.probabilities(view) for part in components}
            self.answers.append(np.array([policy.mixed(answers.__getitem__) for policy in policies]))

    def sample(self, restarts_in_words: str, changed: bool, obstacle: str) -> StateSample:
        answers = np.concatenate(self.answers, axis=1)
        view = self.visited.rows(np.arange(answers.shape[1]))
        facts = (restarts_in_words, changed, len(self.openings), self.cut_at, obstacle)
        if self.interface.vectors:
            return self._of_vectors(view, answers, facts)
        return self._of_chances(view, answers, facts)

    def _of_vectors(self, view: View, actions: np.ndarray, facts: Facts) -> StateSample:
        changes = np.abs(actions[1] - actions[0])
        spreads = np.ptp(actions, axis=(0, 1)) if len(view) else np.zeros(actions.shape[2])
        dimensions = np.argsort(-changes.sum(axis=0) / np.where(spreads > 0, spreads, 1), kind="stable")[:MOST_COLUMNS]
        codes = self._described(view)
        columns = _most_telling(codes, changes[:, dimensions[0]], actions[1, :, dimensions[0]])
        departures = changes.any(axis=1).astype(np.float64)
        found = (codes[:, columns], actions[:, :, dimensions], departures, np.zeros((2, 0)), np.zeros((2, 0)))
        return StateSample(columns, *found, self._restarts(columns), *facts, dimensions)

    def _of_chances(self, view: View, chances: np.ndarray, facts: Facts) -> StateSample:
        actions = np.where(chances.max(axis=2) > 0.5, chances.argmax(axis=2), -1)
        departures = np.abs(chances[0] - chances[1]).sum(axis=1) / 2
        codes = self._described(view)
        columns = _most_telling(codes, departures, actions[1])
        count = max(1, len(view))
        preferences = np.zeros((2, 0))
        if self.interface.per_action:
            preferences = np.einsum("psa,saf->pf", chances, self._features(view))[:, columns] / count
        found = (codes[:, columns], actions, departures, chances.sum(axis=1) / count, preferences)
        return StateSample(columns, *found, self._restarts(columns), *facts)

    def _restarts(self, columns: np.ndarray) -> np.ndarray:
        drawn = np.concatenate([self._described(part)[:, columns] for part in self.drawn])
        return np.asarray(drawn[np.isfinite(drawn).all(axis=1)])

    def _with_openings(self, view: View) -> View:
        """Where a restart is a real reset, the opening of a sampled episode stands for it."""
        resets = np.flatnonzero(np.isnan(view.codes).all(axis=1))
        openings = self.openings.rows(self.stream.generator().integers(len(self.openings), size=len(resets)))
        view.codes[resets] = openings.codes[:, : view.codes.shape[1]]
        view.masks[resets] = openings.masks
        return view

    def _features(self, view: View) -> np.ndarray:
        count = self.interface.actions.count
        return view.codes.reshape(len(view), count, self.interface.observations.size // count)

    def _described(self, view: View) -> np.ndarray:
        if not self.interface.per_action:
            return view.codes[:, : self.interface.observations.size]
        weights = view.masks / np.maximum(1, view.masks.sum(axis=1, keepdims=True))
        return np.asarray(np.einsum("sa,saf->sf", weights, self._features(view)))


def _most_telling(codes: np.ndarray, departures: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The columns whose quintiles explain most of the variance of the departures and of the new policy's action."""
    if codes.shape[1] <= 2 or not len(codes):
        return np.arange(min(codes.shape[1], MOST_COLUMNS))
    candidates = np.argsort(np.ptp(codes, axis=0) == 0, kind="stable")[:256]
    targets = [(x - x.mean()) / x.std() for x in (departures, actions) if x.std() > 1e-6]

    def explained(column: np.ndarray) -> float:
        groups = np.searchsorted(np.quantile(column, [0.2, 0.4, 0.6, 0.8]), column)
        sizes = np.maximum(1, np.bincount(groups))
        return float(sum((np.bincount(groups, x) ** 2 / sizes).sum() for x in targets))

    scores = np.array([explained(codes[:, column]) for column in candidates])
    return np.asarray(candidates[np.argsort(-scores, kind="stable")[:MOST_COLUMNS]])
