"""Format 1 as today's format."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from surefoot.certify.outliers import Outliers
from surefoot.cpi.parts import Memory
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


def memory_from_1(memory: Memory, manifest: Manifest) -> Memory:
    """Format 1's learners named their arrays themselves. Those of a chooser that was passed as an object still hold."""
    chooser = manifest.settings.get("chooser", "auto")
    if not isinstance(chooser, str) or not memory:
        return memory
    if "relay" in memory:
        return _turns_from_1(memory)
    if chooser != "model":
        return _learner_from_1(memory)
    if "counters" in memory:
        return _within("tallies.", _learner_from_1(memory))
    return {name if name.startswith("guide.") else f"experience.{name}": array for name, array in memory.items()}


def _turns_from_1(memory: Memory) -> Memory:
    turn, leader, accepted, progress = memory["relay"]
    numbers = {"opener": 0, "turn": turn, "accepted": accepted, "progress": bool(progress)}
    if leader >= 0:
        numbers["leader"] = leader
    converted = {name: np.array(number) for name, number in numbers.items()}
    for old, new in (("0.", "first."), ("1.", "second.")):
        own = {name.removeprefix(old): array for name, array in memory.items() if name.startswith(old)}
        converted |= _within(new, _learner_from_1(own))
    return converted


def _learner_from_1(memory: Memory) -> Memory:
    """Each learner is known by an array that only it kept."""
    rest = dict(memory)
    if "critic.units" in rest:  # the scout
        units = np.append(rest.pop("critic.units"), [0.0, 0.0])  # it may lack the last two
        renamed = {"length": "episode_length", "closeness": "kl_weight", "best": "best_return"}
        rest = {renamed.get(name, name.replace("critic.", "critic.network.")): array for name, array in rest.items()}
        return rest | _within("critic.", _named(units[:5], "centre", "scale", "discount", "offset", "length"))
    if "size" in rest:  # branching
        numbers = _named(rest.pop("size"), "doublings", "accepted")
        return numbers | _within("scorer.", rest)
    if "offers" in rest:  # counts
        numbers = _named(rest.pop("offers"), "accepted", "offers")
        return numbers | _within("tallies.", _learner_from_1(rest))
    if "keys" in rest:  # counters, or E³
        return {name if name in ("counters", "enough") else f"counts.{name}": array for name, array in rest.items()}
    return rest


def _named(numbers: np.ndarray, *names: str) -> dict[str, np.ndarray]:
    return {name: np.array(number) for name, number in zip(names, numbers, strict=True)}


def _within(prefix: str, memory: Memory) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in memory.items()}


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
