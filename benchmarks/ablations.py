"""Does each of the rules for plain control problems earn its place? The test bed cannot tell.

    python benchmarks/ablations.py [RULE ...] [--seeds 100 101 102]

Each is switched off on a problem where it does act. The figure is the simulator steps until a run's policy reaches the
problem's target, with the steps' tests and without the audit.
"""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from unittest.mock import patch

import surefoot
from surefoot.algorithms.critic import Critic
from surefoot.algorithms.scout import Scout
from surefoot.cpi import line_search
from surefoot.restarts import archive, auto

TARGETS = {"CartPole-v1": 475, "MountainCar-v0": -110, "LunarLander-v3": 200}
MOST_STEPS = 2_000_000


@dataclass(frozen=True)
class Ablation:
    env: str
    settings: dict = field(default_factory=dict)
    patched: Callable[[], AbstractContextManager] = nullcontext


ABLATIONS = {
    "an ending is a prize": Ablation("MountainCar-v0", patched=partial(patch.object, auto, "ENDLESS_SHARE", 2.0)),
    "identical returns start the archive": Ablation(
        "MountainCar-v0", patched=partial(patch.object, auto, "_flat", lambda round: False)
    ),
    "walks by a random rule": Ablation(
        "MountainCar-v0",
        patched=partial(patch.object, archive, "Exploration", partial(archive.Exploration, rule_share=0)),
    ),
    "no wait at the best return": Ablation(
        "CartPole-v1", patched=partial(patch.object, line_search, "_is_best_yet", lambda round, returns: False)
    ),
    "a longer view of endings": Ablation("LunarLander-v3", {"chooser": Scout(critic=Critic(ending_discount=0.985))}),
}


def steps_to_target(env: str, seed: int, **settings) -> str:
    result = surefoot.improve(env, target=TARGETS[env], max_steps=MOST_STEPS, seed=seed, **settings)
    return f"{result.steps[-1].simulator_steps // 1_000:,}" if result.stop_reason == "target_reached" else "never"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rules", nargs="*", default=list(ABLATIONS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    options = parser.parse_args()
    usual = cache(steps_to_target)
    print("| rule | env | thousand steps with it | without it |\n| --- | --- | --- | --- |")
    for rule in options.rules:
        ablation = ABLATIONS[rule]
        kept = [usual(ablation.env, seed) for seed in options.seeds]
        with ablation.patched():
            dropped = [steps_to_target(ablation.env, seed, **ablation.settings) for seed in options.seeds]
        print(f"| {rule} | {ablation.env} | {'; '.join(kept)} | {'; '.join(dropped)} |", flush=True)


if __name__ == "__main__":
    main()
