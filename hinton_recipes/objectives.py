"""The losses and metrics that planned models are compiled with."""

import math
import re
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import metrics, ops

from hinton_recipes.backend import Tensor

_register = keras.saving.register_keras_serializable("hinton_recipes")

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


@_register
class ScaledSquaredError(keras.losses.Loss):
    """Mean squared error in units of `scale`, which has one value a target.

    Dollars and millimetres then train alike, and weigh alike side by side.
    """

    def __init__(self, scale: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = np.asarray(scale, "float32")

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        error = ops.reshape(y_true, (-1, self.scale.size)) - y_pred
        return ops.mean(ops.square(error / self.scale), axis=-1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.scale.tolist()}


@_register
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
        target = y_true * (1 - self.smoothing) + self.prior * self.smoothing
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
    stock: _register(type(f"Positive{stock.__name__}", (_PositiveColumn, stock), {}))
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


def _options(loss: Any) -> dict[str, Any]:
    return loss.get_config() if isinstance(loss, keras.losses.Loss) else {}


def takes_logits(loss: Any) -> bool:
    """Returns whether `loss` was made with `from_logits=True`."""
    return bool(_options(loss).get("from_logits"))


def check_loss(loss: Any, task: str) -> None:
    """Refuses a loss that would silently misread the model's probabilities."""
    resolved = keras.losses.get(loss)
    name = loss_name(resolved)
    if task != "regression" and takes_logits(resolved):
        raise ValueError(
            "The model gives probabilities. Received: a loss with `from_logits=True`."
        )
    if task == "classification" and name.lower().startswith("binary"):
        raise ValueError(
            "A classifier gives one column for each class, for two classes too. "
            f"Received: {name}. Use a categorical loss, or leave `loss` out."
        )


def row_losses(loss: Any, y: Tensor, outputs: Tensor) -> Tensor:
    """Returns each row's value of anything that `compile` takes as a loss."""
    loss = keras.losses.get(loss)
    y, outputs = (ops.cast(values, "float32") for values in (y, outputs))
    if len(y.shape) == 1 and outputs.shape[-1] == 1:
        y = y[:, None]
    losses = getattr(loss, "call", loss)(y, outputs)
    if not len(losses.shape):  # A loss of the whole batch.
        return losses * ops.ones(ops.shape(y)[:1])
    return ops.mean(ops.reshape(losses, (ops.shape(y)[0], -1)), axis=1)


def loss_of(model: keras.Model) -> Any:
    """Returns the loss that a model with one output was compiled with, or `None`."""
    losses = keras.tree.flatten(getattr(model, "loss", None))
    if len(losses) != 1 or losses[0] in (None, "crossentropy", "ce"):
        return None
    return keras.losses.get(losses[0])


def loss_name(loss: Any) -> str:
    """Returns a loss's name. A stock loss has its usual one, even if renamed."""
    if type(loss).__module__.startswith("keras."):
        return re.sub(r"(?<!^)(?=[A-Z][a-z])", "_", type(loss).__name__).lower()
    return getattr(loss, "name", None) or getattr(loss, "__name__", "")


def is_for_regression(loss: Any) -> bool:
    """Returns whether `loss` is one of Keras's measures of a distance."""
    return loss_name(loss).startswith(("mean_", "huber", "log_cosh", "poisson"))


def misreading(loss: Any, activation: str) -> tuple[str, str] | None:
    """Returns how `loss` misreads outputs that have `activation`, and the remedy."""
    name, is_stock = loss_name(loss), loss.__module__.startswith("keras.")
    reads_probabilities = is_stock and "crossentropy" in name
    if takes_logits(loss) or not reads_probabilities:
        return None
    if activation in ("softmax", "sigmoid"):
        return None
    wanted = "sigmoid" if name.startswith("binary") else "softmax"
    return (
        f"The compiled loss, {name}, takes probabilities, but the model's outputs are "
        f"{activation}.",
        f"End the model with a {wanted}, or with no activation and compile the loss "
        "with `from_logits=True`.",
    )


def check_labels(loss: Any, y: np.ndarray, shape: tuple[Any, ...]) -> None:
    """Refuses labels that `loss` fails on or misreads, beside outputs of `shape`."""
    if not np.isfinite(y).all():
        raise ValueError("`y` must be finite. Received: missing or infinite labels.")
    if loss.__module__.startswith("keras."):
        _check_stock_labels(loss, y, shape)
    try:
        row_losses(loss, y[:2], ops.full((len(y[:2]), *shape[1:]), 0.5))
    except Exception as error:  # Each backend has its own, and so may the user's loss.
        raise ValueError(
            f"The model's compiled loss, {loss_name(loss)}, fails on `y` of shape "
            f"{y.shape} beside outputs of shape {(len(y), *shape[1:])}."
        ) from error


def _check_stock_labels(loss: Any, y: np.ndarray, shape: tuple[Any, ...]) -> None:
    name, width, size = loss_name(loss), shape[-1], math.prod(shape[1:])
    if name.startswith("sparse_"):
        counted = y[y != _options(loss).get("ignore_class")]
        fits = (
            y[0].size * width == size
            and ((counted >= 0) & (counted < width) & (counted % 1 == 0)).all()
        )
        expected = f"class numbers of 0 or more, below {width}"
    elif name.startswith("categorical_") and "generalized" not in name:
        fits, expected = y[0].size == size, f"one-hot rows of {width}"
    elif name.startswith("binary_"):
        fits = y[0].size == size and 0 <= y.min() <= y.max() <= 1
        expected = f"rows of shape {shape[1:]}, from 0 to 1"
    else:
        fits = y[0].size == size or not is_for_regression(loss)
        expected = f"rows of shape {shape[1:]}"
    if not fits:
        raise ValueError(
            f"The model's compiled loss, {name}, takes {expected}. Received: `y` of "
            f"shape {y.shape}, from {y.min():g} to {y.max():g}."
        )
