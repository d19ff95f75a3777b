"""Policy components as the bytes of a file, and back. Nothing is pickled, and loading runs none of its code."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from surefoot.errors import StoredRunError
from surefoot.networks.network import Network, weight_count
from surefoot.policies.components import Component, View
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Missing
from surefoot.policies.probes import RuleProbes
from surefoot.policies.regressors import Regressors
from surefoot.policies.rules import Heuristic, Rule
from surefoot.policies.tables import Ranking, Table, Uniform
from surefoot.runs.format import NETWORK_ARRAYS
from surefoot.runs.regressors import dump_models, load_models
from surefoot.spaces.interface import Interface


def pack(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack(data: bytes) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        if archive.zip.testzip() is not None:
            raise ValueError("its content has changed")
        return dict(archive)


def dump(component: Component, probes: Mapping[Any, RuleProbes]) -> bytes:
    if isinstance(component, Uniform):
        return pack({"kind": "uniform"})
    if isinstance(component, Table):
        return pack({"kind": "table", "weights": component.weights})
    if isinstance(component, Ranking):
        return pack({"kind": "ranking", "ranks": component.ranks})
    if isinstance(component, Neural):
        arrays = {name: getattr(component.network, name) for name in NETWORK_ARRAYS}
        return pack({"kind": "network", "soft": component.soft} | arrays)
    if isinstance(component, Regressors):
        return pack({"kind": "regressors", "skops": np.frombuffer(dump_models(component.models), np.uint8)})
    if isinstance(component, Rule | Heuristic) and component in probes:
        seen = probes[component]
        facts = {"codes": seen.view.codes, "masks": seen.view.masks, "actions": seen.actions, "random": seen.random}
        return pack({"kind": "rule" if isinstance(component, Rule) else "heuristic", "name": component.name, **facts})
    raise StoredRunError(
        "The chooser offered a function as its candidate, and a stored run cannot hold code. Offer a table, a "
        "network or regressors, or run without out=."
    )


def load(data: bytes, interface: Interface, rules: Sequence[Rule | Heuristic], regressor: Any) -> Component:
    """A rule comes back as whichever of `rules` passes its probes, or as `Missing` if none does."""
    arrays = unpack(data)
    kind = arrays["kind"].item()
    if kind == "uniform":
        return Uniform()
    if kind == "table":
        weights = arrays["weights"].reshape(interface.observations.count, interface.actions.count)
        return Table(interface.observations, weights)
    if kind == "ranking":
        ranks = arrays["ranks"].reshape(interface.observations.count, interface.actions.count)
        return Ranking(interface.observations, ranks.astype(np.int16, casting="safe"))
    if kind == "network":
        return Neural(_sound(Network.from_arrays(arrays), interface), bool(arrays["soft"]))
    if kind == "regressors":
        return Regressors(interface, load_models(arrays["skops"].tobytes(), regressor, interface))
    if kind not in ("rule", "heuristic"):
        raise ValueError(f"a component of the unknown kind {kind!r}")
    probes = RuleProbes(View(arrays["codes"], arrays["masks"]), arrays["actions"], bool(arrays["random"]))
    for rule in rules:
        # A user's rule may agree with the problem's heuristic on every probe and differ elsewhere.
        if (kind == "heuristic" or isinstance(rule, Rule)) and probes.match(rule):
            return rule
    name = arrays["name"].item()
    if kind == "heuristic":
        return Missing(f"the {name}", "Pass that very problem again: load(path, problem=...).")
    return Missing(f"the rule {name}", "Pass it again: load(path, baseline=...).")


def _sound(network: Network, interface: Interface) -> Network:
    """Native code trusts a network's sizes, so they are checked against each other first."""
    columns = len(network.centre)
    sizes = network.sizes
    repeats = int(network.repeats)
    fronts = (network.lows, network.categories, network.centre, network.scale)
    if not (
        all(array.shape == (columns,) for array in fronts)
        and sizes.dtype.kind == network.categories.dtype.kind == "i"
        and len(sizes) >= 2
        and 0 < sizes.min() <= sizes.max() < 2**24
        and network.categories.min() >= 0
        and sizes[0] == columns + network.categories.sum()
        and 0 < repeats * columns <= interface.width
        and repeats * sizes[-1] == interface.actions.count
        and network.weights.shape == (weight_count(sizes),)
    ):
        raise ValueError("a network whose sizes do not fit together")
    return network
