"""What a run's folder says about the run, as the rest of the code uses it. `format` pins how it is stored."""

from typing import Any, Literal

from msgspec import Struct

from surefoot.certify.certifier import Accounts
from surefoot.cpi.state import Ledger
from surefoot.objective import Objective
from surefoot.records import AnyRecord
from surefoot.runs.format import VERSION
from surefoot.spaces.interface import Interface


class Share(Struct, frozen=True):
    """One component of a mixture: the name of its file, and its weight."""

    component: str
    weight: float


class ProblemEntry(Struct, frozen=True):
    """Only a registered Gymnasium id or a bundled problem is ever built from this. Any other must be passed again."""

    kind: Literal["gymnasium", "bundled", "own", "logs"]
    name: str
    arguments: dict[str, Any]
    # What a few fixed episodes gave, or nothing if the problem does not repeat itself. For logs it is their checksum.
    probes: list[float]


class Manifest(Struct, frozen=True):
    format: str
    version: int
    libraries: dict[str, str]
    problem: ProblemEntry
    interface: Interface
    objective: Objective
    delta: float
    return_range: tuple[float, float] | None  # in rewards
    settings: dict[str, Any]  # the other arguments; one that is an object of the user's is {"own": its type's name}
    baseline: list[Share]
    model_notes: list[str] | None = None  # set if the problem is a learned model, which certifies nothing
    # The arguments that the fields above hold only in their effect, as they were given. Like `settings` in form.
    asked: dict[str, Any] | None = None
    command: list[str] | None = None  # the words of the command, if one began the run
    checksum: int = 0  # of all the other fields

    def data(self, setting: str) -> Any:
        """A setting that is plain data, or None if the run was not given it."""
        return (self.settings.get(setting) or {}).get("plain")


class Entry(Struct, frozen=True, omit_defaults=True):
    """A line of the journal. An accepted step also names its candidate."""

    record: AnyRecord
    candidate: list[Share] = []


class Grant(Struct, frozen=True):
    """The present budget, and what the run had spent when it was given."""

    max_steps: float | None
    max_seconds: float | None
    steps_before: int = 0
    seconds_before: float = 0.0
    elastic: bool = False  # it is the default budget, which an audit may go past


class Checkpoint(Struct, frozen=True):
    """Replacing this commits a move: the journal counts only as far as it says."""

    ledger: Ledger
    accounts: Accounts
    grant: Grant
    target: float | None
    journal_bytes: int = 0
    journal_crc: int = 0
    manifest_checksum: int = 0  # ties it to its own run
    version: int = VERSION
