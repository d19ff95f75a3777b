import numpy as np
import pytest
from scipy.stats import chisquare

from surefoot.errors import SimulatorError
from surefoot.seeding import Stream
from surefoot.simulators.compiled.simulator import CompiledSimulator

DEMANDS = np.array([0.0, 5.0, 9.0, 20.0])
CHANCES = np.array([0.5, 0.0, 0.3, 0.2])


def stay(state, action, noise):
    return 0.0, True


def starts(start, count=4_000, parameters=()):
    simulator = CompiledSimulator(step=stay, start=start, state_size=5, actions=2, parameters=parameters)
    return simulator.start_states(Stream("choice").keys(count))


def test_choice_draws_as_numpys_does():
    def start(state, noise, chances):
        state[0] = noise.choice(DEMANDS, p=chances)
        state[1] = noise.choice((-1, 1))
        state[2:] = noise.choice(3, 3, replace=False)

    states = starts(start, parameters=CHANCES)
    values, counts = np.unique(states[:, 0], return_counts=True)
    assert values.tolist() == [0, 9, 20]
    assert chisquare(counts, [2_000, 1_200, 800]).pvalue > 1e-4
    assert states[:, 1].mean() == pytest.approx(0, abs=0.06)
    orders, counts = np.unique(states[:, 2:], axis=0, return_counts=True)
    assert np.sort(orders).tolist() == [[0, 1, 2]] * 6
    assert chisquare(counts).pvalue > 1e-4


def test_a_method_that_numba_lacks_is_named():
    def start(state, noise):
        state[0] = noise.vonmises(0.0, 1.0)

    with pytest.raises(SimulatorError, match=r"calls noise\.vonmises, which Numba does not have"):
        starts(start)
