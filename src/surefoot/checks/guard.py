"""The checks that keep a certificate honest: episodes must be independent, and rules must declare any memory.

They run before any test, and a cheap repeat runs after each one, for memory that shows only late.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surefoot.checks.batch_rows import probe_rows
from surefoot.checks.env_instances import listed, require_one_instance
from surefoot.checks.env_probes import Probe, probe, probe_deeply, record_reference, varies_rarely
from surefoot.checks.native_memory import differs_once_used, holds_native_state
from surefoot.checks.rules import RuleBehaviour, examine_rule
from surefoot.checks.validation import validated
from surefoot.errors import PolicyError, SimulatorError
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.components import View
from surefoot.policies.policy import Policy
from surefoot.policies.probes import RuleProbes
from surefoot.policies.rules import ActionError, Heuristic, Rule
from surefoot.records import Certificate
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.compiled.simulator import CompiledSimulator
from surefoot.simulators.gym.simulator import Environment
from surefoot.simulators.protocol import Simulator

PROBE_STEPS = 600
ARRAY_PROBE_STEPS = 8_192
LONGEST_REFERENCE = 2_000
LONGEST_COMPARISON = 20_000  # of two envs whose variables differ

SAME_EVERY_TIME = (
    "in the checks every episode was the same whatever the seed, so episodes are not independent draws of any noise: "
    "the certificate speaks of that one scenario."
)
PAIRING_LOST = (
    "the simulator ignores its seed, so pairing and reproducibility are lost. The certificate holds, but it needs more "
    "episodes; `surefoot check` says how to mend that."
)
ONE_INSTANCE = (
    "the envs that your class or function makes differ in {}. That changed none of the episodes compared, but every "
    "episode was played in the first env or a copy of it, and the certificate speaks of that one."
)
RENEWED = (
    "an env that has been used plays otherwise than a new one, even after a reset, so each episode was played in a new "
    "env. The certificate speaks of such episodes."
)
NO_RESTORING = (
    "no way of restoring a state passed its self-check, so training began only from the start distribution; "
    "`surefoot check` says why."
)


class Guard:
    """`learning` says that rules will also be asked about states that the simulator has left."""

    def __init__(self, runner: Runner, learning: bool = True) -> None:
        self.runner = runner
        self.learning = learning
        self.probe: Probe | None = None
        self.rules: dict[Any, RuleProbes] = {}
        self.behaviours: dict[Rule | Heuristic, RuleBehaviour] = {}
        self._simulator_unchanged: Callable[[], bool] = lambda: True

    @property
    def notes(self) -> tuple[str, ...]:
        simulator = self.runner.simulator
        found = self.probe
        applies = {
            SAME_EVERY_TIME: found is not None and not found.varies,
            PAIRING_LOST: found is not None and not found.repeats,
            RENEWED: isinstance(simulator, Environment) and simulator.renews,
            NO_RESTORING: isinstance(simulator, Environment) and simulator.failed_restoring is not None,
        }
        if isinstance(simulator, Environment) and simulator.instance_variables:
            applies[ONE_INSTANCE.format(listed(simulator.instance_variables))] = True
        return (*(note for note in applies if applies[note]), *simulator.capabilities.notes)

    def qualify(self, certificate: Certificate) -> Certificate:
        """The certificate with what the checks found. A learned model certifies nothing."""
        verdict = "uncertified" if self.runner.simulator.capabilities.model else certificate.verdict
        return replace(certificate, verdict=verdict, notes=tuple(dict.fromkeys(certificate.notes + self.notes)))

    def examine_simulator(self) -> None:
        """Refuse a simulator whose episodes are not independent. What else was found is left in `probe`."""
        simulator = self.runner.simulator
        if isinstance(simulator, Environment):
            self._examine_environment(simulator)
            return
        steps = min(ARRAY_PROBE_STEPS, self.runner.budget.max_steps / 20)
        before = _checksum_of_parameters(simulator)
        self.probe, self._simulator_unchanged = probe_rows(self.runner, steps)
        if _checksum_of_parameters(simulator) != before:
            self.runner.workers.use_one_thread(f"{simulator.name} writes to its parameters, which threads would share")
        if self.probe.memory is not None:
            raise SimulatorError(
                f"The simulator's episodes are linked through {self.probe.memory}, so they are not independent and no "
                "certificate would hold. Keep all that changes in the state, and draw only from `noise`."
            )

    def examine_rules(self, policy: Policy) -> None:
        """Refuse any of its rules that has undeclared memory, and note what each does on some real observations."""
        simulator = self.runner.simulator
        for rule in policy.components:
            if isinstance(rule, Rule | Heuristic) and rule not in self.behaviours:
                # A stored run needs an entry even if the budget ends here.
                self.rules[rule] = _no_probes(policy)
                seen = examine_rule(self.runner, rule, learning=self.learning)
                self.behaviours[rule] = seen
                if seen.random and isinstance(simulator, Environment) and simulator.host is not None:
                    simulator.forgo_restoring(
                        "the baseline may draw from the model's generators, and a replay would not"
                    )
                if not seen.reads_env:
                    view = replace(seen.view, observations=None)
                    self.rules[rule] = RuleProbes(view, seen.actions, seen.random, seen.firsts)

    def verify(self) -> None:
        """Raise if the simulator or a rule no longer behaves as it did at the start."""
        with self.runner.budget.overdrawn():  # a verdict that was not verified could not be kept
            if not self._simulator_unchanged():
                raise SimulatorError(_memory_message("An episode recorded at the start no longer plays the same way"))
            for rule, seen in self.behaviours.items():
                _require_unchanged(rule, seen)
            if name := self.runner.workers.changed():
                raise SimulatorError(_memory_message(f"A worker's copy of {name} no longer plays as it did at first"))

    def fingerprint(self) -> list[float]:
        """Numbers from a few fixed episodes, by which `resume` knows the problem again. Empty unless they repeat."""
        runner = self.runner

        def numbers() -> list[float]:
            keys = Stream("fingerprint").keys(4)
            limit = min(32, runner.objective.steps)
            trace = runner.play(uniform_policy(runner.simulator.interface), keys, limits=limit, record=True).recorded
            return [*trace.rewards.tolist(), *trace.codes.sum(axis=1).tolist()]

        first = numbers()
        repeats = (self.probe is None or self.probe.repeats) and first == numbers()
        return [float(np.sum(getattr(runner.simulator, "parameters", 0))), *first] if repeats else []

    def _examine_environment(self, simulator: Environment) -> None:
        budget = self.runner.budget
        objective = self.runner.objective
        seeds = simulator.checks
        validate = partial(validated, simulator, horizon=math.inf if objective.open_ended else objective.steps)
        env = validate(simulator.env)
        factory = None if simulator.read_by_policy else simulator.factory
        make = None if factory is None else lambda: validate(factory.make_unchecked())

        steps = int(min(PROBE_STEPS, budget.max_steps / 20))
        began = budget.seconds
        self.probe = probe(env, simulator.random_agent(seeds.seed()), make=make, steps=steps)
        _refuse_memory(self.probe)
        if make is not None and not simulator.renews and holds_native_state(simulator):
            agent = simulator.random_agent(seeds.child("native").generator())
            if differs_once_used(env, make, agent, steps // 2):
                simulator.renew_for_each_episode()
                self._examine_environment(simulator)
                return

        # Noise and memory may show only at an episode's end, so the rest look as far as 2% of the budget buys.
        seconds_a_step = (budget.seconds - began) / max(steps, 100)
        affordable = budget.affords(1, seconds_a_step, share=0.02)
        if not self.probe.varies:
            longer = int(min(affordable, 2 * LONGEST_REFERENCE))
            varies = varies_rarely(env, simulator.random_agent(seeds.seed()), steps=longer)
            self.probe = replace(self.probe, varies=varies)

        length = int(max(4, min(affordable, max(50, objective.steps), LONGEST_REFERENCE)))
        reference = record_reference(env, simulator.random_agent(seeds.seed()), steps=length)
        if not reference.episodes:
            if self.probe.repeats:
                self.probe = probe_deeply(env, simulator.random_agent(seeds.seed()), self.probe, depth=length)
                _refuse_memory(self.probe)
            self.runner.workers.stay_here(f"{simulator.name} draws noise that cannot be seeded")

        if factory is not None:
            require_one_instance(
                factory,
                validate,
                simulator.random_agent(seeds.child("instances").generator()),
                reference,
                steps=length,
                steps_if_suspect=int(max(length, min(affordable, LONGEST_COMPARISON))),
                fix_noise=not self.probe.repeats,
            )
        self._simulator_unchanged = lambda: reference.still_repeat(env, simulator.count_steps)


def _checksum_of_parameters(simulator: Simulator) -> int:
    return zlib.crc32(simulator.parameters.data) if isinstance(simulator, CompiledSimulator) else 0


def _no_probes(policy: Policy) -> RuleProbes:
    return RuleProbes(View.empty(policy.interface), np.zeros(0, np.int64), False)


def _require_unchanged(rule: Rule | Heuristic, seen: RuleBehaviour) -> None:
    try:
        unchanged = seen.unchanged()
    except ActionError as error:
        raise PolicyError(f"{error} (an episode of the checks, step {error.row + 1}).") from error.__cause__
    if not unchanged:
        raise PolicyError(
            f"The policy {rule.name} now acts differently on observations that it saw at the start, so it has "
            "memory or reads something besides its observation. Put all that it needs in the observation, or in the "
            "attributes of a callable object whose reset() clears them."
        )


def _refuse_memory(found: Probe) -> None:
    if found.memory is not None:
        raise SimulatorError(
            _memory_message("The same seed and actions play differently as episodes go by", found.memory)
        )


def _memory_message(finding: str, variable: str | None = None) -> str:
    cause = f" The likely cause is that {variable} carries state from one episode into the next." if variable else ""
    return (
        f"{finding}, so episodes are not independent and no certificate would hold.{cause} Have reset() clear such "
        "state, or freeze it: Gymnasium's normalising wrappers stop learning with update_running_mean = False. If "
        "reset() takes the next piece of your data in turn, have it draw one at random from self.np_random instead."
    )
