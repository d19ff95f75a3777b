"""Showing a few episodes on the screen."""

from contextlib import closing
from dataclasses import replace
from typing import Any

from surefoot.api.options import Settings
from surefoot.api.problems import as_simulator
from surefoot.errors import SurefootError
from surefoot.policies.policy import Policy
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream
from surefoot.simulators.gym.adapter import is_env

SHOWN_EPISODES = 3


def show_episodes(problem: Any, settings: Settings, runner: Runner, policy: Policy, episodes: int) -> None:
    """They play in an env of their own, so the episodes that are measured do not wait for the screen."""
    simulator = runner.simulator
    budget = runner.budget
    if simulator.capabilities.lockstep:
        raise SurefootError(f"Only a Gymnasium environment can be rendered, and {simulator.name} is not one.")
    if is_env(problem):
        raise SurefootError("Rendering needs a Gymnasium id, or a function that makes the env and takes render_mode.")
    # From an id, Gymnasium opens a window for an env that can only draw arrays.
    modes = simulator.source.metadata.get("render_modes") or []
    if "human" not in modes and not (isinstance(problem, str) and "rgb_array" in modes):
        raise SurefootError(f"{simulator.name} cannot be rendered: its render_modes are {modes}, without 'human'.")
    arguments = (settings.env_kwargs or {}) | {"render_mode": "human"}
    try:
        shown = as_simulator(problem, replace(settings, env_kwargs=arguments), budget.prepay)
    except SurefootError as error:
        raise SurefootError(f"{simulator.name} cannot be rendered with render_mode='human'. {error}") from error
    with closing(shown), budget.at_most(budget.left / 2):
        if shown.source.render_mode != "human":
            raise SurefootError(f"{simulator.name} cannot be rendered: the function that makes it ignores render_mode.")
        player = Runner(shown, runner.objective, budget, workers=1)
        stream = Stream(int(settings.seed), "render")
        for _ in range(min(episodes, SHOWN_EPISODES)):
            player.play(policy, stream.keys(1))
