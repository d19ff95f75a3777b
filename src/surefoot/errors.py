"""The errors that are the user's to fix, and the signal that a budget is spent."""

from typing import Any


class SurefootError(Exception):
    """The base of every error that is the user's to fix.

    When one ends a run part-way, `result` holds the run so far.
    """

    result: Any = None


class SimulatorError(SurefootError):
    """The simulator raised, or gave a value that cannot be used."""


class PolicyError(SurefootError):
    """A policy raised, gave an action that cannot be used, or was called wrongly."""


class WorkerError(SurefootError):
    """Work could not be sent to the workers, or they could not do it."""


class StoredRunError(SurefootError):
    """A run's folder is in use, damaged, foreign, too new, or cannot be written."""


class OutOfBudget(BaseException):
    """Not an Exception, so that no handler around a user's code can swallow it."""
