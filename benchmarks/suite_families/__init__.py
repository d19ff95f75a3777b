"""The families of the test bed, their instances, and which of them are held out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from suite_model import Model

from suite_families import bundled


@dataclass(frozen=True)
class Family:
    make: Callable[..., Model]
    arguments: list[tuple]  # one for each instance
    gymnasium: bool = False  # it also runs as a plain env
    held_out: bool = False  # it is run only to report, and nothing is tuned on it

    @property
    def instances(self) -> dict[str, tuple]:
        return {"/".join(map(str, (self.make.__name__, *arguments))): arguments for arguments in self.arguments}


FAMILIES = {
    family.make.__name__: family
    for family in (
        Family(bundled.lost_sales, [("poisson", 4, 4), ("poisson", 39, 2), ("geometric", 9, 2)], gymnasium=True),
        Family(bundled.dual_sourcing, [(2, 5), (3, 20), (4, 10)], gymnasium=True),
        Family(bundled.criss_cross, [(0.6, 1), (0.6, 1.5)]),
    )
}


@cache
def model_of(instance: str) -> Model:
    """From a name such as "dual_sourcing/4/10"."""
    family = FAMILIES[instance.partition("/")[0]]
    return family.make(*family.instances[instance])
