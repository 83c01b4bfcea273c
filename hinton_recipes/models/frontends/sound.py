"""The frontend for raw waveforms."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import backend, layers
from hinton_recipes.models.frontends.convolutional import Convolutional

_FRAMES_A_SECOND = 100
_BANDS = 40
# About as many silent frames surround a clip.
_SILENCE = 40
_SAMPLE_CLIPS = 128


class Sound(Convolutional):
    """Convolutions over log-mel frames, for clips of any length."""

    modality = "audio"
    is_costly = True
    global_pooling = keras.layers.GlobalMaxPooling1D
    # What "same" padding sees at the edge would depend on a clip's length.
    padding = "valid"
    sample_rate: int

    @property
    def input_shape(self) -> tuple[Any, ...]:
        return (None, *self.shape[1:])

    @property
    def grid_shape(self) -> tuple[int, ...]:
        frames = _FRAMES_A_SECOND * (self.shape[0] or 0) // self.sample_rate
        return (frames + _SILENCE, _BANDS)

    def first_strides(self) -> list[int]:
        return [1]

    def default_filters(self, first: int = 32) -> tuple[int, ...]:
        return (64, 96, 128)

    def shift_limits(self) -> list[int]:
        return [8]

    def pools(self, size: int) -> bool:
        return True

    def fixed(
        self, x: KerasTensor, filters: Sequence[int], convolutions: int
    ) -> KerasTensor:
        # The silent tail outlasts the receptive field.
        field = (2 ** len(filters) - 1) * (8 * convolutions - 3) + 1
        silence = (field // 4, field + 2 ** len(filters))
        log_mel = layers.LogMel(self.sample_rate, _BANDS, silence, name="log_mel")
        return log_mel(super().fixed(x, filters, convolutions))

    def before_scaling(self, x: np.ndarray) -> np.ndarray:
        clips = super().before_scaling(x[:: len(x) // _SAMPLE_CLIPS + 1])
        log_mel = layers.LogMel(self.sample_rate, _BANDS)
        return backend.to_numpy(log_mel(clips.astype("float32")))
