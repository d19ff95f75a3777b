"""A certificate in plain sentences, in the order in which a reader wants them."""

from typing import TYPE_CHECKING

from surefoot.display import number
from surefoot.names import Names

if TYPE_CHECKING:
    from surefoot.records import Certificate, ConstraintCheck, SideMeasure

NO_NOISE = "No random number is drawn in these episodes, so all are the same and a few of them give the exact figure."
_NO_NAMES = Names()


def summary(certificate: "Certificate", names: Names = _NO_NAMES, rule: tuple[str, ...] = ()) -> list[str]:
    """The gain, the constraints, the side measures, the lines about the new `rule`, and what it all rests on."""
    after = " after" if certificate.discarded is None else " under the unconfirmed policy"
    return [
        *_findings(certificate, names),
        *map(constraint_in_words, certificate.constraints),
        *side_lines(certificate.measures, " before", after),
        *rule,
        *([] if _has_means(certificate) else [f"Objective: {certificate.objective}."]),
        *limits(certificate.discarded or certificate),
        *(f"Note: {note}" for note in certificate.notes),
    ]


def gain_in_words(certificate: "Certificate", names: Names = _NO_NAMES) -> str:
    logs = certificate.logs
    evidence = f"{certificate.episodes:,} {'pairs of' if logs is None else 'held-out'} episodes"
    if logs is not None and not logs.certified:
        evidence = f"{logs.steps:,} logged steps, each held out in turn"
    if certificate.scenarios is not None:
        evidence = f"{certificate.episodes:,} held-out scenarios"
    share = "" if certificate.share is None else f" ({number(100 * certificate.share, 2)}%)"
    noun = "saving" if certificate.objective.costs else "gain"
    return (
        f"{noun} is {names.amount(number(certificate.estimate))}{share}, "
        f"between {number(certificate.lower)} and {number(certificate.upper)} with "
        f"{100 * (1 - certificate.delta):.6g}% confidence ({evidence})."
    )


def constraint_in_words(check: "ConstraintCheck") -> str:
    outcome = "Kept" if check.confirmed else "Broken" if check.broken else "Not shown to be kept"
    if check.policy_value is None:
        return f"{outcome}: {check.constraint}. No episode reported it, or its denominator is not positive."
    interval = ""
    if check.lower is not None and check.upper is not None and not check.relative:
        interval = f" ({number(check.lower)} to {number(check.upper)})"
    before = (
        "" if check.of_baseline is None or check.baseline_value is None else f", and was {number(check.baseline_value)}"
    )
    return f"{outcome}: {check.constraint}. It is {number(check.policy_value)}{interval}{before}."


def side_lines(measures: "tuple[SideMeasure, ...]", *labels: str) -> list[str]:
    lines = ["Side measures, not certified (± is two standard errors):"] if measures else []
    for measure in measures:
        figures = ", ".join(figure + label for figure, label in zip(measure.figures, labels, strict=True) if figure)
        found = f"unknown, as {measure.note}" if measure.note else f"{figures} ({measure.method})"
        lines.append(f"  {measure.name}: {found}.")
    return lines


def limits(certificate: "Certificate") -> list[str]:
    """What the interval rests on."""
    episodes = certificate.episodes
    if not episodes:
        return []
    if certificate.logs is not None:
        return certificate.logs.limits(certificate.range_known)
    lines = [] if certificate.long_run is None else [str(certificate.long_run)]
    units = "episodes" if certificate.scenarios is None else "scenarios"
    if certificate.scenarios is not None:
        lines.append("The future is taken to be drawn like the held-out scenarios, and each to be independent.")
    if certificate.exact:
        return [*lines, NO_NOISE]
    if certificate.range_known:
        return [*lines, f"Returns stay in their known range, {number(certificate.cap)} wide, so no outcome was missed."]
    if certificate.hazard:
        lines.append(
            f"The run met a rare outcome of about {number(certificate.hazard, 3)}, and the interval allows for it."
        )
    if certificate.lower <= 0:
        return [*lines, f"An outcome rarer than about 3 in {episodes:,} {units} may have been missed."]
    loss = number(certificate.estimate * episodes, 2)
    undoing = f"An unseen loss of more than {loss}, once in {episodes:,} {units}, would undo this gain"
    return [*lines, f"{undoing}; return_range rules that out."]


def _findings(certificate: "Certificate", names: Names) -> list[str]:
    verdict = certificate.verdict
    logs = certificate.logs
    if certificate.discarded is not None and (verdict != "uncertified" or logs is not None):
        return _withheld(certificate, certificate.discarded, names)
    gain = gain_in_words(certificate, names)
    if logs is not None and not logs.certified:
        return [f"Uncertified: the estimated {gain}"]
    if verdict == "uncertified":
        inside = [f"Inside the model, which flatters a policy that was fitted to it, the {gain}"]
        opening = "No certificate: this result holds only for a learned model, not for the real system."
        return [opening, *(inside if certificate.episodes else [])]
    if verdict == "infeasible" and certificate.unchanged:
        return [f"Infeasible: no policy was found that keeps {_unmet(certificate)}, so the baseline comes back."]
    if verdict == "unaudited":
        if certificate.unchanged:
            return ["Unchanged: the baseline comes back, so the gain is 0."]
        if certificate.withheld:
            return ["Unaudited: the accepted steps have had no final audit, so the baseline comes back for now."]
        return ["Unaudited: there was no final audit, so the gain over the baseline has no interval."]
    lines = [_headline(certificate, gain, names)]
    if _has_means(certificate):
        assert certificate.baseline_mean is not None and certificate.policy_mean is not None
        what = f"{names.total}, as {certificate.objective}" if names.total else str(certificate.objective)
        before, after = (names.amount(number(mean, 5)) for mean in (certificate.baseline_mean, certificate.policy_mean))
        lines.append(f"Objective: {what}. It is {before} before, {after} after.")
    return lines + _shortfall(certificate)


def _headline(certificate: "Certificate", gain: str, names: Names) -> str:
    verdict = certificate.verdict
    if verdict == "infeasible":
        return f"Infeasible: the new policy breaks {_unmet(certificate)}. Its {gain}"
    if verdict == "inconclusive" and certificate.lower > 0 and _unmet(certificate):
        return f"Inconclusive: the new policy was not shown to keep {_unmet(certificate)}. Its {gain}"
    if certificate.approves and (count := certificate.distinct_episodes) is not None:
        seen = "the only episode" if count == 1 else f"only the {count:,} or so distinct episodes"
        advice = "if they are a history, pass it as scenarios= to test on unseen ones"
        gain = f"{gain.removesuffix('.')}, but on {seen} that the simulator has; {advice}."
    if verdict == "feasible":
        broken = " and ".join(check.constraint for check in certificate.constraints if check.baseline_breaks)
        price = f", at a cost of {names.amount(number(-certificate.estimate))}" if certificate.estimate < 0 else ""
        return f"Feasible: the baseline breaks {broken}, and the new policy keeps it{price}. Its {gain}"
    return f"{verdict.capitalize()}: {gain}"


def _withheld(certificate: "Certificate", audit: "Certificate", names: Names) -> list[str]:
    if certificate.logs is not None:
        why = "show that the new plan is worse" if audit.upper < 0 else "cannot tell whether a change helps"
        why = f"the logs {why}, so the {'logged behaviour' if certificate.logs.against_logger else 'baseline'}"
    elif certificate.verdict == "infeasible":
        how = "found" if audit.verdict == "infeasible" else "shown"
        why = f"no policy was {how} to keep {_unmet(audit) or _unmet(certificate)}, so the baseline"
    else:
        how = "did not bear out" if certificate.verdict == "reverted" else "could not confirm"
        what = f"that the new policy keeps {_unmet(audit)}" if _unmet(audit) else "the accepted steps"
        why = f"the audit {how} {what}, so the baseline"
    reached = [
        f"Under it, {check.constraint} has {number(check.policy_value)} on the left."
        for check in audit.constraints
        if not check.confirmed and check.policy_value is not None
    ]
    return [
        f"{certificate.verdict.capitalize()}: {why} comes back.",
        f"The unconfirmed policy's {gain_in_words(audit, names)}",
        *reached,
        *_shortfall(certificate),
    ]


def _shortfall(certificate: "Certificate") -> list[str]:
    if certificate.logs is not None:
        return certificate.logs.shortfall()
    history = certificate.scenarios
    if history is None or history.needed is None:
        return []
    whole = round(history.needed * (1 + history.learned_on / max(1, certificate.episodes)))
    return [f"These are too few scenarios: it would take about {history.needed:,} held out, or {whole:,} in all."]


def _unmet(certificate: "Certificate") -> str:
    """The constraints that are broken, or else those that are not confirmed."""
    checks = certificate.constraints
    unmet = [check for check in checks if check.broken] or [check for check in checks if not check.confirmed]
    return " and ".join(check.constraint for check in unmet)


def _has_means(certificate: "Certificate") -> bool:
    """Whether the summary gives each policy's mean return."""
    audited = certificate.discarded is None and certificate.verdict not in ("uncertified", "unaudited")
    return audited and certificate.baseline_mean is not None and certificate.policy_mean is not None
