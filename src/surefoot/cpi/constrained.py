"""The step rule under constraints: column generation (Dantzig and Wolfe), with the learner finding the columns.

The best policy under constraints is in general a mixture. So the latest candidates are kept, and a linear programme
mixes them to stop just inside the limits. Its dual gives each constraint a price, which the learner sees in its rewards
in the next round. A candidate that gains at those prices improves the programme.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surefoot.constraints.constraint import linearised
from surefoot.constraints.prices import step_prices
from surefoot.cpi.line_search import weigh_test
from surefoot.cpi.mixing import LEAST_WEIGHT, best_mixing, blend, nearest_mixing
from surefoot.cpi.panel import Panel
from surefoot.cpi.parts import Decision, Round, Search
from surefoot.cpi.validated import on_unseen_scenarios
from surefoot.estimation.paired import Pairs
from surefoot.policies.components import Component
from surefoot.policies.policy import Policy
from surefoot.policies.tunable import Tunable
from surefoot.rollouts.runner import Returns
from surefoot.simulators.episodes import join


@dataclass(frozen=True)
class Constrained:
    spare_columns: int = 4  # kept beside those in use
    corrections: int = 4  # of a mixture, whose slacks are only nearly linear in its weights
    margin_errors: float = 2.0  # the panel's standard errors by which a step stays inside, beyond what the audit needs
    price_growth: float = 4.0  # in each round in which no mixture keeps a limit
    stale_ratio: float = 1.5  # a price that has moved by this factor makes what was learned misleading
    panel_share: float = 0.25  # of the steps spent so far, for one round's trials

    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision:
        runner = round.runner
        steps = max(runner.pace(candidate).work_steps * round.effort, self.panel_share * runner.budget.steps)
        trials = Trials(round, Panel.for_round(round, round.search.panel, candidate, steps), self.margin_errors)
        columns = _mixable(round, [round.policy, *round.search.columns, candidate])
        returns = np.array([trials.mean(policy) for policy in columns])
        room = np.array([trials.room(policy) for policy in columns])

        mixing = best_mixing(returns, room)
        if mixing is None:
            weights = nearest_mixing(room, trials.units)
            multipliers = self._raised(trials, returns, room, weights @ room < 0)
            options = [blend(columns, weights)]
        else:
            weights, multipliers = mixing
            is_promising = weights @ returns > returns[0] + round.epsilon or trials.needs_repair
            options = self._corrected(trials, columns, returns, room) if is_promising else []
        best = max([*columns, *options], key=trials.merit)
        decision = _step_to(round, trials, best)

        lagrangians = returns + room @ multipliers + np.where(weights > LEAST_WEIGHT, np.inf, 0)
        count = (weights > LEAST_WEIGHT).sum() + self.spare_columns
        kept = [columns[place] for place in np.argsort(-lagrangians, kind="stable")[:count]]
        prices = _prices(round, multipliers, join([trials.returns(best), trials.returns(candidate)]))
        panel = trials.panel.keeping([*kept, best, round.policy, trials.baseline])
        search = Search(panel, tuple(kept), tuple(multipliers), prices, *self._learned_at(round.search, multipliers))
        return replace(decision, candidate=best, search=search)

    def _learned_at(self, earlier: Search, multipliers: np.ndarray) -> tuple[tuple[float, ...], bool]:
        """The multipliers at which the learner's memory began, and whether they have moved too far to go on from it."""
        began = np.array(earlier.learned_at or np.zeros(len(multipliers)))
        is_stale = bool((np.maximum(began, multipliers) > self.stale_ratio * np.minimum(began, multipliers)).any())
        return tuple(multipliers if is_stale else began), is_stale

    def _corrected(
        self, trials: "Trials", columns: list[Policy], returns: np.ndarray, room: np.ndarray
    ) -> list[Policy]:
        """Mixtures that come ever nearer to the limits, by the secant method on each constraint's target."""
        aim = trials.errors(trials.round.policy) / 4
        targets = aim
        earlier = None
        options = []
        for _ in range(self.corrections):
            if (mixing := best_mixing(returns, room - targets)) is None:
                break
            options.append(blend(columns, mixing.weights))
            planned = mixing.weights @ room
            found = trials.room(options[-1])
            spare = mixing.multipliers @ (found - aim)
            gain = trials.mean(options[-1]) - returns[0]
            if options[-1] in columns or ((found >= 0).all() and spare <= max(trials.round.epsilon, abs(gain) / 20)):
                break
            slopes = np.ones(len(found))
            if earlier is not None:
                moved = planned - earlier[0]
                slopes = np.divide(found - earlier[1], moved, out=slopes, where=moved != 0).clip(0.25, 4)
            earlier = planned, found
            targets = planned + (aim - found) / slopes
        return options

    def _raised(self, trials: "Trials", returns: np.ndarray, room: np.ndarray, short: np.ndarray) -> np.ndarray:
        """Higher prices for the limits that no mixture keeps.

        Each starts from the rate at which the columns trade return for slack, or else from how episodes vary in both.
        """
        round = trials.round
        earlier = np.array(round.search.multipliers or np.zeros(len(short)))
        spread = trials.returns(round.policy).values.std() or abs(returns[0]) or 1.0
        ranges = np.ptp(room, axis=0)
        rates = np.divide(np.ptp(returns), ranges, out=spread / trials.units, where=ranges * np.ptp(returns) > 0)
        return np.where(short, np.clip(self.price_growth * earlier, self.price_growth * rates, 1e3 * rates), earlier)


class Trials:
    """Policies as the panel shows them."""

    def __init__(self, round: Round, panel: Panel, margin_errors: float) -> None:
        assert round.baseline is not None
        self.round = round
        self.panel = panel
        self.baseline = round.baseline
        self._margin_errors = margin_errors

    def returns(self, policy: Policy) -> Returns:
        return self.panel.returns(self.round.runner, policy)

    def mean(self, policy: Policy) -> float:
        return float(self.returns(policy).values.mean())

    def slacks(self, policy: Policy) -> np.ndarray:
        """(episodes, constraints)"""
        return self.round.runner.constraints.slacks(*Pairs(self.returns(policy), self.returns(self.baseline)).parts)

    def errors(self, policy: Policy) -> np.ndarray:
        return np.asarray(self.slacks(policy).std(axis=0) / len(self.panel.keys) ** 0.5)

    def room(self, policy: Policy) -> np.ndarray:
        """(constraints,) the slack that is left once the margin for proving it is set aside."""
        assert self.round.margins is not None
        slacks = self.slacks(policy)
        return np.asarray(slacks.mean(axis=0) - self.round.margins(slacks) - self._margin_errors * self.errors(policy))

    def merit(self, policy: Policy) -> tuple[float, float]:
        """First how little it falls short of the limits, and then its return."""
        return float((np.minimum(self.room(policy), 0) / self.units).sum()), self.mean(policy)

    @cached_property
    def units(self) -> np.ndarray:
        """(constraints,) a natural size for each one's slack."""
        parts = Pairs(*[self.returns(self.baseline)] * 2).parts[0]
        sizes = np.array([linearised(parts[:, place]).std() for place in range(parts.shape[1])])
        sizes += np.abs(self.room(self.baseline))
        return np.where(sizes > 0, sizes, 1.0)

    @cached_property
    def needs_repair(self) -> bool:
        """The baseline must clearly break a limit. A later policy need only lack what the audit will ask of it."""
        held = self.round.policy
        errors = self.errors(held)
        if held is self.baseline:
            return bool((self.slacks(held).mean(axis=0) + self.round.schedule.clear_errors * errors < 0).any())
        return bool((self.room(held) + self._margin_errors * errors / 2 < 0).any())


def _step_to(round: Round, trials: Trials, best: Policy) -> Decision:
    pairs = Pairs(trials.returns(best), trials.returns(round.policy))
    refusal = Decision(None, gain=pairs.mean, current_return=trials.mean(round.policy))
    shortfall, _ = trials.merit(best)
    if trials.needs_repair and shortfall >= 0.9 * trials.merit(round.policy)[0] and best is not round.policy:
        reason = "comes nearer to the constraints" if shortfall else "keeps the constraints"
        return Decision(1.0, reason, gain=pairs.mean, current_return=trials.mean(best), provisional=True)
    if shortfall:
        [short, *_] = (
            each.text for each, room in zip(round.runner.constraints, trials.room(best), strict=True) if room < 0
        )
        return replace(refusal, reason=f"not yet safely within {short}")
    if round.runner.scenarios is not None:
        return on_unseen_scenarios(round, 1.0, pairs)
    if pairs.mean <= max(round.epsilon, round.schedule.test_errors * pairs.error):
        doubtful = pairs.mean + round.schedule.test_errors * pairs.error > round.epsilon
        return replace(refusal, reason="no gain within the constraints", doubtful=doubtful)
    # Only the returns of a policy that is tested widen the cap.
    round.runner.note(np.append(pairs.new.values, pairs.old.values))
    return weigh_test(round, best, replace(refusal, alpha=1.0), pairs)


def _mixable(round: Round, policies: list[Policy]) -> list[Policy]:
    """Without repeats. Once tuning is over, other settings of the rule go too, since a mixture has only one."""
    rule = None if round.rule is None or round.settled else round.rule.anchor

    def is_another_setting(part: Component) -> bool:
        return (
            isinstance(part, Tunable)
            and isinstance(rule, Tunable)
            and part is not rule
            and part.original is rule.original
        )

    return [policy for policy in dict.fromkeys(policies) if not is_another_setting(policy.anchor)]


def _prices(round: Round, multipliers: np.ndarray, seen: Returns) -> tuple[float, ...]:
    """In rewards. Measures are never discounted, so a price is set for a step of ordinary weight."""
    assert seen.signals is not None
    objective = round.runner.objective
    length = max(1.0, round.runner.mean_length - objective.warmup)
    weight = objective.step_weight
    if objective.kind == "discounted":
        weight = (1 - objective.gamma**length) / (1 - objective.gamma) / length
    return tuple(step_prices(round.runner.constraints, multipliers, seen.signals, length) / weight)
