"""The names that `step` accepts."""

from numbers import Real

from surefoot.algorithms.parts import StepRule
from surefoot.algorithms.steps import Certified, Fixed
from surefoot.api.settings import Settings, look_up, require


def as_step_rule(settings: Settings) -> StepRule:
    given = settings.step
    if isinstance(given, StepRule):
        return given
    if isinstance(given, Real):
        require("A fixed step", given, "above 0 and at most 1", lambda alpha: 0 < alpha <= 1)
        return Fixed(float(given))
    return look_up("step", given, {"certified": Certified}, "a fixed alpha, or an object with a decide method")()
