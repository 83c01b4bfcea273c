"""Layers for waveforms, and for their log-mel frames, in which silence is zero."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from hinton_recipes._saving import register
from hinton_recipes.backend import Tensor, full_precision
from hinton_recipes.layers.general import Augmentation, Shape

# How much lower than a clip its background lies, in `LogMel`'s units of 22 dB.
_BACKGROUND_RANGE = (0.7, 3.0)
# The size of the slow waves across the bands that colour a clip and its noise.
_COLOURING = 0.4
_CURVE_ORDER = 4
# The most that a mask hides, and that the bands move, as shares of an axis.
_MASKED = 0.15
_BAND_SHIFT = 0.04
# Up to this size a convolution is as fast as `ops.stft`, which ONNX cannot convert.
_LONGEST_KERNEL = 2048


@register
class LogMel(keras.layers.Layer):
    """Turns `(samples, channels)` waveforms into `(frames, bands)` log energies.

    Frames are 25 ms long and 10 ms apart. Silence maps to exactly zero.

    Args:
        sample_rate: Samples a second.
        bands: Mel bands, spanning 0 Hz to half of `sample_rate`.
        silence: Silent frames to add before and after. If those after outlast the
            receptive field above, a maximum over time ignores trailing zeros.
        full_scale: What clips are divided by. By default it is each one's own peak,
            so that its stored scale does not matter.
    """

    def __init__(
        self,
        sample_rate: int,
        bands: int = 40,
        silence: Sequence[int] = (0, 0),
        full_scale: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.sample_rate = sample_rate
        self.bands = bands
        self.silence = tuple(silence)
        self.full_scale = full_scale
        self._hop = max(1, round(sample_rate * 0.010))
        self._window = max(2, round(sample_rate * 0.025))
        self._fft = 2 ** math.ceil(math.log2(self._window))

    def _filterbank(self) -> np.ndarray:
        hertz = np.fft.rfftfreq(self._fft, 1 / self.sample_rate)
        mel = np.log1p(hertz / 700)
        centres, width = np.linspace(0, mel[-1], self.bands + 2, retstep=True)
        triangles = 1 - np.abs(mel[:, None] - centres[1:-1]) / width
        return np.maximum(triangles, 0).astype("float32")

    @functools.cached_property
    def _waves(self) -> np.ndarray:
        """The Fourier transform of a frame, as a convolution's kernel."""
        size = self._window
        hann = np.hanning(size + 1 - size % 2)[:size, None]
        waves = hann * np.fft.rfft(np.eye(size), self._fft)
        return np.hstack([waves.real, waves.imag])[:, None].astype("float32")

    def _transformed(self, x: Tensor) -> Sequence[Tensor]:
        """Returns the real and imaginary parts of each frame's spectrum."""
        if self._fft > _LONGEST_KERNEL:
            return ops.stft(x, self._window, self._hop, self._fft, center=False)
        spare = self._fft - self._window
        x = ops.expand_dims(x[:, spare // 2 : (-spare // 2) or None], -1)
        with full_precision():
            x = ops.conv(x, self._waves, self._hop, data_format="channels_last")
        return ops.split(x, 2, axis=-1)

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.cast(inputs, "float32")
        x = ops.mean(ops.where(ops.isnan(x), 0.0, x), axis=-1)
        peak = ops.maximum(ops.max(ops.abs(x), axis=1, keepdims=True), 1e-30)
        x = ops.pad(
            x / (self.full_scale or peak), [[0, 0], [self._fft // 2, self._fft]]
        )
        real, imaginary = self._transformed(x)
        power = (ops.square(real) + ops.square(imaginary)) / self._window**2
        # The floor lies about 60 dB below a full-scale tone. ONNX has no `log1p`.
        energy = ops.log(1 + ops.matmul(power, self._filterbank()) * 1e7) / 5
        return ops.pad(energy, [[0, 0], list(self.silence), [0, 0]])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], None, self.bands)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "sample_rate": self.sample_rate,
            "bands": self.bands,
            "silence": self.silence,
            "full_scale": self.full_scale,
        }


@register
class RandomExcerpt(Augmentation):
    """Cuts `frames` out of each longer clip in training, oftenest where it is loud."""

    def __init__(self, frames: int, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self.frames = frames

    def augment(self, x: Tensor) -> Tensor:
        size = ops.shape(x)[1]
        kept = (
            ops.minimum(size, self.frames)
            if x.shape[1] is None
            else min(size, self.frames)
        )
        mass = ops.cumsum(ops.square(ops.square(ops.mean(x, axis=-1))), axis=1)
        where, within = self.draws(x, 2)
        centre = ops.sum(ops.cast(mass < where * mass[:, -1:], "float32"), 1, True)
        start = ops.cast(centre - (0.2 + 0.6 * within) * self.frames, "int32")
        start = ops.maximum(ops.minimum(start, size - kept), 0)
        return self.steps_at(x, start + ops.arange(kept, dtype="int32"))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], None, input_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "frames": self.frames}


@register
class MixAndMask(Augmentation):
    """In training, makes clips sound as from another room, voice and microphone.

    It lays another clip and some noise under each, colours it, moves its pitch, and
    silences a run of frames and a run of bands (SpecAugment: Park et al., 2019).
    """

    def _curve(self, x: Tensor) -> Tensor:
        """Returns a smooth random function of the band, for each clip."""
        orders = np.arange(1, _CURVE_ORDER + 1)[:, None]
        waves = np.cos(orders * np.linspace(0, np.pi, x.shape[-1])) / np.sqrt(orders)
        sizes = 2 * ops.concatenate(self.draws(x, _CURVE_ORDER), 1) - 1
        return _COLOURING * ops.matmul(sizes, waves.astype("float32"))[:, None]

    def _outside(self, size: Any, centre: Tensor, width: Tensor) -> Tensor:
        places = ops.arange(size, dtype="float32") / ops.cast(size, "float32")
        return ops.cast(ops.abs(places - centre) >= width * _MASKED / 2, "float32")

    def augment(self, x: Tensor) -> Tensor:
        depth, noise, pitch, *masks = self.draws(x, 7)
        (near, far), count = _BACKGROUND_RANGE, x.shape[-1]
        bands = ops.arange(count, dtype="float32")
        x = ops.maximum(x, ops.roll(x, 1, 0) - (near + (far - near) * depth[..., None]))
        is_heard = ops.sign(ops.max(x, axis=-1, keepdims=True))
        x = x + self._curve(x) * ops.minimum(3 * x, 1)  # Silence stays silent.
        x = ops.maximum(
            x, is_heard * ops.relu(self._curve(x) + 2 * noise[..., None] - 1)
        )
        read = bands + (2 * pitch - 1) * _BAND_SHIFT * count
        distances = ops.clip(read, 0, count - 1)[:, None] - bands[:, None]
        moved = ops.relu(1 - ops.abs(distances))
        x = ops.matmul(x, moved * self._outside(count, *masks[:2])[:, None])
        return x * self._outside(ops.shape(x)[1], *masks[2:])[..., None]
