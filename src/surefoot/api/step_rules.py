"""The names that `step` accepts."""

from dataclasses import replace
from numbers import Real

from surefoot.api.options import Settings, look_up, require
from surefoot.cpi.constrained import Constrained
from surefoot.cpi.line_search import Certified, Fixed
from surefoot.cpi.parts import StepRule
from surefoot.cpi.theorem import Theorem
from surefoot.cpi.validated import Validated
from surefoot.errors import SurefootError


def as_step_rule(settings: Settings) -> StepRule:
    given = settings.step
    for name, rule in (("constraints", Constrained), ("scenarios", Validated)):
        if getattr(settings, name) is not None:
            if not (isinstance(given, str) and given == "certified"):
                raise SurefootError(f"With {name}, Surefoot searches for the step itself. Leave out step={given!r}.")
            return rule()
    if isinstance(given, str) and given == "theorem":
        given = Theorem()
    if isinstance(given, Theorem):
        epsilon = given.epsilon if settings.epsilon is None else settings.epsilon
        return replace(given, epsilon=epsilon, delta=settings.delta)
    if isinstance(given, StepRule):
        return given
    if isinstance(given, Real):
        require("A fixed step", given, "above 0 and at most 1", lambda alpha: 0 < alpha <= 1)
        return Fixed(float(given))
    return look_up(
        "step", given, {"certified": Certified}, "'theorem', a fixed alpha, or an object with a decide method"
    )()
