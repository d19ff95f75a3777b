"""Which logs a policy was planned from, so that they are never taken as evidence for it."""

import zlib
from weakref import WeakKeyDictionary

import numpy as np

from surefoot.errors import SurefootError
from surefoot.models.transitions import Transitions
from surefoot.policies.policy import Policy

_PLANNED_FROM: WeakKeyDictionary[Policy, tuple[float, ...]] = WeakKeyDictionary()


def fingerprint(logs: Transitions) -> tuple[float, ...]:
    """It does not depend on the order of the episodes, nor on the spaces that the logs were read into."""
    actions = np.unique(logs.actions, return_inverse=True)[1]
    rows = np.sort(logs.rewards.astype(np.float32) + 1j * actions)
    return float(len(logs)), float(zlib.crc32(rows.tobytes()))


def note_origin(origin: tuple[float, ...], *policies: Policy | None) -> None:
    _PLANNED_FROM.update({policy: origin for policy in policies if policy is not None})


def require_unseen(logs: Transitions, *policies: object) -> None:
    origins = [_PLANNED_FROM.get(policy) for policy in policies if isinstance(policy, Policy)]
    if any(origins) and fingerprint(logs) in origins:
        raise SurefootError(
            "This policy was planned from these very logs, so they would flatter it. Its own result has an honest "
            "figure. To measure it again, use logs that it has not seen."
        )
