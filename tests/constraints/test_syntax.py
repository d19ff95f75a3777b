"""Constraints are read as people write them, and never run."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot import SurefootError
from surefoot.constraints.constraint import Event
from surefoot.constraints.syntax import constraint_texts, read_constraints

SOLD = ("sold", "sum")


def fields(text):
    (each,) = read_constraints([text])
    return each.sign, each.measure, each.per, each.event, pytest.approx(each.limit), pytest.approx(each.factor)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("wait <= 5", (-1, ("wait", "mean"), None, None, 5, 0)),
        ("  time in queue:last>-1e3 ", (1, ("time in queue", "last"), None, None, -1000, 0)),
        ("sold:sum / demand:sum >= 0.95", (1, SOLD, ("demand", "sum"), None, 0.95, 0)),
        ("sold:sum/demand:sum ≥ 95 %", (1, SOLD, ("demand", "sum"), None, 0.95, 0)),
        ("0.95 <= sold:sum / demand:sum", (1, SOLD, ("demand", "sum"), None, 0.95, 0)),
        ("sold:sum <= 1.1 * baseline", (-1, SOLD, None, None, 0, 1.1)),
        ("sold:sum >= Baseline * 0.9", (1, SOLD, None, None, 0, 0.9)),
        ("sold:sum >= baseline - 2", (1, SOLD, None, None, -2, 1)),
        ("P(sold:sum < 3) <= 1%", (-1, SOLD, None, Event("<", 3), 0.01, 0)),
        ("chance(sold:sum) <= baseline", (-1, SOLD, None, Event(">", 0), 0, 1)),
        ("'reward/ctrl':sum >= -2", (1, ("reward/ctrl", "sum"), None, None, -2, 0)),
    ],
)
def test_each_form_is_read(text, expected):
    assert fields(text) == expected


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("wait = 5", "no <= or >="),
        ("wait <= five", "cannot be read"),
        ("wait <= 1.1 * basline", "cannot be read"),
        ("wait <= 0,95", "cannot be read"),
        ("0 <= wait <= 5", "cannot be read"),
        ("__import__('os').getcwd() <= 1", "cannot be read"),
        ("wait <= 1e999", "finite"),
        ("P(late) <= 0", "never happens"),
        ("P(late) <= 5", "between 0 and 1"),
        ({"wait": 5}, "list of texts"),
        ("w" * 600 + " <= 1", "limit of 500"),
    ],
)
def test_what_is_no_constraint_is_refused(given, cause):
    with pytest.raises(SurefootError, match=cause):
        constraint_texts(given)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab:sum/ <>=()*P'\"+-.0915%e_", max_size=30))
def test_any_text_is_read_or_refused_in_words(text):
    try:
        (constraint,) = read_constraints([text])
    except SurefootError as error:
        assert repr(text) in str(error) or repr(text.strip()) in str(error)
    else:
        assert constraint.sign in (-1, 1)
