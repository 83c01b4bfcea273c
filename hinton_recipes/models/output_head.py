"""The layer that ends a user's network, and its loss and metrics seen through it.

Their configs are part of the saved-model format.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes._saving import register
from hinton_recipes.backend import Tensor
from hinton_recipes.inspection import loss_functions
from hinton_recipes.inspection.graph import has_graph, inputs_of
from hinton_recipes.inspection.output_layer import PROBABILITIES

# Low enough that the probability is exactly zero, and stays so in training.
NEVER = -1e4
_TINY = 1e-30


def _log(x: Tensor) -> Tensor:
    return ops.log(x + _TINY)


def _log_odds(p: Tensor) -> Tensor:
    # Float32 cannot tell a probability from 1 any closer than this.
    return _log(p) - ops.log(ops.maximum(1 - p, 0) + 3e-8)


@register
class Calibration(keras.layers.Layer):
    """Turns a network's outputs into calibrated probabilities, or predictions.

    It takes the logits, multiplies and shifts them, and applies `activation`.

    Args:
        activation: `"softmax"` for classes, where one column of inputs becomes two,
            `"sigmoid"` for labels, or `"linear"` for regression.
        from_logits: Whether the inputs are logits or values, and not probabilities.
        absent: Classes whose probability is zero.
    """

    def __init__(
        self,
        activation: str,
        from_logits: bool,
        absent: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.activation = keras.activations.get(activation)
        self.from_logits, self.absent = from_logits, tuple(absent)
        self._exclusive = activation == "softmax"

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.columns = input_shape[1] if input_shape[1:] else 1
        self.is_binary = self._exclusive and self.columns == 1
        width = self.columns + self.is_binary
        self.factor = self.add_weight((width,), "ones", trainable=False, name="factor")
        self.shift = self.add_weight((width,), "zeros", trainable=False, name="shift")
        self._mask = NEVER * np.isin(range(width), self.absent).astype("float32")

    def logits(self, inputs: Tensor) -> Tensor:
        """Returns the calibrated logits, those of `absent` classes among them."""
        x = ops.reshape(ops.cast(inputs, "float32"), (-1, self.columns))
        if not self.from_logits:
            x = _log(x) if self._exclusive and not self.is_binary else _log_odds(x)
        if self.is_binary:
            x = ops.concatenate([ops.zeros_like(x), x], axis=1)
        return x * self.factor + self.shift

    def call(self, inputs: Tensor) -> Tensor:
        return self.activation(ops.add(self.logits(inputs), self._mask))

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (input_shape[0], *self.factor.shape)

    def rescale(self, factor: Any, shift: Any) -> None:
        """Multiplies and then shifts the logits further."""
        self.factor.assign(self.factor.numpy() * factor)
        self.shift.assign(self.shift.numpy() * factor + shift)

    def take_rescaling(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each input column's factor and shift, and stops applying them."""
        factor, shift = self.get_weights()
        self.set_weights([np.ones_like(factor), np.zeros_like(shift)])
        return (factor[1:], np.diff(shift)) if self.is_binary else (factor, shift)

    @property
    def input_form(self) -> str | None:
        """How its inputs differ from its outputs, as `as_network_outputs` takes it."""
        if self.is_binary:
            return "logit" if self.from_logits else "probability"
        if not self.from_logits or self.activation is keras.activations.linear:
            return None
        return "logits" if self._exclusive else "log_odds"

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "activation": self.activation.__name__,
            "from_logits": self.from_logits,
            "absent": self.absent,
        }


def output_columns(network: keras.Model, inputs: Any) -> int:
    """Builds `network`, and returns the width of its one output, or refuses it."""
    outputs = tree.flatten(network.outputs if has_graph(network) else network(inputs))
    if len(outputs) != 1 or len(outputs[0].shape) > 2:
        raise ValueError(
            "The model must have one output, of shape `(rows, outputs)`. Received: "
            f"{[y.shape for y in outputs]}. For others, keep your own `fit`, and add "
            "`hr.callbacks.WarmUpAndDecay()`."
        )
    return math.prod(outputs[0].shape[1:])


def attached(
    network: keras.Model, inputs: Any, task: str, activation: str, absent: Sequence[int]
) -> tuple[keras.Model, Calibration]:
    """Returns a Functional model of `network`'s layers and a `Calibration`, and that.

    Args:
        network: It is not changed.
        inputs: Symbolic ones, used if it has none of its own.
        task: As in `hr.Plan`.
        activation: Of its output.
        absent: Classes that never occur.
    """
    if has_graph(network):
        inputs, outputs = inputs_of(network), network.outputs[0]
    else:
        outputs = tree.flatten(network(inputs))[0]
    taken = {layer.name for layer in network.layers}
    name = next(
        n for k in itertools.count() if (n := "re" * k + "calibration") not in taken
    )
    head = Calibration(
        {"classification": "softmax", "multilabel": "sigmoid"}.get(task, "linear"),
        from_logits=task == "regression" or activation not in PROBABILITIES,
        absent=absent if task == "classification" else (),
        name=name,
    )
    return keras.Model(inputs, head(outputs), name=f"{network.name}_recipe"), head


def as_network_outputs(probabilities: Tensor, form: str | None) -> Tensor:
    """Returns a `Calibration` layer's outputs in the form of its inputs."""
    if form is None:
        return probabilities
    if form == "probability":
        return probabilities[:, 1:]
    if form == "logit":
        return _log(probabilities[:, 1:]) - _log(probabilities[:, :1])
    return _log(probabilities) if form == "logits" else _log_odds(probabilities)


@register
class NetworkLoss(keras.losses.Loss):
    """A loss that was compiled for a network's own outputs, given probabilities."""

    def __init__(self, loss: Any, form: str, **kwargs: Any) -> None:
        self.loss = keras.losses.get(loss)
        self.form = form
        kwargs.setdefault(
            "reduction", getattr(self.loss, "reduction", "sum_over_batch_size")
        )
        super().__init__(**kwargs)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        outputs = as_network_outputs(y_pred, self.form)
        return loss_functions.row_losses(self.loss, y_true, outputs)

    def get_config(self) -> dict[str, Any]:
        loss = keras.saving.serialize_keras_object(self.loss)
        return {**super().get_config(), "loss": loss, "form": self.form}


@register
class NetworkMetric(keras.metrics.Metric):
    """A metric that was compiled for a network's own outputs, given probabilities."""

    def __init__(self, metric: Any, form: str | None, **kwargs: Any) -> None:
        metric = keras.metrics.get(metric)
        super().__init__(**{"name": metric.name, **kwargs})
        self.metric, self.form = metric, form
        # `EarlyStopping` and `ModelCheckpoint` read which way is better from this.
        if direction := getattr(metric, "_direction", None):
            self._direction = direction

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> None:
        outputs = as_network_outputs(y_pred, self.form)
        if len(y_true.shape) == 1 and outputs.shape[-1] == 1:
            y_true = y_true[:, None]
        self.metric.update_state(y_true, outputs, sample_weight=sample_weight)

    def result(self) -> Any:
        return self.metric.result()

    def reset_state(self) -> None:
        self.metric.reset_state()

    def get_config(self) -> dict[str, Any]:
        metric = keras.saving.serialize_keras_object(self.metric)
        # Keras would take a function's name for the custom object of that name.
        metric["config"]["name"] = f"inner_{self.name}"
        return {**super().get_config(), "metric": metric, "form": self.form}
