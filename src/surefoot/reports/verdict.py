"""The verdict, the three questions and the assumptions, in words for a reader who knows no reinforcement learning."""

from typing import NamedTuple

from surefoot.display import counted, number
from surefoot.records import Certificate, Optimality, Stopped, StopReason
from surefoot.runs.result import WHY, Result, all_tested

_MEANING: dict[StopReason, str] = {
    "no_gain_found": "Several more rounds of search turned up nothing better. That does not show that nothing is.",
    "too_noisy": "A larger budget may settle it: the run can be resumed.",
    "target_reached": "The run was told to stop there, so more may be possible.",
    "out_of_budget": "More may be possible: the run can be resumed with a larger budget.",
    "interrupted": "Every step accepted until then was kept, and the run can be resumed.",
    "error": "Every step accepted until then was kept, and the run can be resumed once the error is mended.",
}


class Item(NamedTuple):
    tone: str
    text: str
    detail: str = ""


class Answer(NamedTuple):
    question: str
    short: str
    detail: str
    items: tuple[Item, ...] = ()
    tone: str = "plain"


class Verdict(NamedTuple):
    tone: str  # good, unsure, bad or plain
    sentence: str
    short: str
    detail: str
    scope: str = ""  # what limits the sentence


def audited(certificate: Certificate) -> Certificate:
    """The audit itself, also where its policy was not handed over."""
    return certificate.discarded or certificate


def policy_name(result: Result) -> str:
    return "New policy" if result.certificate.discarded is None else "Unconfirmed policy"


def return_name(result: Result, with_unit: bool = False) -> str:
    names = result.names
    name = names.total or result.certificate.objective.unit
    return f"{name} ({names.unit})" if with_unit and names.unit else name


def gain_of(result: Result, certificate: Certificate, sign: int = 1) -> str:
    """In the user's units, and in percent."""
    amount = result.names.amount(number(sign * certificate.estimate, 3))
    share = certificate.share
    return amount if share is None else f"{amount} ({number(sign * 100 * share, 2)}%)"


def change_in_words(result: Result, certificate: Certificate) -> str:
    rises = (certificate.estimate >= 0) != certificate.objective.costs
    size = gain_of(result, certificate, 1 if certificate.estimate >= 0 else -1)
    return f"{'raises' if rises else 'lowers'} the {return_name(result)} by about {size}"


def verdict(result: Result) -> Verdict:
    found = _verdict(result)
    certificate = result.certificate
    if found.tone != "good":
        return found
    if certificate.scenarios is not None:
        later = counted(certificate.episodes, "later scenario")
        return found._replace(scope=f"It was tested on {later}, which played no part in finding it.")
    if (count := certificate.distinct_episodes) is not None:
        seen = "the only episode" if count == 1 else f"only the {count:,} or so distinct episodes"
        return found._replace(tone="unsure", scope=f"That holds for {seen} that the simulator has. Others may differ.")
    return found


def _verdict(result: Result) -> Verdict:
    certificate = result.certificate
    found = _findings(result, audited(certificate))
    if certificate.verdict == "uncertified":
        kept = "" if result.improved else "The baseline was kept. "
        inside = (
            f"Inside the model only, which flatters a policy fitted to it: {found[0].lower()}{found[1:]}"
            if found
            else ""
        )
        sentence = "Nothing is certified: this run used a learned model, not the real system."
        return Verdict("unsure", sentence, "Not certified", f"{kept}{inside or 'There was no audit.'}")
    if certificate.verdict == "infeasible":
        return _infeasible(result, found)
    if certificate.discarded is not None:
        earlier = "An outcome that the run met later puts the earlier audit in doubt."
        detail = f"For the unconfirmed policy, {found[0].lower()}{found[1:]}" if found else earlier
        if unmet := _unmet(certificate.discarded):
            sentence = f"The baseline stays: the final audit could not show that the new policy keeps {unmet}."
            return Verdict("bad" if certificate.verdict == "reverted" else "unsure", sentence, "Not confirmed", detail)
        if certificate.verdict == "reverted":
            sentence = "The baseline stays: the final audit did not bear out the new policy, so it was discarded."
            return Verdict("bad", sentence, "No", detail)
        sentence = "The baseline stays for now: the final audit could not confirm that the new policy beats it."
        return Verdict("unsure", sentence, "Not confirmed", f"{detail} {_obstacle(certificate.discarded)}")
    if certificate.withheld:
        sentence = "The baseline stays for now: the new policy has had no final audit."
        return Verdict("unsure", sentence, "Not audited", "Resuming the run can complete the audit.")
    if not result.improved:
        detail = "No change was shown to help, so the result is the baseline itself and the gain is 0."
        return Verdict("plain", "The baseline stays: no better policy was certified.", "No", detail)
    if certificate.verdict == "confirmed":
        sentence = f"The new policy beats the baseline: it {change_in_words(result, certificate)}."
        return Verdict("good", sentence, "Yes", found)
    if certificate.verdict == "feasible":
        broken = " and ".join(check.constraint for check in certificate.constraints if check.baseline_breaks)
        sentence = (
            f"The new policy keeps {broken}, which the baseline breaks. It {change_in_words(result, certificate)}."
        )
        return Verdict("good", sentence, "It meets the constraints", found)
    if certificate.verdict == "worse":
        return Verdict("bad", "The new policy is worse than the baseline. Do not use it.", "No, it got worse", found)
    if certificate.verdict == "inconclusive":
        sentence = "The policy changed, but the final audit could not confirm that it beats the baseline."
        return Verdict("unsure", sentence, "Not confirmed", found)
    tested = all(step.test is not None for step in result.steps)
    steps = "Each accepted step passed a test of its own" if tested else "Steps were taken without a test"
    sentence = "The policy changed, but it had no final audit, so its gain over the baseline is not measured."
    return Verdict("unsure", sentence, "Not audited", f"{steps}. Resuming the run can complete the audit.")


def answers(result: Result) -> list[Answer]:
    found = verdict(result)
    optimality = result.optimality
    why = WHY[result.stop_reason]
    meaning = _MEANING[result.stop_reason]
    if result.stop_reason == "too_noisy":
        why, meaning = "too noisy to go on", f"{capitalised(why)}. {meaning}"
    if result.certificate.scenarios is not None:
        meaning = "The audit has spent the held-out scenarios, so the run cannot go on."
    if result.stop_reason == "interrupted" and not (result.records and isinstance(result.records[-1], Stopped)):
        why = "it had not ended"
        meaning = "When this page was made, the run was still going or had been killed."
    spent = f"It took {number(result.seconds, 3)} s and {counted(result.simulator_steps, 'simulator step')}."
    distance = "Unknown"
    if optimality.gap is not None:
        distance = f"{number(optimality.gap, 3)} away" if optimality.gap > 0 else "It is optimal"
    elif optimality.loose_bound is not None:
        distance = f"At most {number(optimality.loose_bound)} away"
    summary = capitalised(optimality.summary)
    if optimality.summary == Optimality().summary:
        summary = "The run compares the policy with the baseline, not with the best possible one. Better may exist."
    return [
        Answer("Did it improve?", found.short, found.detail),
        Answer("Why did it stop?", capitalised(why).removesuffix("."), f"{meaning} {spent}"),
        Answer("How far from optimal is it?", distance, summary),
    ]


def assumptions(result: Result) -> list[str]:
    certificate = result.certificate
    audit = audited(certificate)
    lines = [
        meaning_of_better(certificate),
        "Every figure comes from simulated episodes. It holds for the real system only as far as the simulator does.",
    ]
    if certificate.verdict != "uncertified":
        lines.append(f"The chance that a certified claim of this run is false is at most {100 * certificate.delta:g}%.")
    if audit.episodes:
        lines += audit.limits()
    elif result.improved and not certificate.range_known and all_tested(result.steps):
        lines.append("The steps' tests capped large differences, and may have missed a rare outcome that undoes them.")
    if not all_tested(result.steps):
        lines.append("Steps were taken without a test, so none of them is certified.")
    return [*lines, *map(capitalised, certificate.notes)]


def meaning_of_better(certificate: Certificate) -> str:
    objective = certificate.objective
    return (
        f"“Better” means a {'lower' if objective.costs else 'higher'} {objective}. That is on average: a single "
        "episode can still go worse."
    )


def _infeasible(result: Result, found: str) -> Verdict:
    unmet = _unmet(audited(result.certificate)) or _unmet(result.certificate)
    if result.improved:
        return Verdict("bad", f"The new policy breaks {unmet}. Do not use it.", "No, it breaks a constraint", found)
    detail = f"For the nearest policy, {found[0].lower()}{found[1:]}" if result.certificate.discarded else ""
    sentence = f"The baseline stays, but breaks a constraint: no policy was shown to keep {unmet}."
    return Verdict("bad", sentence, "No", detail or "The result is the baseline itself, so the gain is 0.")


def _unmet(certificate: Certificate) -> str:
    return " and ".join(check.constraint for check in certificate.constraints if not check.confirmed)


def _obstacle(audit: Certificate) -> str:
    """What stands between an audit and a confirmed gain."""
    if audit.long_run is not None and not audit.long_run.holds:
        return str(audit.long_run)
    if audit.hazard:
        return f"The interval is this wide because the run met a rare outcome of about {number(audit.hazard, 3)}."
    if audit.scenarios is not None:
        needed = audit.scenarios.needed
        return "" if needed is None else f"Settling it would take about {needed:,} held-out scenarios."
    return "Resuming the run carries the audit on."


def _findings(result: Result, audit: Certificate) -> str:
    if not audit.episodes or audit.baseline_mean is None or audit.policy_mean is None:
        return ""
    amount = result.names.amount
    evidence = f"{counted(audit.episodes, 'fresh pair')} of episodes"
    if audit.scenarios is not None:
        evidence = counted(audit.episodes, "held-out scenario")
    return (
        f"The mean {return_name(result)} went from {amount(number(audit.baseline_mean))} to "
        f"{amount(number(audit.policy_mean))}. With {100 * (1 - audit.delta):.6g}% confidence the "
        f"{'saving' if audit.objective.costs else 'gain'} is between {number(audit.lower)} and "
        f"{amount(number(audit.upper))}, from {evidence}"
        f"{'' if audit.range_known else ', barring outcomes too rare to have shown in them'}."
    )


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
