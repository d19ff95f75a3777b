"""Losses for the network, each as the gradient of a minibatch's mean with respect to the outputs."""

import numpy as np

from surefoot.learners.network import LossGradient


def softmax(scores: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """(batch, actions) probabilities, zero where the mask is not set."""
    scores = np.where(masks, scores, -np.inf)
    # The floor keeps tiny probabilities out of the denormal range, where arithmetic is very slow.
    weights = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30)) * masks
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def squared_error(targets: np.ndarray, known: np.ndarray) -> LossGradient:
    """Half the squared distance from `targets` (batch, outputs), over the entries that are `known`."""
    return lambda outputs, rows: (outputs - targets[rows]) * known[rows] / len(rows)


def imitation(targets: np.ndarray, masks: np.ndarray) -> LossGradient:
    """The cross-entropy from `targets` (batch, actions) to the softmax of the outputs."""
    return lambda outputs, rows: (softmax(outputs, masks[rows]) - targets[rows]) / len(rows)


def policy_advantage(gains: np.ndarray, masks: np.ndarray, entropy: float) -> LossGradient:
    """Minus the softmax policy's mean of `gains` (batch, actions), minus `entropy` times its entropy.

    The loss is linear in the gains, so noise in them averages out, hidden state included.
    """

    def gradient(outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return -_ascent(softmax(outputs, masks[rows]), gains[rows], entropy) / len(rows)

    return gradient


def proximal_advantage(
    actions: np.ndarray,
    chances: np.ndarray,
    advantages: np.ndarray,
    old: np.ndarray,
    masks: np.ndarray,
    closeness: float,
    entropy: float,
) -> LossGradient:
    """As `policy_advantage`, from one sampled action a state, plus `closeness` times the KL divergence from `old`.

    Each advantage is weighted by its action's new probability over the chance that it had when it was drawn. For a
    gain, that ratio counts only up to 2.
    """
    gains = np.zeros_like(old)
    gains[np.arange(len(old)), actions] = advantages / np.maximum(chances, 1e-8)

    def gradient(outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        policy, theirs = softmax(outputs, masks[rows]), gains[rows]
        ascent = _ascent(policy, np.where(policy < 2 * chances[rows, None], theirs, np.minimum(theirs, 0)), entropy)
        return np.asarray((closeness * (policy - old[rows]) - ascent) / len(rows))

    return gradient


def _ascent(policy: np.ndarray, gains: np.ndarray, entropy: float) -> np.ndarray:
    values = gains - entropy * np.log(policy + 1e-20)
    return np.asarray(policy * (values - (policy * values).sum(axis=1, keepdims=True)))
