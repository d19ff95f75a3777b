import pytest
import suite_exact
from suite_families.bundled import dual_sourcing

import surefoot
from surefoot.problems import DualSourcing


# The trained networks of Böttcher, Asikis and Fragkos, INFORMS Journal on Computing, repository 2022.0136, are means of
# sampled runs. The optima come from a dynamic programme that shares no code with this project.
@pytest.mark.parametrize(
    ("lead_time", "premium", "optimum", "network"),
    [(2, 5, 16.770, 16.82), (2, 10, 19.733, 19.76), (2, 20, 23.071, 23.13), (3, 20, 24.336, 24.36)],
)
def test_the_optimum_is_the_known_one(lead_time, premium, optimum, network):
    found = suite_exact.optimal_value(dual_sourcing(lead_time, premium))
    assert found == pytest.approx(optimum, abs=0.001)
    assert found == pytest.approx(network, rel=0.005)


def test_the_simulator_gives_the_rules_long_run_cost():
    found = surefoot.evaluate(DualSourcing(4, 10), episodes=1_000)
    # An episode's mean has a deviation of about 0.5.
    assert found.mean == pytest.approx(21.90, abs=4 * 0.5 / 1_000**0.5)


@pytest.mark.parametrize("arguments", [{"lead_time": 0}, {"lead_time": 2.5}, {"premium": -1}, {"premium": "high"}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(surefoot.SurefootError, match=next(iter(arguments))):
        DualSourcing(**arguments)
