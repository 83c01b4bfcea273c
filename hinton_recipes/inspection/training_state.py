"""Tells whether a model's weights are still those that its initializers gave."""

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import initializers, ops

from hinton_recipes.inspection.graph import all_layers

_BOUNDED = (
    initializers.VarianceScaling,
    initializers.RandomUniform,
    initializers.TruncatedNormal,
)
# With this many draws, the largest lies within `_SLACK` of an initializer's bound.
_DRAWS = 20_000
_SLACK = 1.002


def _weights(layers: list[keras.Layer], *names: str) -> Iterator[tuple[Any, Any, Any]]:
    """Yields each trainable layer's weights of these names, with their initializers."""
    for layer in layers:
        for name in names:
            start = getattr(layer, f"{name}_initializer", None)
            variable = getattr(layer, name, None) if layer.trainable else None
            if isinstance(start, initializers.Initializer) and hasattr(
                variable, "shape"
            ):
                yield layer, ops.convert_to_numpy(variable), start


def _has_left_constant(layer: Any, values: np.ndarray, start: Any) -> bool:
    allowed = ops.convert_to_numpy(start(values.shape, values.dtype.name)).ravel()
    if getattr(layer, "unit_forget_bias", False):
        allowed = np.r_[allowed, 1]
    return not np.isin(values, allowed).all()


def _has_left_bounds(values: np.ndarray, start: Any) -> bool:
    count = min(math.ceil(_DRAWS / values.size), 200)
    draws = (start.from_config(start.get_config() | {"seed": n}) for n in range(count))
    bound = max(float(ops.max(ops.abs(draw(values.shape)))) for draw in draws)
    return bool(np.abs(values).max() > _SLACK * bound)


def is_trained(model: keras.Model) -> bool:
    """Returns whether training has moved the weights of any trainable layer.

    Compiling again or loading weights resets the optimizer, so its steps are not
    enough. Biases and normalization start at constants, which any step changes. A
    model without them is known by kernels that have outgrown their initializers.
    """
    optimizer = getattr(model, "optimizer", None)
    if optimizer is not None and optimizer.iterations.numpy():
        return True
    layers, constants = (
        all_layers(model),
        (initializers.Zeros, initializers.Ones, initializers.Constant),
    )
    moved = [
        _has_left_constant(layer, values, start)
        for layer, values, start in _weights(
            layers, "bias", "beta", "gamma", "moving_mean"
        )
        if isinstance(start, constants)
    ]
    if moved:
        return any(moved)
    return any(
        _has_left_bounds(values, start)
        for _, values, start in _weights(layers, "kernel", "embeddings")
        if isinstance(start, _BOUNDED)
    )
