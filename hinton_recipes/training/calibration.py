"""Makes probabilities match frequencies on held-out rows (Guo et al., 2017)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

# The pull of each class's shift towards zero, in rows' worth of evidence.
_SHIFT_PENALTY = 1.0
_TEMPERATURE_PENALTY = 0.1
_LEAST_FACTOR = 0.05
# About the logit of a sure answer. Fits to 0/1 columns of this size need little factor.
LOGIT_SIZE = 4


class Rescaling(NamedTuple):
    """The factor (one over the temperature) and the shifts that calibrate logits."""

    factor: float
    shift: np.ndarray

    def apply(self, logits: np.ndarray) -> np.ndarray:
        return logits * self.factor + self.shift


def _as_choices(
    logits: np.ndarray, y: np.ndarray, exclusive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `(rows, questions, answers)` arrays: a label is a choice of two."""
    if exclusive:
        return logits[:, None], y[:, None]
    return np.stack([-logits, logits], -1) / 2, np.stack([1 - y, y], -1)


def _possible(logits: np.ndarray) -> np.ndarray:
    return logits > logits.max(axis=-1, keepdims=True) - 1e3


def _hedged(y: np.ndarray, logits: np.ndarray, rows: int) -> np.ndarray:
    # As Platt did, allow for one unseen mistake: few faultless rows would
    # otherwise drive the factor to infinity.
    possible = _possible(logits)
    even = possible / possible.sum(axis=-1, keepdims=True)
    return (y * possible * rows + even) / (rows + 1)


def log_losses(logits: np.ndarray, y: np.ndarray, exclusive: bool) -> np.ndarray:
    """Returns each row's cross-entropy against the 0/1 matrix `y`."""
    logits, y = _as_choices(logits.astype("float64"), y, exclusive)
    return -(y * special.log_softmax(logits, axis=-1)).sum(axis=-1).mean(axis=-1)


def hedged_log_losses(
    y: np.ndarray, prior: np.ndarray, exclusive: bool, rows: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns `log_losses` for many logits, allowing for a mistake in `rows`."""
    prior, y = _as_choices(prior + np.zeros_like(y), y, exclusive)
    # Classes first: NumPy is slow to sum over a short last axis.
    y = np.ascontiguousarray(_hedged(y, prior, rows).T, "float32")

    def losses(logits: np.ndarray) -> np.ndarray:
        z = logits.T[:, None] if exclusive else np.stack([-logits.T, logits.T]) / 2
        log_p = special.log_softmax(np.ascontiguousarray(z, "float32"), axis=0)
        return -(y * log_p).sum(axis=0).mean(axis=0, dtype="float64")

    return losses


def best_factor(loss_of: Callable[[float], float]) -> float:
    """Returns the factor on logits, found roughly, that has the least loss."""
    options = {"method": "bounded", "options": {"xatol": 0.03}}
    bounds = np.log([_LEAST_FACTOR, 1 / _LEAST_FACTOR])
    found = optimize.minimize_scalar(
        lambda x: loss_of(math.exp(x)), bounds=bounds, **options
    )
    return math.exp(found.x)


def fit(
    logits: np.ndarray, y: np.ndarray, weights: np.ndarray, exclusive: bool, shift: bool
) -> Rescaling:
    """Returns the factor and the shifts of `logits` with the least log-loss.

    Args:
        logits: Of shape `(rows, outputs)`.
        y: Zeros and ones, of the same shape.
        weights: One for each row, with a mean of 1.
        exclusive: Whether the outputs are classes (softmax) or labels (sigmoid).
        shift: Whether to fit shifts. Without them no predicted class changes.
    """
    z, target = _as_choices(logits.astype("float64"), y, exclusive)
    possible, target = _possible(z), _hedged(target, z, len(z)) * weights[:, None, None]
    z, mass = np.where(possible, z, 0), target.sum(axis=-1, keepdims=True)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        factor, bias = values[0], values[1:].reshape(z.shape[1:])
        scaled = np.where(possible, factor * z + bias, -1e9)
        log_p = special.log_softmax(scaled, axis=-1)
        errors = mass * np.exp(log_p) - target
        pulls = np.r_[_TEMPERATURE_PENALTY, [_SHIFT_PENALTY] * bias.size] * (
            values - start
        )
        loss = pulls @ (values - start) / 2 - (target * log_p).sum()
        return loss, np.r_[(errors * z).sum(), errors.sum(axis=0).ravel()] + pulls

    start = np.r_[1.0, np.zeros(z[0].size)]
    bounds = [(_LEAST_FACTOR, None)] + [(None, None) if shift else (0, 0)] * z[0].size
    found = optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    bias = found[1:].reshape(z.shape[1:])
    return Rescaling(found[0], bias[0] if exclusive else bias[:, 1] - bias[:, 0])
