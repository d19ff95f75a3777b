import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surefoot
from surefoot.problems import Tetris

# The game again, cell by cell. Boards, and these shapes of I O T S Z J L, are (rows, columns) with row 0 lowest.
SHAPES = [
    [[1, 1, 1, 1]],
    [[1, 1], [1, 1]],
    [[1, 1, 1], [0, 1, 0]],
    [[1, 1, 0], [0, 1, 1]],
    [[0, 1, 1], [1, 1, 0]],
    [[1, 1, 1], [1, 0, 0]],
    [[1, 1, 1], [0, 0, 1]],
]


def plain_moves(piece, width):
    turns = []
    for turn in (np.rot90(SHAPES[piece], quarters) for quarters in range(4)):
        if not any(np.array_equal(turn, seen) for seen in turns):
            turns.append(turn)
    return [(turn.astype(bool), left) for turn in turns for left in range(width - turn.shape[1] + 1)]


def plain_drop(board, shape, left):
    """The next board, the lines cleared and the features; or None if the move loses."""
    (height, width), (tall, wide) = board.shape, shape.shape
    board, row = np.vstack([board, np.zeros((4, width), bool)]), height
    while row > 0 and not (board[row - 1 : row - 1 + tall, left : left + wide] & shape).any():
        row -= 1
    if row + tall > height:
        return None
    board[row : row + tall, left : left + wide] |= shape
    full = board.all(axis=1)
    board, lines = board[~full][:height], full.sum()
    return board, lines, [row + (tall - 1) / 2, lines * shape[full[row : row + tall]].sum(), *plain_features(board)]


def plain_features(board):
    walled = np.pad(board, ((0, 0), (1, 1)), constant_values=True)
    floored = np.vstack([np.ones_like(board[0]), board, np.zeros_like(board[0])])
    holes = [(row, column) for row, column in np.argwhere(~board) if board[row:, column].any()]
    wells = 0
    for row, column in np.argwhere(~board & walled[:, :-2] & walled[:, 2:]):
        while row >= 0 and not board[row, column]:
            wells, row = wells + 1, row - 1
    depth = sum(not board[:row, column].all() for row, column in np.argwhere(board))
    heights = [max(np.flatnonzero(column), default=-1) + 1 for column in board.T]
    diversity = len(set(np.diff(heights)) & {-2, -1, 0, 1, 2})
    transitions = np.diff(walled, axis=1).sum(), np.diff(floored, axis=0).sum()
    return *transitions, len(holes), wells, depth, len({row for row, _ in holes}), diversity


def board_of(state, height):
    return (state[:-1].astype(int) >> np.arange(height)[:, None] & 1).astype(bool)


def keys(count):
    return np.arange(count, dtype=np.uint64)


def assert_as_plain(game, board, piece):
    state = np.append(2.0 ** np.arange(game.height) @ board, piece)
    outcomes = [plain_drop(board, *move) for move in plain_moves(piece, game.width)]
    codes, masks = game.observe(state[None])
    features, count = codes.reshape(-1, 9), len(outcomes)
    survivors = [move for move, outcome in enumerate(outcomes) if outcome]
    assert np.flatnonzero(masks[0]).tolist() == (survivors or list(range(count)))
    assert not np.delete(features, survivors, axis=0).any()
    states, rewards, ended = game.step(np.tile(state, (count, 1)), np.arange(count), keys(count), 0)
    assert np.flatnonzero(~ended).tolist() == survivors
    assert not rewards[ended].any()
    for move in survivors:
        after, lines, expected = outcomes[move]
        assert (features[move].tolist(), rewards[move]) == (expected, lines)
        assert np.array_equal(board_of(states[move], game.height), after)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([(4, 4), (5, 9), (10, 10), (20, 24)]),
    st.integers(0, 6),
    st.sampled_from([0.3, 0.9, 1.0]),
    st.integers(0, 2**32),
)
def test_moves_and_features_match_a_plain_game(size, piece, density, seed):
    (width, height), generator = size, np.random.default_rng(seed)
    tops = generator.integers(height + 1) + generator.integers(-1, 2, width)
    board = (generator.random((height, width)) < density) & (np.arange(height)[:, None] < tops)
    board[board.all(axis=1), generator.integers(width)] = False
    assert_as_plain(Tetris(width, height), board, piece)


@pytest.mark.parametrize("piece", range(7))
def test_lines_cleared_apart_and_a_board_where_every_move_loses(piece):
    apart = np.array([[1, 1, 1, 0], [1, 0, 1, 0], [1, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0]], bool)
    assert_as_plain(Tetris(4, 6), apart, piece)
    assert_as_plain(Tetris(4, 4), np.indices((4, 4)).sum(axis=0) % 2 == 0, piece)


def test_sampled_boards_have_every_height_few_holes_and_no_full_row():
    boards = np.array([board_of(state, 10) for state in Tetris().sample_states(keys(2_000))])
    covered = np.logical_or.accumulate(boards[:, ::-1], axis=1)
    assert set(covered.any(axis=2).sum(axis=1)) == set(range(11))
    assert 0 < 1 - boards.sum() / covered.sum() < 0.1
    assert not boards.all(axis=2).any()


def test_pieces_are_uniform_and_the_same_on_any_board_after_any_move():
    game, count = Tetris(), 7_000
    first, *_ = game.step(game.start_states(keys(count)), np.zeros(count, int), keys(count), 3)
    other, _, ended = game.step(game.sample_states(keys(count) + 1), np.full(count, 5), keys(count), 3)
    assert np.array_equal(first[~ended, -1], other[~ended, -1])
    assert np.bincount(first[:, -1].astype(int)) == pytest.approx([1_000] * 7, abs=4 * (1_000 * 6 / 7) ** 0.5)


def test_dt10_scores_about_its_published_5000_lines_in_native_code():
    game, games = Tetris(), 36
    assert game.pace(game.dt10()).native
    # Scores are close to exponential, so their deviation is their mean.
    assert surefoot.evaluate(game, game.dt10(), episodes=games).estimate == pytest.approx(5_000, rel=3 / games**0.5)
    assert surefoot.evaluate(game, episodes=games).estimate < 2


def test_a_stored_run_loads_and_resumes_by_name(tmp_path):
    game = Tetris(5, 6)
    result = surefoot.improve(game, max_steps=100_000, out=tmp_path / "run")
    assert result.certificate.lower > 0
    codes, masks = game.observe(game.start_states(keys(20)))
    seen = codes.reshape(20, -1, 9), masks
    loaded = surefoot.load(tmp_path / "run")
    assert np.array_equal(loaded.policy.probabilities(*seen), result.policy.probabilities(*seen))
    assert surefoot.resume(tmp_path / "run", max_steps=10_000).certificate.lower > 0


@pytest.mark.parametrize("bad", [{"width": 3}, {"width": 21}, {"height": 25}, {"height": 10.0}, {"width": "10"}])
def test_bad_sizes_are_named(bad):
    with pytest.raises(surefoot.SurefootError, match=next(iter(bad))):
        Tetris(**bad)
