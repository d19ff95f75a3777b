"""What `check` reports."""

import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

# A warning costs time or scope. A fault stops a run. Unknown: an earlier fault, or the budget, left it unchecked.
Status = Literal["ok", "warning", "fault", "unknown"]


@dataclass(frozen=True)
class Finding:
    status: Status
    found: str
    meaning: str = ""  # for a run
    remedy: str = ""
    figures: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkup:
    """A finding for each topic, also reached as `checkup["seeding"]`."""

    problem: str
    findings: dict[str, Finding]

    @property
    def ok(self) -> bool:
        """Whether nothing was found that would stop a run."""
        return all(finding.status != "fault" for finding in self.findings.values())

    def __getitem__(self, topic: str) -> Finding:
        return self.findings[topic]

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}

    def __str__(self) -> str:
        lines = [f"{self.problem}: {'no fault found' if self.ok else 'a run would stop on a fault'}."]
        for topic, finding in self.findings.items():
            head = f"{finding.status:<9}{topic.replace('_', ' '):<14}"
            text = " ".join(filter(None, [finding.found, finding.meaning, finding.remedy]))
            lines += textwrap.wrap(text, 110, initial_indent=head, subsequent_indent=" " * len(head))
        return "\n".join(lines)
