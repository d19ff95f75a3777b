"""What a callback model needs of an `Environment` beyond what any env does."""

import gc
from contextlib import closing
from dataclasses import replace

import gymnasium as gym

from surefoot.errors import SurefootError
from surefoot.introspection.generators import global_generators, saved_states, set_states
from surefoot.introspection.object_state import SavedState
from surefoot.seeding import Stream
from surefoot.simulators.callback.env import CallbackEnv
from surefoot.simulators.episodes import Episodes, Job
from surefoot.simulators.gym import stepping
from surefoot.simulators.gym.adapter import layers
from surefoot.simulators.gym.replay import RandomAgent, begin, first_difference, new_seed, reproduces
from surefoot.simulators.gym.restoring import Restoring, self_check
from surefoot.simulators.gym.snapshots import ByReplay

# How many episodes are begun in search of one that has a decision.
_SEARCHED_EPISODES = 200
# Whether a restored state meets new noise is tried this often, over this many steps.
_NOISE_TRIALS = 4
_NOISE_STEPS = 20


def model_in(env: gym.Env) -> CallbackEnv | None:
    """The callback model under an env's wrappers, if it is one."""
    innermost = layers(env)[-1]
    return innermost if isinstance(innermost, CallbackEnv) else None


class Host:
    """It finds out how the model calls `decide`, and in the end gives the user's program its global generators back."""

    sealed_for_surefoot = True

    def __init__(self, env: gym.Env, model: CallbackEnv) -> None:
        self.model = model
        self._generators = global_generators()
        self._states = saved_states(self._generators)
        seeds = Stream("checks", "first decision")
        for _ in range(_SEARCHED_EPISODES):
            if model.habits.opening is None:
                stepping.reset(env, seeds.seed())

    def require_totals(self, job: Job, episodes: Episodes) -> None:
        """An episode that is cut short of its only total, or of its measures, would seem to have none."""
        is_scored = not job.record and job.starts is None
        if not (is_scored and (~episodes.ended & (episodes.lengths == job.time_left)).any()):
            return
        cut = f"The horizon of {job.time_left[0]:,} decisions cuts {self.model.name} off before it returns its"
        if job.gamma == 1 and not self.model.habits.gives_totals:
            raise SurefootError(
                f"{cut} total. Leave the horizon out, or pass the total so far: decide(observation, total=...)."
            )
        if job.signals and not job.prices:
            raise SurefootError(f"{cut} measures. Leave the horizon out, or end the model's own episodes sooner.")

    def close(self) -> None:
        self.model.close()
        gc.collect()  # an abandoned model's generators are in cycles, and close only when they are collected
        set_states(self._generators, self._states)


class ByModelReplay(ByReplay):
    """New noise goes into the generators that the paused model holds, which are no attributes of its env."""

    def contents(self) -> SavedState:
        model = model_in(self.env)
        assert model is not None
        return SavedState(generators=model.generators())


def restoring_by_replay(env: gym.Env, agent: RandomAgent) -> Restoring:
    """A paused model can be neither copied nor put back, so only replay is tried."""
    with closing(env.unwrapped):  # which abandons the last trial's episode
        reason = self_check(ByModelReplay(env), agent) or _why_noise_stays(ByModelReplay(env), agent)
    return Restoring(None, {ByReplay.method: reason}) if reason else Restoring(ByModelReplay(env), {})


def _why_noise_stays(restorable: ByModelReplay, agent: RandomAgent) -> str | None:
    """If a restored state always meets the same future, a learner would only learn that future by heart."""
    varies = False
    for _ in range(_NOISE_TRIALS):
        episode = agent.record(restorable, _NOISE_STEPS)
        begin(restorable, episode.seed)
        restorable.renew_noise(new_seed(agent.rng))
        if first_difference(restorable, episode.steps, agent.count_steps):
            return None
        varies = varies or not reproduces(restorable, replace(episode, seed=new_seed(agent.rng)), agent.count_steps)
    return "the model draws its noise before its decisions, so a replayed state has no new future" if varies else None
