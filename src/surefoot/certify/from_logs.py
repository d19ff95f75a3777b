"""One conservative step from logs: propose a plan, search α, and measure the gain on episodes that did neither."""

import math
from dataclasses import dataclass, replace

import numpy as np

from surefoot.certify.logs import LoggedAudit, LoggedPairs, Ranges
from surefoot.display import number
from surefoot.errors import SurefootError
from surefoot.logs.chances import known_chances, require_near_one, require_sound, wrote_the_logs
from surefoot.logs.cross_fitting import CrossFit
from surefoot.logs.episodes import LoggedEpisodes
from surefoot.logs.held_out import forecast_of
from surefoot.logs.tilting import CAUTIONS
from surefoot.logs.weighting import Weights
from surefoot.models.counts import countable
from surefoot.models.transitions import Transitions
from surefoot.objective import Objective
from surefoot.policies.policy import Policy
from surefoot.records import Certificate, FromLogs

# With fewer episodes than this, logs give an estimate even if they have propensities.
FEWEST_EPISODES = 10
PLANNING_SHARE = 0.5
# `compare` plans nothing, and needs a pilot only to size its bets.
PILOT_SHARE = 0.05
ALPHAS = np.array([1, 0.85, 0.7, *0.5 ** np.arange(1, 9)])
# An estimate's risk goes mostly to its lower end. The upper needs more room: plans of part of the logs gain less.
LOWER_SHARE = 0.8
# A bet passes at about this many standard errors.
_PASSING_ERRORS = 3.0


@dataclass(frozen=True)
class LoggedStep:
    baseline: Policy
    candidate: Policy
    alpha: float
    caution: float
    pilot_gain: float
    audit: Certificate  # of the mixture


@dataclass(frozen=True)
class Inquiry:
    """What is asked of some logs."""

    logs: Transitions
    objective: Objective
    delta: float
    return_range: tuple[float, float] | None  # in rewards
    generator: np.random.Generator

    @property
    def can_certify(self) -> bool:
        return self.logs.propensities is not None and self.logs.first.sum() >= FEWEST_EPISODES

    def improve(self, baseline: Policy | None) -> LoggedStep:
        if self.logs.propensities is not None:
            require_sound(self.logs)
        return self._certified(baseline) if self.can_certify else self._estimated(baseline)

    def compare(self, old: Policy | None, new: Policy | None) -> Certificate:
        require_sound(self.logs)
        episodes, ranges = self._episodes()
        logger = next((policy for policy in (old, new) if policy and wrote_the_logs(policy, self.logs)), None)
        pilot, fresh = episodes.split(PILOT_SHARE, self.generator)
        # The pilot's mean of what is still to be earned at each step.
        steps = episodes.objective.steps
        totals = np.cumsum(np.bincount(pilot.times, pilot.earned, steps)[::-1])[::-1]
        to_come = totals / np.maximum(np.bincount(pilot.times, minlength=steps), 1)
        new, old = (None if policy is logger else policy for policy in (new, old))
        audit = LoggedAudit(new, old, known_chances(self.logs, logger), ranges, lambda some: to_come[some.times])
        design = audit.design(pilot, len(fresh), self.delta)
        certificate = audit.certificate(design, fresh)
        return _concluded(certificate, episodes, design.episodes_needed(abs(certificate.estimate)) / (1 - PILOT_SHARE))

    def _estimated(self, baseline: Policy | None) -> LoggedStep:
        fit = CrossFit(self.logs, baseline, self.objective, self.generator)
        estimate = fit.estimate()
        lower, upper = estimate.interval(LOWER_SHARE * self.delta, (1 - LOWER_SHARE) * self.delta)
        forecast, start = forecast_of(fit.plans, self.logs, self.objective)
        before = float(forecast.values[0] @ start)
        # Where no action matters, what is left of the gain is the rounding of the values.
        rounding = 1e-9 * np.abs(forecast.values).max()
        few = f"a certificate needs many separate episodes, and these logs have fewer than {FEWEST_EPISODES}."
        audit = Certificate(
            verdict="uncertified",
            lower=float(lower - rounding),
            estimate=estimate.gain,
            upper=float(upper + rounding),
            delta=self.delta,
            episodes=int(self.logs.first.sum()),
            objective=self.objective,
            cap=float(np.ptp(self.logs.rewards)),
            range_known=False,
            baseline_mean=self.objective.shown(before),
            policy_mean=self.objective.shown(before + estimate.gain),
            notes=() if self.logs.propensities is None else (few,),
            logs=FromLogs(certified=False, coverage=estimate.coverage),
        )
        plan = fit.best_plan()
        held = baseline or fit.plans.behaviour()
        return LoggedStep(held, fit.plans.policy(plan), 1.0, float(CAUTIONS[plan]), estimate.gain, audit)

    def _certified(self, baseline: Policy | None) -> LoggedStep:
        episodes, ranges = self._episodes()
        objective = episodes.objective
        pilot, fresh = episodes.split(PLANNING_SHARE, self.generator)
        logger = baseline if baseline and wrote_the_logs(baseline, self.logs) else None
        old = None if baseline is logger else baseline
        known = known_chances(self.logs, logger)

        fit = CrossFit(pilot.steps, baseline, objective, self.generator)
        plan = fit.best_plan()
        estimate = fit.estimate()
        forecast, _ = forecast_of(fit.plans, pilot.steps, objective)
        ratios = fit.scores.chances[[0, 1 + plan]] / pilot.steps.propensities
        if baseline is None and not countable(self.logs.interface):
            require_near_one(ratios[0])

        def guess(some: LoggedEpisodes) -> np.ndarray:
            return fit.plans.values(forecast, some.steps.codes, some.times)

        # α is still wanted where the pilot shows no gain: the audit has the last word.
        hoped = max(estimate.gain - estimate.error / 2, estimate.error / 2)
        needs = self._needs(LoggedPairs(pilot, ranges, guess(pilot)), ratios, hoped, known is not None, old is None)
        alpha = _best_alpha(needs, len(fresh))
        held = baseline or fit.plans.behaviour()
        candidate = fit.plans.policy(plan)
        audit = LoggedAudit(held.mix(candidate, alpha), old, known, ranges, guess)
        certificate = audit.certificate(audit.design(pilot, len(fresh), self.delta), fresh)
        needed = needs.min() / (1 - PLANNING_SHARE) if estimate.gain > estimate.error else math.inf
        certificate = _concluded(certificate, episodes, needed)
        if certificate.verdict == "inconclusive" and estimate.interval(self.delta, self.delta)[0] > 0:
            hint = (
                f"if the observation is the whole state, a full step would gain about {number(estimate.gain, 3)}. For "
                "that policy, uncertified, leave the propensity column out."
            )
            certificate = replace(certificate, notes=(*certificate.notes, hint))
        return LoggedStep(held, candidate, alpha, float(CAUTIONS[plan]), alpha * estimate.gain, certificate)

    def _episodes(self) -> tuple[LoggedEpisodes, Ranges]:
        """A certificate can speak of no more steps than the longest episode has."""
        longest = int(np.diff(np.flatnonzero(self.logs.first), append=len(self.logs)).max())
        if longest <= self.objective.warmup:
            raise SurefootError(f"No logged episode is longer than the warm-up of {self.objective.warmup:,} steps.")
        horizon = min(longest, self.objective.steps) - self.objective.warmup
        episodes = LoggedEpisodes.of(self.logs, replace(self.objective, horizon=horizon, open_ended=False))
        seen = (float(episodes.returns.min()), float(episodes.returns.max()))
        low, high = self.return_range or seen
        if max(low - seen[0], seen[1] - high) > 1e-9 * (high - low):
            least, greatest = map(number, self.objective.shown_range(*seen))
            raise SurefootError(f"The logged returns run from {least} to {greatest}, which leaves the return_range.")
        if self.return_range is None:
            return episodes, Ranges(seen, (episodes.steps.rewards.min(), episodes.steps.rewards.max()), declared=False)
        return episodes, Ranges((min(low, seen[0]), max(high, seen[1])), (-math.inf, math.inf), declared=True)

    def _needs(
        self, pilot: LoggedPairs, ratios: np.ndarray, gain: float, can_control: bool, against_logger: bool
    ) -> np.ndarray:
        """For each α, the episodes that its audit needs. `ratios` (2, steps) are the held policy's and the plan's."""
        old = None if against_logger else Weights.foreseen(ratios[0], pilot.episodes)
        needs = []
        for alpha in ALPHAS:
            new = Weights.foreseen((1 - alpha) * ratios[0] + alpha * ratios[1], pilot.episodes)
            designs = pilot.designs(new, old, can_control, self.delta)
            needs.append(min(design.episodes_needed(alpha * gain) for design in designs))
        return np.array(needs)


def _best_alpha(needs: np.ndarray, episodes: int) -> float:
    """The α with the largest gain times chance of being certified. A short step keeps every weight near 1."""
    from scipy.special import ndtr

    chances = ndtr(_PASSING_ERRORS * (np.sqrt(episodes / needs) - 1)) - ndtr(-_PASSING_ERRORS)
    return float(ALPHAS[(ALPHAS * chances).argmax()])


def _concluded(certificate: Certificate, episodes: LoggedEpisodes, needed: float) -> Certificate:
    """With what the logs lack, given that about `needed` episodes should settle the matter."""
    assert certificate.logs is not None
    notes = certificate.notes
    if cut := episodes.cut_short:
        notes += (f"{cut:,} episodes stop before their end and before the horizon. Each counts as far as it goes.",)
    more = None
    if certificate.verdict == "inconclusive" and needed < 1e15:
        more = int(float(f"{max(needed - len(episodes), len(episodes) / 2):.2g}"))
    return replace(certificate, notes=notes, logs=replace(certificate.logs, more_episodes=more))
