"""Members in a training step: each learns only from the rows that it does not hold out.

Tensors have an axis of members after the rows. The rows' weights may have one of folds,
and are zero where a fold's members do not read a row.
"""

from typing import Any

import numpy as np
from keras import ops

from hinton_recipes.backend import Tensor
from hinton_recipes.plans import Plan

# Below this share of the targets' mean, predictions count as equally small.
SMALLEST_SHARE = 1e-3


def fold_weights(given: list[np.ndarray], rows: int, folds: int) -> np.ndarray:
    """Returns a weight for each row and fold, from any that came with the rows."""
    return np.ones((rows, folds), "float32") * (
        given[0].reshape(rows, -1) if given else 1
    )


def member_weights(weights: Tensor | None, predictions: Tensor) -> Tensor:
    """Returns a weight for each row and member."""
    ones = ops.ones_like(predictions[:, :, 0])
    if weights is None or len(weights.shape) == 1:
        return ones if weights is None else ones * weights[:, None]
    return ops.tile(weights, [1, predictions.shape[1] // weights.shape[1]])


def flattened(predictions: Tensor, y: Tensor, weights: Any, plan: Plan) -> Any:
    """Returns what a loss takes, with a row for each member if there are members."""
    if not plan.members or len(predictions.shape) < 3:
        return predictions, y, weights
    weights = member_weights(weights, predictions)
    if any(links := [kind.log_link for kind in plan.members]):
        # Squared error over the prediction has the gradient of the Poisson deviance,
        # under which small targets count too, and the mean is still what is learned.
        size = ops.mean(
            ops.stop_gradient(predictions) / ops.array(plan.targets.mean, "float32"),
            axis=-1,
        )
        is_log = np.repeat(links, plan.folds)
        weights = ops.where(
            is_log, weights / ops.maximum(size, SMALLEST_SHARE), weights
        )
    y = ops.repeat(y, predictions.shape[1], axis=0)
    return (
        ops.reshape(predictions, (-1, predictions.shape[-1])),
        y,
        ops.reshape(weights, (-1,)),
    )


def averaged(predictions: Tensor, weights: Any, plan: Plan) -> tuple[Tensor, Any]:
    """Returns each row's mean over the members that read it, and the row's weight."""
    if not plan.members or len(predictions.shape) < 3:
        return predictions, weights
    weights = member_weights(weights, predictions)
    shares = (weights + 1e-30) / ops.sum(weights + 1e-30, axis=1, keepdims=True)
    return ops.sum(predictions * shares[:, :, None], axis=1), ops.max(weights, axis=1)
