"""The step rule of Theorem 4.4: estimate 𝔸 to ±ε/3, halt below 2ε/3, and else take α = (1−γ)(Â−ε/3)/(4R).

With probability 1 − δ every update raises η_μ. That is no claim about D, so these steps are never certified ones.
"""

import math
from dataclasses import dataclass

from surefoot import theory
from surefoot.cpi.parts import Decision, Round
from surefoot.errors import SimulatorError, SurefootError
from surefoot.estimation import visitation
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.tabular.return_bounds import reward_bounds

# The default ε, as a share of R. The loop's own would need about 10⁹ samples an update.
EPSILON_SHARE = 0.2
_PILOT_SAMPLES = 4_096


@dataclass(frozen=True)
class Plan:
    """What the theorem asks for. `epsilon` is in plain discounted sums, as every figure that a user gives."""

    epsilon: float
    gamma: float
    reward_range: float  # R
    samples: int  # for each estimate of 𝔸
    horizon: int  # the most steps of the walk to a state, and of each of the two rollouts from it
    most_updates: int

    def alpha(self, estimate: float) -> float:
        """The step for an estimate of 𝔸 in plain sums. Zero means halt."""
        unit = 1 - self.gamma
        return theory.theorem_step(unit * estimate, unit * self.epsilon, self.reward_range, self.gamma)

    def __str__(self) -> str:
        return (
            f"Theorem 4.4 at epsilon {self.epsilon:.4g} needs {self.samples:,} samples for each of at most "
            f"{self.most_updates:,} updates, and up to {3 * self.horizon:,} simulator steps a sample"
        )


def theorem_plan(*, epsilon: float, gamma: float, reward_range: float, delta: float = 0.05) -> Plan:
    """What `improve(step="theorem")` will need, before any of it is run. `reward_range` is the width R."""
    if not 0 <= gamma < 1 or not 0 < epsilon < math.inf or not 0 < delta < 1:
        raise SurefootError(
            "The theorem needs 0 ≤ gamma < 1, an epsilon above 0 and a delta between 0 and 1; "
            f"got gamma={gamma}, epsilon={epsilon} and delta={delta}."
        )
    normalised = (1 - gamma) * epsilon
    if normalised < 1e-100 * reward_range:
        raise SurefootError(f"At epsilon={epsilon} the theorem needs over 1e200 samples an update. Raise epsilon.")
    # Half of δ is the final audit's, as in every run.
    samples = theory.theorem_samples(normalised, delta / 2, reward_range, actions=1)
    horizon = theory.truncation_horizon(normalised, reward_range, gamma)
    return Plan(epsilon, gamma, reward_range, samples, horizon, theory.halting_bound(normalised, reward_range))


@dataclass(frozen=True)
class Theorem:
    """`reward_range` is (low, high) for a single reward. An MDP, or a simulator with that attribute, needs none.

    `improve` fills in `epsilon` and `delta` from its own arguments.
    """

    reward_range: tuple[float, float] | None = None
    epsilon: float | None = None
    delta: float = 0.05

    def decide(self, round: Round, candidate: Policy, advantage: float | None) -> Decision:
        """The chooser's `advantage` is not used: it was fitted, and may be biased."""
        runner = round.runner
        _require_suitable(runner)
        low, high = self._rewards(runner)
        if low == high:
            return Decision(None, "every reward is the same, so no policy has an advantage", halt=True)
        epsilon = EPSILON_SHARE * (high - low) if self.epsilon is None else self.epsilon
        plan = theorem_plan(epsilon=epsilon, gamma=runner.objective.gamma, reward_range=high - low, delta=self.delta)
        if round.accepted >= plan.most_updates:
            return Decision(None, "the halting bound is reached", halt=True)
        estimate = estimate_advantage(round, candidate, plan)
        _require_within(runner, low, high)
        alpha = min(1.0, plan.alpha(estimate))
        reason = f"the advantage is about {estimate:.6g}, {'at least' if alpha else 'below'} 2/3 of epsilon"
        reason = reason if round.accepted else f"{plan}; {reason}"
        return Decision(alpha or None, reason, halt=not alpha, advantage=estimate)

    def _rewards(self, runner: Runner) -> tuple[float, float]:
        simulator = runner.simulator
        if simulator.capabilities.table is not None:
            return reward_bounds(simulator.capabilities.table)
        given = simulator.capabilities.reward_range if self.reward_range is None else self.reward_range
        try:
            low, high = map(float, given or ())
        except (TypeError, ValueError):
            low = high = math.nan
        if not -math.inf < low <= high < math.inf:
            raise SurefootError(
                "The theorem's step needs bounds on a single reward, which a return_range does not give. Pass "
                f"step=surefoot.Theorem(reward_range=(low, high)); got {given!r}."
            )
        # An episode that has ended earns 0 for ever, so the range must hold 0 before it is shifted to [0, R].
        return min(low, 0.0), max(high, 0.0)


def estimate_advantage(round: Round, candidate: Policy, plan: Plan) -> float:
    """𝔸 in plain sums, as the mean of `plan.samples` independent samples that each lie within ±R/(1−γ)."""
    runner = round.runner
    batch = visitation.batch_size(round.runner, 1 / (1 - plan.gamma))
    if (runner.simulator.time_limit or math.inf) < 2 * plan.horizon:
        raise SurefootError(
            f"The theorem's estimate needs episodes of {2 * plan.horizon:,} steps, and {runner.simulator.name} cuts "
            f"them off after {runner.simulator.time_limit:,}. Raise its time limit, or lower gamma."
        )
    if not round.accepted:
        _require_affordable(round, candidate, plan, min(batch, _PILOT_SAMPLES))
    counts = (min(batch, plan.samples - done) for done in range(0, plan.samples, batch))
    return sum(_sum_of_samples(round, candidate, plan, count) for count in counts) / plan.samples


def _sum_of_samples(round: Round, candidate: Policy, plan: Plan, count: int) -> float:
    """A sample is the return after π′'s action less that after π's, from one state of d_{π,μ} and on one noise.

    It is 0 where the walk has ended or the two actions agree, and counts as 0 where the walk would pass the horizon.
    """
    runner = round.runner
    stream = round.stream
    times = visitation.discounted_times(plan.gamma, plan.horizon, count, stream)
    if not len(times):
        return 0.0
    visits, _ = visitation.states_at(runner, round.policy, round.restarts, times, stream)
    if not len(visits):
        return 0.0
    theirs = candidate.choose(visits.view, *stream.generator().random((2, len(visits))))
    differ = theirs != visits.actions
    if not differ.any():
        return 0.0
    visits = visits[differ]
    keys = stream.keys(int(differ.sum()))
    new, old = (
        visitation.action_returns(runner, round.policy, visits, actions, plan.horizon, keys)
        for actions in (theirs[differ], visits.actions)
    )
    return float((new - old).sum())


def _require_suitable(runner: Runner) -> None:
    if runner.objective.kind != "discounted":
        raise SurefootError("The theorem's step needs a discounted objective: give a gamma below 1.")
    if runner.simulator.interface.timed:
        raise SurefootError("The theorem is about policies that do not read the time. Leave out use_time.")
    if not runner.simulator.can_restore():
        raise SurefootError(
            f"The theorem's estimate must restore states, and no faithful way was found for {runner.simulator.name}. "
            "Pass get_state and set_state."
        )


def _require_affordable(round: Round, candidate: Policy, plan: Plan, pilot: int) -> None:
    """Episodes may end long before the horizon, so a pilot prices a sample. It is no part of the estimate."""
    runner = round.runner
    began = round.runner.budget.steps
    pilot = int(min(pilot, plan.samples, runner.affordable_steps(0.1) / (3 * plan.horizon)))
    steps = plan.samples
    if pilot:
        _sum_of_samples(round, candidate, plan, pilot)
        steps = plan.samples * (runner.budget.steps - began) // pilot
    if steps > (left := runner.affordable_steps(1.0)):
        raise SurefootError(
            f"{plan}. One update takes {'about' if pilot else 'at least'} {steps:,} steps, and the budget leaves "
            f"{int(left):,}. Raise epsilon or the budget, or use step='certified'."
        )


def _require_within(runner: Runner, low: float, high: float) -> None:
    # The extremes seen always hold 0, whether or not it was ever paid.
    for reward in (runner.seen.least_reward, runner.seen.greatest_reward):
        if reward and not low <= reward <= high:
            raise SimulatorError(f"A reward of {reward:.6g} is outside the reward_range ({low:g}, {high:g}). Widen it.")
