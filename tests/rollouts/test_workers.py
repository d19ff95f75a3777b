"""Threads, processes and a Dask cluster give what one worker gives, and their copies keep episodes independent.

Starting a process is slow, so most tests share two. Their planted faults strike only outside the main process.
"""

import itertools
import math
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace

import cues
import gymnasium as gym
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from offers import AlwaysTest, Offer

import surefoot
from surefoot.algorithms.replay.learner import Replay
from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.cli import names
from surefoot.errors import OutOfBudget, SimulatorError, SurefootError
from surefoot.estimation.paired import Pairs
from surefoot.policies.adapting import as_policy
from surefoot.rollouts import chunks, executors, remote, tasks
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.watchdog import watchdog
from surefoot.seeding import Stream
from surefoot.simulators.compiled import simulator as compiled
from surefoot.simulators.gym import restoring

MAIN = os.getpid()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored


class Shared(executors.ProcessPool):
    latency = 3e-4  # so that even these small jobs are sent

    def close(self, clean_up):
        if clean_up is not None:
            self.broadcast(clean_up)


@pytest.fixture(scope="module")
def two_processes():
    pool = Shared(2)
    yield pool
    super(Shared, pool).close(None)


@pytest.fixture
def pool(two_processes, monkeypatch):
    monkeypatch.setattr(executors, "ProcessPool", lambda count: two_processes)
    return two_processes


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            processes=True, host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=2
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class Abroad(cues.Cue):
    """Calls `mishap` at each reset outside the main process."""

    def __init__(self, mishap):
        super().__init__()
        self.mishap = mishap

    def reset(self, *, seed=None, options=None):
        if os.getpid() != MAIN:
            self.mishap(self, seed)
        return super().reset(seed=seed)


class Lottery(gym.Env):
    """Pays one draw, whatever the seed."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, draw):
        self.draw = draw

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.draw(), True, False, {}


def play(problem, workers, policy="uniform", episodes=64, budget=None, **options):
    """The episodes, or None if the budget ran out; the steps that were counted; and the tasks that were sent."""
    with session(problem, Settings(workers=workers, horizon=50), Budget()) as playing:
        playing.budget = budget or Budget()
        try:
            found = playing.play(as_policy(policy, playing.simulator), Stream(0).keys(episodes), **options)
        except OutOfBudget:
            found = None
        return found, playing.budget.steps, playing.workers.remote and playing.workers.remote.tasks_sent


def improved(problem, workers, **options):
    parts = {"chooser": Offer(cues.right), "step": AlwaysTest(), "max_steps": 8_000, "horizon": 4}
    result = surefoot.improve(problem, workers=workers, **parts | options)
    assert result.improved
    return result.certificate, result.simulator_steps, result.policy.weights


def dying_once(marker):
    """Kills one worker, part-way through its tasks."""

    def mishap(env, seed):
        env.resets = getattr(env, "resets", 0) + 1
        if env.resets == 60:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

    return Abroad(mishap)


@given(st.integers(1, 10_000), st.integers(1, 300))
@settings(max_examples=50, derandomize=True, deadline=None)
def test_spans_cover_each_place_once_and_evenly(length, count):
    spans = chunks.spans(length, count)
    assert [place for span in spans for place in range(*span)] == list(range(length))
    sizes = [stop - start for start, stop in spans]
    assert 1 <= min(sizes) >= max(sizes) - 1


@pytest.mark.parametrize("form", ["instance", "id", "batched", "compiled"])
def test_processes_play_the_same_steps(pool, form):
    problem, shift = cues.problem(form), 1
    rule = lambda observation: (int(observation[0]) + shift) % 3 * (observation[0] > 0)  # noqa: E731
    (one, *_), (two, _, sent) = (play(problem, count, rule, 1_024, record=True) for count in (1, 2))
    assert sent >= 2
    assert np.array_equal(one.trace.codes, two.trace.codes)
    assert np.array_equal(one.totals, two.totals)
    assert np.array_equal(one.trace.actions, two.trace.actions)


@pytest.mark.parametrize("form", ["instance", "compiled"])
@pytest.mark.parametrize("max_steps", [3, 1_500, 2_047, 2_048])
def test_the_budget_runs_out_at_the_same_step(pool, monkeypatch, form, max_steps):
    monkeypatch.setattr(compiled, "NATIVE", replace(compiled.NATIVE, chunk_steps=256))
    for workers in (1, 2):
        found, steps, _ = play(cues.problem(form), workers, episodes=512, budget=Budget(max_steps))
        assert (found is not None, steps) == (max_steps == 512 * cues.STEPS, max_steps)


def test_threads_are_used_though_the_limits_exceed_the_budget():
    with session(cues.compiled(), Settings(workers=2, horizon=10**6), Budget(1_000)) as playing:
        assert playing.play(as_policy("uniform", playing.simulator), Stream(0).keys(200)).steps == 200 * cues.STEPS
        assert playing.workers.threads is not None


def test_a_simulator_that_works_in_its_parameters_gets_one_thread(monkeypatch):
    def start(state, noise, parameters):
        pass

    def step(state, action, noise, parameters):
        parameters[0] = noise.random()
        return parameters[0], False

    def threaded(problem):
        calls, on_threads = [], chunks.on_threads
        with monkeypatch.context() as patch:
            patch.setattr(chunks, "on_threads", lambda *arguments: calls.append(1) or on_threads(*arguments))
            surefoot.evaluate(problem, "uniform", episodes=4_096, horizon=200, workers=2)
        return bool(calls)

    assert threaded(cues.compiled(steps=200))
    assert not threaded(surefoot.CompiledSimulator(start=start, step=step, state_size=1, actions=2, parameters=[0]))


class Walk(gym.Env):
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0.0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place += action + self.np_random.normal()
        return np.float32([self.place]), self.place, False, False, {}


class ForgetfulWalk(Walk):
    """Its pickle loses the place, which no reset shows."""

    def __getstate__(self):
        return vars(self) | {"place": 0.0}


@pytest.mark.parametrize(
    ("env", "method", "travels"),
    [(Walk, "attributes", True), (Walk, "user", True), (Walk, "replay", True), (ForgetfulWalk, "attributes", False)],
)
def test_restored_states_are_played_by_workers_and_change_nothing(pool, monkeypatch, env, method, travels):
    if method == "replay":
        for other in ("ByAttributes", "ByCopy"):
            monkeypatch.setattr(restoring, other, restoring.ByReplay)
    own = {"get_state": lambda env: env.place, "set_state": lambda env, place: setattr(env, "place", place)}

    def restarted(workers):
        settings = Settings(workers=workers, horizon=1_200, **(own if method == "user" else {}))
        with session(env, settings, Budget()) as playing:
            policy, stream = as_policy("uniform", playing.simulator), Stream(0)
            states = playing.play(policy, stream.keys(1), keep_states=True).recorded.states[[5, 5, 70, -1]]
            assert playing.simulator.restoring.env.method == method
            found = playing.play(policy, stream.keys(4), starts=states, record=True)
            assert workers == 1 or (playing.workers.remote.tasks_sent > 0) == travels
            return found.totals.tolist(), found.recorded.codes.tolist(), playing.budget.steps

    assert restarted(2) == restarted(1)


def test_both_sides_of_one_pair_are_played_at_once(pool):
    with session(Walk, Settings(workers=2, horizon=2_000), Budget()) as playing:
        left, right = (as_policy(lambda seen, action=action: action, playing.simulator) for action in range(2))
        pairs = Pairs.play(playing, right, left, Stream(0).keys(1))
        assert playing.workers.remote.tasks_sent == 2
    assert pairs.mean == pytest.approx(2_000 * 2_001 / 2)


def test_fitting_while_workers_play_changes_no_result(pool):
    def learned(workers):
        chooser = Replay(first_round_steps=600, overlap_share=1.0)
        result = surefoot.improve(Walk, chooser=chooser, horizon=20, max_steps=6_000, workers=workers)
        return result.certificate, result.policy.anchor.fingerprint()

    assert learned(2) == learned(1)
    assert learned(1)[0].verdict == "confirmed"


def test_a_cluster_plays_compiled_simulators_and_stays_open(client):
    table = surefoot.MDP(np.full((2, 2, 2), 0.5), [[0, 1], [2, 3]], gamma=0.9)
    (one, *_), (two, _, sent) = (play(table, workers, episodes=2_000) for workers in (1, client))
    assert sent >= 2
    assert np.array_equal(one.totals, two.totals)
    assert client.status == "running"
    assert not client.list_datasets()


@pytest.mark.parametrize("kind", [Shared, executors.DaskCluster])
def test_a_large_simulator_is_copied_once_by_each_worker(pool, client, kind, monkeypatch, tmp_path):
    def note_the_copy(env, seed):
        if not hasattr(env, "noted"):
            env.noted = tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=tmp_path)

    env = Abroad(note_the_copy)
    env.table = np.arange(100_000)
    sizes, submit = [], kind.submit
    monkeypatch.setattr(kind, "latency", 3e-4)
    monkeypatch.setattr(kind, "submit", lambda *call: sizes.append(len(call[-1])) or submit(*call))
    play(env, 2 if kind is Shared else client, episodes=200)
    copiers = [path.name.split("-")[0] for path in tmp_path.iterdir()]
    assert len(sizes) > 2 == len(set(copiers)) == len(copiers)
    assert max(sizes) < 10_000


def test_a_broadcast_reaches_each_process_once(pool):
    assert [len(set(pool.broadcast(os.getpid))) for _ in range(10)] == [2] * 10


def test_copies_of_a_generator_do_not_replay_its_noise(pool):
    generator = np.random.default_rng(0)
    found, _, sent = play(Lottery(lambda: generator.random()), 2, episodes=400)
    assert sent > 2
    assert len(set(found.totals)) == 400


def test_unless_the_copies_are_seeded_afresh_they_do(monkeypatch):
    class Here(dict):
        """Two workers that are both in this process, where the safeguard can be taken away."""

        latency, fetch, store, discard = 1e-4, None, dict.__setitem__, dict.pop
        workers = itertools.cycle(["first", "second"])

        def capacity(self, native):
            return 2

        def submit(self, function, pickled):
            task = replace(pickle.loads(pickled), run=next(self.workers), fetch=dict(self).get)
            future = executors.Future()
            future.set_result(function(pickle.dumps(task)))
            return future

        def close(self, clean_up):
            pass

    monkeypatch.setattr(executors, "ProcessPool", lambda count: Here())
    monkeypatch.setattr(tasks, "reseed", lambda generators, seed: None)
    monkeypatch.setattr(tasks, "_runs", {})
    found, *_ = play(Lottery(np.random.default_rng(0).random), 2, episodes=400)
    assert len(set(found.totals)) < 300


def test_noise_that_cannot_be_seeded_stays_in_this_process(pool):
    draws = np.random.default_rng(0).random(5_000).tolist()
    with pytest.warns(UserWarning, match="cannot be seeded"):
        found, _, sent = play(Lottery(lambda: draws.pop()), 2, episodes=400)
    assert (sent, len(set(found.totals))) == (0, 400)


def test_a_baseline_that_reads_the_env_reads_the_one_being_played(pool):
    env = cues.Cue(blind=True)
    with pytest.warns(UserWarning, match="live environment"):
        found = surefoot.evaluate(env, lambda observation: env.cue, episodes=100, workers=2)
    assert found.estimate == cues.STEPS


def test_a_copy_that_plays_differently_is_refused(pool):
    with pytest.raises(SurefootError, match="copy of Abroad plays differently"):
        play(Abroad(lambda env, seed: setattr(env, "blind", True)), 2)


def test_memory_that_shows_late_in_a_worker_is_found(pool):
    def tire(env, seed):
        env.resets = getattr(env, "resets", 0) + 1
        env.blind = env.resets > 100

    with pytest.raises(SimulatorError, match="worker's copy of Abroad no longer plays"):
        surefoot.evaluate(Abroad(tire), cues.right, episodes=1_000, workers=2)


def test_a_fault_gives_the_message_that_one_worker_gives(pool):
    keys = Stream(0).keys(64)

    class Rare(cues.Cue):
        def reset(self, *, seed=None, options=None):
            if seed in (int(keys[20]) >> 33, int(keys[40]) >> 33):
                raise RuntimeError("boom")
            return super().reset(seed=seed)

    for workers in (1, 2):
        with pytest.raises(SimulatorError, match=r"RuntimeError\('boom'\) \(episode 21, step 1\)") as raised:
            play(Rare, workers)
        assert isinstance(raised.value.__cause__, RuntimeError)


def test_a_file_is_sent_as_the_program_left_it(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "shifted_rule.py").write_text("SHIFT = 1\ndef rule(seen):\n    return (int(seen[0]) + SHIFT) % 3\n")
    rule = names.own(f"{tmp_path}/shifted_rule.py:rule")
    sys.modules["shifted_rule"].SHIFT = 0
    found, _, sent = play(cues.Cue, 2, rule)
    assert sent
    assert (found.totals == cues.STEPS).all()


def test_what_cannot_be_pickled_needs_a_function_that_makes_it(pool):
    def make():
        env = cues.Cue()
        env.lock = threading.Lock()
        return env

    with pytest.raises(SurefootError, match=r"Could not send Cue.*lock"):
        play(make(), 2)
    assert play(make, 2)[2]


@pytest.mark.parametrize("waits_in", ["a job", "the repeated trial"])
def test_a_step_that_hangs_in_a_worker_does_not_outlast_max_seconds(pool, monkeypatch, tmp_path, waits_in):
    def hang(env, seed):
        while (tmp_path / "hang").exists():
            time.sleep(0.01)

    monkeypatch.setattr("surefoot.rollouts.watchdog.PATIENCE_SECONDS", 0.2)
    with session(Abroad(hang), Settings(workers=2, horizon=50), Budget()) as playing:
        job = as_policy("uniform", playing.simulator), Stream(0).keys(400)
        playing.play(*job)
        (tmp_path / "hang").touch()
        playing.budget = Budget(max_seconds=0.1)
        ending = (
            pytest.raises(OutOfBudget) if waits_in == "a job" else pytest.raises(SimulatorError, match="time is up")
        )
        try:
            with ending, watchdog(playing.budget):
                playing.play(*job) if waits_in == "a job" else playing.workers.changed()
        finally:
            (tmp_path / "hang").unlink()


def test_a_deadline_ends_the_wait_for_slow_workers(pool):
    slow = Abroad(lambda env, seed: time.sleep(0.005))
    began = time.monotonic()
    assert play(slow, 2, episodes=40_000, budget=Budget(max_seconds=0.3))[0] is None
    assert time.monotonic() - began < 30  # all of them would take 100 s


def test_a_run_is_the_same_everywhere_and_outlives_a_worker(pool, client, tmp_path):
    expected = improved(dying_once(tmp_path / "unused"), 1)
    for name, workers in (("processes", 2), ("cluster", client.scheduler.address)):
        assert improved(dying_once(tmp_path / name), workers) == expected
        assert (tmp_path / name).exists()


def test_episodes_that_always_kill_their_worker_give_an_error(pool, monkeypatch):
    monkeypatch.setattr(remote, "MOST_DEATHS", 2)
    fatal = int(Stream(0).keys(64)[40]) >> 33
    with pytest.raises(SurefootError, match="died each of the 2 times") as raised:
        play(Abroad(lambda env, seed: seed == fatal and os._exit(1)), 2)
    first, last = map(int, re.search(r"episodes (\d+) to (\d+)", str(raised.value)).groups())
    assert first <= 41 <= last


SCRIPT = """
import os, signal, surefoot
MAIN = os.getpid()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
def rule(observation):
    if os.getpid() != MAIN:
        try:
            os.mkdir("pressed")
            print(os.getpid(), flush=True)
            os.killpg(MAIN, signal.SIGINT)
        finally:
            signal.pause()
    return 0
try:
    surefoot.evaluate("CartPole-v1", rule, episodes=4, workers=2)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
def test_a_script_needs_no_guard_and_ctrl_c_leaves_no_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, start_new_session=True, timeout=200
    )
    worker, last = done.stdout.split()
    assert (last, done.stderr) == ("interrupted", "")
    assert not psutil.pid_exists(int(worker))


@pytest.mark.parametrize("workers", [0, 1.5, "2", True, object(), math.inf])
def test_other_workers_are_refused(workers):
    with pytest.raises(SurefootError, match=r"workers must be .* Dask client"):
        surefoot.evaluate(cues.Cue, workers=workers)


def test_a_cluster_that_cannot_be_had_gives_a_clear_error(monkeypatch):
    monkeypatch.setattr(executors, "CONNECTING_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(SurefootError, match="No Dask scheduler could be reached"):
            surefoot.evaluate(cues.Cue, workers=address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(SurefootError, match=r"surefoot\[dask\]"):
            surefoot.evaluate(cues.Cue, workers=address)
