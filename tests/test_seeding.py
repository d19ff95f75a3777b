import numpy as np
import pytest
from scipy import stats

from surefoot.seeding import Stream, derive, reset_seed, spread_picks, to_unit, uniforms


def test_derive_is_splitmix64():
    assert derive(np.zeros(1, np.uint64), np.arange(2, dtype=np.uint64)).tolist() == [
        0xE220A8397B1DCDAF,
        0x6E789E6AA1B965F4,
    ]


def test_a_stream_never_repeats_and_does_not_depend_on_how_it_is_read():
    pieces = Stream(0, "audit")
    assert np.array_equal(np.concatenate([pieces.keys(3), pieces.keys(997)]), Stream(0).child("audit").keys(1_000))
    keys = np.concatenate([Stream(*address).keys(1_000) for address in [(0,), (1,), (0, 1), (0, "1"), (1, 0)]])
    assert len(set(keys.tolist())) == len(keys)


def test_noise_is_uniform_and_unrelated_across_keys_steps_and_channels():
    keys = Stream(0).keys(20_001)
    draws = [uniforms(keys[1:], step, channel) for step in range(3) for channel in range(3)]
    draws.append(uniforms(keys[:-1], 0, 0))
    assert min(stats.kstest(row, "uniform").pvalue for row in draws) > 1e-3
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 4 / 20_000**0.5


def test_the_extremes_stay_in_range():
    low, high = to_unit(np.array([0, 2**64 - 1], np.uint64))
    assert 0 < low < high < 1
    assert reset_seed(2**64 - 1) == 2**31 - 1


def test_spread_picks_do_not_fall_in_step_with_a_cycle():
    moments = spread_picks(np.ones(4_000), 1_000, np.random.default_rng(0), jitter=True) % 4
    assert np.bincount(moments, minlength=4) == pytest.approx(250, abs=4 * (1_000 * 3 / 16) ** 0.5)
