"""Two policies on the same starts and noise."""

import math
from dataclasses import dataclass

import numpy as np

from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Returns, Runner, Seen
from surefoot.simulators.episodes import join


@dataclass(frozen=True)
class Pairs:
    new: Returns
    old: Returns

    @classmethod
    def play(cls, runner: Runner, new: Policy, old: Policy, keys: np.ndarray) -> "Pairs":
        # Both always play to the end: an env that ignores its seed makes any shortcut a bias.
        (returns, _), (others, _) = runner.tried_together([(new, keys), (old, keys)])
        runner.note(returns.values)
        runner.note(others.values)
        return cls(returns, others)

    @classmethod
    def of_step(
        cls, runner: Runner, new: Policy, held: Policy, keys: np.ndarray, known: Returns | None = None
    ) -> "Pairs":
        """A step that may yet be refused. The `held` policy's returns on the first of the keys may be `known`.

        Where it loses little by little, as when stock or a queue runs away, its returns do not count as seen. They
        would only widen the cap of every later test. The audit still examines those that lie far out.
        """
        parts = [] if known is None else [known]
        unknown = keys[sum(map(len, parts)) :]
        *others, (returns, worst_reward) = runner.tried_together([(held, unknown)] * bool(len(unknown)) + [(new, keys)])
        pairs = cls(returns, join([*parts, *(other for other, _ in others)]))
        old = pairs.old.values
        is_sudden = worst_reward * runner.objective.step_weight <= pairs.differences.min() / 2
        runner.note(old)
        runner.note(returns.values if pairs.mean >= 0 or is_sudden else np.maximum(returns.values, old))
        return pairs

    def __len__(self) -> int:
        return len(self.new)

    @property
    def differences(self) -> np.ndarray:
        return np.asarray(self.new.values - self.old.values)

    def least(self, seen: Seen) -> np.ndarray:
        """The differences, less the most that discounted rewards after a cut-off could take away."""
        return np.asarray(self.differences + self.new.tails * seen.least_reward - self.old.tails * seen.greatest_reward)

    def greatest(self, seen: Seen) -> np.ndarray:
        return -Pairs(self.old, self.new).least(seen)

    @property
    def mean(self) -> float:
        return float(self.differences.mean())

    @property
    def deviation(self) -> float:
        return float(self.differences.std(ddof=1)) if len(self) > 1 else abs(self.mean)

    @property
    def error(self) -> float:
        return self.deviation / math.sqrt(len(self))

    @property
    def low(self) -> float:
        """The least return of either policy."""
        return float(min(self.new.values.min(), self.old.values.min()))

    @property
    def parts(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.new.parts is not None and self.old.parts is not None, "these pairs were played with no constraints"
        return self.new.parts, self.old.parts

    @property
    def cost(self) -> tuple[float, float]:
        """The steps and the seconds of one pair."""
        return float((self.new.lengths + self.old.lengths).mean()), float((self.new.seconds + self.old.seconds).mean())


def next_block(runner: Runner, wanted: int, *policies: Policy) -> int:
    """How many pairs to play before looking again: a batch at least, and never a large share of the budget."""
    wanted = max(wanted, runner.pace(*policies).min_batch)
    return int(max(1, min(wanted, runner.affordable_steps(0.25) / (2 * runner.mean_length))))
