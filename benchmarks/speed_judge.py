"""The one judge of every tool in `speed.py`: the mean return on the same 100 episodes, which no tool trains on."""

from collections.abc import Callable
from functools import cache

import gymnasium as gym
import numpy as np
from compiled_control import SIMULATORS
from scipy import stats

from surefoot import Policy
from surefoot.seeding import Stream

EPISODES = 100
SCREENS = (5, 10, 20, 50)
SCREEN_RISK = 0.005
SEED = 2**31


def threshold(env: str) -> float:
    """Gymnasium gives Pendulum none. Good policies earn about −150 there."""
    return gym.spec(env).reward_threshold or -200.0


def judge(env: str, policy: Policy | dict | Callable, screened: bool = True) -> tuple[float, int]:
    """The mean return, and the episodes played. Fewer than all are played only if they fall clearly short."""
    act = _actor(policy)
    if env in SIMULATORS:
        return float(compiled_returns(env, act).mean()), EPISODES
    returns = np.empty(0)
    for count in (*SCREENS, EPISODES):
        returns = np.append(returns, gymnasium_returns(env, act, range(len(returns), count)))
        if screened and clearly_below(returns, threshold(env)):
            break
    return float(returns.mean()), len(returns)


def clearly_below(returns: np.ndarray, level: float) -> bool:
    return returns.mean() + stats.t.isf(SCREEN_RISK, len(returns) - 1) * stats.sem(returns) < level


def greedy(network: dict, observations: np.ndarray) -> np.ndarray:
    """A peer's most likely actions: its layers, after any normalisation of its input."""
    limit, (*hidden, (last, last_bias)) = network.get("clip", np.inf), network["layers"]
    values = (observations - network.get("mean", 0.0)) / network.get("spread", 1.0)
    values = values.clip(-limit, limit).astype(np.float32)
    for matrix, bias in hidden:
        values = np.maximum(values @ matrix + bias, 0) if network.get("relu") else np.tanh(values @ matrix + bias)
    outputs = values @ last + last_bias
    if (bound := network.get("bound")) is None:
        return outputs.argmax(axis=1)
    return bound * np.tanh(outputs) if network["squashed"] else outputs.clip(-bound, bound)


def compiled_returns(env: str, act) -> np.ndarray:
    """All episodes at once, on the dynamics that tests/simulators/test_compiled_control.py checks."""
    simulator, keys = _simulator(env), Stream(SEED, "judge").keys(EPISODES)
    states, playing, returns = simulator.start_states(keys), np.arange(EPISODES), np.zeros(EPISODES)
    for step in range(simulator.objective.steps):
        actions = act(simulator.observe(states)[0].astype(np.float32))
        states, rewards, ended = simulator.step(states, actions, keys[playing], step)
        returns[playing] += rewards
        states, playing = states[~ended], playing[~ended]
        if not len(playing):
            break
    return returns


def gymnasium_returns(name: str, act, episodes: range) -> np.ndarray:
    envs, returns = [gym.make(name, disable_env_checker=True) for _ in episodes], np.zeros(len(episodes))
    playing = {place: envs[place].reset(seed=SEED + episode)[0] for place, episode in enumerate(episodes)}
    while playing:
        for place, action in zip(list(playing), act(np.array(list(playing.values()))), strict=True):
            playing[place], reward, terminated, truncated, _ = envs[place].step(action)
            returns[place] += reward
            if terminated or truncated:
                del playing[place]
    return returns


def _actor(policy: Policy | dict | Callable):
    if isinstance(policy, Policy):
        policy.seed(SEED)
        return lambda observations: policy.predict(observations)[0]
    if callable(policy):
        return policy
    if "example" in policy and not np.allclose(greedy(policy, policy["example"][0]), policy["example"][1], atol=1e-3):
        raise RuntimeError("The judge's copy of a peer's network does not act as the peer does.")
    return lambda observations: greedy(policy, observations)


@cache
def _simulator(env: str):
    return SIMULATORS[env]()
