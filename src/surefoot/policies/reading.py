"""The observations and masks that a user passes to a policy, checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surefoot.errors import PolicyError
from surefoot.spaces.interface import Interface


def read_observations(interface: Interface, observations: Sequence[Any]) -> np.ndarray:
    encoding = interface.observations
    codes = np.zeros((len(observations), interface.width))
    for row, observation in enumerate(observations):
        try:
            codes[row, : encoding.size] = encoding.flatten(observation)
        except (TypeError, ValueError, LookupError):
            codes[row] = np.nan
    for row in np.flatnonzero(encoding.invalid(codes)).tolist():
        raise PolicyError(f"The observation {observations[row]!r} is not finite, or not in the policy's space.")
    return codes


def read_masks(interface: Interface, masks: Any, count: int) -> np.ndarray:
    legal = interface.action_space.all_legal(count)
    if masks is None:
        return legal
    if len(masks) != count:
        raise PolicyError(f"Got {len(masks)} masks for {count} observations.")
    try:
        for row, mask in enumerate(masks):
            legal[row] = interface.action_space.read_mask(mask)
    except ValueError as error:
        raise PolicyError(f"The policy was given {error}.") from None
    return legal
