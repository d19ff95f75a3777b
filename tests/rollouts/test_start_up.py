"""What a run costs before its first step, seen from a new process."""

import gymnasium as gym
import overhead

import surefoot


def test_a_second_run_compiles_nothing_and_imports_no_library_that_it_does_not_use():
    surefoot.improve(gym.make("CartPole-v1"), max_steps=5_000, seed=0, workers=1)
    _, compiled, imported = overhead.watched_run("'CartPole-v1'", 5_000)
    assert not compiled
    assert not imported


def test_the_watch_sees_what_is_compiled_and_imported():
    problem = "__import__('numba').njit(lambda: 'CartPole-v1')() + __import__('rich').__name__[:0]"
    _, compiled, imported = overhead.watched_run(problem, 5_000)
    assert ("<lambda>" in compiled, imported) == (True, ["rich"])


def test_a_run_on_a_gymnasium_env_imports_no_more_of_scipy_than_numba_does():
    run = "import surefoot, sys; surefoot.improve('CartPole-v1', max_steps=5_000); print(*sys.modules)"
    modules = set(overhead.in_new_process("-c", run)[1].split())
    assert "surefoot.cpi.loop" in modules
    assert not modules & {"scipy.sparse", "scipy.special", "scipy.stats"}
