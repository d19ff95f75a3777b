"""The hand-written gradients, against finite differences of losses that are written out again here."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import get_ident

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

from surefoot.algorithms.learning import annealed
from surefoot.networks import losses, training
from surefoot.networks.network import Network, _minibatches

ROWS, ACTIONS = 70, 4  # more rows than go through the layers together
EVERY_ROW = np.arange(ROWS)


def random_network(generator, repeats=1, hidden=(5, 6)):
    network = Network.new(np.array([0, -1]), np.array([0, 3]), (*hidden, ACTIONS // repeats), generator, repeats)
    codes = np.column_stack([generator.normal(3, 2, ROWS * repeats), generator.integers(-1, 2, ROWS * repeats)])
    network.standardise(codes := codes.reshape(ROWS, -1))
    network.weights[:] = generator.normal(0, 0.5, len(network.weights))
    return network, codes


def precise_outputs(network, codes, weights):
    columns = codes.reshape(-1, 2)
    values = np.hstack([(columns - network.centre) * network.scale, columns[:, 1:] == [-1, 0, 1]])
    for depth, (matrix, bias) in enumerate(replace(network, weights=weights).layers()):
        values = (np.maximum(values, 0) if depth else values) @ matrix + bias
    return values.reshape(len(codes), -1)


def loss_and_gradient(name, generator):
    masks = generator.random((ROWS, ACTIONS)) < 0.7
    masks[:, 0] = True
    targets = generator.normal(size=masks.shape)
    old = losses.softmax(generator.normal(size=masks.shape), masks)
    actions, advantages = old.argmax(axis=1), generator.normal(size=ROWS)

    def loss(outputs):
        logs = log_softmax(np.where(masks, outputs, -1e9), axis=1)
        policy = np.exp(logs)
        entropy, ratios = -(policy * logs).sum(), (policy / np.maximum(old, 1e-300))[EVERY_ROW, actions]
        weighted = np.where(advantages > 0, np.minimum(ratios, 2), ratios) @ advantages
        return {
            "squared": ((outputs - targets) ** 2 * masks).sum() / 2,
            "imitation": -(old * logs).sum(),
            "advantage": -(policy * targets).sum() - 0.3 * entropy,
            "proximal": -weighted - 0.7 * (old * logs).sum() - 0.3 * entropy,
            "function": (outputs**3).sum() / 3,
        }[name] / ROWS

    gradients = {
        "squared": losses.squared_error(targets, masks),
        "imitation": losses.imitation(old, masks),
        "advantage": losses.policy_advantage(targets, masks, 0.3),
        "proximal": losses.proximal_advantage(
            np.eye(old.shape[1])[actions], old[EVERY_ROW, actions], advantages, old, masks, 0.7, 0.3
        ),
        "function": lambda outputs, rows: outputs**2 / len(rows),
    }
    return loss, gradients[name]


def finite_differences(network, codes, loss):
    def nudged(nudge):
        return loss(precise_outputs(network, codes, network.weights + nudge))

    return np.array([(nudged(nudge) - nudged(-nudge)) / 2e-7 for nudge in 1e-7 * np.eye(len(network.weights))])


@pytest.mark.parametrize(("repeats", "hidden"), [(1, (5, 6)), (1, ()), (ACTIONS, (17, 3)), (ACTIONS, ())])
@pytest.mark.parametrize("name", ["squared", "imitation", "advantage", "proximal", "function"])
def test_gradients_match_finite_differences(name, repeats, hidden):
    generator = np.random.default_rng(0)
    network, codes = random_network(generator, repeats, hidden)
    loss, described = loss_and_gradient(name, generator)
    expected = finite_differences(network, codes, loss)
    list(network.train(codes, described, [0.0], ROWS, generator))
    assert np.abs(expected).max() > 1e-2
    # After one update, Adam's first moment is a tenth of the gradient.
    np.testing.assert_allclose(10 * network.moments[0], expected, rtol=1e-4, atol=2e-5)


def test_updates_are_adams_on_even_minibatches():
    network, codes = random_network(np.random.default_rng(3), hidden=(16,))
    targets, expected = np.random.default_rng(4).normal(size=(ROWS, ACTIONS)), network.frozen()
    list(network.train(codes, losses.squared_error(targets, np.ones(ACTIONS)), [0.01], 32, np.random.default_rng(5)))
    first = second = 0
    for count, rows in enumerate(np.array_split(np.random.default_rng(5).permutation(ROWS), 3), 1):
        known = np.isin(EVERY_ROW, rows)[:, None] / len(rows)
        slopes = finite_differences(expected, codes, lambda outputs: ((outputs - targets) ** 2 * known).sum() / 2)  # noqa: B023
        first, second = 0.9 * first + 0.1 * slopes, 0.999 * second + 0.001 * slopes**2
        expected.weights -= 0.01 * np.sqrt(1 - 0.999**count) / (1 - 0.9**count) * first / (np.sqrt(second) + 1e-6)
    assert network.updates == 3
    np.testing.assert_allclose(network.weights, expected.weights, atol=1e-4)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([1, 8, 9, 16, 24, 25, 64, 113]), max_size=3), st.sampled_from([1, ACTIONS]))
def test_a_rows_outputs_are_right_and_the_same_in_any_batch(hidden, repeats):
    network, codes = random_network(np.random.default_rng(6), repeats, hidden)
    found = network.outputs(codes)
    expected = precise_outputs(network, codes, network.weights.astype(np.float64))
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
    assert np.array_equal(found[:9], np.concatenate([network.outputs(row[None]) for row in codes[:9]]))


def test_a_loss_of_another_shape_is_refused():
    network, codes = random_network(generator := np.random.default_rng(7))
    with pytest.raises(ValueError, match="shape"):
        list(network.train(codes, losses.linear(np.ones((ROWS - 1, ACTIONS))), [0.01], 32, generator))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(-100, 100), st.floats(0.01, 100))
def test_rescaling_the_inputs_leaves_a_trained_network_as_it_was(shift, stretch):
    network, codes = random_network(np.random.default_rng(1))
    network.updates = np.array(1)
    before, scale = network.outputs(codes), network.scale.copy()
    network.standardise(codes * [stretch, 1] + [shift, 0])
    np.testing.assert_allclose(network.outputs(codes), before, atol=1e-3)
    assert abs(shift) < 1 or network.scale[0] != scale[0]


def test_training_fits_a_curve_whatever_its_inputs_units():
    generator = np.random.default_rng(2)
    codes = 1e9 + 1e4 * generator.random((1_024, 1))
    targets = np.sin((codes - 1e9) / 2e3).astype(np.float32)
    network = Network.new(np.zeros(1, int), np.zeros(1, int), (32, 32, 1), generator)
    network.standardise(codes)
    assert np.mean((network.outputs(codes) - targets) ** 2) > 0.3
    list(network.train(codes, losses.squared_error(targets, np.ones_like(targets)), [0.005] * 50, 128, generator))
    assert np.mean((network.outputs(codes) - targets) ** 2) < 0.003


def test_rates_that_fall_within_a_pass_leave_less_noise_in_the_weights():
    generator = np.random.default_rng(0)
    codes = generator.normal(size=(100_000, 20))
    noise = generator.normal(size=(len(codes), 1)).astype(np.float32)
    rates = annealed(0.05, len(codes), updates=100)

    def error(rates):
        network = Network.new(np.zeros(20), np.zeros(20, np.int64), (1,), generator)
        network.standardise(codes)
        list(network.train(codes, losses.squared_error(noise, np.ones(noise.shape, bool)), rates, 256, generator))
        return np.mean(network.outputs(codes) ** 2)

    assert error(rates) < error(rates[:, 0]) / 3


def test_a_second_thread_shares_the_work_and_changes_no_weight(monkeypatch):
    generator = np.random.default_rng(0)
    codes = generator.normal(size=(20_000, 8))
    loss = losses.policy_advantage(generator.normal(size=(len(codes), 5)), generator.random((len(codes), 5)) < 0.6, 0.1)
    take_tasks, threads = training._take_tasks, set()

    def noting(*terms):
        take_tasks(*terms)
        threads.add(get_ident())

    def weights(helper):
        network = Network.new(np.zeros(8), np.zeros(8, np.int64), (64, 64, 5), np.random.default_rng(1))
        network.standardise(codes)
        list(network.train(codes, loss, [0.01] * 20, 255, np.random.default_rng(2), helper))
        return network.weights

    alone = weights(None)
    monkeypatch.setattr(training, "_take_tasks", noting)
    with ThreadPoolExecutor(1) as helper:
        assert np.array_equal(weights(helper), alone)
    assert len(threads) == 2


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 300), st.integers(1, 64), st.integers(1, 4), st.integers(1, 9))
def test_each_pass_shows_every_row_once_however_the_work_is_cut(count, batch, passes, most_steps):
    calls = list(_minibatches(count, [0.1] * passes, batch, most_steps, np.random.default_rng(0)))
    rows = np.concatenate([rows for rows, _ in calls]).reshape(passes, count)
    assert (np.sort(rows) == np.arange(count)).all()
    assert all(0 < len(rates) <= min(most_steps, len(rows)) for rows, rates in calls)
    assert sum(len(rates) for _, rates in calls) == passes * -(-count // batch)


def test_constant_columns_do_not_mute_the_others():
    def variation(width):
        codes = np.pad(np.random.default_rng(0).normal(size=(500, 4)), ((0, 0), (0, width - 4)))
        network = Network.new(np.zeros(width), np.zeros(width, np.int64), (256, 1), np.random.default_rng(1))
        network.standardise(codes)
        return ((codes * network.scale) @ network.layers()[0][0]).std()

    assert variation(2_000) == pytest.approx(variation(4), rel=0.1)
