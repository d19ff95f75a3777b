"""Conservative Policy Iteration: propose π′, search α, certify the step, and mix to απ′ + (1−α)π."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace

from surefoot.certify.certifier import Certifier
from surefoot.certify.evidence import StepRollouts
from surefoot.cpi import halting
from surefoot.cpi.parts import Chooser, Decision, Explorer, Proposal, Round, StepRule
from surefoot.cpi.schedule import Schedule
from surefoot.cpi.state import State
from surefoot.errors import SurefootError
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Policy
from surefoot.records import Accepted, AnyRecord, Proposed, Refused, Staked
from surefoot.rollouts.runner import Kept, Runner
from surefoot.seeding import Stream
from surefoot.simulators.protocol import Restarts

# A new state, and the records of how it came about.
Move = tuple[State, list[AnyRecord]]
# Of the pilot's size, for a candidate that will not be offered again.
SETTLED_DOUBLINGS = 2
# Of a round's pilot and test, at most so much is recorded for the chooser.
MOST_JUDGED_STEPS = 2**15
MOST_JUDGED_NUMBERS = 2**22


@dataclass(frozen=True)
class Loop:
    """The parts of a run. It does no I/O."""

    runner: Runner
    chooser: Chooser
    step_rule: StepRule
    restarts: Restarts
    certifier: Certifier
    seed: tuple[object, ...]  # the address of the run's random streams
    explorers: tuple[Explorer, ...] = ()
    epsilon: float | None = None  # None for a share of the span of the returns seen
    target: float | None = None
    schedule: Schedule = Schedule()
    baseline: Policy | None = None
    rule: Policy | None = None  # the baseline, as far as it has been tuned

    def advance(self, state: State) -> Iterator[Move]:
        """One round. It yields before a test, so that the caller can store the stake before any pair is played."""
        state = self._begin(state)
        if state.ledger.stop_reason:
            yield state, []
            return
        held = state.policy

        # 1. Propose a candidate π′, from the advantages of π on states that restarts from μ lead to.
        state, round, proposal = self._propose(state)

        # 2. Search for the step α.
        kept = self._room_for_judged(proposal)
        with self.runner.keeping(kept):
            decision = self.step_rule.decide(round, proposal.policy, proposal.advantage)
        state, proposed = self._noted(_having_judged(state, kept), proposal, decision)
        if decision.halt or decision.alpha is None:
            yield _halted_if(proposal.last, halting.after_no_step(state, round, proposal, decision)), [proposed]
            return
        alpha = float(decision.alpha)
        mixture = held.mix(decision.candidate or proposal.policy, alpha)

        # 3. Certify it on fresh pairs of episodes.
        test = None
        if decision.test_pairs:
            stake = self.certifier.step_stake
            yield state, [proposed, Staked("step", stake)]
            with self.runner.budget.stretched() if round.may_stretch else nullcontext(), self.runner.keeping(kept):
                evidence = self._evidence(state, mixture)
                test, mean = self.certifier.test_step(evidence, stake, decision.test_pairs, decision.pilot_low)
            state = _having_judged(state, kept).counting(tested_at=self.runner.budget.steps)
            if not test.accepted:
                doubtful = test.estimate > self._epsilon(state)
                state = halting.after_refusal(state, round, proposal, doubtful)
                yield _halted_if(proposal.last, state), [Refused(alpha, test)]
                return
            state = state.counting(current_return=mean)
        elif not decision.provisional:  # no test will come, and pilots must not grow for ever while they wait for one
            state = state.counting(tested_at=self.runner.budget.steps)

        # 4. Mix.
        state = replace(state, policy=mixture).counting(accepted=state.ledger.accepted + 1)
        accepted = Accepted(alpha, proposed.advantage, test, self._shown_return(state), decision.provisional)
        if decision.last:
            state = state.counting(stop_reason="out_of_budget")
        gained = test is not None or proposal.progress or not decision.stalled
        yield halting.after_round(state, round, gained), [accepted] if test else [proposed, accepted]

    def _begin(self, state: State) -> State:
        state = state.counting(rounds=state.ledger.rounds + 1)
        if self.target is None:
            return state
        return halting.check_target(state, self.runner, self.target, self._stream("target", state), self.schedule)

    def _propose(self, state: State) -> tuple[State, Round, Proposal]:
        """Also gives the round as the step rule is to see it."""
        budget = self.runner.budget
        round = self._round(state)
        # A run may be resumed with other restarts of the user's own, and then their memories do not fit.
        fits = len(state.explorer_memories) == len(self.explorers)
        pairs = zip(self.explorers, state.explorer_memories if fits else [{}] * len(self.explorers), strict=True)
        explored = tuple(explorer.explore(replace(round, memory=memory)) or {} for explorer, memory in pairs)
        began = budget.used
        first_step = budget.steps
        with self.runner.priced(state.search.prices):
            proposal = self.chooser.propose(round)
        proposal = replace(proposal, policy=as_policy(proposal.policy, self.runner.simulator))
        if self.runner.scenarios is not None and not proposal.settled:
            # On the scenarios that it learns from, a learner that only memorises them goes on gaining.
            proposal = replace(proposal, progress=False, advantage_error=None)
        # While a learner is gaining, a better candidate is on its way, so this one is not worth a long look.
        stalls = 0 if proposal.progress else round.stalls
        round = replace(
            round,
            stalls=stalls,
            doublings=max(stalls, SETTLED_DOUBLINGS * proposal.settled),
            settled=proposal.settled,
            search=state.search,
            began=began,
            inquiry_share=self.certifier.inquiry_share,
            learning_steps=budget.steps - first_step,
            reuses_steps=proposal.learns_from_judged,
            is_gaining=proposal.progress,
            untested_steps=budget.steps - state.ledger.tested_at,
            starved=budget.used - began > (round.until - began) / 2,
            pairs_needed=self.certifier.pairs_needed,
        )
        state = replace(state, candidate=proposal.policy, memory=proposal.memory, explorer_memories=explored)
        return state, round, proposal

    def _round(self, state: State) -> Round:
        ledger = state.ledger
        budget = self.runner.budget
        schedule = self.schedule
        return Round(
            runner=self.runner,
            policy=state.policy,
            restarts=self.restarts,
            stream=self._stream("round", state),
            memory=state.memory,
            epsilon=self._epsilon(state),
            stalls=ledger.stalls,
            doublings=ledger.stalls,
            accepted=ledger.accepted,
            current_return=ledger.current_return,
            until=budget.used + max(schedule.round_share * budget.left, schedule.least_round_share),
            untested_steps=budget.steps - ledger.tested_at,
            schedule=schedule,
            baseline=self.baseline,
            rule=self.rule,
            repriced=state.search.repriced,
            margins=self.certifier.margins,
            is_waiting=state.search.is_waiting,
            judged=state.judged,
        )

    def _room_for_judged(self, proposal: Proposal) -> Kept | None:
        """A learner must not meet the scenarios that judge it, nor rewards that lack the constraints' prices."""
        runner = self.runner
        if not proposal.learns_from_judged or runner.scenarios is not None or runner.constraints:
            return None
        return Kept(min(MOST_JUDGED_STEPS, MOST_JUDGED_NUMBERS / runner.simulator.interface.step_width))

    def _noted(self, state: State, proposal: Proposal, decision: Decision) -> tuple[State, Proposed]:
        if decision.alpha is not None and not 0 < decision.alpha <= 1:
            raise SurefootError(
                f"A step rule must give an alpha above 0 and at most 1, or None; got {decision.alpha!r}."
            )
        state = replace(state, candidate=decision.candidate or state.candidate, search=decision.search)
        if decision.current_return is not None:
            state = state.counting(current_return=decision.current_return)
        record = Proposed(
            round=state.ledger.rounds,
            method=proposal.method,
            advantage=_plain(proposal.advantage if decision.advantage is None else decision.advantage),
            alpha=_plain(decision.alpha),
            reason=decision.reason,
            pilot_gain=_plain(decision.gain),
            current_return=self._shown_return(state),
        )
        return state, record

    def _evidence(self, state: State, mixture: Policy) -> StepRollouts:
        return StepRollouts(self.runner, mixture, state.policy, self._stream("test", state))

    def _stream(self, purpose: str, state: State) -> Stream:
        return Stream(*self.seed, purpose, state.ledger.attempt, state.ledger.rounds)

    def _epsilon(self, state: State) -> float:
        if self.epsilon is not None:
            return self.epsilon
        ledger = state.ledger
        return self.schedule.default_epsilon(self.runner.seen, ledger.current_return if ledger.accepted else None)

    def _shown_return(self, state: State) -> float | None:
        value = state.ledger.current_return
        return None if value is None else self.runner.objective.shown(value)


def _having_judged(state: State, kept: Kept | None) -> State:
    return replace(state, judged=() if kept is None else tuple(kept.episodes))


def _halted_if(last: bool, state: State) -> State:
    return state.counting(stop_reason=state.ledger.stop_reason or "no_gain_found") if last else state


def _plain(number: float | None) -> float | None:
    """A user's part may hand in one of NumPy's numbers."""
    return None if number is None else float(number)
