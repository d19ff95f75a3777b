"""The policy that users hold: a mixture whose component is drawn afresh at every step."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surefoot.errors import PolicyError
from surefoot.policies.components import Component, View
from surefoot.policies.kernels import DEFERRED
from surefoot.policies.memories import Answers, Memory, as_records, ask_each, memory_at, stacked, tell_each
from surefoot.policies.reading import read_masks, read_observations
from surefoot.policies.remembering import RememberingRule
from surefoot.policies.rules import ActionError
from surefoot.policies.tables import Uniform
from surefoot.spaces.actions import one_hot
from surefoot.spaces.interface import Interface
from surefoot.spaces.masks import mask_at
from surefoot.spaces.projection import Projection, projected
from surefoot.spaces.vectors import Vectors

# An observation or an action in the env's own terms: a number, a word, an array, or a tuple or dict of these.
Observation = ArrayLike | Sequence["Observation"] | Mapping[str, "Observation"]
Action = int | float | str | np.ndarray | tuple["Action", ...] | dict[str, "Action"]
# Flags for the legal actions: one array, or one for each dimension of the action.
Mask = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]
NO_ANSWERS: Answers = MappingProxyType({})


class Policy:
    """Acting draws one component by its weight and runs only that one, so it costs the same however many there are.

    The first component is the anchor, to which others may defer. It stays for as long as any does, if need be with a
    weight of 0.
    """

    def __init__(self, interface: Interface, components: Sequence[Component], weights: Sequence[float] = (1.0,)):
        self.interface = interface
        self.components = tuple(components)
        self.weights = tuple(weights)
        self._generator: np.random.Generator | None = None
        self._episode: Memory | None = None  # of the calls since `reset`

    def __call__(
        self,
        observation: Observation,
        mask: Mask | None = None,
        total: float | None = None,
        *,
        time_left: int | None = None,
        project: Projection | None = None,
    ) -> Action:
        """An action in the env's own terms. A policy with memory takes its calls as the steps of one episode.

        `total` is ignored. It lets the policy take the place of `decide` in a `CallbackSimulator`'s model.
        """
        view = self._view([observation], None if mask is None else [mask], time_left)
        if self.has_memory:
            self._episode = self._episode or self.memory_at(None)
            index = self._step(view, [self._episode])[0]
        else:
            pick, draw = self._draws(1)[:, 0]
            index = self.act(observation, view.codes[0], view.masks[0], pick, draw)
        return self._for_env(observation, index, project)

    def reset(self) -> None:
        """Begin a new episode. This matters only to a policy with memory."""
        self._episode = None

    def probabilities(
        self,
        observations: Observation,
        masks: Sequence[Mask] | np.ndarray | None = None,
        *,
        time_left: ArrayLike | None = None,
    ) -> np.ndarray:
        """(batch, actions), for an array or a list of the env's own observations."""
        view = self._view(self.interface.observations.unstack(observations), masks, time_left)
        for rule in self.remembering:
            raise PolicyError(f"{rule.name} has memory, so its probabilities do not follow from an observation alone.")
        vectors = self.interface.vectors
        return self.distribution(view) if vectors is None else self._listed_distribution(vectors, view)

    def predict(
        self,
        observation: Observation,
        state: list[Memory] | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
        action_masks: Mask | None = None,
        project: Projection | None = None,
    ) -> tuple[np.ndarray, list[Memory] | None]:
        """Stable-Baselines3's convention. `deterministic` changes nothing: only the mixture itself was certified."""
        is_batch = self.interface.observations.is_batch(observation)
        if is_batch:
            view = self._view(self.interface.observations.unstack(observation), action_masks, None)
        else:
            view = self._view([observation], None if action_masks is None else [action_masks], None)
        memories = self._carried_on(state, episode_start, len(view)) if self.has_memory else None
        chosen = zip(
            view.observations if view.observations is not None else (), self._step(view, memories), strict=True
        )
        actions = [self._for_env(seen, action, project) for seen, action in chosen]
        # The parts of a Tuple may differ in shape and type.
        is_ragged = isinstance(actions[0], tuple) and len({np.asarray(part).shape for part in actions[0]}) > 1
        dtype = object if is_ragged or (self.interface.vectors and self.interface.actions.parts) else None
        return np.asarray(actions if is_batch else actions[0], dtype), memories

    def seed(self, seed: int | None) -> None:
        """Seed the draws that calling the policy makes. Until then they come from fresh entropy."""
        self._generator = np.random.default_rng(seed)

    def __repr__(self) -> str:
        names = [f"{part.name} over {self.anchor.name}" if part.defers else part.name for part in self.components]
        shares = [f"{weight:.3g} {name}" for weight, name in zip(self.weights, names, strict=True) if weight]
        return f"Policy({' + '.join(shares) if len(shares) <= 6 else f'{len(shares)} components'})"

    def mix(self, other: "Policy", alpha: float) -> "Policy":
        """α·other + (1−α)·self. A component that both have appears once.

        Where both give vector actions by one component, the result goes α of the way between them, and draws nothing.
        """
        if 0 < alpha < 1 and (between := self._part_way(other, alpha)) is not None:
            return between
        sides = ((self, 1 - alpha), (other, alpha))
        shares = {policy.anchor: 0.0 for policy, share in sides if share > 0 and policy.defers}
        if len(shares) > 1:
            raise PolicyError("Two policies that correct different rules cannot be mixed. Distil one of them first.")
        for policy, share in sides:
            for component, weight in zip(policy.components, policy.weights, strict=True):
                if share * weight > 0:
                    shares[component] = shares.get(component, 0.0) + share * weight
        return Policy(self.interface, list(shares), list(shares.values()))

    def _part_way(self, other: "Policy", alpha: float) -> "Policy | None":
        if self.is_mixture or other.is_mixture or (other.defers and other.anchor != self.anchor):
            return None
        start = None if other.defers and self.heaviest == other.anchor else self.heaviest
        between = other.heaviest.part_way(start, alpha)
        return None if between is None else other.with_only(between)

    def with_only(self, component: Component) -> "Policy":
        """The policy of this one component, with this policy's anchor if the component defers."""
        if component.defers:
            return Policy(self.interface, [self.anchor, component], (0.0, 1.0))
        return Policy(self.interface, [component])

    @property
    def anchor(self) -> Component:
        return self.components[0]

    @property
    def heaviest(self) -> Component:
        return self.components[self.weights.index(max(self.weights))]

    @cached_property
    def defers(self) -> bool:
        return any(component.defers for component in self.components)

    @property
    def is_local(self) -> bool:
        """Whether playing changes it or records in it, so that it must see its episodes in this process, in order."""
        return any(component.is_local for component in self.components)

    @property
    def wants_batches(self) -> bool:
        """Whether asking about many states at once is much cheaper than asking about each."""
        return any(component.wants_batches for component in self.components)

    @property
    def is_deterministic(self) -> bool:
        """Whether its networks and tables are known to give one action, whatever the observation and the mask."""
        return not self.is_mixture and all(part.is_deterministic(self.interface) for part in self.components)

    @property
    def is_mixture(self) -> bool:
        """Whether it draws among several components."""
        return sum(weight > 0 for weight in self.weights) > 1

    @cached_property
    def has_memory(self) -> bool:
        return bool(self.remembering)

    @cached_property
    def remembering(self) -> tuple[RememberingRule, ...]:
        return tuple(dict.fromkeys(rule for component in self.components for rule in component.remembering))

    @cached_property
    def edges(self) -> list[float]:
        """A uniform pick below the first edge takes the first component, and so on."""
        return np.cumsum(self.weights)[:-1].tolist()

    def distribution(self, view: View) -> np.ndarray:
        """(batch, actions) the mixture's probabilities."""
        return self.mixed(lambda component: component.probabilities(view)) if len(view) else np.zeros(view.masks.shape)

    def mixed(self, probabilities: Callable[[Component], np.ndarray]) -> np.ndarray:
        """(batch, actions) the mixture's probabilities, from a function that gives those of each component."""
        anchor = probabilities(self.anchor)
        total = self.weights[0] * anchor
        for component, weight in zip(self.components[1:], self.weights[1:], strict=True):
            own = probabilities(component)
            if component.defers:
                own = own + np.maximum(0, 1 - own.sum(axis=1, keepdims=True)) * anchor
            total = total + weight * own
        return np.asarray(total, np.float64)

    def _listed_distribution(self, space: Vectors, view: View) -> np.ndarray:
        """As `distribution`, over the joint values of vector actions."""
        legal = space.listed_masks(view.masks)
        total = np.zeros(legal.shape)
        for component, weight in zip(self.components, self.weights, strict=True):
            if isinstance(component, Uniform):
                total += weight * component.probabilities(View(view.codes, legal))
            elif weight:
                actions = self.with_only(component).choose(view, *self._draws(len(view)))
                total += weight * one_hot(space.encoding.indices(actions), legal.shape[1])
        return total

    def memory_at(self, state: Any) -> Memory:
        """That of an episode which starts from this saved state, or from None."""
        return memory_at(self.remembering, state)

    def act(
        self,
        observation: Any,
        codes: np.ndarray,
        mask: np.ndarray,
        pick: float,
        draw: float,
        answers: Answers = NO_ANSWERS,
    ) -> Any:
        """One action. `pick` selects the component, and `draw` its action. `answers` are those of its `Memory`."""
        if not (self.edges or answers):  # the usual baseline, for which every lookup below would show in a step's time
            return self.components[0].act_one(self.interface.action_space, observation, codes, mask, draw)
        component = self.components[bisect_right(self.edges, pick)]
        if component.has_memory:
            return answers[component]
        if answers and component.remembering:
            view = View(codes[None], mask[None], [observation])
            return self.choose(view, np.array([pick]), np.array([draw]), stacked(self.remembering, [answers]))[0]
        space = self.interface.action_space
        if component.corrects:
            proposed = self.anchor_action(observation, codes, mask, draw, answers)
            return component.act(space, None, View(codes[None], mask[None], None, proposed[None]), np.array([draw]))[0]
        action = component.act_one(space, observation, codes, mask, draw)
        deferred = component.defers and action == DEFERRED
        return self.anchor_action(observation, codes, mask, draw, answers) if deferred else action

    def anchor_action(
        self, observation: Any, codes: np.ndarray, mask: np.ndarray, draw: float, answers: Answers
    ) -> Any:
        anchor = self.anchor
        if anchor.has_memory:
            return answers[anchor]
        return anchor.act_one(self.interface.action_space, observation, codes, mask, draw)

    def choose(self, view: View, picks: np.ndarray, draws: np.ndarray, answers: Answers = NO_ANSWERS) -> np.ndarray:
        """As `act`, for a batch. Only a learner may leave out the `answers`; see `RememberingRule.actions`."""
        space = self.interface.action_space
        if answers and not answers.keys() <= set(self.components):
            view = replace(view, answers=as_records(self.remembering, answers))
        if len(self.components) == 1:
            component = self.components[0]
            return component.act(space, answers.get(component), view, draws)
        actions = space.empty(len(view))
        picked = np.searchsorted(self.edges, picks, side="right")

        def ask(component: Component, rows: np.ndarray) -> np.ndarray:
            seen = view.rows(rows)
            if component.corrects:
                seen = replace(seen, proposed=ask(self.anchor, rows))
            memory = answers[component][rows] if component in answers else None
            try:
                return component.act(space, memory, seen, draws[rows])
            except ActionError as error:
                error.row = int(rows[error.row])
                raise

        # The anchor comes last, since it also acts wherever another component has deferred.
        for index in [*np.unique(picked[picked > 0]), 0]:
            component = self.components[index]
            rows = np.flatnonzero(picked == index)
            if not len(rows):
                continue
            actions[rows] = ask(component, rows)
            if component.defers and not component.corrects:
                picked[rows[actions[rows] == DEFERRED]] = 0
        return actions

    def _step(self, view: View, memories: list[Memory] | None) -> np.ndarray:
        """Choose by this policy's own draws, and take it that the caller plays those actions."""
        picks, draws = self._draws(len(view))
        if memories is None:
            return self.choose(view, picks, draws)
        actions = self.choose(view, picks, draws, ask_each(memories, self.remembering, view))
        tell_each(memories, actions)
        return actions

    def _for_env(self, observation: Any, action: Any, project: Projection | None) -> Action:
        space = self.interface.action_space
        if project is None and self.interface.projected:
            raise PolicyError(
                "This policy was certified with a projection of its actions, so it needs that function: "
                "policy(observation, project=function)."
            )
        given: Action = space.to_env(action)
        try:
            return given if project is None else projected(space, project, observation, given)
        except ValueError as error:
            raise PolicyError(f"The projection {error}.") from error.__cause__

    def _carried_on(self, state: list[Memory] | None, episode_start: ArrayLike | None, count: int) -> list[Memory]:
        """A copy of the caller's `state`, with a fresh memory wherever an episode starts."""
        starts = np.broadcast_to(False if episode_start is None else episode_start, count)
        return [self.memory_at(None) if state is None or starts[row] else state[row].copy() for row in range(count)]

    def _draws(self, count: int) -> np.ndarray:
        if self._generator is None:
            self._generator = np.random.default_rng()
        return self._generator.random((2, count))

    def _view(self, observations: Sequence[Any], masks: Any, time_left: ArrayLike | None) -> View:
        """What a user has passed, checked."""
        interface = self.interface
        if self._missing is not None:
            raise self._missing.error()
        if masks is None and interface.masked and not interface.mask_path:
            raise PolicyError("This policy was trained with action masks, so it needs one: policy(observation, mask).")
        if time_left is None and interface.timed:
            raise PolicyError("This policy reads the time, so it needs it: policy(observation, time_left=steps).")
        codes = read_observations(interface, observations)
        if interface.timed:
            codes[:, -1] = time_left
        if masks is None and interface.mask_path:
            masks = [mask_at(interface.mask_path, observation) for observation in observations]
        return View(codes, read_masks(interface, masks, len(observations)), observations)

    @cached_property
    def _missing(self) -> "Missing | None":
        return next((component for component in self.components if isinstance(component, Missing)), None)


class Missing(Component):
    """Stands in a loaded policy for a function of the user's that has not been passed again."""

    name = ""

    def __init__(self, name: str, remedy: str) -> None:
        self.name = name
        self.remedy = remedy

    def error(self) -> PolicyError:
        return PolicyError(f"This policy still leans on {self.name}, which a stored run cannot hold. {self.remedy}")

    def probabilities(self, view: View) -> np.ndarray:
        raise self.error()
