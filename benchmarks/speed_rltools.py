"""One trial of RLtools' SAC with its defaults, for `speed.py`. The clock runs from the start of the process."""

import os

import gymnasium as gym
import numpy as np
from rltools import SAC
from speed_trial import connect

STEP_LIMIT = 50_000
STEPS_BETWEEN_LOOKS = 50


def main() -> None:
    clock = connect()
    trial = clock.trial
    bound = gym.make(trial.env).action_space.high

    def make() -> gym.Env:
        env = gym.wrappers.RescaleAction(gym.make(trial.env), -1, 1)
        env.reset(seed=trial.seed)
        return env

    def verdict() -> tuple[float, int]:
        from speed_judge import judge  # it imports Surefoot, which must stay off this clock

        return judge(trial.env, lambda observations: bound * np.array([state.action(row) for row in observations]))

    name = f"trial{trial.seed}"
    sac = SAC(make, force_recompile=True, enable_evaluation=False, interface_name=name, STEP_LIMIT=STEP_LIMIT)
    state = sac.State(trial.seed)
    clock.add(os.times().children_user + os.times().children_system)
    clock.startup = clock.seconds
    for steps in range(1, STEP_LIMIT):
        state.step()
        if steps % STEPS_BETWEEN_LOOKS == 0 and clock.due:
            clock.look(verdict, steps)
            if clock.over:
                break
    clock.finish(None, ["rltools", "gymnasium"], seconds=clock.seconds, steps=steps)


if __name__ == "__main__":
    main()
