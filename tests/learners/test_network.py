"""The hand-written gradients, against finite differences of losses that are written out again here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

from surefoot.learners import losses
from surefoot.learners.network import Network

ROWS, ACTIONS = 12, 4
EVERY_ROW = np.arange(ROWS)


def precise_network(generator, repeats=1):
    network = Network.new(np.array([0, -1]), np.array([0, 3]), (5, 6, ACTIONS // repeats), generator, repeats)
    codes = np.column_stack([generator.normal(3, 2, ROWS * repeats), generator.integers(-1, 2, ROWS * repeats)])
    network.standardise(codes := codes.reshape(ROWS, -1))
    network.weights = generator.normal(0, 0.5, len(network.weights))
    return network, codes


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
        }[name] / ROWS

    gradients = {
        "squared": losses.squared_error(targets, masks),
        "imitation": losses.imitation(old, masks),
        "advantage": losses.policy_advantage(targets, masks, 0.3),
        "proximal": losses.proximal_advantage(actions, old[EVERY_ROW, actions], advantages, old, masks, 0.7, 0.3),
    }
    return loss, gradients[name]


def finite_differences(network, codes, loss):
    slopes, weights = [], network.weights
    for nudge in 1e-6 * np.eye(len(weights)):
        ends = []
        for network.weights in (weights + nudge, weights - nudge):
            ends.append(loss(network.outputs(codes)))
        slopes.append((ends[0] - ends[1]) / 2e-6)
    network.weights = weights
    return np.array(slopes)


@pytest.mark.parametrize("repeats", [1, ACTIONS])
@pytest.mark.parametrize("name", ["squared", "imitation", "advantage", "proximal"])
def test_gradients_match_finite_differences(name, repeats):
    generator = np.random.default_rng(0)
    network, codes = precise_network(generator, repeats)
    loss, gradient = loss_and_gradient(name, generator)
    found = network.gradient(network.inputs(codes), lambda outputs: gradient(outputs, EVERY_ROW))
    assert np.abs(found).max() > 1e-2
    np.testing.assert_allclose(found, finite_differences(network, codes, loss), atol=1e-6)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(-100, 100), st.floats(0.01, 100))
def test_rescaling_the_inputs_leaves_a_trained_network_as_it_was(shift, stretch):
    network, codes = precise_network(np.random.default_rng(1))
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
