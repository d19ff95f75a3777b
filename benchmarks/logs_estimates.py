"""Logs without propensities: does the reported interval hold the true gain, and how large is that gain?

The interval judged is that of the plan, whether or not it is handed over. On the ward, the rival is the best action
among those with a minimum count, at the one minimum that does best over all the runs.
"""

import argparse
from dataclasses import replace

import numpy as np
from logged_problems import Counted, Offers, Tank, random_mdp, ward, wet_chicken

import surefoot

MINIMUMS = (5, 10, 20, 30, 50)


def on_ward(episodes, idle=False):
    def trial(generator):
        problem = without_effects(ward(generator)) if idle else ward(generator)
        logs = problem.logs(episodes, 1_000, generator)
        model = Counted(logs, problem.gamma)
        rivals = [problem.gain(model.minimum_count(least, model.frequencies)) for least in MINIMUMS * (not idle)]
        return surefoot.improve(logs), problem.gain, rivals

    return trial


def without_effects(problem):
    """Every action does what the first does."""
    first = [0] * problem.behaviour.shape[1]
    return replace(problem, successors=problem.successors[:, first], chances=problem.chances[:, first])


def on_table(make, episodes, limit):
    def trial(generator):
        problem = make(generator)
        return surefoot.improve(problem.logs(episodes, limit, generator), gamma=problem.gamma), problem.gain, []

    return trial


def on_tank(tank):
    return lambda generator: (surefoot.improve(tank.logs(300, generator)), tank.gain, [])


def on_offers(generator):
    offers = Offers(False, "softmax", "normal")
    result = surefoot.improve(offers.logs(5_000, generator, propensities=False))
    return result, lambda policy: offers.gain_and_room(policy)[0], []


TRIALS = {
    "ward, 20,000 episodes": on_ward(20_000),
    "ward, 2,000 episodes": on_ward(2_000),
    "ward where no action matters, 2,000 episodes": on_ward(2_000, idle=True),
    "random MDPs, 200 episodes": on_table(lambda generator: random_mdp(generator, 0.5), 200, 50),
    "Wet Chicken, 5,000 steps": on_table(lambda generator: wet_chicken(), 1, 5_000),
    "Wet Chicken where no action matters": on_table(lambda generator: without_effects(wet_chicken()), 1, 5_000),
    "continuous offers, 5,000 rows": on_offers,
    "continuous tank, 300 episodes": on_tank(Tank()),
    "continuous tank where no action matters": on_tank(Tank(effect=0.0)),
    "continuous tank whose rule never explores": on_tank(Tank(exploring=0.0)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--only", default="", help="words in the names of the rows to run")
    arguments = parser.parse_args()
    print(
        "| logs | runs | handed over | interval holds | estimate | plan's true gain | gain delivered | best minimum |"
    )
    print("| --- " * 8 + "|")
    for name in (name for name in TRIALS if arguments.only in name):
        rows = []
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.runs):
            result, gain, rivals = TRIALS[name](np.random.default_rng(seed))
            audit = result.certificate.discarded or result.certificate
            truth = gain(result.steps[0].policy)
            delivered = truth if result.improved else gain(result.policy)
            holds = audit.lower - 1e-9 <= truth <= audit.upper + 1e-9
            rows.append([result.improved, holds, audit.estimate, truth, delivered, *rivals])
        means = np.mean(rows, axis=0)
        gains = " | ".join(f"{gain:.3f}" for gain in means[2:5])
        rival = f"{means[5:].max():.3f}" if len(means) > 5 else "–"
        print(f"| {name} | {len(rows)} | {means[0]:.0%} | {means[1]:.0%} | {gains} | {rival} |", flush=True)


if __name__ == "__main__":
    main()
