"""Does each of the rules for plain control problems earn its place? The test bed cannot tell.

    python benchmarks/ablations.py [RULE ...] [--seeds 100 101 102]

Each is switched off on a problem where it does act. The figure is the simulator steps until a run's policy reaches the
problem's target, with the steps' tests and without the audit.
"""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from unittest.mock import patch

import surefoot
from surefoot.algorithms.critic import Critic
from surefoot.algorithms.replay.exploring import Exploring
from surefoot.algorithms.replay.learner import Replay
from surefoot.algorithms.scout import Scout
from surefoot.cpi import line_search
from surefoot.restarts import auto

TARGETS = {"CartPole-v1": 475, "MountainCar-v0": -110, "LunarLander-v3": 200}
MOST_STEPS = 1_000_000


@dataclass(frozen=True)
class Ablation:
    env: str
    settings: dict = field(default_factory=dict)
    patched: Callable[[], AbstractContextManager] = nullcontext
    usual: str = "auto"  # the chooser in which the rule acts


ABLATIONS = {
    "replay, in place of the scout": Ablation("CartPole-v1", {"chooser": "scout"}),
    "bold rules while returns are all alike": Ablation(
        "MountainCar-v0", {"chooser": Replay(exploring=Exploring(lost_bold_share=0))}
    ),
    "no wait at the best return": Ablation(
        "CartPole-v1", patched=partial(patch.object, line_search, "_is_best_yet", lambda round, returns: False)
    ),
    "an ending is a prize": Ablation(
        "MountainCar-v0", patched=partial(patch.object, auto, "ENDLESS_SHARE", 2.0), usual="scout"
    ),
    "identical returns start the archive": Ablation(
        "MountainCar-v0", patched=partial(patch.object, auto, "_flat", lambda round: False), usual="scout"
    ),
    "a longer view of endings": Ablation(
        "LunarLander-v3", {"chooser": Scout(critic=Critic(ending_discount=0.985))}, usual="scout"
    ),
}


def steps_to_target(env: str, seed: int, **settings) -> str:
    records = []

    def until_stopped(record) -> None:
        records.append(record)
        if record.kind == "stopped":
            raise SystemExit  # the audit is not counted, so it is not played

    with suppress(SystemExit):
        surefoot.improve(env, target=TARGETS[env], max_steps=MOST_STEPS, seed=seed, callback=until_stopped, **settings)
    accepted = [record.simulator_steps for record in records if record.kind == "accepted"]
    return f"{accepted[-1] // 1_000:,}" if records[-1].reason == "target_reached" else "never"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rules", nargs="*", default=list(ABLATIONS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    options = parser.parse_args()
    usual = cache(steps_to_target)
    print("| rule | env | thousand steps with it | without it |\n| --- | --- | --- | --- |")
    for rule in options.rules:
        ablation = ABLATIONS[rule]
        kept = [usual(ablation.env, seed, chooser=ablation.usual) for seed in options.seeds]
        with ablation.patched():
            dropped = [
                steps_to_target(ablation.env, seed, **{"chooser": ablation.usual} | ablation.settings)
                for seed in options.seeds
            ]
        print(f"| {rule} | {ablation.env} | {'; '.join(kept)} | {'; '.join(dropped)} |", flush=True)


if __name__ == "__main__":
    main()
