"""Layers for series, and for the windows of a forecast."""

from typing import Any

import keras
import numpy as np
from keras import ops

from hinton_recipes._saving import register
from hinton_recipes.backend import Tensor
from hinton_recipes.layers.general import Augmentation, Shape

# The most that `RandomWarp` shifts, stretches and bends, as shares of the length.
_SHIFT, _STRETCH, _BEND = 0.05, 0.075, 0.04
_GAIN = 0.15
# Of a whole channel's deviation, so that a flat window is not blown up.
_LEAST_SPREAD = 0.02
# A step's weight falls with this power of its age.
_RECENCY = 0.35


@register
class FillGaps(keras.layers.Layer):
    """Fills NaN in `(steps, channels)` series with the mean of the values around it.

    Args:
        holds_last: Whether NaN at the end becomes the last value. If not it stays, as
            padding.
    """

    def __init__(self, holds_last: bool = False, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.holds_last = holds_last

    def call(self, inputs: Tensor) -> Tensor:
        inputs = ops.cast(inputs, "float32")
        # Forwards and backwards at once, each round reaching twice as far.
        x, reach = ops.concatenate([inputs, ops.flip(inputs, 1)], -1), 1
        while reach < x.shape[1]:
            earlier = ops.concatenate([x[:, :reach], x[:, :-reach]], 1)
            x, reach = ops.where(ops.isnan(x), earlier, x), 2 * reach
        before, after = ops.split(x, 2, -1)
        after = ops.flip(after, 1)
        if self.holds_last:
            after = ops.where(ops.isnan(after), before, after)
        return ops.where(ops.isnan(before), after, before / 2 + after / 2)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "holds_last": self.holds_last}


@register
class RandomWarp(Augmentation):
    """Shifts, stretches and bends time a little in training, and changes the gain."""

    def augment(self, x: Tensor) -> Tensor:
        size = x.shape[1]
        shift, stretch, bend, gain = (2 * draw - 1 for draw in self.draws(x, 4))
        time = ops.array(np.linspace(-1, 1, size, dtype="float32"))
        moves = _SHIFT * shift + _STRETCH * stretch * time
        moves += _BEND * bend * ops.sin(np.pi * time)
        places = ops.clip(moves * size + ops.arange(size, dtype="float32"), 0, size - 1)
        before = ops.floor(places)
        share, before = (places - before)[..., None], ops.cast(before, "int32")
        after = self.steps_at(x, ops.minimum(before + 1, size - 1))
        x = self.steps_at(x, before) * (1 - share) + after * share
        return x * (1 + _GAIN * gain[..., None])


@register
class ScaleWindows(keras.layers.Layer):
    """Gives windows on the last axis mean 0 and deviation 1 (Kim et al., 2022).

    Called with the same windows and a `forecast` of the scaled ones, it returns that
    forecast at each window's own level and size.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})

    def call(self, windows: Tensor, forecast: Tensor | None = None) -> Tensor:
        level = ops.mean(windows, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(windows - level), axis=-1, keepdims=True)
        spread = ops.sqrt(variance + _LEAST_SPREAD**2)
        if forecast is None:
            return (windows - level) / spread
        return level + spread * ops.cast(forecast, "float32")


@register
class RecentSteps(keras.layers.Layer):
    """Weighs the steps along the last axis, the latest most, and adds random ReLUs.

    Args:
        units: Fixed ReLUs. Each reads the last few steps, the last many, or all.
        seed: Fixes their weights.
    """

    def __init__(self, units: int = 0, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.units, self.seed = units, seed

    def build(self, input_shape: Shape) -> None:
        ages, rng = np.arange(input_shape[-1], 0, -1), np.random.default_rng(self.seed)
        self._recency = (ages**-_RECENCY).astype("float32")
        if not self.units:
            return
        memories = np.geomspace(2, max(len(ages), 2), self.units)
        found = rng.normal(size=(len(ages), self.units)) * np.exp(
            -ages[:, None] / memories
        )
        found = np.vstack(
            [found / np.linalg.norm(found, axis=0), rng.normal(0, 0.7, self.units)]
        )
        self.projection = self.add_weight(
            found.shape, lambda *_, **__: found / 9, trainable=False, name="projection"
        )

    def call(self, inputs: Tensor) -> Tensor:
        weighted = ops.multiply(inputs, self._recency)
        if not self.units:
            return weighted
        bends = ops.relu(ops.matmul(inputs, self.projection[:-1]) + self.projection[-1])
        return ops.concatenate([weighted, bends], -1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], input_shape[-1] + self.units)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "seed": self.seed}
