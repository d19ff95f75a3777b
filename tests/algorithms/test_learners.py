"""Every learner's whole state is plain data, which survives storing and is never changed in place."""

from dataclasses import replace
from functools import partial

import cues
import numpy as np
import pytest
from rounds import a_round
from sklearn.linear_model import Ridge

from surefoot import Proposal
from surefoot.algorithms.auto import Either, Turns
from surefoot.algorithms.branching import Branching, BranchingState
from surefoot.algorithms.counts.chooser import Counting
from surefoot.algorithms.counts.counters import Counters
from surefoot.algorithms.counts.e3 import E3
from surefoot.algorithms.evolving import Evolving
from surefoot.algorithms.learner import LearnerChooser
from surefoot.algorithms.model_based import ModelBased
from surefoot.algorithms.policy_gradient import PolicyGradient
from surefoot.algorithms.refining import Refining
from surefoot.algorithms.regression import Regression
from surefoot.algorithms.scout import Scout
from surefoot.cpi.memory import from_memory, to_memory
from surefoot.problems import DualSourcing
from surefoot.runs.components import pack, unpack
from surefoot.seeding import Stream
from surefoot.tabular.examples import garnet

FINITE = partial(garnet, 5, 3, 2, gamma=0.6)
ARRAYS = partial(cues.problem, "batched")
ENV = partial(cues.problem, "factory")
SCOUT = Scout(round_steps=600)
BRANCHING = Branching(round_work=0.02, most_updates=10)
LEARNERS = {
    "scout": (SCOUT, ENV),
    "refining": (Refining(least_batch_steps=200, round_steps=400, copying_updates=10), partial(DualSourcing, 1)),
    "branching": (BRANCHING, ARRAYS),
    "regression": (Regression(steps=1_000, lookahead=4), FINITE),
    "counts": (Counting(), FINITE),
    "counters": (Counters(), FINITE),
    "e3": (E3(), FINITE),
    "finite model": (ModelBased(finite_steps=500, planning_steps=5_000), FINITE),
    "continuous model": (ModelBased(Ridge(), continuous_steps=200, planning_steps=3_000), ARRAYS),
    "gradient of a table": (PolicyGradient(updates=2, steps=200), FINITE),
    "gradient of a network": (PolicyGradient(updates=2, steps=200), ARRAYS),
    "evolving": (Evolving(directions=4, round_generations=2), partial(DualSourcing, 1)),
    "turns": (Turns(BRANCHING, SCOUT), ARRAYS),
}


def as_lists(state):
    return {name: (array.dtype, array.tolist()) for name, array in to_memory(state).items()}


@pytest.mark.parametrize("name", LEARNERS)
def test_a_state_gives_one_result_when_advanced_twice_or_after_storing(name):
    learner, problem = LEARNERS[name]
    with a_round(problem()) as round:
        view = round.runner.play(round.policy, round.stream.keys(20), record=True).recorded.view
        mean_length = round.runner.mean_length

        def advanced(state):
            round.runner.mean_length = mean_length
            state, proposal = learner.update(state, replace(round, stream=Stream("next")))
            return as_lists(state), proposal.advantage, proposal.policy.distribution(view).tolist()

        state, _ = learner.update(learner.init(round), round)
        before = as_lists(state)
        stored = from_memory(learner.state_type, unpack(pack(to_memory(state))))
        assert as_lists(stored) == before
        first = advanced(state)
        assert as_lists(state) == before
        assert advanced(state) == first
        assert advanced(stored) == first
        assert first[0] != before or name == "regression"


@pytest.mark.parametrize("learner", [E3(), PolicyGradient(updates=1, steps=100)], ids=["needs more", "needs less"])
def test_a_learner_starts_afresh_from_the_memory_of_another(learner):
    with a_round(FINITE()) as round:
        foreign = LearnerChooser(Counters()).propose(round).memory
        fresh, mixed_up = (
            LearnerChooser(learner).propose(replace(round, stream=Stream("next"), memory=memory)).policy
            for memory in ({}, foreign)
        )
    assert mixed_up.components == fresh.components


def test_what_is_not_plain_data_is_refused_by_name():
    with pytest.raises(TypeError, match=r"1\.0 is not plain data"):
        to_memory((np.zeros(2), (object(),)))


class Counted:
    """A learner whose state is the number of its rounds."""

    state_type = int

    def __init__(self, method, is_timeless):
        self.method = method
        self.is_timeless = is_timeless

    def init(self, round):
        return 0

    def update(self, state, round):
        return state + 1, Proposal(round.policy, advantage=state + 1, method=self.method)

    def timeless(self, state):
        return state if self.is_timeless else None


@pytest.mark.parametrize(("timeless", "last"), [(True, "a2"), (False, "a1")])
def test_learners_alternate_until_one_leads_and_the_other_keeps_only_what_is_timeless(timeless, last):
    chooser = LearnerChooser(Turns(Counted("a", timeless), Counted("b", False)))
    turns = []
    memory = {}
    with a_round(FINITE()) as round:
        for accepted, stalls in [(0, 0), (0, 1), (1, 0), (1, 1), (1, round.schedule.patience - 2)]:
            proposal = chooser.propose(replace(round, memory=memory, accepted=accepted, stalls=stalls))
            memory = proposal.memory
            turns.append(f"{proposal.method}{proposal.advantage}")
    assert turns == ["a1", "b1", "b2", "b3", last]


def test_a_stored_state_that_lacks_a_newer_field_gets_its_default():
    stored = to_memory(BranchingState(doublings=3))
    del stored["critic_failed"]
    assert from_memory(BranchingState, stored) == BranchingState(doublings=3)


@pytest.mark.parametrize("first_suits", [True, False])
def test_a_partner_that_is_one_of_two_learners_is_stored_too(first_suits):
    partner = Either(Evolving(directions=2, round_generations=1), SCOUT, first_suits=lambda round: first_suits)
    learner = Turns(BRANCHING, partner, first_opens=lambda round: False)
    with a_round(DualSourcing(1)) as round:
        state, _ = learner.update(learner.init(round), round)
    assert as_lists(from_memory(learner.state_type, to_memory(state))) == as_lists(state)


def test_either_learner_is_known_again_by_its_state():
    learner = Either(Turns(BRANCHING, SCOUT), Regression(), first_suits=lambda round: True)
    with a_round(ARRAYS()) as round:
        chooser = LearnerChooser(learner)
        first = chooser.propose(round)
        chooser = LearnerChooser(replace(learner, first_suits=lambda round: False))
        assert chooser.propose(replace(round, memory=first.memory)).method != "regression"
        assert chooser.propose(round).method == "regression"
