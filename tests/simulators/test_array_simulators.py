import importlib.util

import numpy as np
import pytest
from scipy import stats

from surefoot import BatchedSimulator, CompiledSimulator, SurefootError, evaluate
from surefoot.checks.statistics import move_together
from surefoot.seeding import Stream
from surefoot.simulators.batched.noise import Noise
from surefoot.simulators.compiled import kernels

KEYS = Stream(0).keys(4_000)


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda noise: noise.uniform(2, 5), stats.uniform(2, 3)),
        (lambda noise: noise.normal(1, 2), stats.norm(1, 2)),
        (lambda noise: noise.exponential(3), stats.expon(scale=3)),
        (lambda noise: noise.integers(4), stats.randint(0, 4)),
        (lambda noise: noise.integers(-2, 3), stats.randint(-2, 3)),
        (lambda noise: noise.geometric(0.3), stats.geom(0.3)),
        (lambda noise: noise.poisson(5), stats.poisson(5)),
        (lambda noise: noise.poisson(np.full(len(noise), 0.5)), stats.poisson(0.5)),
        (lambda noise: noise.binomial(10, 0.2), stats.binom(10, 0.2)),
        (lambda noise: noise.choice([0.2, 0, 0.8]), stats.rv_discrete(values=([0, 2], [0.2, 0.8]))),
    ],
)
def test_each_draw_inverts_its_distribution_at_the_rows_own_uniform(draw, law):
    assert draw(Noise(KEYS, 3)) == pytest.approx(law.ppf(Noise(KEYS, 3).random()))


def test_a_rows_noise_does_not_depend_on_its_company_and_never_repeats():
    noise = Noise(KEYS, 3)
    first, second = noise.random(), noise.random()
    assert np.array_equal(Noise(KEYS[7:9], 3).random(), first[7:9])
    assert not np.isin(first, [second, Noise(KEYS, 4).random()]).any()


def test_numpy_lays_out_sfc64_as_the_kernels_assume():
    generator, words = kernels.new_noise()
    generator.integers(10, dtype=np.uint32)
    assert generator.bit_generator.state["has_uint32"] == 1
    words[:] = [11, 22, 33, 1, 0]
    state = generator.bit_generator.state
    assert (state["state"]["state"].tolist(), state["has_uint32"], state["uinteger"]) == ([11, 22, 33, 1], 0, 0)


def test_an_edited_step_function_is_never_stale(tmp_path):
    import cues

    for reward in (1.0, 22.0):
        (path := tmp_path / "edited.py").write_text(f"def step(state, action, noise):\n    return {reward}, True\n")
        module = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location("edited", path))
        spec.loader.exec_module(module)
        simulator = CompiledSimulator(step=module.step, start=cues._start, state_size=2, actions=2, parameters=[0, 0])
        assert evaluate(simulator, episodes=4).mean == reward


def test_functions_of_the_wrong_form_are_named():
    def batched(step):
        return BatchedSimulator(start=lambda noise: noise.random(), step=step, actions=2)

    for step, message in [
        (lambda states, actions, noise: states, "must return"),
        (lambda states, actions, noise: (states, np.zeros(99), False), "rewards, but got the shape"),
        (lambda states, actions, noise: (states, "much", False), "numbers from step's rewards"),
    ]:
        with pytest.raises(SurefootError, match=message):
            evaluate(batched(step))
    with pytest.raises(SurefootError, match="could not compile the simulator's start"):
        evaluate(CompiledSimulator(start=lambda state: None, step=None, state_size=1, actions=2))


def test_only_rows_that_share_noise_move_together():
    generator = np.random.default_rng(0)
    assert not any(move_together(generator.poisson(0.5, (8, 48, 3))) for _ in range(200))
    assert not move_together(np.zeros((8, 48, 3)))
    assert move_together(generator.normal(size=(8, 48, 3)) + generator.normal(size=(8, 1, 3)))
