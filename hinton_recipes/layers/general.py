"""Layers for any kind of input."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from hinton_recipes import backend
from hinton_recipes._saving import register
from hinton_recipes.backend import Tensor, replicas

Shape = tuple[Any, ...]

# For BatchNorm. Averages that forget in 100 steps, as Keras's do, lag a short run.
MOMENTUM = 0.9
_WAVES = 8
# Adam moves every weight at one pace. These weights count so many times over.
_FREQUENCY_PACE = 25
GAIN_PACE = 10


@register
class Dropout(keras.layers.Dropout):
    """Dropout whose masks differ between the replicas of a strategy.

    Masks are drawn one byte a unit, so `rate` is rounded to a multiple of
    1/256. The arguments are those of `keras.layers.Dropout`.
    """

    def _rates(self) -> np.ndarray:
        return np.array(self.rate)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or self.rate == 0:
            return inputs
        shape = ops.shape(inputs)
        if self.noise_shape is not None:
            pairs = zip(self.noise_shape[::-1], shape[::-1], strict=False)
            shape = [size or full for size, full in pairs][::-1]
        dropped = np.clip(np.round(self._rates() * 256), self._rates() > 0, 255)
        draws = backend.random_bytes(shape, self.seed_generator)
        kept = draws >= ops.convert_to_tensor(dropped.astype("uint8"))
        factor = ops.cast(256 / (256 - dropped), inputs.dtype)
        return inputs * (ops.cast(kept, inputs.dtype) * factor)


@register
class BatchNormalization(keras.layers.BatchNormalization):
    """Batch normalization over all the replicas of the strategy it is made under.

    Keras's `synchronized=True` does the same, but then JAX cannot load the model.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.synchronized = backend.TENSORFLOW and replicas.count() > 1

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "synchronized": False}


@register
class PreciseDense(keras.layers.Dense):
    """A dense layer for weights that were solved in closed form.

    They cancel each other, so a TPU's usual bfloat16 products would spoil the result.
    """

    def call(self, inputs: Tensor) -> Tensor:
        with backend.full_precision():
            return super().call(inputs)


@register
class MaxPooling3D(keras.layers.MaxPooling3D):
    """Pools within frames and then across them, since LiteRT has only 2D pooling."""

    def call(self, inputs: Tensor) -> Tensor:
        frames, *frame = inputs.shape[1:]
        across, within = self.pool_size[0], self.pool_size[1:]
        x = ops.max_pool(ops.reshape(inputs, (-1, *frame)), within, within, "same")
        *sizes, channels = x.shape[1:]
        x = ops.reshape(x, (-1, frames, sizes[0] * sizes[1], channels))
        if across > 1:
            x = ops.max_pool(x, (across, 1), (across, 1), "same")
        return ops.reshape(x, (-1, x.shape[1], *sizes, channels))


@register
class GlobalMaxPooling1D(keras.layers.GlobalMaxPooling1D):
    """The maximum over time, with a gradient that is always finite.

    JAX divides by the number of steps that equal the maximum. That is zero where XLA
    computes the inputs a second time, and rounds them otherwise.
    """

    def call(self, inputs: Tensor) -> Tensor:
        fixed = ops.stop_gradient(inputs)
        peak = ops.max(fixed, axis=1)
        least = ops.expand_dims(peak - 1e-6 * ops.abs(peak), 1)
        is_peak = ops.cast(fixed >= least, inputs.dtype)
        count = ops.maximum(ops.sum(is_peak, axis=1), 1)
        return peak + ops.sum((inputs - fixed) * is_peak, axis=1) / count


@register
class Standardize(keras.layers.Layer):
    """Centres and scales the last axis. Missing values (NaN) become the centre.

    Args:
        center: One value, or one for each column.
        scale: Likewise.
        clip: If given, outputs bend smoothly so as never to pass this size.
        flagged: Columns that get a further 0/1 column saying "was missing".
        low: If given, each column's least value. Any below it count as that.
        high: Likewise, the greatest.
    """

    def __init__(
        self,
        center: Sequence[float],
        scale: Sequence[float],
        clip: float | None = None,
        flagged: Sequence[int] = (),
        low: Sequence[float] = (),
        high: Sequence[float] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.center = np.asarray(center, "float32")
        self.scale = np.asarray(scale, "float32")
        self.clip = clip
        self.flagged = np.asarray(flagged, "int32")
        self.low, self.high = np.array([low, high], "float32")

    def call(self, inputs: Tensor) -> Tensor:
        inputs = ops.cast(inputs, "float32")
        missing = ops.isnan(inputs)
        if self.low.size:
            inputs = ops.minimum(ops.maximum(inputs, self.low), self.high)
        x = ops.where(
            missing, 0.0, ops.divide(ops.subtract(inputs, self.center), self.scale)
        )
        if self.clip is not None:
            x = ops.clip(x, -1e9, 1e9)  # Its square must fit in float32.
            x = x * ops.rsqrt(1 + ops.square(x / self.clip))
        if not self.flagged.size:
            return x
        flags = ops.take(ops.cast(missing, "float32"), self.flagged, axis=-1)
        return ops.concatenate([x, flags], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], input_shape[-1] + self.flagged.size)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "center": self.center.tolist(),
            "scale": self.scale.tolist(),
            "clip": self.clip,
            "flagged": self.flagged.tolist(),
            "low": self.low.tolist(),
            "high": self.high.tolist(),
        }


@register
class PeriodicFeatures(keras.layers.Layer):
    """Adds learned functions of each single column, after Gorishniy et al. (2022).

    Each is a small sum of cosines. They let a dense network follow sharp changes
    along one column, which is where trees otherwise win. A fast-learning gain on
    each column lets it turn useless ones down (Holzmüller et al., 2024).

    Args:
        count: Functions for each of `columns`.
        columns: The positions of the columns that get them.
        frequency: The spread of the cosines' initial frequencies.
        seed: Makes the initial weights repeatable.
    """

    def __init__(
        self,
        count: int,
        columns: Sequence[int],
        frequency: float = 1.0,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.count = count
        self.columns = np.asarray(columns, "int32")
        self.frequency = frequency
        self.seed = seed

    def build(self, input_shape: Shape) -> None:
        self.gain = self.add_weight(input_shape[-1:], "zeros", name="gain")
        if not self.columns.size:
            return
        shape, normal = (self.columns.size, _WAVES), keras.initializers.RandomNormal
        start = normal(0, self.frequency / _FREQUENCY_PACE, self.seed)
        uniform = keras.initializers.RandomUniform(-np.pi, np.pi, self.seed + 1)
        self.rate = self.add_weight(shape, start, name="rate")
        self.phase = self.add_weight(shape, uniform, name="phase")
        self.mixture = self.add_weight(
            (*shape, self.count), normal(0, 0.05, self.seed + 2), name="mixture"
        )

    def call(self, inputs: Tensor) -> Tensor:
        gain = 1 + GAIN_PACE * self.gain
        if not self.columns.size:
            return inputs * gain
        x = ops.take(inputs, self.columns, axis=1)[:, :, None]
        waves = ops.cos(x * (_FREQUENCY_PACE * self.rate) + self.phase)
        mixture = self.mixture * ops.take(gain, self.columns)[:, None, None]
        added = ops.einsum("rcw,cwf->rcf", waves, mixture)
        added = ops.reshape(added, (-1, self.columns.size * self.count))
        return ops.concatenate([inputs * gain, added], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[-1] + self.columns.size * self.count)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "count": self.count,
            "columns": self.columns.tolist(),
            "frequency": self.frequency,
            "seed": self.seed,
        }


class Augmentation(keras.layers.Layer):
    """Changes each example at random in training. Replicas do not share draws."""

    def __init__(self, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)

    def draws(self, x: Tensor, count: int) -> list[Tensor]:
        """Returns `count` columns of uniform numbers in (0, 1), one for each row."""
        shape = (count, ops.shape(x)[0], 1)
        found = ops.cast(backend.random_bytes(shape, self.seed_generator), "float32")
        return ops.unstack((found + 0.5) / 256, count)

    def steps_at(self, x: Tensor, steps: Tensor) -> Tensor:
        """Returns each sequence of `x` at its own row of `steps`."""
        rows, size, channels = ops.shape(x)
        index = ops.arange(rows, dtype="int32")[:, None] * size + steps
        return ops.take(ops.reshape(x, (-1, channels)), index, axis=0)

    def augment(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return self.augment(inputs) if training else inputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "seed": self.seed}


@register
class RandomShift(Augmentation):
    """Shifts each example by its own whole number of positions, in training.

    Edges are extended. Unlike `keras.layers.RandomTranslation`, it compiles
    under XLA and works in any number of dimensions.

    Args:
        limits: The largest shift along each axis between batch and channels,
            from 0 to 127.
        seed: Makes the shifts repeatable.
    """

    def __init__(
        self, limits: Sequence[int], seed: int | None = None, **kwargs: Any
    ) -> None:
        # It only moves values, so it can follow a mixed policy.
        super().__init__(seed, **{"dtype": None, **kwargs})
        self.limits = tuple(limits)

    def augment(self, x: Tensor) -> Tensor:
        batch, *sizes, channels = ops.shape(x)
        draws = backend.random_bytes((batch, len(sizes)), self.seed_generator)
        limits = ops.array(self.limits, "int32")
        shifts = ops.cast(draws, "int32") * (2 * limits + 1) // 256 - limits
        # One gather of whole positions is far cheaper than one for each axis.
        index = ops.arange(batch, dtype="int32")
        for axis, size in enumerate(sizes):
            moved = ops.arange(size, dtype="int32") + shifts[:, axis, None]
            moved = ops.reshape(ops.clip(moved, 0, size - 1), (-1, *[1] * axis, size))
            index = index[..., None] * size + moved
        return ops.take(ops.reshape(x, (-1, channels)), index, axis=0)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "limits": self.limits}


def our_kind(layer: keras.Layer) -> type[keras.Layer]:
    """Returns the class for a working copy of `layer`: ours, where we have one."""
    ours = {kind.__base__: kind for kind in (Dropout, BatchNormalization)}
    return ours.get(type(layer), type(layer))
