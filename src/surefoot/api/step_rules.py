"""The names that `step` accepts."""

from dataclasses import replace
from numbers import Real

from surefoot.api.options import Settings, look_up, require
from surefoot.cpi.line_search import Certified, Fixed
from surefoot.cpi.parts import StepRule
from surefoot.cpi.theorem import Theorem


def as_step_rule(settings: Settings) -> StepRule:
    given = settings.step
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
