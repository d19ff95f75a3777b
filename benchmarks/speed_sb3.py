"""One trial of Stable-Baselines3's PPO, DQN or SAC, for `speed.py`."""

import numpy as np
import torch
from gymnasium.spaces import Box
from speed_trial import Clock, connect, gymnasium_problem
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize


def falling(first: float):
    """The Zoo's `lin_` schedule, which reaches 0 at the last of its steps."""
    return lambda share_left: first * share_left


PPO_LANDER = (16, 1_000_000, False, {
    "n_steps": 1024, "batch_size": 64, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01,
})  # fmt: skip
WIDE = {"policy_kwargs": {"net_arch": [256, 256]}}
DQN_LANDER = (1, 100_000, False, WIDE | {
    "learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0, "gamma": 0.99,
    "target_update_interval": 250, "train_freq": 4, "gradient_steps": -1,
    "exploration_fraction": 0.12, "exploration_final_eps": 0.1,
})  # fmt: skip

# The settings are those of RL Baselines3 Zoo 2.9.2 (github.com/DLR-RM/rl-baselines3-zoo), in its hyperparams folder.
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
    ("ppo", "LunarLander-v3"): PPO_LANDER,
    ("ppo", "LunarLanderContinuous-v3"): PPO_LANDER,
    ("ppo", "Pendulum-v1"): (4, 100_000, False, {
        "n_steps": 1024, "n_epochs": 10, "gamma": 0.9, "gae_lambda": 0.95, "ent_coef": 0.0, "learning_rate": 1e-3,
        "clip_range": 0.2, "use_sde": True, "sde_sample_freq": 4,
    }),
    ("dqn", "CartPole-v1"): (1, 50_000, False, WIDE | {
        "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1_000, "gamma": 0.99,
        "target_update_interval": 10, "train_freq": 256, "gradient_steps": 128,
        "exploration_fraction": 0.16, "exploration_final_eps": 0.04,
    }),
    ("dqn", "Acrobot-v1"): DQN_LANDER,
    ("dqn", "MountainCar-v0"): (1, 120_000, False, WIDE | {
        "learning_rate": 4e-3, "batch_size": 128, "buffer_size": 10_000, "learning_starts": 1_000, "gamma": 0.98,
        "target_update_interval": 600, "train_freq": 16, "gradient_steps": 8,
        "exploration_fraction": 0.2, "exploration_final_eps": 0.07,
    }),
    ("dqn", "LunarLander-v3"): DQN_LANDER,
    ("sac", "Pendulum-v1"): (1, 20_000, False, {"learning_rate": 1e-3}),
    ("sac", "LunarLanderContinuous-v3"): (1, 500_000, False, {
        "learning_rate": falling(7.3e-4), "batch_size": 256, "buffer_size": 1_000_000, "learning_starts": 10_000,
        "gamma": 0.99, "tau": 0.01, "ent_coef": "auto", "train_freq": 1, "gradient_steps": 1,
        "policy_kwargs": {"net_arch": [400, 300]},
    }),
}
# fmt: on


def network_of(model) -> dict:
    """The actor as the judge's `greedy` takes it. `predict` is asked too, so that the judge can check its copy."""
    if isinstance(model, PPO):
        modules = [*model.policy.mlp_extractor.policy_net, model.policy.action_net]
    else:
        modules = model.q_net.q_net if isinstance(model, DQN) else [*model.actor.latent_pi, model.actor.mu]
    linear = [module for module in modules if isinstance(module, torch.nn.Linear)]
    network = {"layers": [(layer.weight.detach().numpy().T, layer.bias.detach().numpy()) for layer in linear]}
    network["relu"] = not isinstance(model, PPO)
    if isinstance(model.action_space, Box):
        network |= {"bound": model.action_space.high, "squashed": isinstance(model, SAC)}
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
    model = {"ppo": PPO, "dqn": DQN, "sac": SAC}[trial.tool](
        "MlpPolicy", env, seed=trial.seed, device="cpu", **arguments
    )
    model.learn(steps, looking := Looking(clock))
    if looking.going:
        clock.look(lambda: network_of(model), model.num_timesteps)
    libraries = ["stable-baselines3", "torch", "gymnasium"]
    clock.finish(None, libraries, seconds=clock.seconds, steps=model.num_timesteps)


if __name__ == "__main__":
    main()
