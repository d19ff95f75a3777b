"""`export`: a policy as a file that works without Surefoot."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from surefoot.api.distill import distill
from surefoot.api.options import Settings
from surefoot.api.reopening import Past
from surefoot.api.session import session
from surefoot.api.types import PathLike, PolicyLike, Problem, Regressor
from surefoot.checks.guard import Guard
from surefoot.errors import SurefootError
from surefoot.exports.labels import every_mask, legend_of
from surefoot.exports.lookup import Legend, lookup
from surefoot.exports.onnx_graph import require_onnx
from surefoot.exports.onnx_model import onnx_model
from surefoot.exports.without_code import LeaningError, without_code
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Policy
from surefoot.policies.tabulating import table_obstacle
from surefoot.records import Certificate
from surefoot.rollouts.budget import Budget
from surefoot.runs.distilled import Distilled
from surefoot.runs.files import require_free, write_whole
from surefoot.runs.format import encode
from surefoot.runs.result import WHY, Result
from surefoot.sheets import sheet_bytes

FORMATS = ("onnx", "csv", "npz")
NOT_THE_ARGMAX = (
    "Always taking the likeliest action is another policy, and no certificate covers it. For a certified policy that "
    "tosses no coin, export with deterministic=True, or --deterministic."
)
NUMBERED = "States and actions are numbered. For an MDP's own names, pass it again: problem=..., or --problem."


@dataclass(frozen=True)
class Exported:
    out: Path
    format: str
    deterministic: bool  # whether the file gives one action for an observation, with no draw
    certificate: Certificate | None  # of the policy in the file; None for a bare `Policy`
    notes: tuple[str, ...]

    def __str__(self) -> str:
        kind = "deterministic policy" if self.deterministic else "policy that draws its actions"
        verdict = [] if self.certificate is None else [str(self.certificate)]
        return "\n".join([*verdict, f"Wrote {self.out}: a {kind}.", *self.notes])

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(vars(self) | {"out": str(self.out)}))


def export(
    source: Result | Distilled | Policy | PathLike,
    out: PathLike | None = None,
    *,
    format: str | None = None,
    deterministic: bool = False,
    overwrite: bool = False,
    problem: Problem | None = None,
    baseline: PolicyLike | None = None,
    regressor: Regressor | None = None,
    env_kwargs: dict[str, Any] | None = None,
    masks: Callable[[Any], Any] | np.ndarray | None = None,
    **distilling: Any,
) -> Exported:
    """Write a policy as an ONNX model or a CSV look-up table, or a distilled one as an .npz file.

    Args:
        source: a `Result`, a stored run's folder, a `Distilled` or its file, or a `Policy`.
        out: the file. Default: one in the run's folder.
        format: "onnx", "csv" or "npz". Default: the ending of `out`; with no `out`, CSV where a table fits.
        deterministic: `distill` the run first, and write that policy if it is certified. Any further arguments, such
            as `seed` and `max_seconds`, are those of `distill`.
        overwrite: replace `out` if it exists.
        problem, baseline, regressor, env_kwargs: the run's own again. An `MDP` gives a table its names and masks.
        masks: for a table, each state's legal actions: a function of the observation, or a (states, actions) array.
    """
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_file():
        source = Distilled.load(source)
    if isinstance(source, Distilled) and not source.certified:
        raise SurefootError(f"Nothing was written. {source}")
    past = None if isinstance(source, Distilled | Policy) else Past.of(source, problem, baseline, regressor)
    held: Any = source if past is None else past.result
    policy = held if isinstance(held, Policy) else held.policy
    _require_sensible(held, deterministic, distilling)
    if isinstance(held, Result) and not deterministic:
        _require_audited(held)
    path, format = _destination(held, out, format, deterministic, tabular=problem is not None or masks is not None)
    _require_possible(policy, format, distilled=deterministic or isinstance(held, Distilled))
    require_free(path, overwrite)

    result, legend = _legend_for(past, policy, problem, env_kwargs, masks)
    if result is not None:
        held = result
        policy = result.policy
        if deterministic:
            again: dict[str, Any] = {
                "problem": problem,
                "baseline": baseline,
                "regressor": regressor,
                "env_kwargs": env_kwargs,
            }
            held = distill(result, **again, **distilling)
            if (policy := held.policy) is None:
                raise SurefootError(f"Nothing was written. {held}")
    certificate = None if isinstance(held, Policy) else held.certificate
    if format == "npz":
        data = held.to_bytes()
        fixed = True
        notes = ["surefoot.Distilled.load reads it back."]
    else:
        writer = _as_csv if format == "csv" else _as_onnx
        data, fixed, notes = writer(_plain(held, policy, legend, path), legend, certificate)
    notes += [f"It is {held.method}."] if isinstance(held, Distilled) else []
    if problem is None and past and past.manifest and past.manifest.problem.name.startswith("MDP(") and format == "csv":
        notes.append(NUMBERED)
    write_whole(path, data, overwrite)
    return Exported(path, format, fixed, certificate, tuple(notes))


def _require_sensible(held: Any, deterministic: bool, distilling: dict[str, Any]) -> None:
    if deterministic and isinstance(held, Policy):
        raise SurefootError("A deterministic policy is certified against a run's baseline. Pass the run's result.")
    known = ("delta", "return_range", "max_steps", "max_seconds", "seed", "workers", "progress")
    for name in distilling:
        if name not in known:
            raise SurefootError(f"export has no argument {name}.")
        if not (deterministic and isinstance(held, Result)):
            raise SurefootError(f"{name} is for distilling a run, with deterministic=True or --deterministic.")


def _require_audited(result: Result) -> None:
    """A run's file must hold what its audit confirmed, and must not pass the baseline off as the new policy."""
    certificate = result.certificate
    tested = all(step.test is not None for step in result.steps)
    if result.steps and not (certificate.discarded or certificate).episodes:
        why = "has had no audit"
    elif certificate.verdict == "inconclusive" and tested:
        why = "was not confirmed by its audit"
    else:
        return
    raise SurefootError(
        f"Nothing was written: the run's new policy {why}. Resume the run with more budget to audit it, or export "
        "with deterministic=True, or --deterministic, which certifies a policy anew."
    )


def _destination(held: Any, out: Any, format: str | None, deterministic: bool, tabular: bool) -> tuple[Path, str]:
    """`tabular` says that the masks of the states may be at hand."""
    if format is not None and format not in FORMATS:
        raise SurefootError(f"format must be {', '.join(map(repr, FORMATS))}; got {format!r}.")
    if out is not None:
        path = Path(out).expanduser()
        ending = path.suffix.lower().removeprefix(".")
        if format is None and ending not in FORMATS:
            raise SurefootError(
                f"Cannot tell the format of {path}. End its name in .onnx, .csv or .npz, or give format."
            )
        if format is not None and ending in FORMATS and ending != format:
            raise SurefootError(f"{path} is named for another format than {format}.")
        return path, format or ending
    if not isinstance(held, Result) or held.out is None:
        raise SurefootError("Name the file to write: only a stored run has a folder for it.")
    interface = held.policy.interface
    fits = not table_obstacle(interface) and (tabular or deterministic or not interface.masked)
    format = format or ("csv" if fits else "onnx")
    return held.out / f"{'deterministic' if deterministic else 'policy'}.{format}", format


def _require_possible(policy: Policy, format: str, distilled: bool) -> None:
    if format == "onnx":
        require_onnx()
    elif format == "csv" and (obstacle := table_obstacle(policy.interface)):
        raise SurefootError(f"A look-up table cannot hold this policy: {obstacle}. Export to ONNX instead.")
    elif format == "npz" and not distilled:
        raise SurefootError("An .npz file holds a distilled policy. Add deterministic=True, or --deterministic.")


def _plain(held: Any, policy: Policy, legend: Legend, path: Path) -> Policy:
    try:
        return without_code(policy, legend.masks)
    except LeaningError as error:
        if isinstance(held, Result) and not held.improved:
            raise SurefootError(
                "The run kept its baseline, which is code that no exported file can hold, so there is no new policy to "
                f"export. It stopped because {WHY[held.stop_reason]}."
            ) from None
        call = f"surefoot.export(surefoot.distill(run), {str(path)!r})"
        raise LeaningError(error.cause, f"A distilled policy leans on nothing, and is certified anew: {call}") from None


def _as_csv(policy: Policy, legend: Legend, certificate: Certificate | None) -> tuple[bytes, bool, list[str]]:
    table = lookup(policy, legend)
    notes = [table.use] if table.deterministic else [table.use, NOT_THE_ARGMAX]
    return sheet_bytes(table.header, table.rows), table.deterministic, notes


def _as_onnx(policy: Policy, legend: Legend, certificate: Certificate | None) -> tuple[bytes, bool, list[str]]:
    fixed = policy.is_deterministic
    notes = ["Take the output `action`."]
    if not fixed:
        notes = [
            "At every step pass a new random number in [0, 1) as the input `draw`, and take the output `action`.",
            NOT_THE_ARGMAX,
        ]
    if policy.interface.projected:
        notes.append("The policy was certified with your projection, so pass the action through that before using it.")
    facts = {"deterministic": fixed, "certificate": certificate}
    facts |= {"state_names": legend.state_names, "action_names": legend.action_names}  # type: ignore[dict-item]
    metadata = {name: encode(value).decode() for name, value in facts.items() if value is not None}
    return onnx_model(policy, " ".join(notes), metadata), fixed, notes


def _legend_for(
    past: Past | None, policy: Policy, problem: Any, env_kwargs: dict[str, Any] | None, masks: Any
) -> tuple[Result | None, Legend]:
    """Also gives the run's result, with the user's code back in it. The problem is built only if it may help."""
    interface = policy.interface
    settings = Settings(env_kwargs=env_kwargs, use_time=policy.interface.timed, workers=1)
    finite = not table_obstacle(interface)
    if masks is not None and not (finite and interface.masked):
        raise SurefootError("masks are for the table of a finite problem whose policy was trained with masks.")
    given = None if masks is None else every_mask(interface, masks)
    if past is not None and finite and (problem is not None or (interface.masked and past.problem is not None)):
        with past.reopened(settings) as (result, runner):
            past.is_same_problem(Guard(runner))
            return result, legend_of(runner, given)
    if past is None and finite and problem is not None:
        with session(problem, settings, Budget()) as runner:
            as_policy(policy, runner.simulator)  # refuses a problem that the policy does not fit
            return None, legend_of(runner, given)
    return None if past is None else past.with_code(None), Legend(masks=given)
