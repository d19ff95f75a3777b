"""Surefoot and Stable-Baselines3, each way round. It needs stable-baselines3 and sb3-contrib.

    python benchmarks/ecosystem.py [--steps 6000] [CASE ...]

Each model is trained briefly and improved as the baseline of a stored run. The run is loaded with a reloaded model,
scored by SB3's own `evaluate_policy`, and distilled. The exit status is 1 if any case fails.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import surefoot
from surefoot.api.distill import distill

LENGTH = 4


class Orders(gym.Env):
    """Earn 1 for naming the shelf that an order is for. The next shelf along is closed, if there are masks."""

    def __init__(self, nested: bool = False, paired: bool = False) -> None:
        self.nested, self.paired = nested, paired
        weight = spaces.Box(0, 1, (3,))
        self.observation_space = spaces.Dict(shelf=spaces.Discrete(3), weight=weight) if nested else weight
        self.action_space = spaces.MultiDiscrete([3, 2]) if paired else spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.time = 0
        return self.deal(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.time += 1
        reward = float(np.ravel(action)[0] == self.shelf)
        return self.deal(), reward, self.time == LENGTH, False, {}

    def deal(self) -> Any:
        self.shelf = int(self.np_random.integers(3))
        weight = np.eye(3, dtype=np.float32)[self.shelf]
        return {"shelf": self.shelf, "weight": weight} if self.nested else weight


class MaskedOrders(Orders):
    def action_masks(self) -> np.ndarray:
        shelves = np.arange(3) != (self.shelf + 1) % 3
        return np.append(shelves, [True, True]) if self.paired else shelves


CASES = {
    "PPO": ("PPO", Orders),
    "PPO, Dict": ("PPO", partial(Orders, nested=True)),
    "PPO, MultiDiscrete": ("PPO", partial(Orders, paired=True)),
    "DQN": ("DQN", Orders),
    "MaskablePPO, Dict": ("MaskablePPO", partial(MaskedOrders, nested=True)),
    "MaskablePPO, MultiDiscrete": ("MaskablePPO", partial(MaskedOrders, paired=True)),
}


def trained(algorithm: str, make: Any) -> Any:
    """Trained so little that there is something left to gain."""
    import sb3_contrib
    import stable_baselines3

    kind = getattr(stable_baselines3, algorithm, None) or getattr(sb3_contrib, algorithm)
    options = {"learning_starts": 16, "buffer_size": 64} if algorithm == "DQN" else {"n_steps": 64, "n_epochs": 1}
    network = "MultiInputPolicy" if make().nested else "MlpPolicy"
    return kind(network, make(), learning_rate=1e-6, seed=0, device="cpu", **options).learn(64)


def scores(policy: Any, make: Any) -> list[float]:
    """SB3's mean return over 200 episodes, in a plain env and in four at once."""
    from sb3_contrib.common.maskable import evaluation as maskable
    from stable_baselines3.common import evaluation
    from stable_baselines3.common.env_util import make_vec_env

    module, plain = maskable if hasattr(make(), "action_masks") else evaluation, make()
    plain.reset(seed=0)
    envs = (plain, make_vec_env(make, 4, seed=0))
    return [float(module.evaluate_policy(policy, env, 200, warn=False)[0]) for env in envs]


def round_trip(case: str, folder: Path, steps: float) -> str:
    algorithm, make = CASES[case]
    model = trained(algorithm, make)
    model.save(folder / "model.zip")
    surefoot.improve(make, baseline=model, max_steps=steps, out=folder / "run")
    model = type(model).load(folder / "model.zip", device="cpu")
    result = surefoot.load(folder / "run", baseline=model)
    distilled = distill(folder / "run", problem=make, baseline=model, max_steps=steps)
    if distilled.policy is None:
        raise surefoot.SurefootError(str(distilled))
    rows = {
        "model": (model, result.certificate.baseline_mean),
        "improved": (result.policy, result.certificate.policy_mean),
        "distilled": (distilled.policy, distilled.certificate.policy_mean),
    }
    words = []
    for name, (policy, ours) in rows.items():
        theirs = scores(policy, make)
        # A return's deviation is at most 1, so this is five standard errors for two means of about 200 episodes.
        if max(abs(score - ours) for score in theirs) > 0.5:
            raise surefoot.SurefootError(f"SB3 scores the {name} at {theirs}, and Surefoot at {ours}.")
        words.append(f"{name} {ours:.2f} (SB3: {theirs[0]:.2f}, {theirs[1]:.2f})")
    return "; ".join(words)


def main() -> None:
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--steps", type=float, default=6_000)
    arguments, failed = parser.parse_args(), False
    torch.set_num_threads(1)
    for case in arguments.cases:
        began = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome = round_trip(case, Path(folder), arguments.steps)
            except surefoot.SurefootError as error:
                outcome, failed = f"FAILED: {error}", True
        print(f"{case}: {outcome} [{time.process_time() - began:.1f} s of CPU]", flush=True)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
