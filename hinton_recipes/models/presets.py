"""Builders for code that has its own training loop. They never see data."""

import math
from collections.abc import Sequence

import keras

from hinton_recipes import _checks, rules
from hinton_recipes._seeds import Seeds
from hinton_recipes.data import modality as modalities
from hinton_recipes.models import frontends, stacks


def dropout_mlp(
    input_shape: Sequence[int],
    num_outputs: int,
    num_examples: int | None = None,
    units: Sequence[int] | None = None,
    *,
    activation: str = "relu",
    dropout: float = 0.2,
    input_dropout: float = 0.0,
    max_norm: float | None = None,
    output_activation: str | None = None,
    seed: int | None = None,
    name: str | None = None,
) -> keras.Model:
    """Returns an uncompiled, deep and wide dropout network (Srivastava et al., 2014).

    Args:
        input_shape: One example's shape. More than one axis is flattened.
        num_outputs: The width of the output, which is logits by default.
        num_examples: Sets the width: a thousand parameters an example up to a
            million, then ten an example up to four million. Left out, it is 1,000.
        units: The widths of three or more hidden layers, in place of that rule.
        activation: Of the hidden layers. The initial weights follow it.
        dropout: The rate after each hidden layer.
        input_dropout: The rate on the inputs. It helps only where they are
            redundant, as pixels are.
        max_norm: If given, the longest that a unit's weight vector may grow.
        output_activation: For example `"softmax"`.
        seed: Makes weights and masks repeatable.
        name: The model's name.

    Example:

    >>> dropout_mlp((20,), 3, num_examples=1000).count_params() > 1_000_000
    True
    """
    _checks.widths("input_shape", input_shape, 1)
    _checks.count("num_outputs", num_outputs)
    _checks.number("dropout", dropout, below=1)
    _checks.number("input_dropout", input_dropout, below=1)
    if max_norm is not None:
        _checks.number("max_norm", max_norm, zero=False)
    num_examples = 1000 if num_examples is None else num_examples
    _checks.count("num_examples", num_examples)
    if units is None:
        units = stacks.default_units(math.prod(input_shape), num_outputs, num_examples)
    _checks.widths("units", units, rules.MIN_HIDDEN_LAYERS)

    seeds = Seeds(seed)
    x = inputs = keras.Input(tuple(input_shape))
    if len(input_shape) > 1:
        x = keras.layers.Flatten(name="flatten")(x)
    x = stacks.input_dropout(x, input_dropout, seeds)
    x = stacks.dense(
        x,
        units,
        seeds,
        num_outputs=num_outputs,
        dropout=dropout,
        max_norm=max_norm,
        activation=activation,
    )
    outputs = keras.layers.Dense(
        num_outputs,
        output_activation,
        kernel_initializer=keras.initializers.GlorotUniform(seeds()),
        dtype="float32",
        name="outputs",
    )(x)
    return keras.Model(inputs, outputs, name=name)


def conv_frontend(
    input_shape: Sequence[int],
    modality: str | None = None,
    sample_rate: int | None = None,
    *,
    filters: Sequence[int] | None = None,
    keep_position: bool = False,
    seed: int | None = None,
    name: str | None = None,
) -> keras.Model:
    """Returns a convolutional model from series, speech, images or video to a vector.

    Its depth and strides follow the input's size. It normalizes after each
    convolution, so pixels may be 0..255 or 0..1.

    Args:
        input_shape: One example's shape, channels last. The channel axis may be
            left out if `modality` is given. Only audio may have a length of `None`.
        modality: `"series"`, `"audio"`, `"image"` or `"video"`. By default two
            axes are a series, three an image and four a video, so grey images of
            shape `(height, width)` need `modality="image"`.
        sample_rate: Samples a second of raw waveforms. It implies audio.
        filters: The number of filters in each stage, in place of the default.
        keep_position: Whether a series is flattened, as images and video are, and
            not averaged over time. Forecasts need it.
        seed: Makes the weights repeatable.
        name: The model's name.

    Example:

    >>> conv_frontend((28, 28), "image").output_shape
    (None, 2048)
    """
    if not isinstance(input_shape, Sequence):
        _checks.widths("input_shape", input_shape, 1)
    modality = modality or modalities.from_shape(input_shape, sample_rate)
    modalities.with_channels(input_shape, modality)
    modalities.check_sample_rate(modality, sample_rate)
    if not sample_rate:
        _checks.widths("input_shape", input_shape, 1)
    frontend = frontends.for_input(modality, input_shape, sample_rate, keep_position)
    assert isinstance(frontend, frontends.Convolutional)
    filters = frontend.default_filters() if filters is None else filters
    _checks.widths("filters", filters, 1)

    inputs = keras.Input(frontend.input_shape)
    x = frontend.fixed(inputs, filters, convolutions=1)
    return keras.Model(inputs, frontend.stages(x, filters, Seeds(seed)), name=name)
