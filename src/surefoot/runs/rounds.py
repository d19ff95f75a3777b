"""A run's records as a table with one row for each round."""

from collections.abc import Iterable

from surefoot.display import Rows
from surefoot.records import Accepted, AnyRecord, Proposed, Refused


def rounds(records: Iterable[AnyRecord]) -> Rows:
    """`Result.history` documents the columns."""
    rows = Rows()
    for record in records:
        if isinstance(record, Proposed):
            rows.append(
                {
                    "round": record.round,
                    "seconds": record.seconds,
                    "simulator_steps": record.simulator_steps,
                    "outcome": "not tested" if record.alpha is None else "cut short",
                    "alpha": record.alpha,
                    "gain": record.pilot_gain,
                    "pairs": 0,
                    "current_return": record.current_return,
                    "advantage": record.advantage,
                    "method": record.method,
                    "reason": record.reason,
                }
            )
        elif isinstance(record, Accepted | Refused):
            row = rows[-1]
            row.update(seconds=record.seconds, simulator_steps=record.simulator_steps, outcome=record.kind)
            if record.test is not None:
                row.update(gain=record.test.estimate, pairs=record.test.episodes)
            if isinstance(record, Accepted):
                row.update(current_return=record.current_return)
    return rows
