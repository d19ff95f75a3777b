"""Turning each constraint's Lagrange multiplier into prices on what steps report, so that any learner can see it."""

import numpy as np

from surefoot.constraints.constraint import Constraint, Constraints, value_of
from surefoot.simulators.episodes import Signal


def step_prices(constraints: Constraints, multipliers: np.ndarray, signals: np.ndarray, length: float) -> np.ndarray:
    """(signals,) what a unit of each adds to the Lagrangian, near the episodes that reported these `signals`."""
    values = dict(zip(constraints.signals, signals.T, strict=True))
    prices = dict.fromkeys(constraints.signals, 0.0)
    for constraint, multiplier in zip(constraints, multipliers, strict=True):
        for signal, slope in _slopes(constraint, values):
            prices[signal] += multiplier * constraint.sign * slope / _reports(signal, values, length)
    return np.array(list(prices.values()))


def _slopes(constraint: Constraint, values: dict[Signal, np.ndarray]) -> list[tuple[Signal, float]]:
    """Of the constraint's value, in the mean of each signal."""
    parts = constraint.parts(values)
    if constraint.event is not None:
        # An event belongs to a whole episode. The straight line through the measure stands in for it, step by step.
        measured = np.nan_to_num(values[constraint.measure])
        moves = np.ptp(parts[:, 0]) > 0 and np.ptp(measured) > 0
        rough = (1 if ">" in constraint.event.comparison else -1) / (measured.std() or 1.0)
        return [(constraint.measure, float(np.polyfit(measured, parts[:, 0], 1)[0]) if moves else rough)]
    below = float(parts[:, 1].mean()) or 1.0
    if constraint.per is None:
        return [(constraint.measure, 1 / below)]
    return [(constraint.measure, 1 / below), (constraint.per, -(value_of(parts) or 0.0) / below)]


def _reports(signal: Signal, values: dict[Signal, np.ndarray], length: float) -> float:
    """The steps of an episode among which a signal's mean is shared."""
    if signal.per_episode != "mean":
        return 1.0
    means = np.nansum(np.abs(values[signal]))
    return float(np.abs(values[Signal(signal.name, "sum")]).sum() / means) if means else length
