"""Consistency training: one answer for a row, with noise and without.

The noise includes a small move in the direction that most weakens the model's own
prediction. That is virtual adversarial training (Miyato et al., 2018): "virtual"
because it needs no label, so it works on unlabelled rows too.
"""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from hinton_recipes import backend
from hinton_recipes.backend import Tensor

_SHARPENING = 1.5
_BALANCING_ROUNDS = 4


def margin_loss(logits: Tensor) -> Tensor:
    """Returns how near the other classes come to the predicted one, over all rows.

    Cross-entropy points the same way, but underflows on rows that are sure.
    """
    top = ops.one_hot(ops.argmax(logits, axis=-1), logits.shape[-1])
    rivals = ops.logsumexp(logits - 1e4 * top, axis=-1)
    return ops.sum(rivals) - ops.sum(logits * top)


def adversarial_inputs(
    logits_of: Callable[[Tensor], Tensor], x: Tensor, step: float, scale: Any
) -> tuple[Tensor, Tensor]:
    """Returns each row moved against its prediction, and the unmoved logits.

    The move is `step` long, where the last axis is measured in units of `scale`.
    """
    if not step:
        return x, logits_of(x)

    def loss(x: Tensor) -> tuple[Tensor, Tensor]:
        return margin_loss(logits := logits_of(x)), logits

    gradient, logits = backend.gradient(loss, x := ops.cast(x, "float32"))
    scale = ops.convert_to_tensor(scale, "float32")
    gradient = gradient * scale
    axes = tuple(range(1, len(x.shape)))
    norm = ops.sqrt(ops.sum(ops.square(gradient), axes, keepdims=True)) + 1e-12
    return x + ops.stop_gradient(gradient / norm) * (step * scale), logits


def pseudo_labels(
    logits: Tensor, shares: Tensor, smoothing: float, ramp: Tensor
) -> Tensor:
    """Returns sharpened predictions, balanced towards these class shares."""
    shares = ops.convert_to_tensor(shares)
    labels = ops.softmax(ops.stop_gradient(logits) * _SHARPENING)
    # Unbalanced, the classes that are easy to be sure of swallow the others.
    # It fades as classes form: few labels give their shares only roughly.
    for _ in range(_BALANCING_ROUNDS):
        shortage = (shares + 1e-8) / (backend.batch_mean(labels) + 1e-8)
        labels = labels * shortage ** (1 - ramp)
        labels = labels / (ops.sum(labels, axis=-1, keepdims=True) + 1e-30)
    # As soft as the true labels, or the network learns to tell the two kinds apart.
    return labels * (1 - smoothing) + shares * smoothing


def consistency_loss(labels: Tensor, noisy_logits: Tensor) -> Tensor:
    """Returns the cross-entropy against `pseudo_labels`, scaled for the replicas."""
    crossentropy = keras.losses.CategoricalCrossentropy(True, dtype="float32")
    return crossentropy(labels, noisy_logits)


def ramp_at(progress: float) -> float:
    """Returns the share of its weight that consistency has: all, from half way on.

    >>> [ramp_at(progress) for progress in (0, 0.25, 0.5, 1)]
    [0, 0.25, 1.0, 1.0]
    """
    return min(1.0, 2 * progress) ** 2
