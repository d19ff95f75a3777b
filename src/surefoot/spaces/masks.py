"""Action masks: where an env gives them, and the forms that they take."""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from surefoot.spaces.encoding import Encoding
from surefoot.spaces.faults import UnusableValue, brief

Path = tuple[str | int, ...]

_NAMES = ("action_mask", "action_masks")
# These are taken for the mask only if they hold flags, and as many as a mask needs.
_LOOSE_NAMES = ("mask", "legal_actions", "legal_moves", "valid_actions", "available_actions", "avail_actions")


def read_mask(actions: Encoding, mask: Any) -> np.ndarray:
    """(actions,) legal flags. Raises UnusableValue for a mask of an unknown form, or one that allows nothing."""
    if isinstance(mask, Mapping) and actions.kind == "dict" and set(mask) == set(actions.keys):
        mask = tuple(mask[key] for key in actions.keys)
    flags = as_flags(mask) if actions.size == 1 else _read_jointly(tuple(actions.categories.tolist()), mask)
    if flags.size != actions.count:
        raise UnusableValue(f"an action mask of {flags.size} flags for {actions.count} actions")
    if not flags.any():
        raise UnusableValue(
            "an action mask with no legal action. End the episode when none is left, or keep one action legal"
        )
    return flags.reshape(actions.count)


def flag_places(actions: Encoding) -> np.ndarray:
    """(actions, dimensions) where each joint action's values are, in a mask with a flag for each value."""
    firsts = np.cumsum(actions.categories) - actions.categories
    return np.asarray(actions.codes_at(np.arange(actions.count)) - actions.lows + firsts, np.int64)


def joint_flags(actions: Encoding, masks: np.ndarray) -> np.ndarray:
    """(batch, actions) from masks with a flag for each value of each dimension."""
    return np.asarray(masks[:, flag_places(actions)].all(axis=2))


def path_in_observation(space: gym.Space, actions: Encoding) -> Path:
    """The keys that lead to the mask inside an observation, or none if it holds no mask."""
    entries = dict(_entries(space, ()))
    for name in (*_NAMES, *_LOOSE_NAMES):
        for path, entry in entries.items():
            if path[-1] == name and (name in _NAMES or _holds_flags(entry, actions)):
                return path
    return ()


def mask_at(path: Path, observation: Any) -> Any:
    try:
        return reduce(getitem, path, observation)
    except (TypeError, LookupError):
        raise UnusableValue(f"the observation {brief(observation)}, which lacks its mask {path[-1]!r}") from None


def gives_mask(env: gym.Env, info: dict[str, Any]) -> bool:
    """Whether the mask is in one of the two places where the rest of the code looks."""
    return "action_mask" in info or env.has_wrapper_attr("action_masks")


class MaskInInfo(gym.Wrapper):
    """Copies the mask to info["action_mask"], from `path` in the observation or else from info["action_masks"]."""

    def __init__(self, env: gym.Env, path: Path) -> None:
        super().__init__(env)
        self._path = path

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed)
        return observation, self.with_mask(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            info = self.with_mask(observation, info or {})
        return observation, reward, terminated, truncated, info

    def with_mask(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        if self._path:
            return {**info, "action_mask": mask_at(self._path, observation)}
        return {**info, "action_mask": info["action_masks"]} if "action_masks" in info else info


def as_flags(mask: Any) -> np.ndarray:
    try:
        given = np.asarray(mask)
        # Logits, with 0 for a legal action and −inf for the others, would read as the opposite.
        if given.dtype.kind in "biu" or (given.astype(np.float64) >= 0).all():
            return given.astype(bool)
    except (TypeError, ValueError):
        pass
    raise UnusableValue(f"the action mask {brief(mask)}, which is not an array of 1 for legal and 0 for illegal")


def _read_jointly(counts: tuple[int, ...], mask: Any) -> np.ndarray:
    """For actions of several dimensions, whose mask may cover them jointly or one by one."""
    if _has_rows(counts, mask):
        by_rows = _combined([as_flags(row) for row in mask])
        if counts != (2, 2) or isinstance(mask, tuple):
            return by_rows
        return _only_reading(by_rows, as_flags(mask).ravel())
    flags = as_flags(mask)
    if flags.shape == (sum(counts),):
        if flags.size == np.prod(counts):
            raise _ambiguous(flags.size)
        return _combined(np.split(flags, np.cumsum(counts)[:-1]))
    axes = [length for length in flags.shape if length > 1]
    if len(axes) > 1 and axes != [count for count in counts if count > 1]:
        raise UnusableValue(
            f"an action mask of the shape {flags.shape}. Give it the shape {counts}, or a row for each dimension"
        )
    return flags


def _has_rows(counts: tuple[int, ...], mask: Any) -> bool:
    """Whether the mask has a row for each dimension, with a flag for each of its values."""
    try:
        return len(mask) == len(counts) and [np.shape(row) for row in mask] == [(count,) for count in counts]
    except (TypeError, ValueError):
        return False


def _only_reading(by_rows: np.ndarray, joint: np.ndarray) -> np.ndarray:
    """Two rows of two flags are also the joint shape of two switches."""
    if by_rows.any() and not np.array_equal(by_rows, joint):
        raise _ambiguous(joint.size)
    return joint


def _ambiguous(count: int) -> UnusableValue:
    return UnusableValue(
        f"an action mask of {count} flags, which could be one for each action or one for each value of each dimension. "
        f"Give a tuple with an array for each dimension, or a flag for each joint action in the shape ({count}, 1)"
    )


def _combined(rows: list[np.ndarray]) -> np.ndarray:
    return reduce(np.logical_and.outer, rows).ravel()


def _entries(space: gym.Space, path: Path) -> Iterator[tuple[Path, gym.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield (*path, key), part
            yield from _entries(part, (*path, key))


def _holds_flags(space: gym.Space, actions: Encoding) -> bool:
    is_box_of_flags = isinstance(space, spaces.Box) and (space.low == 0).all() and (space.high == 1).all()
    sizes = (actions.count, actions.categories.sum())
    return bool(is_box_of_flags or isinstance(space, spaces.MultiBinary)) and np.prod(space.shape or ()) in sizes
