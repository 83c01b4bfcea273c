"""The few layers that our models need beyond Keras's own.

Their configs are part of the saved-model format.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from hinton_recipes import backend
from hinton_recipes.backend import Tensor, replicas

Shape = tuple[Any, ...]
_register = keras.saving.register_keras_serializable("hinton_recipes")

# For BatchNorm. Averages that forget in 100 steps, as Keras's do, lag a short run.
MOMENTUM = 0.9
_WAVES = 8
# Adam moves every weight at one pace. These weights count so many times over.
_FREQUENCY_PACE = 25
GAIN_PACE = 10


@_register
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
        kept = backend.random_bytes(shape, self.seed_generator) >= dropped.astype(
            "uint8"
        )
        factor = ops.cast(256 / (256 - dropped), inputs.dtype)
        return inputs * (ops.cast(kept, inputs.dtype) * factor)


@_register
class BatchNormalization(keras.layers.BatchNormalization):
    """Batch normalization over all the replicas of the strategy it is made under.

    Keras's `synchronized=True` does the same, but then JAX cannot load the model.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.synchronized = backend.TENSORFLOW and replicas.count() > 1

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "synchronized": False}


@_register
class MaxPooling3D(keras.layers.MaxPooling3D):
    """Pools by one or two along each axis, with operations that LiteRT has."""

    def call(self, inputs: Tensor) -> Tensor:
        x = inputs
        for axis, size in enumerate(self.pool_size, 1):
            before = (slice(None),) * axis
            if size == 2 and x.shape[axis] % 2:
                x = ops.concatenate([x, x[*before, -1:]], axis)
            if size == 2:
                x = ops.maximum(x[*before, ::2], x[*before, 1::2])
        return x


@_register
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
        x = ops.where(missing, 0.0, (inputs - self.center) / self.scale)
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


@_register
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


@_register
class RandomShift(keras.layers.Layer):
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
        super().__init__(**kwargs)
        self.limits = tuple(limits)
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return inputs
        batch, *sizes, channels = ops.shape(inputs)
        draws = backend.random_bytes((batch, len(sizes)), self.seed_generator)
        limits = np.array(self.limits, "int32")
        shifts = ops.cast(draws, "int32") * (2 * limits + 1) // 256 - limits
        # One gather of whole positions is far cheaper than one for each axis.
        index = ops.arange(batch, dtype="int32")
        for axis, size in enumerate(sizes):
            moved = ops.arange(size, dtype="int32") + shifts[:, axis, None]
            moved = ops.reshape(ops.clip(moved, 0, size - 1), (-1, *[1] * axis, size))
            index = index[..., None] * size + moved
        return ops.take(ops.reshape(inputs, (-1, channels)), index, axis=0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "limits": self.limits, "seed": self.seed}


@_register
class LogMel(keras.layers.Layer):
    """Turns `(samples, channels)` waveforms into `(frames, bands)` log energies.

    Frames are 25 ms long and 10 ms apart. Each clip is divided by its own peak,
    so neither its batch mates nor its stored scale matter. Silence maps to
    exactly zero.

    Args:
        sample_rate: Samples a second.
        bands: Mel bands, spanning 0 Hz to half of `sample_rate`.
        silence: Silent frames to add before and after. If those after outlast the
            receptive field above, a maximum over time ignores trailing zeros.
    """

    def __init__(
        self,
        sample_rate: int,
        bands: int = 40,
        silence: Sequence[int] = (0, 0),
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.sample_rate = sample_rate
        self.bands = bands
        self.silence = tuple(silence)
        self._hop = max(1, round(sample_rate * 0.010))
        self._window = max(2, round(sample_rate * 0.025))
        self._fft = 2 ** math.ceil(math.log2(self._window))

    def _filterbank(self) -> np.ndarray:
        hertz = np.fft.rfftfreq(self._fft, 1 / self.sample_rate)
        mel = np.log1p(hertz / 700)
        centres, width = np.linspace(0, mel[-1], self.bands + 2, retstep=True)
        triangles = 1 - np.abs(mel[:, None] - centres[1:-1]) / width
        return np.maximum(triangles, 0).astype("float32")

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.cast(inputs, "float32")
        x = ops.mean(ops.where(ops.isnan(x), 0.0, x), axis=-1)
        x = x / ops.maximum(ops.max(ops.abs(x), axis=1, keepdims=True), 1e-30)
        x = ops.pad(x, [[0, 0], [self._fft // 2, self._fft]])
        real, imaginary = ops.stft(x, self._window, self._hop, self._fft, center=False)
        power = (ops.square(real) + ops.square(imaginary)) / self._window**2
        # The floor lies about 60 dB below a full-scale tone.
        energy = ops.log1p(ops.matmul(power, self._filterbank()) * 1e7) / 5
        return ops.pad(energy, [[0, 0], list(self.silence), [0, 0]])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], None, self.bands)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "sample_rate": self.sample_rate,
            "bands": self.bands,
            "silence": self.silence,
        }


def our_kind(layer: keras.Layer) -> type[keras.Layer]:
    """Returns the class for a working copy of `layer`: ours, where we have one."""
    ours = {kind.__base__: kind for kind in (Dropout, BatchNormalization)}
    return ours.get(type(layer), type(layer))
