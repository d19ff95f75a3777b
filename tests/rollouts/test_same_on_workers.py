"""Whole runs with real choosers give one result at any number of workers."""

import msgspec
import pytest

import surefoot


def records(result):
    return [msgspec.structs.replace(record, seconds=0.0) for record in result.records]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("problem", "chooser"), [("Taxi-v4", "auto"), ("FrozenLake-v1", "e3")])
def test_explorers_that_count_as_they_play_stay_in_this_process(problem, chooser):
    one, two = (surefoot.improve(problem, chooser=chooser, max_steps=30_000, workers=count) for count in (1, 2))
    assert records(one) == records(two)
