"""A step from logs as a run's history, and as a run's folder."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from surefoot.certify.certifier import Accounts
from surefoot.certify.from_logs import LoggedStep
from surefoot.cpi.state import Ledger, State
from surefoot.logs.episodes import distribution
from surefoot.models.transitions import Transitions
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.probes import RuleProbes
from surefoot.policies.rules import Rule
from surefoot.records import Accepted, AnyRecord, Finished, Optimality, Proposed, Staked, Started, Stopped, StopReason
from surefoot.rollouts.runner import Seen
from surefoot.runs.attachments import StateSample, write_attachment
from surefoot.runs.history import History
from surefoot.runs.manifest import Checkpoint, Grant, Manifest
from surefoot.runs.state_sample import MOST_COLUMNS, MOST_STATES
from surefoot.runs.writing import Writer
from surefoot.seeding import Stream

PROBES = 128
UNKNOWN = Optimality("unknown. Logs tell nothing of the actions that they never tried.")


def history_of(step: LoggedStep, seconds: float) -> History:
    """The policy is handed over only if the whole interval of its gain lies above 0."""
    audit = step.audit
    assert audit.logs is not None
    kept = audit.lower > 0
    certificate = audit
    if not kept:
        certificate = audit.withholding()
        verdict = "reverted" if audit.upper < 0 else "inconclusive"
        certificate = replace(certificate, verdict=verdict if audit.logs.certified else "uncertified")  # type: ignore[arg-type]
    reason: StopReason = "no_gain_found" if kept or audit.upper <= 0 else "too_noisy"
    later: list[AnyRecord] = [
        Proposed(1, "logs", None, step.alpha, f"planned at a caution of {step.caution:g}", step.pilot_gain, None),
        Accepted(step.alpha, None, None, audit.policy_mean),
        Stopped(reason),
        *([Staked("audit", audit.delta)] if audit.logs.certified else []),
        Finished(certificate, UNKNOWN, int(kept)),
    ]
    records = [Started(0, audit.objective), *(msgspec.structs.replace(record, seconds=seconds) for record in later)]
    ledger = Ledger(rounds=1, accepted=1, stop_reason=reason)
    state = State(step.baseline.mix(step.candidate, step.alpha), ledger, candidate=step.candidate)
    return History(step.baseline, State(step.baseline)).after(state, records)


def store(folder: Path, manifest: Manifest, history: History, logs: Transitions) -> None:
    sample = logs[Stream("sample").generator().permutation(len(logs))[:MOST_STATES]]
    checkpoint = Checkpoint(history.state.ledger, Accounts(Seen()), Grant(None, None), None)
    with closing(Writer(folder)) as writer:
        writer.create(manifest, history, checkpoint, _probes(history.baseline, sample[:PROBES]))
        with suppress(OSError):
            write_attachment(folder, writer.committed, _described(sample, history, int(logs.first.sum())))


def _probes(baseline: Policy, steps: Transitions) -> dict[Any, RuleProbes]:
    view = View(steps.codes, steps.interface.action_space.all_legal(len(steps)))
    answers = {rule: rule.actions(view) for rule in baseline.components if isinstance(rule, Rule)}
    return {
        rule: RuleProbes(view, actions, any((rule.actions(view) != actions).any() for _ in range(4)))
        for rule, actions in answers.items()
    }


def _described(sample: Transitions, history: History, episodes: int) -> StateSample:
    """What both policies do at some logged observations, of which the columns that tell most are kept."""
    chances = np.array([distribution(policy, sample) for policy in (history.baseline, history.state.policy)])
    departures = np.abs(chances[0] - chances[1]).sum(axis=1) / 2
    standard = (sample.codes - sample.codes.mean(axis=0)) / (sample.codes.std(axis=0) + 1e-300)
    links = np.abs(standard.T @ (chances[1] - chances[0])).sum(axis=1)
    columns = np.arange(len(links)) if len(links) <= 2 else np.argsort(-links, kind="stable")[:MOST_COLUMNS]
    return StateSample(
        columns=columns,
        codes=sample.codes[:, columns],
        actions=np.where(chances.max(axis=2) > 0.5, chances.argmax(axis=2), -1),
        departures=departures,
        shares=chances.mean(axis=1),
        preferences=np.zeros((2, 0)),
        restarts=np.zeros((0, len(columns))),
        restarts_in_words="",
        changed=True,
        episodes=episodes,
        cut_at=0,
        obstacle="",
    )
