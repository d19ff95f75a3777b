"""Losses for the network, as plain data, and their gradient with respect to one row's outputs in native code."""

import math
from typing import Any, NamedTuple

import numpy as np

from surefoot.native.jit import inner_kernel

# This floor keeps tiny probabilities out of the denormal range, where arithmetic is very slow.
_LEAST_LOG = -30.0


class Loss(NamedTuple):
    """`distance_weight` times the outputs' distance from their targets, less what they earn of their gains.

    Only the outputs that a mask allows count, and each of those has an entry. If `soft`, their softmax stands in their
    place, the distance is the cross-entropy, and `entropy` times the softmax's entropy is earned too. Otherwise the
    distance is half the squared error: of each output, or if `summed`, of their sum with the gains as its factors.
    """

    starts: np.ndarray  # (batch + 1,) each row's first entry
    places: np.ndarray  # (entries,) each entry's output
    terms: np.ndarray  # (entries, 3) target, gain, and the probability past which a positive gain earns no more
    outputs: int
    soft: bool
    distance_weight: float
    entropy: float
    summed: bool = False


def squared_error(targets: np.ndarray, known: np.ndarray) -> Loss:
    """Half the squared distance from `targets` (batch, outputs), over the entries that are `known`."""
    return _loss(known, targets=targets, soft=False, distance_weight=1)


def squared_error_of_sum(targets: np.ndarray, places: np.ndarray, factors: np.ndarray, outputs: int) -> Loss:
    """Half the squared distance from `targets` (batch,) of the sum of some outputs, each times its factor.

    `places` and `factors` are (batch, entries), and no place comes twice in a row.
    """
    terms = np.zeros((*places.shape, 3), np.float32)
    terms[..., 0] = targets[:, None]
    terms[..., 1] = factors
    starts = np.arange(len(places) + 1) * places.shape[1]
    return Loss(starts, places.astype(np.int32).ravel(), terms.reshape(-1, 3), outputs, False, 1.0, 0.0, True)


def linear(slopes: np.ndarray) -> Loss:
    """The sum of the outputs times their `slopes` (batch, outputs)."""
    return _loss(np.ones(slopes.shape, bool), gains=-slopes, soft=False)


def imitation(targets: np.ndarray, masks: np.ndarray) -> Loss:
    """The cross-entropy from `targets` (batch, actions) to the softmax of the outputs."""
    return _loss(masks, targets=targets, distance_weight=1)


def policy_advantage(gains: np.ndarray, masks: np.ndarray, entropy: float) -> Loss:
    """Minus the softmax policy's mean of `gains` (batch, actions), minus `entropy` times its entropy.

    The loss is linear in the gains, so noise in them averages out, hidden state included.
    """
    return _loss(masks, gains=gains, entropy=entropy)


def proximal_advantage(
    credited: np.ndarray,
    behaviour_probs: np.ndarray,
    advantages: np.ndarray,
    old: np.ndarray,
    masks: np.ndarray,
    kl_weight: float,
    entropy: float,
) -> Loss:
    """As `policy_advantage`, from one sampled action a state, plus `kl_weight` times the KL divergence from `old`.

    `credited` (batch, outputs) flags the outputs that lead to that action. Each advantage is weighted by their new
    probability over the chance that the action had when it was drawn. For a gain, that ratio counts only up to 2.
    """
    gains = credited * (advantages / np.maximum(behaviour_probs, 1e-8)).astype(np.float32)[:, None]
    ceilings = 2 * behaviour_probs[:, None]
    return _loss(masks, targets=old, gains=gains, ceilings=ceilings, distance_weight=kl_weight, entropy=entropy)


def softmax(scores: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """(batch, actions) probabilities, zero where the mask is not set."""
    # NumPy is slow along a short last axis, so with few actions the rows go last.
    order: Any = "F" if scores.shape[1] < 32 else "C"
    masks = np.asarray(np.broadcast_to(masks, scores.shape), order=order)
    weights = np.array(scores, np.result_type(scores, np.float32), order=order)
    np.copyto(weights, -np.inf, where=~masks)
    weights -= weights.max(axis=1, keepdims=True)
    np.exp(np.maximum(weights, _LEAST_LOG, out=weights), out=weights)
    weights *= masks
    weights /= weights.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(weights)


def _loss(
    masks: np.ndarray,
    *,
    targets: Any = 0,
    gains: Any = 0,
    ceilings: Any = math.inf,
    soft: bool = True,
    distance_weight: float = 0,
    entropy: float = 0,
) -> Loss:
    shape = np.broadcast_shapes(masks.shape, np.shape(targets), np.shape(gains))
    masks = np.broadcast_to(masks, shape)
    entries = slice(None) if masks.all() else np.flatnonzero(masks)

    def picked(values: Any) -> np.ndarray:
        return np.broadcast_to(values, shape).reshape(-1)[entries]

    places = picked(np.arange(shape[1], dtype=np.int32))
    terms = np.empty((len(places), 3), np.float32)
    for column, values in enumerate((targets, gains, ceilings)):
        terms[:, column] = picked(values) if np.ndim(values) else values
    firsts = np.arange(shape[0] + 1) * shape[1]
    starts = firsts if isinstance(entries, slice) else np.searchsorted(entries, firsts)
    return Loss(starts, places.copy(), terms, shape[1], soft, float(distance_weight), float(entropy))


@inner_kernel
def differentiate(scores: Any, terms: Any, count: int, form: tuple[bool, float, float, bool], probs: Any) -> None:
    """Replace the `scores` of a row's entries by the loss's slope in each. `probs` is room for as many numbers."""
    soft, distance_weight, entropy, summed = form
    if summed:
        error = -float(terms[0])
        for entry in range(count):
            error += scores[entry] * terms[3 * entry + 1]
        for entry in range(count):
            scores[entry] = error * terms[3 * entry + 1]
        return
    if not soft:
        for entry in range(count):
            scores[entry] = distance_weight * (scores[entry] - terms[3 * entry]) - terms[3 * entry + 1]
        return
    top = -math.inf
    total = 0.0
    mean = 0.0
    for entry in range(count):
        top = scores[entry] if scores[entry] > top else top
    for entry in range(count):
        scores[entry] = excess = scores[entry] - top if scores[entry] - top > _LEAST_LOG else _LEAST_LOG
        probs[entry] = math.exp(np.float32(excess))
        total += probs[entry]
    share = 1 / total
    for entry in range(count):
        probs[entry] = prob = probs[entry] * share
        gain = terms[3 * entry + 1]
        # A score is its action's log-probability but for a constant, which the mean takes out again.
        scores[entry] = gain * ((prob < terms[3 * entry + 2]) | (gain < 0)) - entropy * scores[entry]
        mean += prob * scores[entry]
    for entry in range(count):
        scores[entry] = distance_weight * (probs[entry] - terms[3 * entry]) - probs[entry] * (scores[entry] - mean)
