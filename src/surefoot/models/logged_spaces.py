"""The spaces that a log shows, and its values as codes in them."""

import math

import numpy as np
from gymnasium import Space, spaces

from surefoot.errors import SurefootError
from surefoot.limits import MAX_ACTIONS, require_at_most
from surefoot.models.from_arrays import MOST_COUNTED_PAIRS
from surefoot.models.log import Log, Variables
from surefoot.simulators.batched.simulator import unbounded
from surefoot.spaces.choices import Choice, Choices
from surefoot.spaces.encoding import Encoding
from surefoot.spaces.naming import leaf_of_each

# Networks compute in 32-bit floats, which hold whole numbers up to here.
_LARGEST_CODE = 2**24
# A network has an input for each word.
_MOST_WORDS = 1_000
# Actions that are fractions, such as prices, are a finite set only if each is logged this often on average.
_LEAST_REPEATS = 10


def action_space_of(log: Log) -> Space:
    parts = []
    for column, words in zip(log.actions.T, log.chosen.words, strict=True):
        values = np.unique(column)
        if (column % 1).any() and len(values) * _LEAST_REPEATS > len(column):
            step = int(np.argmax(column % 1 != 0))
            raise SurefootError(
                f"The action of {log.place(step)} ({column[step]:g}) is not a whole number, and the actions hardly "
                "repeat. Surefoot needs discrete actions: round them to a few values."
            )
        require_at_most(len(values), MAX_ACTIONS, "different logged actions", "Merge actions that do nearly the same.")
        # A range with a few gaps is kept whole, so that a baseline may take an action that the log lacks.
        dense = not (values % 1).any() and np.ptp(values) < 2 * len(values)
        parts.append(Choices(words) if words else _range_or_choices(values, dense))
    return _joined(parts, log.chosen)


def observation_space_of(seen: np.ndarray, variables: Variables, actions: int) -> Space:
    """Finite only where counting can work: few enough values, each met twice on average."""
    parts = [_finite_part(column, words) for column, words in zip(seen.T, variables.words, strict=True)]
    finite = [part for part in parts if part is not None]
    if len(finite) == len(parts) and math.prod(map(_count, finite)) * actions <= MOST_COUNTED_PAIRS:
        space = _joined(finite, variables)
        encoding = Encoding.of(space)
        met = np.count_nonzero(np.bincount(encoding.indices(_as_codes(seen, variables, encoding))))
        if all(variables.words) or met <= max(len(seen) / 4, 16):
            return space
    if not any(variables.words):
        return unbounded(variables.shape)
    advice = "Leave names that hardly repeat out of the observation."
    require_at_most(max(map(len, variables.words)), _MOST_WORDS, "different words in a column", advice)
    return _joined([Choices(words) if words else unbounded(()) for words in variables.words], variables)


def codes_in(space: Space, numbers: np.ndarray, variables: Variables, what: str, log: Log) -> np.ndarray:
    """One of the log's arrays as codes, which must all be in `space`."""
    encoding = Encoding.of(space)
    codes = _as_codes(numbers, variables, encoding)
    for step in np.flatnonzero(encoding.invalid(codes)).tolist():
        shown = variables.shown(numbers[step])
        raise SurefootError(f"The {what} of {log.place(step)} ({shown}) is not in the space {space}.")
    return codes


def recoded(codes: np.ndarray, logged: Encoding, wanted: Encoding, what: str) -> np.ndarray:
    """A log's codes as those of another space that holds the same values."""
    variables = Variables((logged.size,), tuple(leaf.values for leaf in leaf_of_each(logged)))
    moved = _as_codes(codes, variables, wanted)
    for step in np.flatnonzero(wanted.invalid(moved)).tolist():
        raise SurefootError(
            f"The {what} of logged step {step + 1:,} ({variables.shown(codes[step])}) is not among those of the policy "
            f"or the problem that the logs are used with, which have {wanted.size:,} entries."
        )
    return moved


def _as_codes(numbers: np.ndarray, variables: Variables, encoding: Encoding) -> np.ndarray:
    """(steps, size) codes, which are not finite where the space lacks the value."""
    if numbers.shape[1] != encoding.size:
        return np.full((len(numbers), encoding.size), np.nan)
    choices = [leaf.values for leaf in leaf_of_each(encoding)]
    if not any(choices) and not any(variables.words):
        return numbers
    codes = numbers.copy()
    for column, (words, values) in enumerate(zip(variables.words, choices, strict=True)):
        if words or values:
            positions: dict[Choice, float] = {value: position for position, value in enumerate(values)}
            distinct, places = np.unique(numbers[:, column], return_inverse=True)
            meanings = [words[int(number)] if words else number for number in distinct.tolist()]
            if not values:
                positions = {meaning: meaning for meaning in meanings if not isinstance(meaning, str)}
            codes[:, column] = np.array([positions.get(meaning, np.nan) for meaning in meanings])[places]
    return codes


def _finite_part(column: np.ndarray, words: tuple[Choice, ...]) -> Space | None:
    if words:
        return Choices(words)
    if (column != np.floor(column)).any():
        return None
    values = np.unique(column)
    # A few numbers that lie far apart are labels, not amounts with others between them.
    are_labels = len(values) <= _MOST_WORDS and np.ptp(values) > max(1_000, 100 * len(values))
    if len(values) > _MOST_WORDS and np.abs(values).max() >= _LARGEST_CODE:
        return None
    return _range_or_choices(values, not are_labels)


def _range_or_choices(values: np.ndarray, as_range: bool) -> Space:
    if as_range and np.abs(values).max() < _LARGEST_CODE:
        return spaces.Discrete(int(np.ptp(values)) + 1, start=int(values[0]))
    return Choices(values.tolist() if (values % 1).any() else map(int, values))


def _count(part: Space) -> int:
    return Encoding.of(part).count


def _joined(parts: list[Space], variables: Variables) -> Space:
    if not variables.shape:
        return parts[0]
    ranges = [part for part in parts if isinstance(part, spaces.Discrete)]
    if len(ranges) < len(parts):
        return spaces.Tuple(parts)
    counts = np.reshape([part.n for part in ranges], variables.shape)
    return spaces.MultiDiscrete(counts, start=np.reshape([part.start for part in ranges], variables.shape))
