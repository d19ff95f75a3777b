"""Trees for a policy, fitted in lessons. Each lesson adds the states that the last one's trees visit.

That is DAgger with the teacher's advantages as costs (AggreVaTe; Ross and Bagnell, 2014).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.screening import Screen
from surefoot.algorithms.trees.growing import Grower
from surefoot.algorithms.trees.leaves import Dimensions, LeafFitter
from surefoot.algorithms.trees.regrets import Sample
from surefoot.algorithms.trees.splits import Splitter
from surefoot.algorithms.trees.sums import Sums
from surefoot.algorithms.trees.worth import Worth, as_rows, likeliest
from surefoot.algorithms.vector.ordering import FEWEST_VALUES, find_ordered
from surefoot.cpi.parts import Round
from surefoot.policies.components import View
from surefoot.policies.correction import Correction
from surefoot.policies.policy import Policy
from surefoot.policies.tree import Tree
from surefoot.policies.tree_nodes import Node
from surefoot.seeding import spread_picks
from surefoot.simulators.episodes import join
from surefoot.spaces.naming import leaf_of_each

LESSONS = 3
STEPS_A_WALK = 65_536
MOST_STATES = 4_096
MOST_NUMBERS = 2**20
# Of the budget that is left, for the steps of all the lessons to come. Fitting takes time too, and no steps.
STEPS_SHARE = 1 / 3
# Of a lesson's steps. The rest go to branches.
WALKING_SHARE = 0.2


@dataclass(frozen=True)
class Walk:
    """The states of some episodes."""

    codes: np.ndarray  # (steps, width)
    masks: np.ndarray  # (steps, flags)
    actions: np.ndarray  # (steps, ...) those that were taken
    weights: np.ndarray  # (steps,) they add up to 1


@dataclass(frozen=True)
class Series:
    trees: list[Policy]  # in order of size
    sample: Sample  # on which they were fitted
    dimensions: Dimensions


def lessons(round: Round, most: int, rule: Policy | None) -> Iterator[Series]:
    """Trees for the round's policy. With a `rule`, every other series may defer."""
    runner = round.runner
    teacher = round.policy
    interface = teacher.interface
    generator = round.stream.generator()
    answers = _answers(round, teacher)
    dimensions = Dimensions.of(interface, _ordered(round))
    worth = Worth(round, dimensions.ordered)
    screen = Screen(round)
    guides = [teacher]
    walks = list[Walk]()
    latest: dict[bool, list[Node]] = {defers: [] for defers in (False, True)[: 1 + (rule is not None)]}
    for left in range(LESSONS if answers else 1, 0, -1):
        steps = runner.affordable_steps(STEPS_SHARE / left) / len(guides)
        walks += [_walk(round, guide, min(STEPS_A_WALK, WALKING_SHARE * steps)) for guide in guides]
        sample = _sample(round, join(walks), rule, answers)
        for guide in guides if answers else ():
            with runner.budget.at_most(STEPS_SHARE * runner.budget.left):  # a tree can be fitted without any branch
                worth.measure(guide, sample, (1 - WALKING_SHARE) * steps)
        regrets = worth.regrets(sample)
        sums = Sums.of(interface, sample.codes, sample.taught, int(generator.integers(2**31)))
        fitter = LeafFitter(sample, regrets, sums, dimensions, generator)
        splitter = Splitter(interface, sample, sums)
        stake = _stake(round, fitter)
        guides = []
        for defers, earlier in latest.items():
            grower = Grower(fitter, splitter, stake, defers, runner.budget.spend)
            latest[defers] = grower.trees(most, [*earlier[-1:], *(latest[False][-1:] if defers else ())])
            trees = [_as_policy(teacher, rule, root) for root in latest[defers]]
            yield Series(trees, sample, dimensions)
            guides += filter(screen.passes, trees[-1:])
        guides = guides or [teacher]


def _as_policy(teacher: Policy, rule: Policy | None, root: Node) -> Policy:
    return (rule or teacher).with_only(Tree(teacher.interface, root))


def _ordered(round: Round) -> np.ndarray:
    """(dimensions,) which of the action's dimensions may hold amounts. A formula is used only where it pays."""
    interface = round.policy.interface
    leaves = leaf_of_each(interface.actions)
    numbers = np.array([not leaf.values for leaf in leaves])
    if interface.vectors is None:
        return np.asarray(numbers & (interface.actions.categories >= FEWEST_VALUES))
    main = round.policy.heaviest
    ordered = main.ordered if isinstance(main, Correction) else find_ordered(round, interface.vectors)
    return np.asarray(numbers & ordered)


def _walk(round: Round, guide: Policy, steps: float) -> Walk:
    steps = min(steps, 2 * MOST_NUMBERS / guide.interface.step_width)
    episodes = learning.collect(round, guide, steps, length=round.runner.mean_length)
    trace = episodes.recorded
    weights = round.runner.objective.gamma**episodes.times
    return Walk(trace.codes, trace.masks, trace.actions, weights / weights.sum())


def _sample(round: Round, walk: Walk, rule: Policy | None, answers: bool) -> Sample:
    """A state that recurs is kept once. Unless the teacher `answers`, it is kept once for each action taken there."""
    teacher = round.policy
    interface = teacher.interface
    generator = round.stream.generator()
    table = np.column_stack([walk.codes, walk.masks, *([] if answers else [walk.actions])])
    whole_rows = table.view(np.dtype((np.void, table.strides[0]))).ravel()
    _, firsts, places = np.unique(whole_rows, return_index=True, return_inverse=True)
    weights = np.bincount(places, walk.weights)
    most = max(256, min(MOST_STATES, MOST_NUMBERS // interface.step_width))
    if len(firsts) > most:
        picks, counts = np.unique(spread_picks(weights, 2 * most, generator), return_counts=True)
        if len(picks) > most:
            picks, counts = np.unique(spread_picks(weights, most, generator), return_counts=True)
        firsts, weights = firsts[picks], counts.astype(np.float64)
    view = View(walk.codes[firsts], walk.masks[firsts])
    taught = likeliest(round, teacher, view) if answers else walk.actions[firsts]
    usual = None if rule is None else as_rows(interface, likeliest(round, rule, view))
    return Sample(view.codes, view.masks, weights / weights.sum(), as_rows(interface, taught), usual)


def _stake(round: Round, fitter: LeafFitter) -> float:
    """The regret that there is to be saved: the baseline's, or if it cannot be asked, that of the best single leaf."""
    sample = fitter.sample
    rows = np.arange(len(sample))
    if sample.usual is not None:
        plain = sample.usual
    elif round.baseline is not None and _answers(round, round.baseline):
        plain = as_rows(round.policy.interface, likeliest(round, round.baseline, View(sample.codes, sample.masks)))
    else:
        plain = fitter.actions(fitter.fit(rows, 0.0, defers=False))
    return max(float(sample.weights @ fitter.regrets.of(rows, plain)), 1e-9)


def _answers(round: Round, policy: Policy) -> bool:
    """A rule with memory, or one that reads the live env, cannot be asked about another policy's states."""
    return not policy.has_memory and not round.runner.simulator.why_local(policy)
