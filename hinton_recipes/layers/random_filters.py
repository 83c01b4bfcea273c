"""A wide, fixed frontend for series and for log-mel frames."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy import ndimage

from hinton_recipes import _checks, _seeds, backend
from hinton_recipes._saving import register
from hinton_recipes.backend import Tensor
from hinton_recipes.layers.general import Shape

KINDS = ("level", "shape", "change", "outline")
# An outline is a moving average over about this share of a series.
_OUTLINE = 1 / 12
# Filters compete in groups of this many.
_RIVALS = 8
# Outputs are this many times their deviation, so that a ramp of width 1 is nearly a
# step. A true step would flip on rounding errors wherever a series is flat.
_SHARPNESS = 30.0
# More channels than this are first mixed down to so many.
_MAX_CHANNELS = 64
_CHANNELS_A_FILTER = 3
_BAND_RADIUS_RANGE = (1.5, 12)
_BAND_SMOOTHING = 1.5
# What filters are sized for, where the length is not known.
_USUAL_STEPS = 256
_ADAPTED_ROWS = 64
_ADAPTED_OUTPUTS = 2**22


@register
class RandomFilters(keras.layers.Layer):
    """Random dilated convolutions and ReLUs, pooled over time. Nothing in it learns.

    With thousands of such features, a linear read-out beats a trained network on few
    examples (ROCKET and Hydra: Dempster et al., 2020 and 2023). Each filter gives its
    largest output, its mean, how often it is on, and how often it beats seven rivals.

    It takes `(rows, steps, channels)` of any length, without NaN. Steps of zeros at the
    end are padding, and change nothing. Call `adapt` before training on its features.

    Args:
        filters: How many, rounded up so that the dilations share them equally.
        kind: What they see. `"level"` filters are plain, `"shape"` filters sum to zero,
            `"change"` filters read the differences between steps, and `"outline"`
            filters a moving average.
        segments: With two or more, features keep position: each filter gives its mean
            and how often it is on, in each of so many overlapping parts of a series.
        stride: Steps between outputs, which bounds the work on long series.
        spectral: Whether the channels are bands of log energies. A filter then reads
            neighbouring bands, and parts are equal shares of a clip's energy.
        seed: Makes the filters repeatable.

    Example:

    >>> x = np.random.default_rng(0).normal(size=(10, 100, 3))
    >>> layer = RandomFilters(512)
    >>> layer.adapt(x)
    >>> tuple(layer(x).shape)
    (10, 2048)
    """

    def __init__(
        self,
        filters: int = 1024,
        kind: str = "shape",
        segments: int = 1,
        stride: int = 1,
        spectral: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        _checks.one_of("kind", kind, KINDS)
        _checks.count("filters", filters)
        _checks.count("segments", segments)
        _checks.count("stride", stride)
        self.filters, self.kind, self.segments = filters, kind, segments
        self.stride, self.spectral, self.seed = stride, spectral, _seeds.chosen(seed)
        self.input_spec = keras.InputSpec(ndim=3)
        self._taps, dilations = (5, 4) if spectral else (9, 8)
        self._grid = dilations, math.ceil(filters / dilations / _RIVALS) * _RIVALS

    def _drawn(self, channels: int, rng: np.random.Generator) -> np.ndarray:
        """Returns filters of shape `(dilations, taps, channels, filters)`."""
        shape = (self._grid[0], 1, channels, self._grid[1])
        found = rng.normal(size=(shape[0], self._taps, *shape[2:]))
        each = (shape[0], 1, 1, shape[3])
        if self.spectral:
            found = ndimage.gaussian_filter1d(found, _BAND_SMOOTHING, axis=2)
            away = np.arange(channels)[:, None] - rng.uniform(0, channels - 1, each)
            least, most = _BAND_RADIUS_RANGE
            reads = abs(away) < least * (most / least) ** rng.random(each)
        else:
            reads = rng.random(shape).argsort(2) <= rng.integers(
                _CHANNELS_A_FILTER, size=each
            )
        if self.spectral and self.kind == "shape":
            found -= found.mean((1, 2), keepdims=True, where=reads)
        elif self.kind != "level":
            found -= found.mean(1, keepdims=True)
        found *= reads
        return found * _SHARPNESS / np.sqrt(np.square(found).sum((1, 2), keepdims=True))

    def _fixed(self, name: str, values: np.ndarray) -> keras.Variable:
        return self.add_weight(
            values.shape, lambda *_, **__: values, trainable=False, name=name
        )

    def build(self, input_shape: Shape) -> None:
        (steps, channels), rng = input_shape[1:], np.random.default_rng(self.seed)
        steps = steps or _USUAL_STEPS
        self._radius = max(round(steps * _OUTLINE / 2), 1)
        widest = 8 if self.spectral else max((steps - 1) / (self._taps - 1), 1)
        dilations = np.geomspace(1, widest, self._grid[0]).round().astype("int32")
        self._offsets = np.outer(
            dilations, np.arange(self._taps, dtype="int32") - self._taps // 2
        )
        self._mixes = channels > _MAX_CHANNELS and not self.spectral
        if self._mixes:
            into = np.eye(_MAX_CHANNELS)[rng.permutation(channels) % _MAX_CHANNELS]
            self.mixing = self._fixed(
                "mixing", into * rng.choice([-1, 1], (channels, 1))
            )
        drawn = self._drawn(_MAX_CHANNELS if self._mixes else channels, rng)
        drawn = drawn.reshape(len(drawn), -1, drawn.shape[-1])
        # A last row holds the biases.
        self.bank = self._fixed("bank", np.pad(drawn, [(0, 0), (0, 1), (0, 0)]))

    def _patches(self, x: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """Returns `(rows, dilations, places, taps)`, and which places are real."""
        # LiteRT has no `[:, None]` for a tensor of unknown length.
        counts = ops.arange(1, ops.shape(x)[1] + 1, dtype="float32")
        has_values = ops.cast(ops.max(ops.abs(x), axis=-1) > 0, "float32")
        length = ops.max(counts * has_values, axis=1, keepdims=True)
        if self._mixes:
            x = ops.matmul(x, self.mixing)
        if self.kind == "change" and not self.spectral:
            x = x - ops.concatenate([x[:, :1], x[:, :-1]], 1)
        elif self.kind == "outline":
            x = ops.pad(x, [(0, 0), (self._radius, self._radius), (0, 0)])
            x = ops.average_pool(x, 2 * self._radius + 1, 1, "valid", "channels_last")
        x = x * ops.expand_dims(ops.cast(counts <= length, "float32"), -1)
        margin = int(self._offsets.max())
        x = ops.pad(x, [(0, 0), (margin, margin), (0, 0)])
        patches = ops.take(
            x,
            ops.add(ops.expand_dims(places, 1), margin + self._offsets[:, None]),
            axis=1,
        )
        size = self.bank.shape[1] - 1
        patches = ops.reshape(patches, (-1, self._grid[0], ops.shape(places)[0], size))
        patches = ops.concatenate([patches, ops.ones_like(patches[:, :, :, :1])], -1)
        is_real = ops.cast(ops.cast(places, "float32") < length, "float32")
        return patches * ops.expand_dims(ops.expand_dims(is_real, 1), 3), is_real

    def _pooling(self, x: Tensor, places: Tensor, is_real: Tensor) -> Tensor:
        """Returns each place's weight in each segment."""
        weights = ops.expand_dims(is_real, 1)
        if self.segments > 1:
            mass = is_real
            if self.spectral:
                mass = ops.square(ops.mean(ops.take(x, places, axis=1), axis=-1))
            total = ops.sum(mass, axis=1, keepdims=True) + 1e-9
            progress = (ops.cumsum(mass, axis=1) - mass / 2) / total
            centres = ops.array(np.arange(self.segments, dtype="float32")[:, None])
            weights = weights * ops.relu(
                1
                - ops.abs(ops.expand_dims(progress, 1) * (self.segments - 1) - centres)
            )
        return ops.expand_dims(
            weights / (ops.sum(weights, axis=-1, keepdims=True) + 1e-3), 1
        )

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.cast(inputs, "float32")
        places = ops.arange(0, ops.shape(x)[1], self.stride, dtype="int32")
        patches, is_real = self._patches(x, places)
        pooling = self._pooling(x, places, is_real)
        outputs = ops.matmul(patches, self.bank)
        active = ops.relu(outputs)
        found = [
            ops.matmul(pooling, ops.minimum(active, 1.0)),
            ops.sqrt(ops.matmul(pooling, active) / _SHARPNESS + 1e-3),
        ]
        if self.segments == 1:
            shape = (-1, ops.shape(places)[0], _RIVALS, self._grid[1] // _RIVALS)
            groups = ops.reshape(outputs, shape)
            wins = ops.relu(groups - (ops.max(groups, axis=2, keepdims=True) - 1))
            wins = ops.matmul(pooling, ops.reshape(wins, ops.shape(outputs)))
            largest = ops.max(active, axis=2, keepdims=True) / (2 * _SHARPNESS)
            found += [ops.sqrt(wins + 1e-3), largest]
        width = self.compute_output_shape(x.shape)[1]
        return ops.reshape(ops.concatenate(found, 2), (-1, width))

    def adapt(self, x: Any) -> None:
        """Gives each filter a threshold that is drawn from its own outputs on `x`."""
        x, rng = np.asarray(x), np.random.default_rng(self.seed)
        x = x[rng.permutation(len(x))[:_ADAPTED_ROWS]].astype("float32")
        if x.ndim != 3 or not np.isfinite(x).all():
            raise ValueError(
                "Expected finite series of shape `(rows, steps, channels)`. Received: "
                f"shape {x.shape}, with {(~np.isfinite(x)).sum()} missing values."
            )
        if not self.built:
            self.build(x.shape)
        count = _ADAPTED_OUTPUTS // (len(x) * math.prod(self._grid)) + 1
        places = rng.permutation(x.shape[1])[:count].astype("int32")
        patches, is_real = backend.to_numpy(
            self._patches(*map(ops.convert_to_tensor, (x, places)))
        )
        if not is_real.any():
            return
        filters = self.bank.numpy()[:, :-1]
        outputs = patches.swapaxes(0, 1)[:, is_real > 0, :-1] @ filters
        drawn = rng.integers(outputs.shape[1], size=filters[:, :1].shape)
        bank = np.hstack([filters, -np.take_along_axis(outputs, drawn, 1)])
        # A filter that the rows leave flat keeps its size.
        spread = outputs.std(axis=1, keepdims=True) / _SHARPNESS
        self.bank.assign(bank / np.where(spread > 1e-4 * abs(x).max(), spread, 1))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        each = 4 if self.segments == 1 else 2 * self.segments
        return (input_shape[0], each * math.prod(self._grid))

    def get_config(self) -> dict[str, Any]:
        names = ("filters", "kind", "segments", "stride", "spectral", "seed")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
