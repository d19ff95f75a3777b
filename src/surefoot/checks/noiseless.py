"""Showing that a policy's episode draws no random number, so that one episode stands for all.

Identical episodes do not show this, because a rare draw looks the same. So one episode is watched: no generator may
move, and no code may run that could hide a draw. In any doubt the answer is no, which costs only more pairs.
"""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from types import FrameType
from typing import Any

import numba
import numpy as np

from surefoot.errors import SurefootError
from surefoot.introspection.generators import generator_states
from surefoot.introspection.object_state import capture
from surefoot.introspection.variables import generators_in, variables
from surefoot.policies.policy import Policy
from surefoot.policies.rules import Heuristic, Rule
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream, uniforms
from surefoot.simulators.batched import loop as batched
from surefoot.simulators.compiled.simulator import CompiledSimulator
from surefoot.simulators.episodes import UNLIMITED, Episodes, Job
from surefoot.simulators.gym import loop as environment
from surefoot.simulators.gym.replay import begin, new_seed
from surefoot.simulators.gym.simulator import Environment

WATCHED_STEPS = 32
# Built-in functions of these packages draw nothing, except through a generator, whose position shows it.
_PLAIN_PACKAGES = {"builtins", "math", "numpy", "collections", "itertools", "copy", "sys", "time"}
_PLAIN_PACKAGES |= {"_abc", "_bisect", "_collections", "_contextvars", "_functools", "_heapq", "_operator", "_warnings"}
_GENERATOR_MAKERS = {"default_rng", "Generator", "Random", "RandomState", "SeedSequence"}
# These differ from one call to the next.
_UNREPEATABLE = {"id", "open", "input"}


def plays_without_noise(runner: Runner, policy: Policy) -> bool:
    [first, *others] = policy.components
    steady = isinstance(first, Rule | Heuristic) or first.is_deterministic(policy.interface)
    if policy.is_mixture or not steady or not all(part.is_deterministic(policy.interface) for part in others):
        return False
    simulator: Any = runner.simulator
    compiled = isinstance(simulator, CompiledSimulator)
    if compiled and simulator.draws_noise():
        return False
    # Code that compiles or imports on its first call would look suspicious, so that call is not watched.
    seeded = runner.play(policy, Stream("noiseless").keys(1), warmup=runner.objective.warmup)
    found = variables(simulator.env if isinstance(simulator, Environment) else simulator)
    of_rule = variables(first.owner) if isinstance(first, Rule) else []
    found += of_rule
    if not compiled and capture([variable.value for variable in found]).handles:
        return False
    generators = generators_in(found)
    detector = _DrawDetector()
    before = generator_states(generators), _numba_positions()
    with suppress(SurefootError):
        unseeded = _play_unseeded(runner, policy, detector)
        unmoved = before == (generator_states(generators), _numba_positions())
        unmoved &= not any(variable.changed() for variable in of_rule)
        return bool(unmoved and not detector.suspicious and unseeded.totals[0] == seeded.totals[0])
    return False


def steps_may_draw(runner: Runner) -> bool:
    """False if a Gymnasium env's first steps move no generator. That is a hint for a learner, and proves nothing."""
    simulator = runner.simulator
    if not isinstance(simulator, Environment):
        return True
    agent = simulator.random_agent(simulator.checks.child("draws").seed())
    _, info = begin(simulator.env, new_seed(agent.rng))
    generators = generators_in(variables(simulator.env))
    before = generator_states(generators)
    agent.play_on(simulator.env, info, min(runner.objective.steps, WATCHED_STEPS))
    return simulator.host is not None or generator_states(generators) != before


def _play_unseeded(runner: Runner, policy: Policy, detector: "_DrawDetector") -> Episodes:
    """With no seed, a generator that the episode makes for itself must ask the system for entropy, which shows."""
    simulator: Any = runner.simulator
    play: Any = batched.play
    if isinstance(simulator, Environment):
        play = environment.play
        reset: Any = simulator.reset
        simulator = copy(simulator)
        simulator.reset = lambda env, seed, scenario=None: reset(env, None, scenario)
    objective = runner.objective
    steps = np.array([objective.steps])
    unforced = simulator.interface.action_space.unforced(1)
    job = Job(Stream("noiseless").keys(1), steps, steps, unforced, None, objective.gamma, objective.warmup)
    episodes = detector.run(lambda: play(simulator, policy, job, UNLIMITED))
    runner.budget.spend(episodes.steps)
    return episodes


class _DrawDetector:
    """A profiler that notes any call by which the user's code could get a random number."""

    suspicious = False

    def run(self, work: Callable[[], Episodes]) -> Episodes:
        earlier = sys.getprofile()
        collecting = gc.isenabled()
        gc.disable()  # a collection runs other libraries' callbacks
        sys.setprofile(self._on_call)
        try:
            return work()
        finally:
            sys.setprofile(earlier)
            if collecting:
                gc.enable()

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call" and frame.f_code is uniforms.__code__:
            # A rollout draws these for the policy's sake, and a deterministic policy ignores them.
            self.suspicious |= frame.f_back is not None and frame.f_back.f_globals is not vars(batched)
        elif str(frame.f_globals.get("__name__")).startswith(("surefoot.", "numba.", "gymnasium.core")):
            return
        elif event == "call":  # it may make its generator only when it is given a seed
            self.suspicious |= not _GENERATOR_MAKERS.isdisjoint(frame.f_code.co_names)
        elif event == "c_call":
            module = function.__module__ or type(function.__self__).__module__
            reads_clock = module == "time" and function.__name__ != "sleep"
            plain = module.partition(".")[0] in _PLAIN_PACKAGES and function.__name__ not in _UNREPEATABLE
            self.suspicious |= reads_clock or not plain


def _numba_positions() -> list[Any]:
    """Jitted code draws from two generators of Numba's own."""
    helpers: Any = numba._helperlib
    pointers = helpers.rnd_get_np_state_ptr(), helpers.rnd_get_py_state_ptr()
    return [helpers.rnd_get_state(pointer) for pointer in pointers]
