"""Gymnasium's control problems through the command, with default settings.

    python benchmarks/control.py [ENV ...] [--seeds 0 1 2 3 4] [--to-target] [--cold]

No run is given a budget. With --to-target a run stops at the env's threshold. The
returned policy is then judged in a plain Gymnasium loop, on seeds that no run uses.
"""

import argparse

import command
import gymnasium as gym
import numpy as np

ENVS = ("CartPole-v1", "MountainCar-v0", "Acrobot-v1", "LunarLander-v3")
EPISODES = 100


def judge(name: str, policy) -> float:
    env, totals = gym.make(name), np.zeros(EPISODES)
    policy.seed(0)
    for episode in range(EPISODES):
        (observation, _), done = env.reset(seed=2**31 + episode), False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            totals[episode] += reward
            done = terminated or truncated
    return totals.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=ENVS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--to-target", action="store_true")
    parser.add_argument("--cold", action="store_true", help="compile afresh, as on the first run after installing")
    arguments = parser.parse_args()
    for name in arguments.envs:
        threshold = gym.spec(name).reward_threshold
        options = ["--target", threshold] if arguments.to_target else []
        for seed in arguments.seeds:
            run = command.improve(name, "--seed", seed, *options, cold=arguments.cold)
            mean, report = judge(name, run.policy), run.report
            last_gain = max((step["simulator_steps"] for step in report["steps"]), default=0)
            print(
                f"{name}, seed {seed}: {mean:.1f}, {'reached' if mean >= threshold else 'MISSED'} {threshold:g}; "
                f"{run.seconds:.1f} s, {report['simulator_steps']:,} steps, {run.megabytes:.0f} MB; "
                f"{1 - last_gain / report['simulator_steps']:.0%} of them after the last gain; "
                f"{report['certificate']['verdict']}, {report['stop_reason']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
