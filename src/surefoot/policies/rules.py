"""Components that call someone else's code: the user's baseline, or a problem's heuristic."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.errors import PolicyError, SurefootError
from surefoot.policies.components import View
from surefoot.policies.trained import Samples, preparation
from surefoot.policies.tunable import Tunable, keyword_defaults
from surefoot.spaces.actions import ActionSpace, one_hot
from surefoot.spaces.faults import brief
from surefoot.spaces.interface import Interface

_REBUILT = (
    "That observation did not come straight from the env: Surefoot built it from the numbers that observation_space "
    "declares. Declare all that the policy reads there, and give it as arrays, lists, tuples, dicts or pandas objects"
)


class ActionError(PolicyError):
    """A rule failed on one row of a batch. The rollout adds which episode and step that was."""

    row = 0


@dataclass(frozen=True, eq=False)
class Rule(Tunable):
    """A function of the env's own observation, or an object with `predict`.

    It is also given the mask if it has a parameter named `mask`, `action_mask` or `action_masks`.
    """

    interface: Interface
    owner: Any
    call: Callable[..., Any]
    options: dict[str, Any]
    mask_parameter: str | None
    prepare: Callable[[Any], Any] | None  # turns an observation into what a trained model takes

    kind = "rule"
    wants_batches = False

    @classmethod
    def of(cls, interface: Interface, owner: Any) -> "Rule":
        from surefoot.policies.remembering import RememberingRule, declares_memory  # which builds on this class

        return RememberingRule.of(interface, owner) if declares_memory(owner) else cls.without_memory(interface, owner)

    @staticmethod
    def without_memory(interface: Interface, owner: Any) -> "Rule":
        call = getattr(owner, "predict", owner)
        if not callable(call) or isinstance(owner, type):
            raise SurefootError(
                "A policy must be a function of the observation, an object with a predict method, a callable object "
                "with a reset method or a class of such, a Surefoot policy, "
                f"or for a finite problem an array with an action for each state; got {owner!r}."
            )
        try:
            parameters = set(inspect.signature(call).parameters)
        except (TypeError, ValueError):  # built-in functions have no signature
            parameters = set()
        options = {"deterministic": True} if call is not owner and "deterministic" in parameters else {}
        mask_parameter = min(parameters & {"mask", "action_mask", "action_masks"}, default=None)
        return Rule(interface, owner, call, options, mask_parameter, preparation(call, interface))

    @cached_property
    def name(self) -> str:
        return str(getattr(self.owner, "__name__", type(self.owner).__name__))

    def defaults(self) -> dict[str, Any]:
        return keyword_defaults(self.call)

    def act(self, space: ActionSpace, memory: np.ndarray | None, view: View, draws: np.ndarray) -> np.ndarray:
        return self.actions(view)

    def act_one(self, space: ActionSpace, observation: Any, codes: np.ndarray, mask: np.ndarray, draw: float) -> Any:
        return self.ask(observation, mask)

    def ask(self, observation: Any, mask: np.ndarray) -> Any:
        """The rule's action, checked against the space and the mask."""
        options = {**self.options, **self.keywords} if self.keywords else self.options
        return self._ask(self.call, options, observation, mask)

    def _ask(self, call: Callable[..., Any], options: dict[str, Any], observation: Any, mask: np.ndarray) -> Any:
        if self.mask_parameter is not None:
            options = {**options, self.mask_parameter: self._own_form(mask)}
        try:
            action = call(observation if self.prepare is None else self.prepare(observation), **options)
        except Exception as error:
            raise ActionError(f"The policy {self.name} raised {error!r} on the observation {observation!r}") from error
        if type(action) is tuple and len(action) == 2 and (action[1] is None or self.call is not self.owner):
            action = self._without_state(action)
        return _legal_action(self.interface, self.name, action, mask)

    def _own_form(self, mask: np.ndarray) -> np.ndarray:
        """sb3-contrib's `predict` takes a flag for each value of each dimension of the action, end to end."""
        counts = self.interface.actions.categories
        if self.interface.vectors:  # that is the form of their masks already
            return mask.copy() if self.interface.masked else np.ones(counts.sum(), bool)
        if self.call is self.owner or self.mask_parameter != "action_masks" or len(counts) == 1:
            return mask.copy()
        legal = np.unravel_index(np.flatnonzero(mask), tuple(counts))
        return np.concatenate([np.isin(np.arange(count), used) for count, used in zip(counts, legal, strict=True)])

    def _without_state(self, pair: tuple[Any, Any]) -> Any:
        if pair[1] is None:
            return pair[0]
        actions = self.interface.actions
        if (actions.size == 2 and np.isscalar(pair[0])) or (self.interface.vectors and actions.keys == (0, 1)):
            return pair
        raise ActionError(
            f"The policy {self.name} returned {pair!r}, with a recurrent state beside its action. Wrap it in a "
            "callable object that keeps the state and has a reset() method, or put what it remembers in the observation"
        )

    def actions(self, view: View) -> np.ndarray:
        observations = view.observations
        if observations is None:
            observations = list(map(self.interface.observation, view.codes))
        if isinstance(self.prepare, Samples) and len(view) > 1:
            with suppress(Exception):  # asking row by row then says which one failed
                return self._predict_all(self.prepare, observations, view.masks)
        actions = self.interface.action_space.empty(len(view))
        for row, (observation, mask) in enumerate(zip(observations, view.masks, strict=True)):
            try:
                actions[row] = self.ask(observation, mask)
            except ActionError as error:
                error.row = row
                if view.observations is None and self.interface.form is not None and error.__cause__:
                    error.args = (f"{error}. {_REBUILT}",)
                raise
        return actions

    def _predict_all(self, samples: Samples, observations: Sequence[Any], masks: np.ndarray) -> np.ndarray:
        predictions = zip(self.call(samples.of(observations), **self.keywords), masks, strict=True)
        return np.array([_legal_action(self.interface, self.name, action, mask) for action, mask in predictions])

    def probabilities(self, view: View) -> np.ndarray:
        return one_hot(self.actions(view), view.masks.shape[1])


@dataclass(frozen=True, eq=False)
class Heuristic(Tunable):
    """An array simulator's own rule, which takes a batch of observations. `program` is set if it is compiled."""

    interface: Interface
    simulator: Any
    program: np.ndarray | None = None

    kind = "heuristic"

    @property
    def name(self) -> str:
        return f"heuristic of {self.simulator.name}"

    @property
    def owner(self) -> Any:
        return self.simulator.heuristic

    def defaults(self) -> dict[str, Any]:
        return dict(self.simulator.heuristic_defaults())

    def act(self, space: ActionSpace, memory: np.ndarray | None, view: View, draws: np.ndarray) -> np.ndarray:
        return self.actions(view)

    def actions(self, view: View) -> np.ndarray:
        encoding = self.interface.observations
        observations = view.codes[:, : encoding.size].astype(encoding.dtype).reshape(len(view), *encoding.shape)
        try:
            given = np.array(self.simulator.heuristic(observations, **self.keywords), np.float64, order="C")
            if self.simulator.action_space is None:
                given = given.reshape(len(view))
        except Exception as error:
            raise ActionError(f"The {self.name} raised {error!r}") from error
        if self.simulator.action_space is not None:
            return self._from_rows(given, view.masks)
        actions = np.clip(np.nan_to_num(given), 0, view.masks.shape[1] - 1).astype(np.int64)
        for row in np.flatnonzero((actions != given) | ~view.masks[np.arange(len(view)), actions]):
            _legal_action(self.interface, self.name, float(given[row]), view.masks[row], int(row))
        return actions

    def _from_rows(self, given: np.ndarray, masks: np.ndarray) -> np.ndarray:
        encoding = self.interface.actions
        if given.shape[:1] != (len(masks),) or given.size != len(masks) * encoding.size:
            wanted = f"{len(masks)} rows of {encoding.size} numbers"
            raise ActionError(f"The {self.name} returned the shape {given.shape}, and not {wanted}")
        given = given.reshape(len(masks), encoding.size)
        if self.interface.vectors:
            if fault := self.interface.vectors.fault(given, masks):
                raise _refusal(self.name, f"{brief(given[fault[0]])}, {fault[1]}", fault[0])
            return given
        for row in np.flatnonzero(encoding.invalid(given)).tolist():
            raise _refusal(self.name, f"{brief(given[row])}, which is not in its action space", row)
        actions = encoding.indices(given)
        for row in np.flatnonzero(~masks[np.arange(len(masks)), actions]).tolist():
            raise _refusal(self.name, f"{brief(given[row])}, which the mask forbids", row)
        return actions

    def probabilities(self, view: View) -> np.ndarray:
        return one_hot(self.actions(view), view.masks.shape[1])


def _legal_action(interface: Interface, name: str, action: Any, mask: np.ndarray, row: int = 0) -> Any:
    try:
        return interface.action_space.legal_from_env(action, mask)
    except ValueError as cause:
        raise _refusal(name, str(cause), row) from None


def _refusal(name: str, returned: str, row: int) -> ActionError:
    error = ActionError(f"The policy {name} returned {returned}")
    error.row = row
    return error
