"""A user's simulator written as plain one-step functions, compiled with Numba."""

import dis
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space

from surefoot.errors import SimulatorError, SurefootError
from surefoot.objective import Objective
from surefoot.policies.kernels import HEURISTIC
from surefoot.policies.policy import Policy
from surefoot.policies.rules import Heuristic
from surefoot.simulators.action_rows import array_interface, require_projected, row_space
from surefoot.simulators.arrays import BATCHED, ArraySimulator, Stepped, declared_measures
from surefoot.simulators.batched.simulator import unbounded
from surefoot.simulators.compiled import (
    choice,  # noqa: F401  (the import gives Numba `noise.choice`)
    kernels,
    loop,
)
from surefoot.simulators.compiled.extras import Extras
from surefoot.simulators.compiled.functions import compile_all
from surefoot.simulators.episodes import Allowance, Episodes, Job
from surefoot.simulators.protocol import Pace

NATIVE = Pace(
    work_steps=1_000_000,
    min_batch=128,
    chunk_steps=2**16,
    most_pairs=1_000_000,
    default_steps=500_000_000,
    native=True,
    native_rows=loop.LANES,
)
# Under a rule in Python, each row is still stepped and decided on its own.
_UNDER_PYTHON = replace(BATCHED, batch_dependent=False)


class CompiledSimulator(ArraySimulator):
    """A state is an array of `state_size` floats, and `noise` is a NumPy Generator that pairs and branches share.

    `noise` has the methods that Numba supports, and `choice`.

    - `step(state, action, noise)` changes the state in place and returns (reward, ended).
    - `start(state, noise)` fills a zeroed state from the start distribution.
    - `observe(state, observation)` fills what the policy sees, as a flat array. Default: the state.
    - `mask(state, legal)` clears the flags of illegal actions. Default: all are legal.
    - `sample_state(state, noise)` fills a state from the whole space, for uniform restarts.
    - `heuristic(observation)` returns the action of the default baseline.
    - `project(observation, action)` returns an action that keeps to joint limits. Every action goes through it.

    With `measures`, a list of names, `step` returns (reward, ended, a tuple of their values). After its other
    arguments, `heuristic` may take numbers with defaults, which `tune=` can search. They arrive as floats.

    `actions` is their number. With an `action_space` in its place, an action is a flat array, a mask has a flag for
    each value of each dimension, and the quickest heuristic is `heuristic(observation, action)`, which fills one.

    Any of them may take `parameters`, an array of floats, as a last argument. Give `observation_size` with `observe`,
    or an `observation_space` for a shape or for finite observations. With `per_action`, an observation is
    (actions, features) and one function scores each action from its own row.
    """

    def __init__(
        self,
        *,
        step: Callable[..., tuple[float, bool]],
        start: Callable[..., None],
        state_size: int,
        actions: int | None = None,
        action_space: Space | None = None,
        observe: Callable[..., None] | None = None,
        observation_size: int | None = None,
        observation_space: Space | None = None,
        mask: Callable[..., None] | None = None,
        sample_state: Callable[..., None] | None = None,
        heuristic: Callable[..., Any] | None = None,
        project: Callable[..., Any] | None = None,
        parameters: Any = (),
        measures: Sequence[str] = (),
        per_action: bool = False,
        objective: Objective | None = None,
        name: str = "compiled simulator",
    ) -> None:
        if not isinstance(state_size, int | np.integer) or state_size < 1:
            raise SurefootError(f"state_size must be a whole number, 1 or more; got {state_size!r}.")
        space = observation_space or unbounded(observation_size or state_size)
        self.observation_space = space
        actions, self.action_space = row_space(actions, action_space)
        traits = mask is not None, per_action, project is not None
        self.interface = array_interface(space, actions, self.action_space, *traits)
        if observe is None and self.interface.observations.size != state_size:
            raise SurefootError("An observation of another size than the state needs an observe function.")
        self.name = name
        self.objective = objective or Objective()
        self.state_size = int(state_size)
        self.parameters = np.ascontiguousarray(parameters, np.float64).ravel()
        self.measures = declared_measures(measures)
        self.extras = Extras.of(heuristic, self.measures)
        self.samples_states = sample_state is not None
        self.observes = observe is not None
        self.heuristic = None if heuristic is None else self._heuristic_actions
        self._sources = {
            "start": start,
            "sample_state": sample_state,
            "step": step,
            "observe": observe,
            "mask": mask,
            "heuristic": heuristic,
            "project": project,
        }

    @cached_property
    def functions(self) -> kernels.Functions:
        # Kept, because the pointers are good only while the compiled functions live.
        self._compiled = compile_all(self._sources, self.interface, self.action_space is not None, self.extras)
        return kernels.gather(self._compiled)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("functions", "_compiled")}

    def pace(self, *policies: Policy) -> Pace:
        if all(map(self._runs_natively, policies)):
            return NATIVE
        return BATCHED if any(policy.wants_batches for policy in policies) else _UNDER_PYTHON

    def prepare(self, policy: Policy, job: Job) -> None:
        if self._runs_natively(policy):
            _ = self.functions  # compiled once, before several threads ask for it

    def draws_noise(self) -> bool:
        """Whether `start` or `step` mentions its generator at all."""
        return _reads_argument(self._sources["start"], 1) or _reads_argument(self._sources["step"], 2)

    def play(self, policy: Policy, job: Job, allowance: Allowance) -> Episodes:
        if self._runs_natively(policy):
            return loop.play(self, policy, job, allowance)
        return super().play(policy, job, allowance)

    def heuristic_policy(self) -> Policy | None:
        program = np.array([HEURISTIC], np.float32)
        return None if self.heuristic is None else Policy(self.interface, [Heuristic(self.interface, self, program)])

    def start_states(self, keys: np.ndarray) -> np.ndarray:
        return self._fill(keys, anywhere=False)

    def sample_states(self, keys: np.ndarray) -> np.ndarray:
        return self._fill(keys, anywhere=True)

    def observe(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes = np.zeros((len(states), self.interface.observations.size))
        masks = self.interface.action_space.all_legal(len(states))
        self._run("observe or mask", kernels.observe_rows, states, codes, masks)
        return codes, masks

    def measured_step(self, states: np.ndarray, actions: np.ndarray, keys: np.ndarray, step: int) -> Stepped:
        outcome = np.empty((2 + len(self.measures), len(states)))
        actions = actions.copy()  # a step may write to its row
        if self.interface.projected:
            codes, masks = self.observe(states)
            self._run("project", kernels.fill_actions, True, codes, actions)
            require_projected(self.interface, actions, masks)
        arguments = self.extras.arguments(self.parameters, {})
        kernels.step_rows(self.functions, *arguments, *kernels.new_noise(), keys, step, states, actions, outcome)
        return Stepped(states, outcome[0], outcome[1] != 0, np.ascontiguousarray(outcome[2:].T))

    def heuristic_defaults(self) -> dict[str, Any]:
        return dict(self.extras.keywords)

    def _runs_natively(self, policy: Policy) -> bool:
        """Native code runs only this simulator's own heuristic, in one setting, and defers to nothing else."""
        if len({tuple(part.keywords.items()) for part in policy.components if isinstance(part, Heuristic)}) > 1:
            return False
        if policy.defers and not isinstance(policy.anchor, Heuristic):
            return False
        return all(
            component.program is not None and (not isinstance(component, Heuristic) or component.simulator is self)
            for component in policy.components
        )

    def _heuristic_actions(self, observations: np.ndarray, /, **keywords: float) -> np.ndarray:
        parameters = self.extras.arguments(self.parameters, keywords).parameters
        codes = np.ascontiguousarray(observations, np.float64).reshape(len(observations), -1)
        if self.action_space is not None:
            rows = np.zeros((len(codes), self.interface.actions.size))
            kernels.fill_actions(self.functions, parameters, False, codes, rows)
            return rows
        actions = np.empty(len(codes))
        kernels.heuristic_rows(self.functions, parameters, codes, actions)
        return actions

    def _fill(self, keys: np.ndarray, anywhere: bool) -> np.ndarray:
        states = np.zeros((len(keys), self.state_size))
        role = "sample_state" if anywhere else "start"
        self._run(role, kernels.start_rows, *kernels.new_noise(), np.ascontiguousarray(keys), anywhere, states)
        return states

    def _run(self, role: str, loop: Any, *arguments: Any) -> None:
        functions = self.functions
        try:
            loop(functions, self.parameters, *arguments)
        except Exception as error:
            raise SimulatorError(f"The simulator's {role} function raised {error!r}.") from error


def _reads_argument(function: Any, place: int) -> bool:
    code = getattr(function, "py_func", function).__code__
    name = code.co_varnames[place]
    operands = (instruction.argval for instruction in dis.get_instructions(code))
    return any(name in (operand if isinstance(operand, tuple) else (operand,)) for operand in operands)
