"""A distilled policy with its certificate, and the one file that stores both."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from surefoot.errors import StoredRunError, SurefootError
from surefoot.policies.policy import Policy
from surefoot.records import Certificate
from surefoot.runs import components
from surefoot.runs.format import dumps, loads
from surefoot.runs.format import folder as pinned
from surefoot.spaces.interface import Interface

FORMAT = "surefoot-distilled"
VERSION = 1


class _Facts(msgspec.Struct):
    interface: Interface
    method: str
    certificate: Certificate


@dataclass(frozen=True)
class Distilled:
    policy: Policy | None  # one greedy network or one table; None unless the certificate confirms its gain
    certificate: Certificate | None  # of the candidate against the run's baseline; None if there was no test
    method: str  # how the candidate was made, or why none was tested
    uncertified: Policy | None = field(default=None, repr=False)  # the candidate, if its gain was not confirmed

    @property
    def certified(self) -> bool:
        return self.policy is not None

    def __str__(self) -> str:
        if self.certificate is None:
            return f"No deterministic policy could be certified: {self.method}."
        if self.certified:
            return f"Deterministic policy: {self.method}.\n{self.certificate}"
        return f"No deterministic policy could be certified. The best candidate was {self.method}.\n{self.certificate}"

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain data, without the policies."""
        return {
            "certified": self.certified,
            "method": self.method,
            "certificate": msgspec.to_builtins(self.certificate),
        }

    def to_bytes(self) -> bytes:
        """What `load` reads."""
        if self.policy is None or self.certificate is None:
            raise SurefootError(str(self))
        facts = dumps(_Facts(self.policy.interface, self.method, self.certificate), pinned.Distilled)
        parts = {"facts": facts, "component": components.dump(self.policy.components[0], {})}
        arrays = {name: np.frombuffer(data, np.uint8) for name, data in parts.items()}
        return components.pack({"format": FORMAT, "version": VERSION, **arrays})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Distilled":
        """From the .npz file that `export` wrote. Nothing in it is run."""
        try:
            arrays = components.unpack(Path(path).expanduser().read_bytes())
            if "format" not in arrays or arrays["format"].item() != FORMAT:
                raise ValueError("it belongs to some other program")
            if arrays["version"] > VERSION:
                raise ValueError("it was written by a newer Surefoot")
            facts = loads(arrays["facts"].tobytes(), pinned.Distilled, _Facts)
            policy = Policy(
                facts.interface, [components.load(arrays["component"].tobytes(), facts.interface, [], None)]
            )
            if not policy.is_deterministic or policy.defers:
                raise ValueError("its policy is not deterministic")
        # Damage shows as whatever the zip or JSON reader happens to raise.
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else error
            cause = "it is not an .npz archive" if "pickle" in str(cause) else cause
            raise StoredRunError(f"{path} cannot be read as a distilled policy: {cause}.") from error
        return cls(policy, facts.certificate, facts.method)
