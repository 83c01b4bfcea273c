"""The frontends for classifying series, and for regression on them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.models import stacks
from hinton_recipes.models.frontends import random_views
from hinton_recipes.models.frontends.base import View
from hinton_recipes.models.frontends.convolutional import Convolutional, Step
from hinton_recipes.plans import Plan

_MAX_VALUES = 2048
# A dilated frontend starts on at most so many positions, and pools down to so many.
_POSITIONS_RANGE = (256, 32)
_POOLED_CONVOLUTIONS = 2


class Series(Convolutional):
    """Convolutions over time, averaged over it.

    Args:
        shape: One raw example's shape.
        channels_first: As in `hr.Plan`.
        dilated: Likewise. The last convolution then sees the whole series.
    """

    modality = "series"
    is_costly = True
    global_pooling = keras.layers.GlobalAveragePooling1D
    holds_last = False

    def __init__(
        self, shape: Sequence[int], channels_first: bool = False, dilated: bool = False
    ) -> None:
        super().__init__(shape[::-1] if channels_first else shape)
        self.channels_first, self.dilated = channels_first, dilated

    @property
    def input_shape(self) -> tuple[Any, ...]:
        return self.shape[::-1] if self.channels_first else self.shape

    def default_filters(self, first: int = 32) -> tuple[int, ...]:
        return (4 * first,) * len(super().default_filters())

    def fixed(
        self, x: KerasTensor, filters: Sequence[int], convolutions: int
    ) -> KerasTensor:
        if self.channels_first:
            x = keras.layers.Permute((2, 1), dtype="float32", name="steps_first")(x)
        x = super().fixed(x, filters, convolutions)
        return layers.FillGaps(self.holds_last, name="filled")(x)

    def before_scaling(self, x: np.ndarray) -> np.ndarray:
        return super().before_scaling(x.swapaxes(1, 2) if self.channels_first else x)

    def steps(self, filters: Sequence[int], convolutions: int) -> Iterator[Step]:
        if not self.dilated:
            yield from super().steps(filters, convolutions)
            return
        (most, least), size = _POSITIONS_RANGE, self.shape[0]
        stride = math.ceil(size / most)
        widths = [width for width in filters for _ in range(convolutions)]
        for index, width in enumerate(widths):
            convolved = math.ceil(size / stride)
            pools = index < _POOLED_CONVOLUTIONS and convolved > least
            size = math.ceil(convolved / (1 + pools))
            kernel = 5 if index else max(9, 2 * stride + 1)
            dilation = 1
            if (later := index + 1 - _POOLED_CONVOLUTIONS) > 0:
                power = later / (len(widths) - _POOLED_CONVOLUTIONS)
                dilation = max(round((size / 6) ** power), 1)
            yield Step(
                width, [kernel], [stride], [convolved], [1 + pools], [size], dilation
            )
            stride = 1

    def reduced(self, x: KerasTensor) -> KerasTensor:
        if not self.dilated:
            return super().reduced(x)
        both = [super().reduced(x), layers.GlobalMaxPooling1D(name="peak")(x)]
        return keras.layers.Concatenate(name="mean_and_peak")(both)

    def shifted(self, x: KerasTensor, plan: Plan, seed: int) -> KerasTensor:
        return layers.RandomWarp(seed, name="warp")(x)

    def cost(self, plan: Any) -> tuple[int, float]:
        width, multiplications = super().cost(plan)
        return width * (1 + self.dilated), multiplications

    def view(
        self, name: str, fixed: KerasTensor, scaled: KerasTensor, plan: Plan, seed: int
    ) -> View:
        if name != "values":
            return random_views.view(name, scaled, plan, seed, spectral=False)
        size = min(math.ceil(math.prod(self.shape) / _MAX_VALUES), self.shape[0])
        if size > 1:
            pooling = keras.layers.AveragePooling1D(
                size, padding="same", dtype="float32"
            )
            scaled = pooling(scaled)
        flat = keras.layers.Flatten(dtype="float32", name=name)(scaled)
        return View(flat, is_linear=True)


class SeriesRegression(Series):
    """Keeps positions, and corrects the plan's linear forecast if it has one."""

    holds_last = True
    global_pooling = None

    def vector(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        if plan.forecast is None:
            return super().vector(x, plan, seeds)
        # The convolutions see a window's shape, which a trend leaves alone. Its
        # level goes round them, bounded, for the same reason.
        level = keras.layers.GlobalAveragePooling1D(dtype="float32", name="mean")(x)
        x = keras.layers.Subtract(dtype="float32", name="centred")([x, level])
        x = layers.Standardize([0], plan.forecast.swing, name="swing")(x)
        level = layers.Standardize([0], [1], clip=1, name="level")(level)
        x = super().vector(x, plan, seeds)
        return keras.layers.Concatenate(name="joined")([x, level])

    def in_target_units(
        self, outputs: KerasTensor, scaled: KerasTensor, plan: Plan
    ) -> KerasTensor:
        if plan.forecast is None:
            return super().in_target_units(outputs, scaled, plan)
        older = scaled.shape[1] - plan.forecast.steps
        x = keras.layers.Cropping1D((older, 0), dtype="float32", name="recent")(scaled)
        x = keras.layers.Flatten(dtype="float32", name="recent_values")(x)
        linear = layers.PreciseDense(
            outputs.shape[-1],
            kernel_initializer=stacks.constant(plan.forecast.kernel),
            bias_initializer=stacks.constant(plan.forecast.bias),
            trainable=False,
            dtype="float32",
            name="forecast",
        )(x)
        correction = keras.layers.Rescaling(
            list(plan.forecast.residual), dtype="float32", name="correction"
        )(outputs)
        return keras.layers.Add(dtype="float32", name="outputs")([linear, correction])
