"""How often a run on a history is confirmed: where prices are pure noise, and where a signal has a real edge.

Each run draws a history of its own. The env shows four numbers beside the signal, by which a day can be memorised.
"""

import argparse

import gymnasium as gym
import numpy as np

import surefoot

HOURS = 24
FEATURES = 5


def history(days: int, edge: float, seed: int) -> list[np.ndarray]:
    """Each hour has its features, and then the move of the price. The noise has heavy tails, and a deviation of 1."""
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(days, HOURS, FEATURES))
    moves = edge * features[:, :, 0] + generator.standard_t(4, (days, HOURS)) / 2**0.5
    return list(np.dstack([features, moves]))


class Market(gym.Env):
    """Action 1 holds a unit for the hour."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (FEATURES,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.day = options["scenario"]
        self.hour = 0
        return self.day[0, :FEATURES], {}

    def step(self, action):
        reward = float(action * self.day[self.hour, FEATURES])
        self.hour += 1
        return self.day[self.hour % HOURS, :FEATURES], reward, self.hour == HOURS, False, {}


def stay_out(observation):
    return 0


def true_gain(policy: surefoot.Policy, edge: float) -> float:
    features = np.random.default_rng(0).normal(size=(200_000, FEATURES))
    return float(HOURS * edge * np.mean(policy.probabilities(features)[:, 1] * features[:, 0])) if edge else 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edge", type=float, nargs="+", default=[0.0, 0.3])
    parser.add_argument("--days", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--max-steps", type=float)
    given = parser.parse_args()
    for edge in given.edge:
        confirmed = []
        misses = 0
        steps = []
        for seed in range(given.first_seed, given.first_seed + given.runs):
            days = history(given.days, edge, seed)
            result = surefoot.improve(Market, baseline=stay_out, scenarios=days, seed=seed, max_steps=given.max_steps)
            steps.append(result.simulator_steps)
            if result.improved:
                confirmed.append(true_gain(result.policy, edge))
                misses += not result.certificate.lower <= confirmed[-1] <= result.certificate.upper
        share = (
            f", {np.mean(confirmed) / (HOURS * edge / np.sqrt(2 * np.pi)):.0%} of the possible gain"
            if edge and confirmed
            else ""
        )
        print(
            f"Edge {edge}: {len(confirmed)} of {given.runs} confirmed, {misses} of their intervals missed{share}; "
            f"a median of {np.median(steps):,.0f} steps.",
            flush=True,
        )


if __name__ == "__main__":
    main()
