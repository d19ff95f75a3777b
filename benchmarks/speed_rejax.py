"""One trial of rejax's PPO, for `speed.py`. The clock runs from the start of the process.

Only the set-up and one training iteration are compiled. `PPO.train` would also compile and play its own evaluation,
which is not rejax's to pay for here.
"""

import jax
import numpy as np
from rejax import PPO
from speed_trial import connect

# The settings are those of configs/gymnax in github.com/keraJLi/rejax: CartPole and Acrobot at commit 4954fbf, and
# MountainCar, which its author marks as not fitted, at commit 675ba2b. None has a schedule, so a trial may run past
# their 100,000 steps.
SHARED = {"num_epochs": 5, "num_minibatches": 5, "max_grad_norm": 0.5, "gamma": 0.99, "clip_eps": 0.2, "vf_coef": 0.5}
POLES = {"num_envs": 5, "num_steps": 100, "learning_rate": 7.5e-4, "gae_lambda": 0.95, "ent_coef": 0.01}
SETTINGS = {
    "CartPole-v1": POLES,
    "Acrobot-v1": POLES | {"normalize_observations": True},
    "MountainCar-v0": {"num_envs": 10, "num_steps": 20, "learning_rate": 2.5e-4, "gae_lambda": 0.98, "ent_coef": 0.0},
}


def network_of(algorithm: PPO, state) -> dict:
    """The actor as the judge's `greedy` takes it."""
    weights = jax.device_get(state.actor_ts.params)["params"]
    layers = [*(layer for _, layer in sorted(weights["features"].items())), weights["action_logits"]]
    network = {"layers": [(layer["kernel"], layer["bias"]) for layer in layers]}
    if algorithm.normalize_observations:
        moments = jax.device_get(state.obs_rms_state)
        network |= {"mean": moments.mean, "spread": np.sqrt(moments.var + 1e-8)}
    return network


def main() -> None:
    clock = connect()
    trial = clock.trial
    algorithm = PPO.create(env=trial.env, agent_kwargs={"activation": "tanh"}, **SHARED, **SETTINGS[trial.env])
    state = jax.jit(algorithm.init_state)(jax.random.PRNGKey(trial.seed))
    update = jax.jit(algorithm.train_iteration).lower(state).compile()

    clock.startup, steps = clock.seconds, 0
    while True:
        state, steps = jax.block_until_ready(update(state)), steps + algorithm.iteration_size
        if clock.due:
            clock.look(lambda state=state: network_of(algorithm, state), steps)
            if clock.over:
                break
    clock.finish(None, ["rejax", "gymnax", "jax"], seconds=clock.seconds, steps=steps)


if __name__ == "__main__":
    main()
