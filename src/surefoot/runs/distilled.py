"""A distilled policy with its certificate, and the one file that stores both."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from surefoot.algorithms.trees.choosing import TreeSize
from surefoot.display import exact, lines_as_html
from surefoot.errors import StoredRunError, SurefootError
from surefoot.names import Names
from surefoot.policies.components import Component
from surefoot.policies.policy import Missing, Policy
from surefoot.policies.probes import RuleProbes
from surefoot.policies.rules import Heuristic, Rule
from surefoot.policies.tabulating import Grid
from surefoot.policies.tree import Tree
from surefoot.policies.tree_words import tree_lines, tree_remarks
from surefoot.records import Certificate
from surefoot.runs import components
from surefoot.runs.format import dumps, loads
from surefoot.runs.format import folder as pinned
from surefoot.spaces.interface import Interface
from surefoot.spaces.naming import Naming
from surefoot.wording import summary

FORMAT = "surefoot-distilled"
VERSION = 2


@dataclass(frozen=True)
class Deferral:
    """The user's rule, to which a tree leaves some choices. A file cannot hold its code."""

    name: str
    probes: RuleProbes  # by which it is known again
    parameters: Mapping[str, int | float]  # those that the run has tuned

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={exact(value)}" for name, value in self.parameters.items())
        return f"your rule (with {settings})" if settings else "your rule"

    def component(self, rule: Rule | Heuristic | None) -> Component:
        """The `rule` that the user has passed again, or what stands in for it."""
        if rule is None:
            return Missing(f"the rule {self.name}", "Pass it again: Distilled.load(path, baseline=...).")
        if not self.probes.match(rule):
            raise StoredRunError(f"The baseline that was passed does not act as {self.name} did. Pass the same one.")
        return rule.tuned(self.parameters) if self.parameters else rule


class _Facts(msgspec.Struct):
    interface: Interface
    method: str
    certificate: Certificate
    names: Names
    sizes: tuple[TreeSize, ...]
    grid: Grid | None
    parameters: dict[str, int | float]


@dataclass(frozen=True)
class Distilled:
    policy: Policy | None  # one tree, greedy network or table; None unless the certificate confirms it
    certificate: Certificate | None  # of the candidate against the run's baseline; None if there was no test
    method: str  # how the candidate was made, or why none was tested
    uncertified: Policy | None = field(default=None, repr=False)  # the candidate, if its gain was not confirmed
    sizes: tuple[TreeSize, ...] = field(default=(), repr=False)  # what each further leaf of a tree buys
    names: Names = field(default_factory=Names, repr=False)
    deferral: Deferral | None = field(default=None, repr=False)
    grid: Grid | None = field(default=None, repr=False)  # for a look-up table, if observations are whole numbers

    @property
    def certified(self) -> bool:
        return self.policy is not None

    @property
    def tree(self) -> Tree | None:
        """The certified tree, if that is what was distilled."""
        main = None if self.policy is None else self.policy.heaviest
        return main if isinstance(main, Tree) else None

    @property
    def leaves(self) -> int | None:
        return None if self.tree is None else self.tree.leaves

    @property
    def lines(self) -> list[str]:
        """The certified tree in words."""
        if (tree := self.tree) is None:
            return []
        return tree_lines(tree.root, Naming(tree.interface, self.names), str(self.deferral or ""))

    @property
    def remarks(self) -> list[str]:
        """How to read the `lines`."""
        return [] if self.tree is None else tree_remarks(self.tree.root, Naming(self.tree.interface, self.names))

    def __str__(self) -> str:
        if self.certificate is None:
            return f"No deterministic policy could be certified: {self.method}."
        verdict = "\n".join(summary(self.certificate, self.names))
        if self.certified:
            words = [*(f"  {line}" for line in self.lines), *self.remarks]
            return "\n".join([f"Deterministic policy: {self.method}.", *words, verdict])
        return f"No deterministic policy could be certified. The best candidate was {self.method}.\n{verdict}"

    def _repr_html_(self) -> str:
        return lines_as_html(str(self))

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain data, without the policies."""
        plain = {"certified": self.certified, "method": self.method, "certificate": self.certificate}
        tree = {"leaves": self.leaves, "lines": self.lines, "sizes": self.sizes} if self.tree or self.sizes else {}
        return dict(msgspec.to_builtins(plain | tree))

    def to_bytes(self) -> bytes:
        """What `load` reads."""
        if self.policy is None or self.certificate is None:
            raise SurefootError(str(self))
        parameters = {} if self.deferral is None else dict(self.deferral.parameters)
        facts = _Facts(
            self.policy.interface, self.method, self.certificate, self.names, self.sizes, self.grid, parameters
        )
        parts = {"facts": dumps(facts, pinned.Distilled), "component": components.dump(self.policy.heaviest, {})}
        if self.deferral is not None:
            parts["rule"] = components.pack({"name": self.deferral.name, **self.deferral.probes.to_arrays()})
        arrays = {name: np.frombuffer(data, np.uint8) for name, data in parts.items()}
        return components.pack({"format": FORMAT, "version": VERSION, **arrays})

    @classmethod
    def load(cls, path: str | os.PathLike[str], baseline: Any = None) -> "Distilled":
        """From the .npz file that `export` wrote. Nothing in it is run.

        A tree that leaves some choices to your rule needs that `baseline` again. For a simulator's own heuristic, pass
        the simulator.
        """
        try:
            distilled = cls.from_bytes(Path(path).expanduser().read_bytes())
        # Damage shows as whatever the zip or JSON reader happens to raise.
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else error
            cause = "it is not an .npz archive" if "pickle" in str(cause) else cause
            raise StoredRunError(f"{path} cannot be read as a distilled policy: {cause}.") from error
        return distilled.with_rule(baseline)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Distilled":
        arrays = components.unpack(data)
        if "format" not in arrays or arrays["format"].item() != FORMAT:
            raise ValueError("it belongs to some other program")
        if arrays["version"] > VERSION:
            raise ValueError("it was written by a newer Surefoot")
        facts = loads(arrays["facts"].tobytes(), pinned.Distilled, _Facts)
        main = components.load(arrays["component"].tobytes(), facts.interface, [], None)
        policy = Policy(facts.interface, [main])
        if not policy.is_deterministic or (main.defers and not isinstance(main, Tree)):
            raise ValueError("its policy is not deterministic")
        deferral = None
        if main.defers:
            rule = components.unpack(arrays["rule"].tobytes())
            deferral = Deferral(str(rule["name"]), RuleProbes.from_arrays(rule), facts.parameters)
            policy = Policy(facts.interface, [deferral.component(None)]).with_only(main)
        return cls(policy, facts.certificate, facts.method, None, facts.sizes, facts.names, deferral, facts.grid)

    def with_rule(self, baseline: Any) -> "Distilled":
        """With the user's rule back in it, if they have passed one and it needs one."""
        if baseline is None or self.deferral is None or self.policy is None:
            return self
        interface = self.policy.interface
        given = baseline.heuristic_policy() if hasattr(baseline, "heuristic_policy") else baseline
        rule = given.anchor if isinstance(given, Policy) else Rule.of(interface, given)
        if not isinstance(rule, Rule | Heuristic):
            raise StoredRunError(f"The baseline must be the rule {self.deferral.name}; got {baseline!r}.")
        return replace(self, policy=Policy(interface, [self.deferral.component(rule)]).with_only(self.policy.heaviest))
