"""One trial of Stable-Baselines3's PPO or sb3-contrib's TRPO, for `speed.py`."""

import numpy as np
import torch
from sb3_contrib import TRPO
from speed_trial import Clock, connect, gymnasium_problem
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize


def falling(first: float):
    """The Zoo's `lin_` schedule, which reaches 0 at the last of its steps."""
    return lambda share_left: first * share_left


# The settings are RL Baselines3 Zoo's (github.com/DLR-RM/rl-baselines3-zoo): hyperparams/ppo.yml at commit 00128b5,
# where the lander is still called LunarLander-v2, and hyperparams/trpo.yml at commit 13a3fe7.
# Each is (envs, steps in all, whether to normalise observations and rewards, the algorithm's arguments).
# fmt: off
SETTINGS = {
    ("ppo", "CartPole-v1"): (8, 100_000, False, {
        "n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8, "ent_coef": 0.0,
        "learning_rate": falling(1e-3), "clip_range": falling(0.2),
    }),
    ("ppo", "Acrobot-v1"): (16, 1_000_000, True, {
        "n_steps": 256, "n_epochs": 4, "gamma": 0.99, "gae_lambda": 0.94, "ent_coef": 0.0,
    }),
    ("ppo", "MountainCar-v0"): (16, 1_000_000, True, {
        "n_steps": 16, "n_epochs": 4, "gamma": 0.99, "gae_lambda": 0.98, "ent_coef": 0.0,
    }),
    ("ppo", "LunarLander-v3"): (16, 1_000_000, False, {
        "n_steps": 1024, "batch_size": 64, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01,
    }),
    ("trpo", "CartPole-v1"): (2, 100_000, False, {
        "n_steps": 512, "batch_size": 512, "n_critic_updates": 20, "gamma": 0.99, "gae_lambda": 0.98,
        "cg_damping": 1e-3, "learning_rate": 1e-3,
    }),
    ("trpo", "Acrobot-v1"): (2, 100_000, True, {"n_steps": 1024}),
    ("trpo", "MountainCar-v0"): (2, 100_000, True, {"n_steps": 1024, "n_critic_updates": 20}),
    ("trpo", "LunarLander-v3"): (2, 200_000, False, {
        "n_steps": 512, "n_critic_updates": 15, "gamma": 0.99, "gae_lambda": 0.98,
        "cg_damping": 0.01, "learning_rate": 1e-3,
    }),
}
# fmt: on


def network_of(model) -> dict:
    """The actor as the judge's `greedy` takes it. `predict` is asked too, so that the judge can check its copy."""
    modules = [*model.policy.mlp_extractor.policy_net, model.policy.action_net]
    linear = [module for module in modules if isinstance(module, torch.nn.Linear)]
    network = {"layers": [(layer.weight.detach().numpy().T, layer.bias.detach().numpy()) for layer in linear]}
    seen = normalised = model.env.get_original_obs() if isinstance(model.env, VecNormalize) else model._last_obs
    if isinstance(env := model.env, VecNormalize):
        network |= {"mean": env.obs_rms.mean, "spread": np.sqrt(env.obs_rms.var + env.epsilon), "clip": env.clip_obs}
        normalised = env.normalize_obs(seen)
    return network | {"example": (seen, model.predict(normalised, deterministic=True)[0])}


class Looking(BaseCallback):
    """A rollout starts right after an update."""

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.clock, self.going = clock, True

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps and self.clock.due:
            self.clock.look(lambda: network_of(self.model), self.model.num_timesteps)
            self.going = not self.clock.over

    def _on_step(self) -> bool:
        return self.going


def main() -> None:
    clock = connect()
    trial, problem = clock.trial, gymnasium_problem(clock.trial)
    envs, steps, normalise, arguments = SETTINGS[trial.tool, trial.env]
    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    torch.optim.Adam([torch.zeros(1)]).step()  # the first optimiser imports much of PyTorch

    clock.restart()
    env = make_vec_env(problem, envs, seed=trial.seed)
    if normalise:
        env = VecNormalize(env, gamma=arguments.get("gamma", 0.99))
    model = {"ppo": PPO, "trpo": TRPO}[trial.tool]("MlpPolicy", env, seed=trial.seed, device="cpu", **arguments)
    model.learn(steps, looking := Looking(clock))
    if looking.going:
        clock.look(lambda: network_of(model), model.num_timesteps)
    libraries = ["stable-baselines3", "sb3-contrib", "torch", "gymnasium"]
    clock.finish(None, libraries, seconds=clock.seconds, steps=model.num_timesteps)


if __name__ == "__main__":
    main()
