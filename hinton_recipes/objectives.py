"""The losses and metrics that planned models are compiled with."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import metrics, ops

from hinton_recipes._saving import register
from hinton_recipes.backend import Tensor

_BINARY_METRICS = (
    metrics.AUC,
    metrics.BinaryAccuracy,
    metrics.BinaryCrossentropy,
    metrics.BinaryIoU,
    metrics.F1Score,
    metrics.FBetaScore,
    metrics.FalseNegatives,
    metrics.FalsePositives,
    metrics.Precision,
    metrics.PrecisionAtRecall,
    metrics.Recall,
    metrics.RecallAtPrecision,
    metrics.SensitivityAtSpecificity,
    metrics.SpecificityAtSensitivity,
    metrics.TrueNegatives,
    metrics.TruePositives,
)


@register
class ScaledSquaredError(keras.losses.Loss):
    """Mean squared error in units of `scale`, which has one value a target.

    Dollars and millimetres then train alike, and weigh alike side by side.
    """

    def __init__(self, scale: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = np.asarray(scale, "float32")

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        y_true, y_pred = (
            ops.reshape(y, (-1, self.scale.size)) for y in (y_true, y_pred)
        )
        return ops.mean(ops.square(ops.divide(y_true - y_pred, self.scale)), axis=-1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.scale.tolist()}


@register
class SmoothedCrossentropy(keras.losses.Loss):
    """Cross-entropy against labels mixed with `smoothing` parts of `prior`.

    Mixing in the class frequencies, where Keras mixes in equal shares, leaves a
    rare class rare and an absent one at zero. Labels may be integers or one-hot.
    """

    def __init__(self, smoothing: float, prior: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.smoothing = smoothing
        self.prior = np.asarray(prior, "float32")

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if len(y_true.shape) == 1 or y_true.shape[-1] == 1:
            labels = ops.cast(ops.reshape(y_true, (-1,)), "int32")
            y_true = ops.one_hot(labels, self.prior.size)
        target = ops.add(y_true * (1 - self.smoothing), self.prior * self.smoothing)
        return ops.categorical_crossentropy(target, y_pred)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "smoothing": self.smoothing,
            "prior": self.prior.tolist(),
        }


class _PositiveColumn(metrics.Metric):
    """Shows a binary metric only column 1 of two probability columns.

    Given both, `AUC` flattens them and scores a constant 0.97 at 3% positives.
    """

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> None:
        positive = y_true[:, -1:] if len(y_true.shape) == 2 else y_true[:, None]
        super().update_state(positive, y_pred[:, 1:], sample_weight)


# Subclasses, so that `EarlyStopping` still knows which way is better.
_ON_POSITIVE_COLUMN: dict[type, Any] = {
    stock: register(type(f"Positive{stock.__name__}", (_PositiveColumn, stock), {}))
    for stock in _BINARY_METRICS
}


def _as_binary(metric: Any) -> Any:
    # `compile` resolves accuracy from the shapes.
    by_shape = isinstance(metric, str) and metric.lower() in ("accuracy", "acc")
    resolved = None if by_shape else metrics.get(metric)
    return resolved if type(resolved) in _ON_POSITIVE_COLUMN else None


def refuse_binary(wanted: Sequence[Any]) -> None:
    """Refuses metrics that cannot read the numbers of three or more classes."""
    for metric in filter(_as_binary, wanted):
        raise ValueError(
            f"With more than two classes, metric {getattr(metric, 'name', metric)!r} "
            "needs one-hot labels. Pass `keras.utils.to_categorical(y)`."
        )


def for_two_classes(metric: Any) -> Any:
    """Returns `metric`, or if it is a binary one, the same metric on column 1."""
    if (resolved := _as_binary(metric)) is None:
        return metric
    name = metric if isinstance(metric, str) else resolved.name
    config = resolved.get_config() | {"name": name}
    if config.get("threshold", 0) is None:
        config["threshold"] = 0.5  # An F-score's default picks the largest column.
    return _ON_POSITIVE_COLUMN[type(resolved)].from_config(config)
