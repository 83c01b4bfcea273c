"""Makes probabilities match frequencies on held-out rows (Guo et al., 2017)."""

from typing import NamedTuple

import numpy as np

# The pull of each class's shift towards zero, in rows' worth of evidence.
_SHIFT_PENALTY = 1.0
_TEMPERATURE_PENALTY = 0.1


class Rescaling(NamedTuple):
    """The factor (one over the temperature) and the shifts that calibrate logits."""

    factor: float
    shift: np.ndarray

    def apply(self, logits: np.ndarray) -> np.ndarray:
        return logits * self.factor + self.shift


def _log_probabilities(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(axis=-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))


def _as_choices(
    logits: np.ndarray, y: np.ndarray, exclusive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `(rows, questions, answers)` arrays: a label is a choice of two."""
    if exclusive:
        return logits[:, None], y[:, None]
    return np.stack([-logits, logits], -1) / 2, np.stack([1 - y, y], -1)


def log_losses(logits: np.ndarray, y: np.ndarray, exclusive: bool) -> np.ndarray:
    """Returns each row's cross-entropy against the 0/1 matrix `y`."""
    logits, y = _as_choices(logits.astype("float64"), y, exclusive)
    return -(y * _log_probabilities(logits)).sum(axis=-1).mean(axis=-1)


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
    possible = z > z.max(axis=-1, keepdims=True) - 1e3
    # As Platt did, allow for one unseen mistake: few faultless rows would
    # otherwise drive the factor to infinity.
    even = possible / possible.sum(axis=-1, keepdims=True)
    target = (target * possible * len(z) + even) / (len(z) + 1)
    w = weights[:, None, None] * target.sum(axis=-1, keepdims=True)
    target = target / target.sum(axis=-1, keepdims=True)
    z = np.where(possible, z, 0)

    def probabilities() -> np.ndarray:
        return np.exp(_log_probabilities(np.where(possible, factor * z + bias, -1e9)))

    # Damped Newton steps, on the factor and on the shifts in turn.
    factor, bias = 1.0, np.zeros(z.shape[1:])
    for _ in range(30):
        p = probabilities()
        centred = z - (p * z).sum(axis=-1, keepdims=True)
        slope = (w * (p - target) * z).sum() + _TEMPERATURE_PENALTY * (factor - 1)
        curve = (w * p * centred**2).sum() + _TEMPERATURE_PENALTY
        factor = float(np.clip(factor - slope / curve, factor / 1.5, factor * 1.5))
        if shift:
            p = probabilities()
            slopes = (w * (p - target)).sum(axis=0) + _SHIFT_PENALTY * bias
            curves = (w * p * (1 - p)).sum(axis=0) + _SHIFT_PENALTY
            bias -= np.clip(slopes / curves / 2, -0.5, 0.5)
    factor = max(factor, 0.05)
    return Rescaling(factor, bias[0] if exclusive else bias[:, 1] - bias[:, 0])
