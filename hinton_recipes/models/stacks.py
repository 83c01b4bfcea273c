"""Runs of dense and convolution layers, applied to a symbolic tensor.

The public builders and planned models share these, and both stay flat: no
model is nested in another.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import keras
from keras import KerasTensor

from hinton_recipes import _checks, initializers, layers, rules
from hinton_recipes._seeds import Seeds

# The most positions that a first convolution computes, by number of dimensions.
_MAX_POSITIONS = {1: 512, 2: 4096, 3: 4096}
# Pooling leaves an axis alone once it is this short.
_SHORT_AXIS = 4
# Averages that forget in 100 steps, as Keras's do, lag behind a short run.
_MOMENTUM = 0.9
_LEAST_FAN_IN = 64
_AUDIO_FILTERS = (64, 96, 128)


def width_for(parameters: float, inputs: int, outputs: int, depth: int) -> int:
    """Returns the least multiple of 64 at which `depth` layers have `parameters`.

    >>> width_for(1_000_000, inputs=784, outputs=10, depth=3)
    576
    """
    width = 64
    while width * (inputs + (depth - 1) * width + outputs) < parameters:
        width += 64
    return width


def default_units(inputs: int, outputs: int, num_examples: int) -> tuple[int, ...]:
    """Returns hidden widths with far more parameters than `num_examples`."""
    ample = rules.AMPLE_PARAMETERS_PER_EXAMPLE * min(num_examples, 1000)
    wanted = max(ample, rules.min_parameters(num_examples, "standard"))
    depth = rules.MIN_HIDDEN_LAYERS
    return (width_for(wanted, inputs, outputs, depth),) * depth


def dense(
    x: KerasTensor,
    units: Sequence[int],
    seeds: Seeds,
    *,
    num_outputs: int,
    dropout: float,
    max_norm: float | None,
    activation: str = "relu",
    positive: bool = True,
    reads_relu: bool = False,
) -> KerasTensor:
    """Applies one Dense and one Dropout layer for each of `units`."""
    widths = [x.shape[-1], *units, num_outputs]
    _checks.parameters(sum(map(math.prod, itertools.pairwise(widths))))
    for number, width in enumerate(units, 1):
        x = keras.layers.Dense(
            width,
            activation,
            kernel_initializer=initializers.matching(
                activation, positive and reads_relu, seeds()
            ),
            kernel_constraint=max_norm and keras.constraints.MaxNorm(max_norm),
            name=f"hidden_{number}",
        )(x)
        if dropout:
            x = layers.Dropout(dropout, seed=seeds(), name=f"dropout_{number}")(x)
        reads_relu = activation == "relu"
    return x


def _first_strides(sizes: Sequence[int]) -> list[int]:
    strides = [1] * len(sizes)
    while math.prod(sizes) / math.prod(strides) > _MAX_POSITIONS[len(sizes)]:
        left = [size / stride for size, stride in zip(sizes, strides, strict=True)]
        strides = [
            stride * 2 if 2 * size > max(left) else stride
            for size, stride in zip(left, strides, strict=True)
        ]
    return strides


def default_filters(
    shape: Sequence[int], modality: str, first: int = 32
) -> tuple[int, ...]:
    """Returns the filters of each stage: enough stages to pool `shape` small.

    >>> default_filters((28, 28, 1), "image")
    (32, 64, 128)
    """
    if modality == "audio":
        return _AUDIO_FILTERS
    sizes = shape[:-1]
    longest = max(n / s for n, s in zip(sizes, _first_strides(sizes), strict=True))
    stages = min(max(math.ceil(math.log2(longest / _SHORT_AXIS)), 2), 5)
    if modality == "series":
        return (4 * first,) * stages
    return tuple(first * 2 ** min(stage, 3) for stage in range(stages))


def with_channels(x: KerasTensor, shape: Sequence[int]) -> KerasTensor:
    """Adds a channel axis if `x` has fewer axes than `shape` asks for."""
    if len(x.shape) > len(shape):
        return x
    target = (*(size or -1 for size in x.shape[1:]), 1)
    return keras.layers.Reshape(target, dtype="float32", name="channels")(x)


def log_mel(
    x: KerasTensor, sample_rate: int, stages: int, convolutions: int
) -> KerasTensor:
    """Applies `LogMel`, with a silent tail that outlasts the receptive field."""
    field = (2**stages - 1) * (8 * convolutions - 3) + 1
    silence = (field // 4, field + 2**stages)
    return layers.LogMel(sample_rate, silence=silence, name="log_mel")(x)


class _Step(NamedTuple):
    """One convolution, the pooling after it, and the positions that each leaves."""

    filters: int
    kernel: list[int]
    strides: list[int]
    convolved: list[int]
    window: list[int]
    pooled: list[int]


def _steps(
    sizes: Sequence[int], filters: Sequence[int], convolutions: int, audio: bool
) -> Iterator[_Step]:
    def shrunk(sizes: Sequence[int], factors: Sequence[int]) -> list[int]:
        return [math.ceil(n / factor) for n, factor in zip(sizes, factors, strict=True)]

    strides = [1] if audio else _first_strides(sizes)
    for index, width in enumerate(n for n in filters for _ in range(convolutions)):
        kernel = [max(5 if len(sizes) == 1 else 3, stride + 1) for stride in strides]
        convolved = shrunk(sizes, strides)
        pools = index % convolutions == 0
        window = [2 if pools and (audio or n > _SHORT_AXIS) else 1 for n in convolved]
        sizes = shrunk(convolved, window)
        yield _Step(width, kernel, strides, convolved, window, sizes)
        strides = [1] * len(sizes)


def _flattens(modality: str, keep_position: bool) -> bool:
    return modality in ("image", "video") or (modality == "series" and keep_position)


def convolutional_cost(
    shape: Sequence[int],
    filters: Sequence[int],
    convolutions: int,
    modality: str,
    keep_position: bool,
) -> tuple[int, int]:
    """Returns the length of `convolutional`'s vector, and a row's multiplications."""
    channels, total = shape[-1], 0
    for step in _steps(shape[:-1], filters, convolutions, modality == "audio"):
        # Few input channels save no time: memory sets the pace there.
        fan_in = max(channels * math.prod(step.kernel), _LEAST_FAN_IN)
        total += math.prod(step.convolved) * fan_in * step.filters
        channels = step.filters
    positions = math.prod(step.pooled) if _flattens(modality, keep_position) else 1
    return positions * channels, total


def convolutional(
    x: KerasTensor,
    filters: Sequence[int],
    seeds: Seeds,
    *,
    modality: str,
    convolutions: int = 1,
    keep_position: bool = False,
    positive: bool = True,
    max_norm: float | None = None,
) -> KerasTensor:
    """Applies one stage for each of `filters`, and reduces the result to a vector.

    A stage is `convolutions` times (Conv, BatchNorm, ReLU). It pools straight
    after its first Conv, so that all the rest runs on fewer positions.
    """
    rank, audio = len(x.shape) - 2, modality == "audio"
    constraint = max_norm and keras.constraints.MaxNorm(max_norm, [*range(rank + 1)])

    # What "same" padding sees at the edge would depend on a clip's length.
    padding = "valid" if audio else "same"

    def stock(name: str) -> type[keras.Layer]:
        return getattr(keras.layers, f"{name}{rank}D")

    sizes = [size or 1 for size in x.shape[1:-1]]
    for number, step in enumerate(_steps(sizes, filters, convolutions, audio), 1):
        x = stock("Conv")(
            step.filters,
            step.kernel,
            step.strides,
            padding=padding,
            use_bias=False,
            kernel_initializer=initializers.matching(
                "relu", positive and number > 1, seeds()
            ),
            kernel_constraint=constraint,
            name=f"conv_{number}",
        )(x)
        if 2 in step.window:
            pooling = layers.MaxPooling3D if rank == 3 else stock("MaxPooling")
            x = pooling(step.window, padding=padding, name=f"pool_{number}")(x)
        x = layers.BatchNormalization(momentum=_MOMENTUM, name=f"norm_{number}")(x)
        x = keras.layers.ReLU(name=f"relu_{number}")(x)
    if _flattens(modality, keep_position):
        return keras.layers.Flatten(name="vector")(x)
    pooling = stock("GlobalMaxPooling" if audio else "GlobalAveragePooling")
    return pooling(name="vector")(x)
