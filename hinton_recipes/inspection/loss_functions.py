"""What a loss expects of outputs and labels, and whether it gets that."""

import math
import re
from typing import Any

import numpy as np
from keras import losses, ops

from hinton_recipes.backend import Tensor

_CROSSENTROPIES = {
    losses.BinaryCrossentropy: losses.binary_crossentropy,
    losses.CategoricalCrossentropy: losses.categorical_crossentropy,
    losses.SparseCategoricalCrossentropy: losses.sparse_categorical_crossentropy,
}


def _options(loss: Any) -> dict[str, Any]:
    return loss.get_config() if isinstance(loss, losses.Loss) else {}


def takes_logits(loss: Any) -> bool:
    """Returns whether `loss` was made with `from_logits=True`."""
    return bool(_options(loss).get("from_logits"))


def check_loss(loss: Any, task: str) -> None:
    """Refuses a loss that would silently misread the model's probabilities."""
    resolved = losses.get(loss)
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
    loss = losses.get(loss)
    y, outputs = (ops.cast(one, "float32") for one in (y, outputs))
    if len(y.shape) == 1 and outputs.shape[-1] == 1:
        y = y[:, None]
    values = getattr(loss, "call", loss)(y, outputs)
    if not len(values.shape):  # A loss of the whole batch.
        return values * ops.ones(ops.shape(y)[:1])
    return ops.mean(ops.reshape(values, (ops.shape(y)[0], -1)), axis=1)


def loss_name(loss: Any) -> str:
    """Returns a loss's name. A stock loss has its usual one, even if renamed."""
    if type(loss).__module__.startswith("keras."):
        return re.sub(r"(?<!^)(?=[A-Z][a-z])", "_", type(loss).__name__).lower()
    return getattr(loss, "name", None) or getattr(loss, "__name__", "")


def is_plain_crossentropy(loss: Any) -> bool:
    """Returns whether `loss` is a stock cross-entropy, with no option that changes it.

    >>> is_plain_crossentropy(losses.BinaryCrossentropy(from_logits=True))
    True
    >>> is_plain_crossentropy(losses.BinaryCrossentropy(label_smoothing=0.2))
    False
    """
    if type(loss) not in _CROSSENTROPIES:
        return loss in _CROSSENTROPIES.values()
    free = dict.fromkeys(("name", "from_logits", "dtype"))
    return loss.get_config() | free == type(loss)().get_config() | free


def is_likelihood(loss: Any) -> bool:
    """Returns whether `loss` is a plain cross-entropy or the squared error."""
    return (
        is_plain_crossentropy(loss)
        or loss_name(losses.get(loss)) == "mean_squared_error"
    )


def is_for_regression(loss: Any) -> bool:
    """Returns whether `loss` is one of Keras's measures of a distance."""
    return loss_name(loss).startswith(("mean_", "huber", "log_cosh", "poisson"))


def activation_for(loss: Any) -> str:
    """Returns the activation that gives a cross-entropy its probabilities."""
    return "sigmoid" if loss_name(loss).startswith("binary") else "softmax"


def misreading(loss: Any, activation: str) -> tuple[str, str] | None:
    """Returns how `loss` misreads outputs that have `activation`, and the remedy."""
    name, is_stock = loss_name(loss), loss.__module__.startswith("keras.")
    reads_probabilities = is_stock and "crossentropy" in name
    if takes_logits(loss) or not reads_probabilities:
        return None
    if activation in ("softmax", "sigmoid"):
        return None
    wanted = activation_for(loss)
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
