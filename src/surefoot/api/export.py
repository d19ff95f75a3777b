"""`export`: a policy as a file that works without Surefoot."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from surefoot.api.distill import distill, require_leaves
from surefoot.api.export_tables import Origin, about_grid
from surefoot.api.reopening import Past
from surefoot.api.types import PathLike, PolicyLike, Problem, Regressor
from surefoot.errors import SurefootError
from surefoot.exports.lookup import Legend
from surefoot.exports.onnx_graph import require_onnx
from surefoot.exports.rule_source import rule_source
from surefoot.exports.without_code import LeaningError, without_code
from surefoot.exports.writing import as_csv, as_npz, as_onnx, as_python
from surefoot.names import Names
from surefoot.policies.policy import Policy
from surefoot.policies.tabulating import table_obstacle
from surefoot.records import Certificate
from surefoot.runs.distilled import Distilled
from surefoot.runs.files import require_free, write_whole
from surefoot.runs.result import WHY, Result, all_tested
from surefoot.spaces.naming import Naming
from surefoot.wording import summary

FORMATS = ("onnx", "csv", "py", "npz")
NUMBERED = "States and actions are numbered. For an MDP's own names, pass it again: problem=..., or --problem."


@dataclass(frozen=True)
class Exported:
    out: Path
    format: str
    deterministic: bool  # whether the file gives one action for an observation, with no draw
    certificate: Certificate | None  # of the policy in the file; None for a bare `Policy`
    notes: tuple[str, ...]
    lines: tuple[str, ...] = ()  # a tree in words
    names: Names = field(default_factory=Names, repr=False)

    def __str__(self) -> str:
        kind = "deterministic policy" if self.deterministic else "policy that draws its actions"
        verdict = [] if self.certificate is None else summary(self.certificate, self.names)
        return "\n".join([*self.lines, *verdict, f"Wrote {self.out}: a {kind}.", *self.notes])

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(vars(self) | {"out": str(self.out)}))


def export(
    source: Result | Distilled | Policy | PathLike,
    out: PathLike | None = None,
    *,
    format: str | None = None,
    deterministic: bool = False,
    leaves: int | None = None,
    names: Names | Mapping[str, Any] | None = None,
    overwrite: bool = False,
    problem: Problem | None = None,
    baseline: PolicyLike | None = None,
    regressor: Regressor | None = None,
    env_kwargs: dict[str, Any] | None = None,
    masks: Callable[[Any], Any] | np.ndarray | None = None,
    **distilling: Any,
) -> Exported:
    """Write a policy as an ONNX model or a CSV look-up table, a tree as Python, or a distilled policy as .npz.

    Args:
        source: a `Result`, a stored run's folder, a `Distilled` or its file, or a `Policy`.
        out: the file. Default: one in the run's folder.
        format: "onnx", "csv", "py" or "npz". Default: the ending of `out`; with no `out`, Python for a tree, and CSV
            where a table fits.
        deterministic: `distill` the run first, and write that policy if it is certified. Any further arguments, such
            as `seed` and `max_seconds`, are those of `distill`.
        leaves: the same, with a decision tree of at most this many leaves. It leaves no choice to your rule unless the
            file can hold that rule.
        names: what people call the observations and the actions. Default: the source's.
        overwrite: replace `out` if it exists.
        problem, baseline, regressor, env_kwargs: the run's own again. An `MDP` gives a table its names and masks.
        masks: for a table, each state's legal actions: a function of the observation, or a (states, actions) array.
    """
    require_leaves(leaves)
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_file():
        source = Distilled.load(source)
    if isinstance(source, Distilled):
        if not source.certified:
            raise SurefootError(f"Nothing was written. {source}")
        if leaves is not None:
            raise SurefootError("leaves is for distilling a run, and this policy is distilled already. Pass the run.")
        source = source.with_rule(baseline)
    deterministic = deterministic or leaves is not None
    past = None if isinstance(source, Distilled | Policy) else Past.of(source, problem, baseline, regressor)
    held: Any = source if past is None else past.result
    policy = held if isinstance(held, Policy) else held.policy
    naming = Naming(policy.interface, getattr(held, "names", Names()).updated(names))
    _require_sensible(held, deterministic, distilling)
    if isinstance(held, Result) and not deterministic:
        _require_audited(held)
    tabular = problem is not None or masks is not None
    path, format = _destination(held, out, format, deterministic, tabular, tree=leaves is not None)
    is_tree = leaves is not None or (isinstance(held, Distilled) and held.tree is not None)
    _require_possible(format, deterministic or isinstance(held, Distilled), is_tree)
    origin = Origin(policy, past, problem, env_kwargs)
    grid = origin.grid(held) if format == "csv" else None
    require_free(path, overwrite)

    interface = policy.interface if grid is None else grid.finite(policy.interface)
    legend = origin.legend(interface, masks)
    if past is not None:
        held = origin.result()
        policy = held.policy
    if past is not None and deterministic:
        again: dict[str, Any] = {"problem": problem, "baseline": baseline, "regressor": regressor}
        holds_rule = format == "npz" or (format == "py" and rule_source(held.baseline.anchor) is not None)
        distilling = {"standalone": not holds_rule} | distilling
        held = distill(held, leaves=leaves, names=naming.names, env_kwargs=env_kwargs, **again, **distilling)
        if (policy := held.policy) is None:
            raise SurefootError(f"Nothing was written. {held}")
    elif isinstance(held, Distilled):
        held = replace(held, names=naming.names)
    certificate = None if isinstance(held, Policy) else held.certificate
    if format in ("npz", "py"):
        data, fixed, notes = as_npz(held) if format == "npz" else as_python(held)
    else:
        plain = _plain(held, Policy(interface, policy.components, policy.weights), legend, path)
        legend = replace(legend, names=naming.names)
        data, fixed, notes = as_csv(plain, legend) if format == "csv" else as_onnx(plain, legend, certificate)
    notes += [] if grid is None else [about_grid(grid, naming)]
    notes += [f"It is {held.method}."] if isinstance(held, Distilled) else []
    if problem is None and past and past.manifest and past.manifest.problem.name.startswith("MDP(") and format == "csv":
        notes.append(NUMBERED)
    write_whole(path, data, overwrite)
    lines = (*held.lines, *held.remarks) if isinstance(held, Distilled) else ()
    return Exported(path, format, fixed, certificate, tuple(notes), lines, naming.names)


def _require_sensible(held: Any, deterministic: bool, distilling: dict[str, Any]) -> None:
    if deterministic and isinstance(held, Policy):
        raise SurefootError("A deterministic policy is certified against a run's baseline. Pass the run's result.")
    known = ("standalone", "delta", "return_range", "max_steps", "max_seconds", "seed", "workers", "progress")
    for name in distilling:
        if name not in known:
            raise SurefootError(f"export has no argument {name}.")
        if not (deterministic and isinstance(held, Result)):
            raise SurefootError(
                f"{name} is for distilling a run, with deterministic=True or --deterministic, or leaves."
            )


def _require_audited(result: Result) -> None:
    """A run's file must hold what its audit confirmed, and must not pass the baseline off as the new policy."""
    certificate = result.certificate
    if result.steps and not (certificate.discarded or certificate).episodes:
        why = "has had no audit"
    elif certificate.verdict == "inconclusive" and all_tested(result.steps):
        why = "was not confirmed by its audit"
    else:
        return
    raise SurefootError(
        f"Nothing was written: the run's new policy {why}. Resume the run with more budget to audit it, or export "
        "with deterministic=True, or --deterministic, which certifies a policy anew."
    )


def _destination(
    held: Any, out: Any, format: str | None, deterministic: bool, tabular: bool, tree: bool
) -> tuple[Path, str]:
    """`tabular` says that the masks of the states may be at hand."""
    if format is not None and format not in FORMATS:
        raise SurefootError(f"format must be {', '.join(map(repr, FORMATS))}; got {format!r}.")
    if out is not None:
        path = Path(out).expanduser()
        ending = path.suffix.lower().removeprefix(".")
        if format is None and ending not in FORMATS:
            raise SurefootError(
                f"Cannot tell the format of {path}. End its name in .onnx, .csv, .py or .npz, or give format."
            )
        if format is not None and ending in FORMATS and ending != format:
            raise SurefootError(f"{path} is named for another format than {format}.")
        return path, format or ending
    if not isinstance(held, Result) or held.out is None:
        raise SurefootError("Name the file to write: only a stored run has a folder for it.")
    if tree:
        return held.out / f"tree.{format or 'py'}", format or "py"
    interface = held.policy.interface
    fits = not table_obstacle(interface) and (tabular or deterministic or not interface.masked)
    format = format or ("csv" if fits else "onnx")
    return held.out / f"{'deterministic' if deterministic else 'policy'}.{format}", format


def _require_possible(format: str, distilled: bool, is_tree: bool) -> None:
    if format == "onnx":
        require_onnx()
    elif format == "py" and not is_tree:
        raise SurefootError("A Python file holds a decision tree. Export the run with leaves=8, or --leaves 8.")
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
        if isinstance(held, Distilled):
            raise SurefootError(
                f"{error.cause} Export the tree as Python, or distil one with standalone=True, or --standalone."
            ) from None
        call = f"surefoot.export(surefoot.distill(run), {str(path)!r})"
        raise LeaningError(error.cause, f"A distilled policy leans on nothing, and is certified anew: {call}") from None
