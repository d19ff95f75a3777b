"""Deterministic stand-ins for a mixture, and the pilot that picks one. Nothing here certifies anything."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surefoot.algorithms.contest import Contest
from surefoot.algorithms.learning import annealed, as_neural, collect, new_scorer, soften, train
from surefoot.algorithms.vector.distillation import pupils
from surefoot.cpi.parts import Round
from surefoot.estimation.paired import next_block
from surefoot.networks.losses import imitation
from surefoot.policies.components import View
from surefoot.policies.correction import Correction
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.policies.tables import Ranking, Table
from surefoot.policies.tabulating import all_states, table_obstacle
from surefoot.simulators.episodes import join
from surefoot.spaces.actions import greedy

# Shares of the whole budget. The rest is the certificate's.
LEARNING_SHARE = 0.2
PILOT_SHARE = 0.2
HEAVIEST = 2
LESSONS = 3
STEPS_A_LESSON = 16_384
UPDATES_A_LESSON = 1_500
# Now and then a lesson's episodes take a random action, so that the pupil learns the way back from a slip.
SLIPS = 0.02
PILOT_EPISODES = 1_024


@dataclass(frozen=True)
class Candidate:
    method: str
    policy: Policy


def candidates(round: Round) -> list[Candidate]:
    """Stand-ins for the round's policy, as many as the budget lasts for."""
    if round.policy.is_deterministic and not round.policy.defers:
        return [Candidate("the run's own policy, which tosses no coin", round.policy)]
    found = list(_heaviest(round.policy))
    with round.runner.budget.at_most(LEARNING_SHARE):
        for candidate in _vector_imitations(round) if round.policy.interface.vectors else _imitations(round):
            found.append(candidate)
    return found


def pick(round: Round, field: list[Candidate], baseline: Policy) -> Candidate:
    """The candidate with the best mean return on shared episodes. One that falls far behind is dropped early.

    Only the winner's returns count towards the cap, since no other candidate is ever handed over.
    """
    runner = round.runner
    if runner.constraints:
        return _safest(round, field)
    returns = np.zeros((len(field) + 1, 0))
    left = np.arange(len(field))

    def play(policy: Policy, keys: np.ndarray) -> np.ndarray:
        return runner.scores(runner.play(policy, keys, warmup=runner.objective.warmup))

    with runner.budget.at_most(PILOT_SHARE):
        while (played := returns.shape[1]) < PILOT_EPISODES:
            block = next_block(runner, 8 * played, baseline, round.policy) if played else 2
            keys = round.stream.keys(max(1, min(block, PILOT_EPISODES - played, 4 * block // (len(left) + 1))))
            old = runner.returns(baseline, keys).values
            returns = np.hstack([returns, [*(play(field[index].policy, keys) for index in left), old]])
            keep = _in_contention(returns[:-1])
            returns = returns[np.append(keep, True)]
            left = left[keep]
    if not returns.size:
        return field[-1]
    best = int(returns[:-1].mean(axis=1).argmax())
    runner.note(returns[best])
    return field[left[best]]


def _safest(round: Round, field: list[Candidate]) -> Candidate:
    """The best of those that are safely inside the constraints, or else the one that comes nearest."""
    by_policy = {candidate.policy: candidate for candidate in reversed(field)}
    with round.runner.budget.at_most(PILOT_SHARE):
        contest = Contest.within(round, len(field) + 1)
        for policy in by_policy:
            contest.play(policy)
        contest.note(winner := contest.best(list(by_policy), [0.0] * len(by_policy)))
        return by_policy[winner]
    return field[-1]


def _in_contention(returns: np.ndarray) -> np.ndarray:
    """Which rows are within three standard errors of the best."""
    behind = returns[returns.mean(axis=1).argmax()] - returns
    count = returns.shape[1]
    return np.asarray((count < 16) | (behind.mean(axis=1) <= 3 * behind.std(axis=1) / np.sqrt(count)))


def _heaviest(mixture: Policy) -> Iterator[Candidate]:
    """The networks and tables with the most weight, each made greedy."""
    shares = zip(mixture.weights, mixture.components, strict=True)
    own = [(weight, part) for weight, part in shares if weight and isinstance(part, Neural | Table | Ranking)]
    for weight, part in sorted(own, key=lambda share: -share[0])[:HEAVIEST]:
        if isinstance(part, Neural):
            kind = "network"
            network = part.network.with_outputs(slice(-1)) if part.defers else part.network
            policy = Policy(mixture.interface, [Neural(network)])
        else:
            kind = "table"
            policy = _table(mixture, part.weights if isinstance(part, Table) else part.ranks)
        yield Candidate(f"the {kind} that has {weight:.0%} of the run's mixture, made greedy", policy)


def _vector_imitations(round: Round) -> Iterator[Candidate]:
    main = round.policy.heaviest
    if isinstance(main, Correction) and not main.defers:
        yield Candidate("the network that has most of the run's mixture", round.policy.with_only(main))
        return
    for lesson, pupil in enumerate(pupils(round), start=1):
        yield Candidate(f"a network that imitates the run's policy, and needs no rule (round {lesson})", pupil)


def _imitations(round: Round) -> Iterator[Candidate]:
    """DAgger (Ross, Gordon and Bagnell, 2011): the mixture labels its own states, and then each pupil's."""
    runner = round.runner
    mixture = round.policy
    steps = min(STEPS_A_LESSON, runner.affordable_steps(0.6) / LESSONS)
    learner = _NetworkPupil(round) if table_obstacle(mixture.interface) else _TablePupil(round)
    pupil = mixture
    lessons = []
    for lesson in range(1, LESSONS + 1):
        view = collect(round, soften(pupil, SLIPS), steps, length=runner.mean_length).recorded.view
        if len(view) > 2 * STEPS_A_LESSON:
            view = view.rows(round.stream.generator().choice(len(view), STEPS_A_LESSON, replace=False))
        lessons.append((view.codes, view.masks, mixture.distribution(view)))
        codes, masks, probabilities = map(join, zip(*lessons, strict=True))
        pupil = learner.learn(View(codes, masks), probabilities)
        yield Candidate(f"a {learner.kind} that imitates the mixture's likeliest action (round {lesson})", pupil)


class _NetworkPupil:
    kind = "network"

    def __init__(self, round: Round) -> None:
        self.round = round
        self.network = new_scorer(round)

    def learn(self, view: View, probabilities: np.ndarray) -> Policy:
        likeliest = probabilities >= probabilities.max(axis=1, keepdims=True) - 1e-9
        targets = (likeliest / likeliest.sum(axis=1, keepdims=True)).astype(np.float32)
        self.network.standardise(view.codes)
        rates = annealed(0.01, len(view), UPDATES_A_LESSON)
        train(self.round, self.network, view.codes, imitation(targets, view.masks), rates)
        return as_neural(self.round, self.network)


class _TablePupil:
    """A user's function is asked only about states that were met. Elsewhere the mixture's other parts decide."""

    kind = "table"

    def __init__(self, round: Round) -> None:
        self.mixture = round.policy
        everywhere = all_states(round.policy.interface)
        self.guess = np.zeros(everywhere.masks.shape)
        for part, weight in zip(self.mixture.components, self.mixture.weights, strict=True):
            if part.is_plain:
                self.guess += weight * part.probabilities(everywhere)

    def learn(self, view: View, probabilities: np.ndarray) -> Policy:
        states = self.mixture.interface.observations.indices(view.codes)
        totals = np.zeros_like(self.guess)
        np.add.at(totals, states, probabilities)
        return _table(self.mixture, totals + 1e-6 * self.guess)


def _table(mixture: Policy, scores: np.ndarray) -> Policy:
    """Greedy on (states, actions) `scores`."""
    interface = mixture.interface
    if interface.masked:
        return Policy(interface, [Ranking.of(interface.observations, scores)])
    return Policy(interface, [Table(interface.observations, greedy(scores, np.ones(scores.shape, bool)))])
