"""The topics of `check`, one method each. The quick ones are the guard's, which every run goes through."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from surefoot.checks.findings import Finding
from surefoot.checks.guard import Guard
from surefoot.checks.horizon import fit_horizon
from surefoot.errors import OutOfBudget, PolicyError, SimulatorError
from surefoot.networks.network import Network
from surefoot.policies.adapting import as_policy, uniform_policy
from surefoot.policies.correction import Correction
from surefoot.policies.neural import Neural
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Returns, Runner
from surefoot.seeding import Stream
from surefoot.simulators.episodes import join
from surefoot.simulators.gym.simulator import Environment

PAIRS = 128
SLOW = 2_000  # steps a second

UNCHECKED = Finding("unknown", "Not checked, because of another finding.")
_METHODS = {
    "user": "by your get_state and set_state",
    "attributes": "by saving the env's attributes",
    "copy": "by copying the env",
    "replay": "by replaying the seed and the actions",
}


@dataclass
class Examination:
    runner: Runner
    given: Any  # the baseline, as the user gave it
    seed: int
    old: Returns | None = None  # whole episodes of the policy
    new: Returns | None = None  # and of a policy near it, on the same noise
    guard: Guard = field(init=False)
    policy: Policy = field(init=False)  # the baseline; uniform in its place if it is at fault
    broken: bool = False  # the simulator failed, so playing more would only repeat that

    def __post_init__(self) -> None:
        self.guard = Guard(self.runner)
        self.policy = uniform_policy(self.runner.simulator.interface)

    def spaces(self) -> Finding:
        interface = self.runner.simulator.interface
        actions = interface.actions.count
        size = interface.observations.size
        if space := interface.vectors:
            choices = int(np.count_nonzero(space.counts))
            kinds = f"Amounts in an action: {space.size - choices:,}. Choices in it: {choices:,}."
            meaning = "Every action goes through your projection." if interface.projected else ""
            counts = {"action_dimensions": space.size, "observation_size": size}
            return Finding("ok", f"{kinds} Numbers in an observation: {size:,}.", meaning, figures=counts)
        found = f"Actions: {actions:,}. Numbers in an observation: {size:,}."
        figures = {"actions": actions, "observation_size": size}
        if actions == 1:
            return Finding("warning", found, "With one action there is nothing to improve.", figures=figures)
        return Finding("ok", found, figures=figures)

    def baseline(self) -> Finding:
        self.policy = as_policy(self.given, self.runner.simulator)
        try:
            self.guard.examine_rules(self.policy)
        except SimulatorError:
            return Finding("unknown", "Not checked, because the simulator failed under it.")
        except PolicyError:
            self.policy = uniform_policy(self.policy.interface)
            raise
        if any(seen.reads_env for seen in self.guard.behaviours.values()):
            return Finding(
                "warning",
                "It reads the live environment.",
                "Certificates hold, but the learner cannot copy it and no state is restored.",
                "Put what it reads in the observation.",
            )
        if self.policy.has_memory:
            meaning = "Each episode gets its own copy. Call policy.reset() before each one."
            return Finding("ok", "It gives legal actions, and its reset() clears its memory.", meaning)
        return Finding("ok", "It gives legal actions, and shows no memory.")

    def episodes(self) -> Finding:
        try:
            fit_horizon(self.runner, [self.policy])
            with self.runner.budget.at_most(0.6):
                self._play_pairs()
        except (SimulatorError, PolicyError):
            self.broken = True
            raise
        if self.old is None:
            raise OutOfBudget
        found = f"{len(self.old):,} whole episodes of the baseline gave usable observations, rewards and masks."
        return Finding("ok", found, figures={"episodes": len(self.old)})

    def memory(self) -> Finding:
        if self.broken:
            return UNCHECKED
        self.guard.examine_simulator()
        self.guard.verify()
        simulator = self.runner.simulator
        if isinstance(simulator, Environment) and simulator.renews:
            return Finding("ok", "A used env plays otherwise than a new one.", "Each episode gets a new env.")
        return Finding("ok", "Nothing is seen to pass from one episode to another.")

    def seeding(self) -> Finding:
        probe = self.guard.probe
        is_env = isinstance(self.runner.simulator, Environment)
        if probe is None or probe.memory is not None:
            return UNCHECKED
        figures = {"repeats": probe.repeats, "varies": probe.varies, "global_noise": probe.global_noise}
        own_noise = "Call super().reset(seed=seed), and draw only from self.np_random."
        remedy = own_noise if is_env else "Draw only from the `noise` argument."
        if self._is_callback:  # its global generators are seeded for it
            probe = replace(probe, global_noise=False)
            remedy = "Make the model's own generators from its `seed` argument."
        if not probe.repeats:
            source = "draws from a global generator" if probe.global_noise else "ignores its seed"
            meaning = "Certificates stay valid, but pairing and reproducibility are lost."
            return Finding("warning", f"The simulator {source}.", meaning, remedy, figures)
        if not probe.varies:
            return Finding(
                "warning",
                "Every episode was the same, whatever the seed.",
                "A certificate speaks of that one scenario, and says so.",
                f"If it should be random, remove the fixed seed. {remedy}",
                figures,
            )
        if probe.global_noise:
            meaning = "Episodes repeat, but the draws of all other code in the process are disturbed."
            return Finding("warning", "The simulator seeds a global generator.", meaning, remedy, figures)
        return Finding("ok", "One seed gives one episode, and other seeds give others.", figures=figures)

    def pairing(self) -> Finding:
        if self.old is None or self.new is None or self.guard.probe is None or self.guard.probe.memory is not None:
            return UNCHECKED
        if not self.guard.probe.repeats:
            meaning = "Tests need more episodes to show the same gain."
            return Finding("warning", "Pairing is lost.", meaning, "See seeding.", {"variance_saved": 0.0})
        apart = self.new.values.var() + self.old.values.var()
        if len(self.old) < 8 or apart == 0:
            return Finding("ok", "Pairs share their noise. Too few returns differ to say what that saves.")
        saved = float(max(0.0, 1 - (self.new.values - self.old.values).var() / apart))
        found = f"For a small change of policy, pairs on the same noise save about {saved:.0%} of the variance."
        remedy = "Drawing the same numbers whatever the action keeps pairs closer." if saved < 0.2 else ""
        return Finding("ok", found, "Tests need fewer episodes by up to that share.", remedy, {"variance_saved": saved})

    def restoring(self) -> Finding:
        simulator = self.runner.simulator
        if not isinstance(simulator, Environment):
            remedy = "" if simulator.capabilities.sample_states else "A function that samples states adds uniform ones."
            meaning = "Actions can be compared from one state, and restarts can come from an archive."
            return Finding("ok", "States are arrays.", meaning, remedy, {"way": "arrays"})
        if self.broken:
            return UNCHECKED
        restorable = simulator.restoring.env
        rejected = simulator.restoring.rejected
        figures = {"way": restorable and restorable.method, "rejected": rejected}
        remedy = "Pass get_state and set_state, or keep the whole state in the env's attributes."
        if self._is_callback:
            replayed = f"States are restored {_METHODS['replay']}, where that pays."
            found = replayed if restorable else f"No state is restored: {'; '.join(rejected.values())}."
            return Finding("ok", found, figures=figures)
        if restorable is None:
            found = f"No way of restoring is faithful: {'; '.join(dict.fromkeys(rejected.values()))}."
            meaning = "Training starts only from reset, which can stall where rewards are rare."
            return Finding("warning", found, meaning, f"Mend the cause. {remedy}", figures)
        found = f"States are restored {_METHODS[restorable.method]}."
        if restorable.method == "replay":
            return Finding("warning", found, "Every restart costs the steps that led to it.", remedy, figures)
        return Finding("ok", found, "Training can restart from states that are hard to reach.", figures=figures)

    def masks(self) -> Finding:
        interface = self.runner.simulator.interface
        if not interface.masked:
            return Finding("ok", "None: every action is always legal.", figures={"masked": False})
        if self.broken:
            return UNCHECKED
        keys = Stream(self.seed, "check", "masks").keys(4)
        limit = min(64, self.runner.objective.steps)
        masks = self.runner.play(uniform_policy(interface), keys, limits=limit, record=True).recorded.masks
        legal = masks.sum(axis=1)
        what = "values of the action's choices" if interface.vectors else "actions"
        found = f"From {legal.min():,} to {legal.max():,} of {masks.shape[1]:,} {what} are legal."
        figures = {"masked": True, "fewest_legal": int(legal.min()), "most_legal": int(legal.max())}
        meaning = "The policy needs the mask too: policy(observation, mask)."
        if interface.mask_path:
            meaning = f"The mask is read from the observation's entry {interface.mask_path[-1]!r}."
        return Finding("ok", found, meaning, figures=figures)

    def time_limit(self) -> Finding:
        objective = self.runner.objective
        limit = self.runner.simulator.time_limit
        figures = {"time_limit": limit, "horizon": objective.horizon}
        found = "The simulator has no time limit." if limit is None else f"Episodes stop at {limit:,} steps."
        by_default = objective.open_ended and objective.kind == "total"
        if self._is_callback and by_default:
            found = "Every episode is played until the model returns."
        meaning = f"The objective is the {objective}."
        if by_default and self.old is not None and self.old.at_horizon.any():
            found += f" The horizon cut off {self.old.at_horizon.mean():.0%} of the baseline's episodes."
            return Finding("warning", found, meaning, "Make sure that it is the one you want: horizon=.", figures)
        return Finding("ok", found, meaning, figures=figures)

    def reward_range(self) -> Finding:
        seen = self.runner.seen
        objective = self.runner.objective
        if self.old is None or seen.least_return is None or seen.greatest_return is None:
            return UNCHECKED
        low, high = objective.shown_range(seen.least_return, seen.greatest_return)
        known = self.runner.return_range is not None
        found = f"The {objective.unit} ran from {low:.4g} to {high:.4g}."
        figures = {"least_return": low, "greatest_return": high, "range_known": known}
        if low == high:
            meaning = "The start gives no hint of what is better, so learning depends on restarts."
            return Finding("warning", found, meaning, "See restoring, or pass restarts=.", figures)
        if known:
            return Finding("ok", found, "Its range is known, so certificates cover rare outcomes.", figures=figures)
        meaning = "Certificates cap each difference at the span seen, and may miss a very rare outcome."
        return Finding("ok", found, meaning, "return_range= closes that hole.", figures)

    def speed(self) -> Finding:
        if self.old is None:
            return UNCHECKED
        # The best block, since the first ones also pay for compiling.
        rate = float(max(self.old.lengths[self.old.seconds == s].mean() / s for s in np.unique(self.old.seconds)))
        audit = 6_000 * float(self.old.lengths.mean()) / rate
        found = f"About {rate:,.0f} steps a second under the baseline."
        figures = {"steps_per_second": rate}
        meaning = f"A full audit of 3,000 pairs takes about {audit:,.1f} s."
        if rate < SLOW:
            remedy = "Set max_seconds, or write it as a BatchedSimulator or a CompiledSimulator."
            return Finding("warning", found, meaning, remedy, figures)
        return Finding("ok", found, meaning, figures=figures)

    @property
    def _is_callback(self) -> bool:
        simulator = self.runner.simulator
        return isinstance(simulator, Environment) and simulator.host is not None

    def _play_pairs(self) -> None:
        stream = Stream(self.seed, "check")
        near = _near(self.policy)
        played = 0
        while played < PAIRS:
            keys = stream.keys(max(1, min(played, PAIRS - played)))
            old = self.runner.returns(self.policy, keys)
            new = self.runner.returns(near, keys)
            self.old = old if self.old is None else join([self.old, old])
            self.new = new if self.new is None else join([self.new, new])
            played += len(keys)


def _near(policy: Policy) -> Policy:
    """The policy with one action in ten changed: half to the first legal one, so that a uniform policy changes too."""
    interface = policy.interface
    column = np.zeros(1, np.int64)
    blank = Network.new(column, column, (1, interface.action_space.outputs), np.random.default_rng(0))
    space = interface.vectors
    fixed = Neural(blank) if space is None else Correction((blank,), (1.0,), space.counts == 0)
    return policy.mix(uniform_policy(interface).mix(Policy(interface, [fixed]), 0.5), 0.1)
