"""The checks that keep a certificate honest: episodes must be independent, and rules must have no memory.

They run before any test, and a cheap repeat runs after each one, for memory that shows only late.
"""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from surefoot.errors import PolicyError, SimulatorError
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.components import View
from surefoot.policies.memory import inspect_rule
from surefoot.policies.policy import Policy
from surefoot.policies.rules import ActionError, Heuristic, Rule
from surefoot.records import Certificate
from surefoot.rollouts.runner import Runner
from surefoot.runs.components import RuleProbes
from surefoot.seeding import Stream
from surefoot.simulators.environment import Environment
from surefoot.simulators.probing import Probe, Witness, probe, witness
from surefoot.simulators.watching import watched

PROBE_STEPS = 600
PROBE_OBSERVATIONS = 128

SAME_EVERY_TIME = (
    "the simulator played the same episode whatever the seed, so these are not independent draws of its noise: the "
    "certificate speaks of that one scenario."
)


class Guard:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.probe: Probe | None = None
        self.rules: dict[Any, RuleProbes] = {}
        self._witness = Witness(())

    @property
    def notes(self) -> tuple[str, ...]:
        same = (SAME_EVERY_TIME,) if self.probe is not None and not self.probe.varies else ()
        return (*same, *getattr(self.runner.simulator, "model_notes", ()))

    def qualify(self, certificate: Certificate) -> Certificate:
        """The certificate with what the checks found. A learned model has `model_notes`, and certifies nothing."""
        verdict = "uncertified" if hasattr(self.runner.simulator, "model_notes") else certificate.verdict
        return replace(certificate, verdict=verdict, notes=tuple(dict.fromkeys(certificate.notes + self.notes)))

    def examine_simulator(self) -> None:
        simulator = self.runner.simulator
        if not isinstance(simulator, Environment):
            return
        env, spend, make = watched(simulator, simulator.env), self.runner.budget.spend, simulator.make
        steps = int(min(PROBE_STEPS, self.runner.budget.max_steps / 20))
        fresh = None if make is None else lambda: watched(simulator, make())
        self.probe = probe(env, simulator.pick, make=fresh, seed=simulator.checks.seed(), spend=spend, steps=steps)
        if self.probe.memory is not None:
            raise SimulatorError(_memory_message(f"{self.probe.memory} carries state from one episode into the next"))
        self._witness = witness(env, simulator.pick, seed=simulator.checks.seed(), spend=spend)

    def examine_rules(self, policy: Policy) -> None:
        """Refuse any rule in the policy that has memory, and note what each does on some real observations."""
        rules = [part for part in policy.components if isinstance(part, Rule | Heuristic) and part not in self.rules]
        view = self._observations(policy) if rules else None
        for rule in rules:
            assert view is not None
            try:
                self.rules[rule] = RuleProbes(view, rule.actions(view), _is_random(rule, view))
            except ActionError as error:
                raise PolicyError(f"{error} (while it was being checked for memory).") from error.__cause__

    def verify(self) -> None:
        """Raise if the simulator or a rule no longer behaves as it did at the start."""
        simulator, budget = self.runner.simulator, self.runner.budget

        def count(steps: int) -> None:
            budget.steps += steps  # never cut short: a verdict that was not verified could not be kept

        if isinstance(simulator, Environment) and not self._witness.holds(watched(simulator, simulator.env), count):
            raise SimulatorError(_memory_message("An episode recorded at the start no longer plays the same way"))
        for rule, probes in self.rules.items():
            # A rule that is random only rarely can miss one comparison, but not the same probe every time.
            changed = np.full(len(probes.view), not probes.random)
            for _ in range(4):
                if changed.any():
                    changed &= rule.actions(probes.view) != probes.actions
            if changed.any():
                raise PolicyError(
                    f"The policy {rule.name} now acts differently on observations that it saw at the start, so it has "
                    "memory or reads something besides its observation. Put all that it needs in the observation."
                )

    def fingerprint(self) -> list[float]:
        """Numbers from a few fixed episodes, by which `resume` knows the problem again. None if they do not repeat."""
        runner = self.runner

        def numbers() -> list[float]:
            keys, limit = Stream("fingerprint").keys(4), min(32, runner.objective.steps)
            trace = runner.play(uniform_policy(runner.simulator.interface), keys, limits=limit, record=True).recorded
            return [*trace.rewards.tolist(), *trace.codes.sum(axis=1).tolist()]

        first = numbers()
        repeats = (self.probe is None or self.probe.repeats) and first == numbers()
        return [float(np.sum(getattr(runner.simulator, "parameters", 0))), *first] if repeats else []

    def _observations(self, policy: Policy) -> View:
        runner, interface = self.runner, policy.interface
        wanted = int(min(PROBE_OBSERVATIONS, runner.budget.max_steps / 20))
        views, stream = (
            [View(np.zeros((0, interface.width)), np.zeros((0, interface.actions.count), bool))],
            Stream("rules"),
        )
        with runner.budget.at_most(0.2):
            while (left := wanted - sum(map(len, views))) > 0:
                limit = min(left, runner.objective.steps, max(1, wanted // 2))
                views.append(runner.play(policy, stream.keys(1), limits=limit, record=True).recorded.view)
        return View(np.concatenate([view.codes for view in views]), np.concatenate([view.masks for view in views]))


def _is_random(rule: Rule | Heuristic, view: View) -> bool:
    if not len(view):
        return False
    if isinstance(rule, Heuristic):
        return not np.array_equal(rule.actions(view), rule.actions(view))
    observations = [rule.interface.observations.decode(codes) for codes in view.codes]
    return inspect_rule(rule.owner, lambda at: rule.act(deepcopy(observations[at]), view.masks[at]), view) == "random"


def _memory_message(finding: str) -> str:
    return (
        f"{finding}, so episodes are not independent and no certificate would hold. Have reset() clear it, or freeze "
        "it: Gymnasium's normalising wrappers stop learning with update_running_mean = False."
    )
