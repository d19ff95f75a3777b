"""The answer to "is it near optimal?": exact on a table, a bound on request, and else "unknown"."""

import math
from dataclasses import replace

from surefoot import theory
from surefoot.estimation.visitation import CutOffError
from surefoot.optimality.headroom import headroom, mismatch_bound
from surefoot.optimality.true_gap import Unknown, true_gap
from surefoot.policies.policy import Policy
from surefoot.records import Optimality
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.protocol import Restarts


def near_optimal(runner: Runner, policy: Policy, restarts: Restarts, stream: Stream, delta: float | None) -> Optimality:
    """With a `delta`, samples also bound the headroom, where no table gives it."""
    capabilities = runner.simulator.capabilities
    if capabilities.model:
        return Optimality("unknown, because a learned model does not show what the real system allows.")
    answer = Optimality()
    if capabilities.table is not None:
        try:
            answer = true_gap(runner, capabilities.table, policy, restarts)
        except Unknown as unknown:
            answer = Optimality(f"unknown, because {unknown}.")
    if delta is None or answer.headroom is not None:
        return answer
    try:
        sampled = _from_samples(runner, policy, restarts, stream, delta)
    except Unknown as unknown:
        return answer if answer.gap is not None else Optimality(f"unknown, because {unknown}.")
    if answer.gap is None:
        return sampled
    summary = f"{answer.summary.removesuffix('.')}; {_headroom_words(sampled.headroom, delta)}."
    return replace(sampled, summary=summary, gap=answer.gap)


def _from_samples(runner: Runner, policy: Policy, restarts: Restarts, stream: Stream, delta: float) -> Optimality:
    """The headroom and the mismatch each risk half of a δ that is their own, not the certificate's."""
    objective = runner.objective
    if not runner.simulator.capabilities.lockstep:
        raise Unknown("headroom needs a simulator that can branch from a state")
    if policy.interface.vectors:
        raise Unknown("headroom tries every action, and these are too many to list")
    try:
        found = headroom(runner, policy, restarts, stream, delta / 2)
    except CutOffError:
        raise Unknown("the simulator cuts off the rollouts that headroom needs") from None
    if found is None:
        raise Unknown("the budget left did not buy a headroom bound, or no reward was seen to scale one by")
    stationary = objective.kind == "discounted" and not policy.interface.timed
    mismatch = mismatch_bound(runner, restarts, stream, delta / 2) if stationary else math.inf
    words = _headroom_words(found.upper, delta)
    if not found.range_known:
        words += f", if no state's gain passes {found.cap:.4g}"
    if math.isinf(mismatch):
        return Optimality(f"unknown, but {words}.", headroom=found.upper, delta=delta)
    bound = theory.restart_optimality_bound(found.upper, mismatch, objective.gamma)
    return Optimality(f"at most {bound:.4g}, since {words}.", loose_bound=bound, headroom=found.upper, delta=delta)


def _headroom_words(upper: float | None, delta: float) -> str:
    return f"no policy has an advantage above {upper:.4g} a decision, with {100 * (1 - delta):.6g}% confidence"
