"""The families of the test bed, their instances, and which of them are held out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from suite_model import Model

from suite_families import admission, bundled, inventory, maintenance, pricing, routing, storage, tables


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
        Family(inventory.joint_replenishment, [(3, 2, 6), (25, 1, 10)]),
        Family(maintenance.replacement, [(2, 7), (20, 7)], gymnasium=True),
        Family(admission.loss_system, [(1, 1), (2.5, 0)]),
        Family(pricing.markdown, [(60, 8, "fixed"), (100, 20, "paced")], gymnasium=True),
        Family(routing.parallel_queues, [(0.6, "shortest"), (0.85, "quickest")]),
        Family(storage.battery, [(8, 15, 6), (20, 5, 6)]),
        Family(tables.random_mdp, [(50, 4, 0.5), (700, 25, 1)], gymnasium=True),
        Family(
            inventory.perishable,
            [(2, "newest", 5), (2, "oldest", 7), (3, "oldest", 8)],
            gymnasium=True,
            held_out=True,
        ),
        Family(maintenance.repair_crew, [(0.5, 2), (3, 1)], held_out=True),
        Family(admission.booking, [(60, 12, 0.13), (50, 10, 0)], gymnasium=True, held_out=True),
        Family(pricing.queue_pricing, [(1.5, 6, 10), (4, 7, 8)], held_out=True),
        Family(storage.reservoir, [(20, 1), (40, 0.35)], gymnasium=True, held_out=True),
    )
}


@cache
def model_of(instance: str) -> Model:
    """From a name such as "dual_sourcing/4/10"."""
    family = FAMILIES[instance.partition("/")[0]]
    return family.make(*family.instances[instance])
