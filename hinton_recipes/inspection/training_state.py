"""Tells whether a model's weights are still those that its initializers gave."""

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import initializers, ops

from hinton_recipes.inspection import compiled
from hinton_recipes.inspection.graph import all_layers

_CONSTANTS = (initializers.Zeros, initializers.Ones, initializers.Constant)
# The largest draw of each distribution, in standard deviations, rounded up.
_REACH = {"uniform": 1.7321, "truncated_normal": 2.2738}


def _weights(layer: Any, *names: str) -> Iterator[tuple[np.ndarray, Any]]:
    """Yields the layer's weights of these names, each with its initializer."""
    for name in names:
        variable = getattr(layer, name, None)
        if isinstance(variable, keras.Variable):
            start = getattr(layer, f"{name}_initializer", None)
            yield ops.convert_to_numpy(variable), start


def _bound(start: Any, shape: tuple[int, ...]) -> float:
    """Returns a size that no weight drawn by the initializer `start` exceeds."""
    if isinstance(start, initializers.RandomUniform):
        return max(abs(start.minval), abs(start.maxval))
    if not isinstance(start, initializers.VarianceScaling):
        return math.inf
    fan_in, fan_out = math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1]
    fan = {"fan_in": fan_in, "fan_out": fan_out}.get(start.mode, (fan_in + fan_out) / 2)
    return _REACH.get(start.distribution, math.inf) * math.sqrt(start.scale / fan)


def _has_moved(layer: Any) -> bool:
    moved = []
    for values, start in _weights(layer, "bias", "beta", "gamma", "moving_mean"):
        if isinstance(start, _CONSTANTS):
            allowed = ops.convert_to_numpy(start(values.shape, values.dtype.name))
            ones = [1] * getattr(layer, "unit_forget_bias", False)
            moved.append(not np.isin(values, [*np.unique(allowed), *ones]).all())
    # An `EinsumDense` has fans of its own.
    if moved or hasattr(layer, "equation"):
        return any(moved)
    return any(
        np.abs(values).max() > 1.0001 * _bound(start, values.shape)
        for values, start in _weights(layer, "kernel", "embeddings")
    )


def is_trained(model: keras.Layer) -> bool:
    """Returns whether training has moved the weights of any trainable layer.

    Compiling again or loading weights resets the optimizer, so its steps are not
    enough. Biases and normalization start at constants, which any step changes. A
    layer without them is known by weights that have outgrown their initializer.
    """
    optimizer = compiled.optimizer_of(model)
    if optimizer is not None and optimizer.iterations.numpy():
        return True
    return any(layer.trainable and _has_moved(layer) for layer in all_layers(model))
