"""The frontends for images and video."""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import backend, layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.models.frontends.convolutional import Convolutional
from hinton_recipes.plans import Plan

# Neither downsampling nor a stem shortens an axis that is shorter than this.
SHORT_SIDE = 16


class Image(Convolutional):
    """Convolutions over height and width.

    Args:
        shape: One raw example's shape.
        downsampling: As in `hr.Plan`.
        stem: Likewise.
        global_pooling: Likewise.
        shrinks_first: Whether pictures shrink before any augmentation by the user.

    >>> Image((28, 28)).default_filters()
    (32, 64, 128)
    """

    modality = "image"

    def __init__(
        self,
        shape: Sequence[int],
        downsampling: int = 1,
        stem: int = 0,
        global_pooling: bool = False,
        shrinks_first: bool = True,
    ) -> None:
        super().__init__(shape)
        self.downsampling, self.stem = downsampling, stem
        if global_pooling:
            self.global_pooling = keras.layers.GlobalAveragePooling2D
        self.is_costly = downsampling > 1 and shrinks_first

    @property
    def grid_shape(self) -> tuple[int, ...]:
        *sizes, channels = self.channel_shape
        return (*(math.ceil(size / self.downsampling) for size in sizes), channels)

    def first_strides(self) -> list[int]:
        pairs = zip(super().first_strides(), self.grid_shape, strict=False)
        return [max(n, 1 + bool(self.stem and size >= SHORT_SIDE)) for n, size in pairs]

    def _shrunk(self, x: KerasTensor) -> KerasTensor:
        if self.downsampling == 1:
            return x
        return keras.layers.AveragePooling2D(
            self.downsampling, padding="same", dtype="float32", name="downsampling"
        )(x)

    def shrunk(self, x: np.ndarray) -> np.ndarray:
        """Returns raw pictures as the first convolution reads them, but unscaled."""
        return backend.to_numpy(self._shrunk(self.before_scaling(x).astype("float32")))

    def fixed(
        self, x: KerasTensor, filters: Sequence[int], convolutions: int
    ) -> KerasTensor:
        x = super().fixed(x, filters, convolutions)
        return self._shrunk(x) if self.is_costly else x

    def arranged(self, x: KerasTensor) -> KerasTensor:
        return x if self.is_costly else self._shrunk(x)

    def vector(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        if plan.symmetries:
            x = layers.RandomOrientation(plan.symmetries, seeds(), name="orient")(x)
        return super().vector(x, plan, seeds)

    def shifted(self, x: KerasTensor, plan: Plan, seed: int) -> KerasTensor:
        if plan.shift is None:
            x = super().shifted(x, plan, seed)
        elif any(limits := self.shift_limits(plan.shift)):
            x = layers.RandomShift(limits, seed, name="shift")(x)
        return (
            layers.Cutout(plan.cutout, seed + 1, name="cutout")(x) if plan.cutout else x
        )


class Video(Convolutional):
    """Convolutions over frames, height and width. Frames are never shifted."""

    modality = "video"

    def shift_limits(self, share: float = 1 / 14) -> list[int]:
        return [0, *super().shift_limits(share)[1:]]
