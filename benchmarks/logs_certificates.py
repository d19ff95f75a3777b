"""Logs with propensities: how often is a certificate false, and how much of a clear gain is delivered?

A run is wrong if it hands over a policy that is no better, or if its interval misses the true gain. Where the baseline
comes back, the interval judged is that of the unconfirmed policy.
"""

import argparse
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from gymnasium import spaces
from logged_problems import Logged, Offers

import surefoot


@dataclass(frozen=True)
class Gamble:
    """One decision in each of a few states. An action pays a sure amount, less a loss with some chance."""

    behaviour: np.ndarray  # (states, actions)
    sure: np.ndarray  # (actions,)
    loss: np.ndarray
    danger: np.ndarray
    hidden: bool = False  # the logs show only state 0, and a state pays its number too

    def logs(self, rows, generator):
        states = generator.integers(len(self.behaviour), size=rows)
        actions = (self.behaviour.cumsum(axis=1)[states, :-1] < generator.random((rows, 1))).sum(axis=1)
        rewards = self.sure[actions] - self.loss[actions] * (generator.random(rows) < self.danger[actions])
        return surefoot.Transitions.from_arrays(
            states * (not self.hidden),
            actions,
            rewards + self.hidden * states,
            propensities=self.behaviour[states, actions],
            observation_space=spaces.Discrete(len(self.behaviour)),
            action_space=spaces.Discrete(len(self.sure)),
        )

    def gain(self, policy):
        chances = policy.probabilities(np.arange(len(self.behaviour)) * (not self.hidden))
        return float(((chances - self.behaviour) @ (self.sure - self.loss * self.danger)).mean())


def gamble(behaviour, sure, loss, danger, states=4):
    return Gamble(np.tile(behaviour, (states, 1)), *map(np.array, (sure, loss, danger)))


def corridor(generator, effect):
    """Six states, two actions, and episodes of a few steps. `effect` is how much the actions differ."""
    shared = generator.dirichlet(np.ones(7), (6, 1))
    chances = (1 - effect) * shared + effect * generator.dirichlet(np.ones(7), (6, 2))
    chances = 0.6 * chances + 0.4 * np.eye(7)[6]
    behaviour = 0.1 + 0.8 * generator.dirichlet(np.ones(2), 6)
    return Logged(np.tile(np.arange(7), (6, 2, 1)), chances, generator.random(7), 1.0, behaviour)


GAMBLES = {
    "no gain to find": gamble([0.25] * 4, [1] * 4, [1] * 4, [0.5] * 4),
    "the rule is nearly the best": gamble([0.9, 0.05, 0.05], [1] * 3, [1] * 3, [0.45, 0.5, 0.5]),
    "weights of 200, on a trap": gamble([0.995, 0.005], [1, 2], [1, 12], [0.5, 0.15]),
    "weights of 1,000, on a trap": gamble([0.999, 0.001], [1, 2], [1, 2], [0.2, 0.65]),
    "weights of 50, on a real gain": gamble([0.98, 0.02], [1, 1], [1, 1], [0.7, 0.1]),
    "the rule saw more than the logs": replace(
        gamble([0.5] * 2, [1, 0.9], [1, 1], [0.5, 0.5]), behaviour=np.array([[0.9, 0.1], [0.1, 0.9]]), hidden=True
    ),
}


def trial(name, generator):
    if name in GAMBLES:
        return surefoot.improve(GAMBLES[name].logs(4_000, generator)), GAMBLES[name].gain
    problem = corridor(generator, 0.0 if "no gain" in name else 1.0)
    return surefoot.improve(problem.logs(4_000, 100, generator, propensities=True)), problem.gain


def calibrate(seeds):
    print("| logs | runs | confirmed | no better | interval misses |\n" + "| --- " * 5 + "|")
    for name in (*GAMBLES, "short episodes, no gain to find", "short episodes, some gain"):
        rows = []
        for seed in seeds:
            result, gain = trial(name, np.random.default_rng(seed))
            audit = result.certificate.discarded or result.certificate
            truth = gain(result.steps[0].policy)
            misses = not audit.lower - 1e-6 <= truth <= audit.upper + 1e-6
            rows.append([result.improved, result.improved and truth <= 1e-6, misses])
        print(f"| {name} | {len(rows)} | {' | '.join(map(str, np.sum(rows, axis=0)))} |", flush=True)


def deliver(seeds):
    print(
        "| customers | rule | noise | confirmed | share delivered | share under the lower end |\n" + "| --- " * 6 + "|"
    )
    for finite, logger, noise in product((True, False), ("uniform", "greedy", "softmax"), ("coin", "normal")):
        offers = Offers(finite, logger, noise)
        rows = []
        for seed in seeds:
            result = surefoot.improve(offers.logs(10_000, np.random.default_rng(seed)))
            gain, room = offers.gain_and_room(result.policy)
            rows.append([result.improved, gain / room, result.certificate.lower / room])
        shares = " | ".join(f"{share:.0%}" for share in np.mean(rows, axis=0))
        print(f"| {'20 segments' if finite else 'continuous'} | {logger} | {noise} | {shares} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=125, help="of each row of the calibration")
    parser.add_argument("--deliveries", type=int, default=5, help="runs of each row of one-step logs")
    parser.add_argument("--first-seed", type=int, default=100)
    arguments = parser.parse_args()
    for study, runs in ((calibrate, arguments.runs), (deliver, arguments.deliveries)):
        if runs:
            study(range(arguments.first_seed, arguments.first_seed + runs))


if __name__ == "__main__":
    main()
