"""The argument `tune`: its ranges, and whether the baseline takes them."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from surefoot.errors import SurefootError
from surefoot.limits import is_finite_number, require_at_most
from surefoot.policies.policy import Policy
from surefoot.policies.tunable import Tunable

MOST_PARAMETERS = 200

Bounds = dict[str, tuple[float, float]]


def read_bounds(given: Any) -> Bounds:
    """Two whole numbers stay whole, and anything else becomes two floats."""
    if not isinstance(given, Mapping) or not given or not all(isinstance(name, str) for name in given):
        raise SurefootError(f"tune must give a range for each parameter, as in {{'low': (0, 40)}}; got {given!r}.")
    require_at_most(len(given), MOST_PARAMETERS, "parameters to tune", "Let a network learn so many.")
    bounds: Bounds = {}
    for name, ends in given.items():
        is_pair = isinstance(ends, tuple | list) and len(ends) == 2 and all(map(is_finite_number, ends))
        if not is_pair or ends[0] >= ends[1]:
            raise SurefootError(f"The range of {name!r} must be two finite numbers, low then high; got {ends!r}.")
        kind = int if all(isinstance(end, Integral) for end in ends) else float
        bounds[name] = (kind(ends[0]), kind(ends[1]))
    return bounds


def todays_values(baseline: Policy, bounds: Bounds) -> dict[str, int | float]:
    """What the baseline uses for each parameter. Raises if it cannot be tuned in these."""
    rule = baseline.anchor
    if len(baseline.components) > 1 or not isinstance(rule, Tunable):
        raise SurefootError(
            f"tune searches the keyword arguments of a rule, and the baseline is {baseline}. Pass a function such as "
            "rule(observation, low=10), or give the simulator a heuristic like that."
        )
    values = {**rule.defaults(), **rule.keywords}
    for name in bounds:
        if name not in values:
            others = ", ".join(other for other, value in values.items() if is_finite_number(value)) or "none"
            raise SurefootError(
                f"tune names {name!r}, but {rule.name} has no such keyword argument with today's value as its default. "
                f"Those that it has: {others}."
            )
        if not is_finite_number(values[name]):
            raise SurefootError(f"The default of {name!r} must be today's value, a number; got {values[name]!r}.")
    return {name: int(values[name]) if isinstance(values[name], Integral) else float(values[name]) for name in bounds}
