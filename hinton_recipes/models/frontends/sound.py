"""The frontend for raw waveforms."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from keras import KerasTensor

from hinton_recipes import backend, layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.models.frontends import random_views
from hinton_recipes.models.frontends.base import View
from hinton_recipes.models.frontends.convolutional import Convolutional
from hinton_recipes.plans import Plan

_FRAMES_A_SECOND = 100
_BANDS = 40
# About as many silent frames surround a clip.
_SILENCE = 40
# Samples that the scaling is measured on, and that are turned into frames at once.
_MEASURED_SAMPLES = 2**22
_CHUNK_SAMPLES = 2**20
# The network trains on at most so many frames of a clip.
_EXCERPT = 256


class Sound(Convolutional):
    """Convolutions over log-mel frames, for clips of any length.

    Args:
        shape: One raw example's shape.
        sample_rate: Samples a second.
        full_scale: As in `hr.Plan`.
    """

    modality = "audio"
    is_costly = True
    global_pooling = layers.GlobalMaxPooling1D
    # What "same" padding sees at the edge would depend on a clip's length.
    padding = "valid"

    def __init__(
        self, shape: Sequence[int], sample_rate: int, full_scale: float | None = None
    ) -> None:
        super().__init__(shape)
        self.sample_rate, self.full_scale = sample_rate, full_scale

    @property
    def frames(self) -> int:
        """How many the longest clip in training has."""
        return _FRAMES_A_SECOND * (self.shape[0] or 0) // self.sample_rate

    @property
    def excerpts(self) -> int:
        """How many whole excerpts that clip holds, or else 1."""
        return max(self.frames // _EXCERPT, 1)

    @property
    def input_shape(self) -> tuple[Any, ...]:
        return (None, *self.shape[1:])

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return (min(self.frames + _SILENCE, _EXCERPT), _BANDS)

    def first_strides(self) -> list[int]:
        return [1]

    def default_filters(self, first: int = 32) -> tuple[int, ...]:
        return tuple(times * max(first, 32) for times in (2, 3, 4))

    def shift_limits(self, share: float = 0) -> list[int]:
        return [8]

    def pools(self, size: int) -> bool:
        return True

    def fixed(
        self, x: KerasTensor, filters: Sequence[int], convolutions: int
    ) -> KerasTensor:
        # The silent tail outlasts the receptive field.
        field = (2 ** len(filters) - 1) * (8 * convolutions - 3) + 1
        silence = (field // 4, field + 2 ** len(filters))
        log_mel = layers.LogMel(
            self.sample_rate, _BANDS, silence, self.full_scale, name="log_mel"
        )
        return log_mel(super().fixed(x, filters, convolutions))

    def augmented(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        if self.frames + _SILENCE > _EXCERPT:
            x = layers.RandomExcerpt(_EXCERPT, seeds(), name="excerpt")(x)
        if plan.augment is True:
            x = layers.MixAndMask(seeds(), name="mix_and_mask")(x)
        return super().augmented(x, plan, seeds)

    def log_mel(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the frames of raw clips, a few clips at a time."""
        layer = layers.LogMel(self.sample_rate, _BANDS, full_scale=self.full_scale)
        for clips in np.array_split(x, min(x.size // _CHUNK_SAMPLES + 1, len(x))):
            clips = super().before_scaling(clips).astype("float32")
            yield backend.to_numpy(layer(clips))

    def before_scaling(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate(list(self.log_mel(x[:: x.size // _MEASURED_SAMPLES + 1])))

    def view(
        self, name: str, fixed: KerasTensor, scaled: KerasTensor, plan: Plan, seed: int
    ) -> View:
        return random_views.view(name, fixed, plan, seed, spectral=True)
