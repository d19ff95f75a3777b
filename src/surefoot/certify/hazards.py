"""Which outliers a cap must cover.

Each outlier is played again on fresh noise. Its own seed would not do, as many simulators draw a risk only under the
risky action. It is no threat if it is:

- routine: one of the two policies meets it often, and so does the audit;
- explored: it is common after the actions that met it, so the audit meets it whenever a policy takes them,
  or it builds up over many steps, and stops building when the new policy takes over;
- shared: it strikes every policy alike, and so cancels in a pair.

Any other is a rare draw, which the audit may miss, and the cap must cover it. In doubt, an outlier is rare.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from surefoot.certify.outliers import Finding, Outlier, Outliers
from surefoot.errors import OutOfBudget
from surefoot.policies.policy import Policy
from surefoot.policies.script import Script
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.episodes import Episodes, join

# An outcome is common if this many of so many tries meet it.
COMMON = 3
TRIES = 16
# The most episodes that are searched for steps like the outlier's.
MOST_EPISODES = 512
# An outcome that follows from the actions comes again within this many steps of where it came before.
SLACK = 8
# The new policy takes over from the one that met an outlier when these shares of it have built up.
HANDOVERS = (1 / 16, 1 / 4)
# Recorded steps are held to about this many numbers at a time.
_MOST_NUMBERS = 2**22


def largest_hazard(runner: Runner, outliers: Outliers, cap: float, policies: list[Policy], stream: Stream) -> float:
    """The size of the largest outlier beyond `cap` that cannot be cleared, or 0. Without budget, none can be.

    `policies` are the two that are compared, the new one first, or the one that is evaluated.
    """
    while pending := outliers.beyond(cap):
        outlier = pending[0]
        try:
            if _Inquiry(runner, outliers, outlier, policies, stream).finding() == "rare":
                return outlier.size
        except OutOfBudget:
            return outlier.size
    return 0.0


def inquiry_steps(outlier: Outlier, runner: Runner) -> float:
    """About what it takes to clear an outlier that exploration met, with the further ones that its replays meet."""
    return 2 * (COMMON + 1) * (len(outlier.actions) or runner.mean_length)


class _Inquiry:
    def __init__(
        self, runner: Runner, outliers: Outliers, outlier: Outlier, policies: list[Policy], stream: Stream
    ) -> None:
        self.runner = runner
        self.space = runner.simulator.interface.action_space
        self.outliers = outliers
        self.outlier = outlier
        self.policies = policies
        self.stream = stream.child(*outlier.group)
        self.source = outliers.sources.get(outlier.group)
        self.start = None if outlier.start is None else np.array([outlier.start])
        if self.source is not None and self.source[1].uses_states:
            self.start = self.source[1].starts

    def finding(self) -> Finding:
        if self.outlier.finding == "unexamined":
            self.outlier.finding = self._examine()
        return self.outlier.finding

    def _examine(self) -> Finding:
        self._recover_actions()
        if self._is_made_of_explored_rewards():
            return "explored"
        # The tests go from the cheapest to the dearest.
        avoids = cache(lambda: self._follows_from_a_real_start() or self._new_policy_avoids_it())
        follows = self._follows_from_the_actions()
        stops = not follows and self._stops_under_the_new_policy()
        if (follows or stops) and avoids():
            return "explored"
        if self._is_routine():
            return "routine"
        if follows:
            return "rare"
        if self._follows_from_the_last_step():
            return "explored" if avoids() else "rare"
        if stops:
            return "explored"
        return "shared" if self._strikes_every_policy() else "rare"

    def _recover_actions(self) -> None:
        """An episode that was not recorded is played again on its own noise."""
        if not self.outlier.actions and self.source is not None:
            policy, job = self.source
            episodes = self.runner.run(policy, replace(job, record=True))
            self.outliers.locate(self.outlier, episodes, 0, self.runner.objective.step_weight)

    def _is_made_of_explored_rewards(self) -> bool:
        """As when exploration walks off the same cliff many times in one episode.

        A routine reward explains nothing: a breakdown may make it come at every step.
        """
        part = self.outliers.part_of(self.outlier)
        if part is None:
            return False
        inquiry = _Inquiry(self.runner, self.outliers, part, self.policies, self.stream)
        return inquiry.finding() == "explored" and not inquiry._is_routine()

    def _is_routine(self) -> bool:
        return self.outlier.kind == "reward" and any(map(self._meets_it_often, self.policies))

    def _meets_it_often(self, policy: Policy) -> bool:
        """Then so does the audit."""
        played, *extremes = self.outliers.reward_ranges.get(policy, (0, 0.0, 0.0))
        if played > TRIES - COMMON and not self.outlier.recurs(np.array(extremes)).any():
            return False

        def meets(count: int) -> np.ndarray:
            return self._met(self.runner.play(policy, self.stream.keys(count), record=True))

        return self._happens(meets, COMMON, self.runner.objective.steps)

    def _follows_from_the_actions(self) -> bool:
        """Whether the same actions on fresh noise mostly bring it again, and at the same point."""
        if not self.outlier.actions and self._follows_from_random_play():
            return True
        if not (actions := self.outlier.actions):
            return False

        def recurs(count: int) -> np.ndarray:
            return self._met(self._replay(actions, self.stream.keys(count)), after=len(actions) - SLACK)

        return self._happens(recurs, TRIES // 2, len(actions))

    def _follows_from_random_play(self) -> bool:
        """For an outlier from the checks, or from a job that is lost. An episode that meets it lends it its actions."""
        outlier = self.outlier

        def meets(count: int) -> np.ndarray:
            keys = self.stream.keys(count)
            episodes = self._replay([], keys)
            met = self._met(episodes)
            if met.any() and not outlier.actions:
                outlier.key = int(keys[met.argmax()])
                self.outliers.locate(outlier, episodes, int(met.argmax()), self.runner.objective.step_weight)
            return met

        return self._happens(meets, TRIES // 2, self.runner.objective.steps)

    def _follows_from_the_last_step(self) -> bool:
        """Whether its action often brings it from like observations, and another action would have avoided it."""
        outlier = self.outlier
        if outlier.kind != "reward" or not outlier.actions or not self._was_avoidable():
            return False
        affordable = self.runner.affordable_steps(0.1) / len(outlier.actions)
        count = int(min(MOST_EPISODES, max(TRIES, affordable), 8 * self._room(len(outlier.actions))))
        trace = self._replay(outlier.actions, self.stream.keys(count)).recorded
        alike = self.space.same(trace.actions, np.array(outlier.actions[-1:]))
        scale = trace.codes.std(axis=0) + 1e-12
        distances = np.abs((trace.codes[alike] - outlier.observation) / scale).sum(axis=1)
        nearest = np.argsort(distances, kind="stable")[:TRIES]
        return bool(outlier.recurs(trace.rewards[alike][nearest]).sum() >= COMMON)

    def _was_avoidable(self) -> bool:
        """If no other last action avoids it, the bad luck came earlier, and the last step only paid for it."""
        *earlier, last = self.outlier.actions
        key = self.outlier.own_keys
        for other in self.space.others(last, 4, self.stream.generator()).tolist():
            trace = self._replay([*earlier, other], key).recorded
            same_place = len(trace.actions) > len(earlier) and trace.codes[-1].tolist() == self.outlier.observation
            if same_place and not self.outlier.recurs(trace.rewards[-1]):
                return True
        return False

    def _follows_from_a_real_start(self) -> bool:
        """Whether the actions that led to its restart state bring it too. That state then holds no bad luck."""
        outlier = self.outlier
        route = None if self.start is None else self.runner.simulator.actions_to(self.start[0])
        room = self.runner.objective.steps - len(outlier.actions)
        if not route or room <= 0 or (outlier.kind == "return" and outlier.gamma < 1):
            return False
        lead_in = np.asarray(route[-room:]).tolist()
        actions = [*lead_in, *outlier.actions]

        def recurs(count: int) -> np.ndarray:
            episodes = self._replay(actions, self.stream.keys(count), restart=False, uncounted=len(lead_in))
            return self._met(episodes, after=len(actions) - SLACK) & (episodes.lengths > len(actions) - SLACK)

        return self._happens(recurs, TRIES // 2, len(actions))

    def _new_policy_avoids_it(self) -> bool:
        """A restart state may itself hold the bad luck, and the audit may never start there."""
        if self.start is None or len(self.policies) == 1:
            return True
        keys = self.stream.keys(TRIES)
        limit = min(2 * len(self.outlier.actions) + SLACK, self.outlier.time_left)
        options = {"starts": np.repeat(self.start, TRIES, axis=0), "limits": limit, "gamma": 1.0}
        new, old = (self.runner.play(policy, keys, **options).totals for policy in self.policies)
        return bool((old - new).max() * self.runner.objective.step_weight < self.outlier.size / 2)

    def _stops_under_the_new_policy(self) -> bool:
        """As when a backlog grows under aimless orders. A breakdown goes on costing, whoever takes over."""
        outlier = self.outlier
        if outlier.side > 0 or not outlier.actions:
            return False
        key = outlier.own_keys
        rewards = self._replay(outlier.actions, key).recorded.rewards
        built = self._built_up(rewards)
        is_gradual = len(built) > 1 and built[-2] >= built[-1] / 2 >= outlier.size / 8
        if not is_gradual:
            return False
        for share in HANDOVERS:
            steps = 1 + int(np.argmax(built >= share * built[-1]))
            taken_over = self._replay(outlier.actions, key, handover=steps).recorded.rewards
            same_beginning = np.array_equal(taken_over[:steps], rewards[:steps])
            if not same_beginning or self._built_up(taken_over).max() >= built[-1] / 2:
                return False
        return True

    def _built_up(self, rewards: np.ndarray) -> np.ndarray:
        """(steps,) how large an outlier of this kind the episode had become by each step."""
        outlier = self.outlier
        losses = ((self.outliers.typical_reward or 0.0) - rewards) * self.runner.objective.step_weight
        if outlier.kind == "reward":
            return losses
        times = np.arange(len(rewards))
        return np.cumsum(losses * outlier.gamma**times * (times >= outlier.warmup))

    def _strikes_every_policy(self) -> bool:
        """On its own noise, both policies and random ones all meet it alike, so it cancels in a pair."""
        outlier = self.outlier
        runner = self.runner
        if outlier.kind != "reward" or not outlier.actions or len(self.policies) == 1:
            return False
        key = outlier.own_keys
        new, old = (runner.play(policy, key, gamma=1.0, record=True) for policy in self.policies)
        if not (self._met(new)[0] and self._met(old)[0]):
            return False
        apart = abs(new.totals[0] - old.totals[0]) * runner.objective.step_weight
        generator = self.stream.generator()
        scripts = [self.space.at_random(len(outlier.actions), generator).tolist() for _ in range(TRIES // 2)]
        return bool(apart < outlier.size / 64) and all(
            self._met(self._replay(script, key, restart=False))[0] for script in scripts
        )

    def _happens(self, attempt: Callable[[int], np.ndarray], times: int, steps: int) -> bool:
        """Whether it happens in `times` of `TRIES` attempts, or in every one of the first few."""
        outcomes = np.zeros(0, bool)
        while outcomes.sum() < times <= outcomes.sum() + TRIES - len(outcomes):
            count = min(TRIES - len(outcomes) if len(outcomes) else COMMON + 1, self._room(steps))
            outcomes = np.append(outcomes, attempt(count))
            if len(outcomes) > COMMON and outcomes.all():
                return True
        return bool(outcomes.sum() >= times)

    def _met(self, episodes: Episodes, after: int = 0) -> np.ndarray:
        """(episodes,) whether each met the outcome, in a step numbered `after` or later."""
        if self.outlier.kind == "return":
            return self.outlier.recurs(episodes.totals)
        hits = self.outlier.recurs(episodes.recorded.rewards) & (episodes.times >= after)
        return np.logical_or.reduceat(hits, np.cumsum(episodes.lengths) - episodes.lengths)

    def _replay(
        self,
        actions: list[Any],
        keys: np.ndarray,
        restart: bool = True,
        handover: int | None = None,
        uncounted: int = 0,
    ) -> Episodes:
        """One episode for each key that takes these actions in turn. With no actions it plays at random.

        The new policy takes over after `handover` steps, if that is given. Totals leave out `uncounted` more steps.
        """
        runner = self.runner
        outlier = self.outlier
        parts = []
        # A script counts the steps, so it needs its episodes in lockstep, or else one at a time.
        together = runner.pace().min_batch
        for first in range(0, len(keys), together):
            some = keys[first : first + together]
            starts = np.repeat(self.start, len(some), axis=0) if restart and self.start is not None else None
            script = Policy(
                runner.simulator.interface, [Script(actions[:handover], self.policies[0] if handover else None)]
            )
            options = {"limits": len(actions) or None, "gamma": outlier.gamma, "warmup": outlier.warmup + uncounted}
            parts.append(runner.play(script, some, starts=starts, record=True, **options))
        episodes: Episodes = join(parts)
        return episodes

    def _room(self, steps: int) -> int:
        interface = self.runner.simulator.interface
        return max(1, _MOST_NUMBERS // (steps * interface.step_width))
