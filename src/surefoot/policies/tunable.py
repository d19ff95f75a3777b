"""What a rule needs so that its keyword arguments can be searched."""

import inspect
import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from surefoot.policies.components import Arrays, Component

Keywords = Mapping[str, float]
TUNED = "tuned"  # the stored kind of a rule with other keywords than today's


def keyword_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """The arguments that have a default. A function that Numba wraps is read through."""
    try:
        parameters = inspect.signature(getattr(function, "py_func", function)).parameters.values()
    except (TypeError, ValueError):  # built-in functions have no signature
        return {}
    return {each.name: each.default for each in parameters if each.default is not each.empty}


@dataclass(frozen=True, eq=False)
class Tunable(Component):
    """A rule of the user's. It passes its `keywords` to their code, whose own defaults are today's values."""

    keywords: Keywords = field(default_factory=dict, kw_only=True)
    untuned: "Tunable | None" = field(default=None, kw_only=True)  # the rule as it runs today, if this is not it

    def defaults(self) -> dict[str, Any]:
        """The keyword arguments that the user's code takes, each with today's value."""
        raise NotImplementedError

    @property
    def original(self) -> "Tunable":
        return self.untuned or self

    def tuned(self, keywords: Keywords) -> Self:
        return replace(self, keywords={**self.keywords, **keywords}, untuned=self.original)

    def part_way(self, start: Component | None, alpha: float) -> Component | None:
        """A short step between two settings of one rule is a setting between them, which stays a plain rule."""
        if not isinstance(start, Tunable) or start.original is not self.original:
            return None
        tuned = {**start.keywords, **self.keywords}
        first, last = ({**self.defaults(), **side.keywords} for side in (start, self))
        between = {name: first[name] + alpha * (last[name] - first[name]) for name in tuned}
        return self.tuned({name: round(x) if isinstance(tuned[name], int) else float(x) for name, x in between.items()})

    def to_arrays(self) -> Arrays:
        if self.untuned is None:
            return Component.to_arrays(self)
        return {"kind": TUNED, "name": self.name, "keywords": json.dumps(self.keywords)}

    def fingerprint(self) -> int | None:
        return zlib.crc32(json.dumps(self.keywords).encode()) if self.keywords else None


def find_tuned(arrays: Arrays, anchor: Component | None) -> Component:
    """The stored keywords, given to the rule of the run's baseline. If that rule is missing, so is this one."""
    if anchor is None:
        raise ValueError("a tuned rule without the rule that it tunes")
    return anchor.tuned(json.loads(arrays["keywords"].item())) if isinstance(anchor, Tunable) else anchor
