"""What the frontends for one, two and three spatial axes share."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import initializers, layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.data import modality as modalities
from hinton_recipes.data.statistics import columns
from hinton_recipes.layers.general import MOMENTUM
from hinton_recipes.models import stacks
from hinton_recipes.models.frontends.base import Frontend
from hinton_recipes.plans import Plan

# The most positions that a first convolution computes, by number of dimensions.
_MAX_POSITIONS = {1: 512, 2: 4096, 3: 4096}
# Pooling leaves an axis alone once it is this short.
_SHORT_AXIS = 4
_LEAST_FAN_IN = 64


class Step(NamedTuple):
    """One convolution, the pooling after it, and the positions that each leaves."""

    filters: int
    kernel: list[int]
    strides: list[int]
    convolved: list[int]
    window: list[int]
    pooled: list[int]
    dilation: int = 1


def _shrunk(sizes: Sequence[int], factors: Sequence[int]) -> list[int]:
    return [math.ceil(n / factor) for n, factor in zip(sizes, factors, strict=True)]


class Convolutional(Frontend):
    """Stages of (Conv, BatchNorm, ReLU), reduced to a vector.

    A stage pools straight after its first Conv, so that all the rest runs on fewer
    positions.

    Attributes:
        global_pooling: The layer that reduces positions. Without one they are kept.
        padding: Of each convolution and pooling.
        stem: The filters of a convolution before the stages, or 0.
    """

    is_convolutional = True
    global_pooling: type[keras.Layer] | None = None
    padding: ClassVar[str] = "same"
    stem = 0

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """One raw example's shape, with a channel axis."""
        return modalities.with_channels(self.shape, self.modality)

    @property
    def grid_shape(self) -> tuple[int, ...]:
        """The shape that the first convolution reads."""
        return self.channel_shape

    def first_strides(self) -> list[int]:
        """Returns the strides that bound the first convolution's work."""
        sizes = self.grid_shape[:-1]
        strides = [1] * len(sizes)
        while math.prod(sizes) / math.prod(strides) > _MAX_POSITIONS[len(sizes)]:
            left = [size / stride for size, stride in zip(sizes, strides, strict=True)]
            strides = [
                stride * 2 if 2 * size > max(left) else stride
                for size, stride in zip(left, strides, strict=True)
            ]
        return strides

    def default_filters(self, first: int = 32) -> tuple[int, ...]:
        """Returns the filters of each stage: enough stages to pool an example small."""
        longest = max(np.divide(self.grid_shape[:-1], self.first_strides()))
        stages = min(max(math.ceil(math.log2(longest / _SHORT_AXIS)), 2), 5)
        return tuple(first * 2 ** min(stage, 3) for stage in range(stages))

    def shift_limits(self, share: float = 1 / 14) -> list[int]:
        """Returns how far augmentation moves an example along each axis."""
        return [min(round(size * share), 127) for size in self.grid_shape[:-1]]

    def pools(self, size: int) -> bool:
        """Returns whether an axis of this size is pooled further."""
        return size > _SHORT_AXIS

    def steps(self, filters: Sequence[int], convolutions: int) -> Iterator[Step]:
        """Yields the convolutions in turn."""
        sizes: Sequence[int] = self.grid_shape[:-1]
        strides = self.first_strides()
        if self.stem:
            sizes, ones = _shrunk(sizes, strides), [1] * len(sizes)
            yield Step(self.stem, [n + 2 for n in strides], strides, sizes, ones, sizes)
            strides = ones
        for index, width in enumerate(n for n in filters for _ in range(convolutions)):
            kernel = [max(5 if len(sizes) == 1 else 3, n + 1) for n in strides]
            convolved = _shrunk(sizes, strides)
            is_first = index % convolutions == 0
            window = [2 if is_first and self.pools(n) else 1 for n in convolved]
            sizes = _shrunk(convolved, window)
            yield Step(width, kernel, strides, convolved, window, sizes)
            strides = [1] * len(sizes)

    def fixed(
        self, x: KerasTensor, filters: Sequence[int], convolutions: int
    ) -> KerasTensor:
        if len(self.channel_shape) == len(self.shape):
            return x
        target = (*(size or -1 for size in x.shape[1:]), 1)
        return keras.layers.Reshape(target, dtype="float32", name="channels")(x)

    def before_scaling(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), -1, *self.channel_shape[1:])

    def scaling(
        self, sample: np.ndarray, chunks: Iterable[np.ndarray]
    ) -> tuple[columns.Scaling, str]:
        scaling = columns.channel_scaling(self.before_scaling(sample))
        return scaling, "each channel's own"

    def stages(
        self,
        x: KerasTensor,
        filters: Sequence[int],
        seeds: Seeds,
        convolutions: int = 1,
        positive: bool = True,
        max_norm: float | None = None,
    ) -> KerasTensor:
        """Applies one stage for each of `filters`, and returns a vector."""
        rank = len(x.shape) - 2
        axes = [*range(rank + 1)]
        pooling = getattr(layers if rank == 3 else keras.layers, f"MaxPooling{rank}D")
        for number, step in enumerate(self.steps(filters, convolutions), 1):
            x = getattr(keras.layers, f"Conv{rank}D")(
                step.filters,
                step.kernel,
                step.strides,
                padding=self.padding,
                dilation_rate=step.dilation,
                use_bias=False,
                kernel_initializer=initializers.matching(
                    "relu", positive and number > 1, seeds()
                ),
                kernel_constraint=max_norm
                and keras.constraints.MaxNorm(max_norm, axes),
                name=f"conv_{number}",
            )(x)
            if 2 in step.window:
                x = pooling(step.window, padding=self.padding, name=f"pool_{number}")(x)
            x = layers.BatchNormalization(momentum=MOMENTUM, name=f"norm_{number}")(x)
            x = keras.layers.ReLU(name=f"relu_{number}")(x)
        return self.reduced(x)

    def reduced(self, x: KerasTensor) -> KerasTensor:
        """Returns the last convolution's outputs as a vector."""
        return (self.global_pooling or keras.layers.Flatten)(name="vector")(x)

    def shifted(self, x: KerasTensor, plan: Plan, seed: int) -> KerasTensor:
        """Applies the random moves of `augment=True`."""
        return layers.RandomShift(self.shift_limits(), seed, name="shift")(x)

    def vector(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        """Applies the plan's shifts and stages."""
        if plan.augment is True:
            x = self.shifted(x, plan, seeds())
        options = plan.convolutions, plan.positive_weights, plan.max_norm
        return self.stages(x, plan.filters, seeds, *options)

    def learned(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        x = self.vector(x, plan, seeds)
        return stacks.input_dropout(x, plan.input_dropout, seeds)

    def cost(self, plan: Any) -> tuple[int, float]:
        channels, total = self.grid_shape[-1], 0
        for step in self.steps(plan.filters, plan.convolutions):
            # Few input channels save no time: memory sets the pace there.
            fan_in = max(channels * math.prod(step.kernel), _LEAST_FAN_IN)
            total += math.prod(step.convolved) * fan_in * step.filters
            channels = step.filters
        positions = 1 if self.global_pooling else math.prod(step.pooled)
        return positions * channels, total
