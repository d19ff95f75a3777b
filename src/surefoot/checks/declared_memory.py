"""Whether a rule with `reset()` keeps all its memory in itself, and clears all of it."""

from typing import Any

import numpy as np

from surefoot.errors import PolicyError
from surefoot.introspection.generators import generator_states, preserving_states, reseed
from surefoot.introspection.variables import Variable, generators_in, moved_since, names, variables
from surefoot.policies.components import View
from surefoot.policies.memories import Memory, ask_each, memory_at
from surefoot.policies.remembering import RememberingRule


def inspect_memory(rule: RememberingRule, episodes: list[View], untouched: list[Variable]) -> bool:
    """Raise unless its episodes are independent, and say whether it is random.

    `episodes` are beginnings of its own, and `untouched` its variables from before it played them.
    """
    generators = generators_in(variables(rule.owner))
    before = generator_states(generators)
    _play(rule, memory_at([rule], None), episodes[0], [])
    draws = generator_states(generators) != before
    with preserving_states(generators):
        for episode, other in zip(episodes, episodes[1:] + episodes[:1], strict=True):
            alone = _play(rule, memory_at([rule], None), episode, generators)
            if not np.array_equal(alone, _play(rule, memory_at([rule], None), episode, generators, beside=other)):
                if shared := names(moved_since(untouched, rule.owner)):
                    raise PolicyError(
                        f"The rule {rule.name} keeps memory outside itself, in {shared}, so episodes that are played "
                        "side by side would disturb each other. Keep all of it in attributes that reset() sets."
                    )
                return True  # its noise cannot be seeded
            _require_clean_reset(rule, episode, other, alone, generators)
    return draws


def _require_clean_reset(
    rule: RememberingRule, episode: View, earlier: View, expected: np.ndarray, generators: list[Any]
) -> None:
    copy = rule.begin()
    clean = variables(copy)
    _play(rule, Memory({rule: copy}), earlier, generators)
    copy.reset()
    left = names(moved_since(clean, copy))
    if left and not np.array_equal(expected, _play(rule, Memory({rule: copy}), episode, generators)):
        # Rare noise that cannot be seeded may have caused that, but then a new copy would vary too.
        again = (_play(rule, memory_at([rule], None), episode, generators) for _ in range(8))
        if all(np.array_equal(expected, actions) for actions in again):
            raise PolicyError(
                f"The rule {rule.name} acts otherwise after an earlier episode, so its episodes are not independent "
                f"and no certificate would hold. Have reset() clear all that it remembers, such as {left}."
            )


def _play(
    rule: RememberingRule, memory: Memory, episode: View, generators: list[Any], beside: View | None = None
) -> np.ndarray:
    """Its actions, with each step's noise fixed. Other copies may play the episode `beside` between its steps."""

    def step(memory: Memory, view: View, time: int) -> Any:
        reseed(generators, time)
        memory.last_action = ask_each([memory], [rule], view.rows(np.array([time])).copied())[rule][0]
        return memory.last_action

    actions = []
    neighbour = memory
    for time in range(len(episode)):
        if beside is not None:
            neighbour = neighbour if time % len(beside) else memory_at([rule], None)
            step(neighbour, beside, time % len(beside))
        actions.append(step(memory, episode, time))
    return np.array(actions)
