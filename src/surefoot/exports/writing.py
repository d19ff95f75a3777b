"""The bytes of each format, with what a user must know to use the file."""

from typing import NamedTuple

from surefoot.exports.lookup import Legend, lookup
from surefoot.exports.onnx_model import onnx_model
from surefoot.exports.python_code import python_code
from surefoot.names import Names
from surefoot.policies.policy import Policy
from surefoot.records import Certificate
from surefoot.runs.distilled import Distilled
from surefoot.runs.format import encode
from surefoot.sheets import sheet_bytes

NOT_THE_ARGMAX = (
    "Always taking the likeliest action is another policy, and no certificate covers it. For a certified policy that "
    "tosses no coin, export with deterministic=True, or --deterministic."
)
_PROJECTED = "The policy was certified with your projection, so pass the action through that before using it."


class Content(NamedTuple):
    data: bytes
    deterministic: bool
    notes: list[str]


def as_npz(distilled: Distilled) -> Content:
    again = "" if distilled.deferral is None else ", given your rule again as baseline="
    return Content(distilled.to_bytes(), True, [f"surefoot.Distilled.load reads it back{again}."])


def as_python(distilled: Distilled) -> Content:
    text, needs_rule = python_code(distilled)
    assert distilled.policy is not None
    interface = distilled.policy.interface
    arguments = ["observation", *["mask"] * interface.masked, *["time_left=steps"] * interface.timed]
    notes = [f"Call act({', '.join([*arguments, *['rule=your_rule'] * needs_rule])})."]
    if needs_rule:
        notes.append("The file cannot hold your rule. A tree that is distilled with standalone=True needs none.")
    return Content(text.encode(), True, notes + [_PROJECTED] * interface.projected)


def as_csv(policy: Policy, legend: Legend) -> Content:
    table = lookup(policy, legend)
    notes = [table.use] if table.deterministic else [table.use, NOT_THE_ARGMAX]
    return Content(sheet_bytes(table.header, table.rows), table.deterministic, notes)


def as_onnx(policy: Policy, legend: Legend, certificate: Certificate | None) -> Content:
    fixed = policy.is_deterministic
    notes = ["Take the output `action`."]
    if not fixed:
        notes = [
            "At every step pass a new random number in [0, 1) as the input `draw`, and take the output `action`.",
            NOT_THE_ARGMAX,
        ]
    notes += [_PROJECTED] * policy.interface.projected
    facts = {
        "deterministic": fixed,
        "certificate": certificate,
        "state_names": legend.state_names,
        "action_names": legend.action_names,
        "names": None if legend.names == Names() else legend.names,
    }
    metadata = {name: encode(value).decode() for name, value in facts.items() if value is not None}
    return Content(onnx_model(policy, " ".join(notes), metadata), fixed, notes)
