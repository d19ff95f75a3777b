"""Format 1 as today's format."""

from dataclasses import replace
from typing import Any

import msgspec

from surefoot.certify.outliers import Outliers
from surefoot.objective import DEFAULT_HORIZON
from surefoot.records import Certificate, Finished, Optimality
from surefoot.runs.format import encode, folder
from surefoot.runs.history import History
from surefoot.runs.manifest import Manifest


def manifest_from_1(manifest: Manifest) -> Manifest:
    """Format 1 did not say whether the horizon was Surefoot's own. A simulator's limit overrules this on resuming."""
    objective = manifest.objective
    asked = manifest.asked or {}
    given = asked.get("horizon") is not None or isinstance(asked.get("objective"), dict)
    if objective.horizon != DEFAULT_HORIZON or objective.kind == "discounted" or given:
        return manifest
    return msgspec.structs.replace(
        manifest, objective=replace(objective, open_ended=manifest.problem.kind != "bundled")
    )


def checkpoint_from_1(data: bytes, manifest: Manifest) -> bytes:
    """Format 1 kept no outliers but the extreme rewards. Its counts of stakes repeat what the journal holds."""
    old: dict[str, Any] = msgspec.to_builtins(msgspec.json.decode(data, type=folder.Checkpoint1))
    seen = old.pop("seen")
    objective = manifest.objective
    outliers = Outliers()
    if manifest.return_range is None:
        weight = 1 / (objective.horizon or 1) if objective.kind == "average" else 1.0
        for reward in (seen["least_reward"], seen["greatest_reward"]):
            outliers.note_reward(reward, weight, cap=0.0)
    del old["ledger"]["failed_tests"], old["ledger"]["audits"]
    return encode(old | {"accounts": {"seen": seen, "outliers": outliers}, "version": 1})


def verdict_from_1(finished: Finished, steps: int) -> Finished:
    """Format 1 handed over the last policy unless its audit was discarded."""
    discarded = finished.certificate.discarded is not None
    kept = 0 if discarded or finished.certificate.unchanged else steps
    return msgspec.structs.replace(finished, kept_steps=kept, reverts=discarded)


def standing_in_1(history: History, unaudited: Certificate) -> Finished:
    """Format 1 handed over steps that no audit had seen, too."""
    if history.judged_steps == len(history.steps):
        return history.standing(unaudited)
    cap = unaudited.cap
    estimate = min(cap, sum(step.test.estimate for step in history.steps if step.test))
    certificate = replace(unaudited, lower=0.0 - cap, estimate=estimate, upper=cap, withheld=False)
    return Finished(certificate, Optimality(), len(history.steps))
