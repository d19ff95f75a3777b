"""Joint limits on an action, such as a shared capacity, which the user's own function enforces."""

from collections.abc import Callable
from typing import Any

from surefoot.spaces.actions import ActionSpace

# From an observation and an action to an action within the limits, all in the env's own terms.
Projection = Callable[[Any, Any], Any]


def projected(space: ActionSpace, project: Projection, observation: Any, action: Any) -> Any:
    """The projected action, in the env's own type. Raises ValueError, in words that complete "The projection ..."."""
    try:
        given = project(observation, action)
    except Exception as error:
        raise ValueError(f"raised {error!r}") from error
    try:
        return space.to_env(space.from_env(given))
    except ValueError as error:
        raise ValueError(f"returned {error}") from None
