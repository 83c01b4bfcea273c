"""Runs of dense layers, applied to a symbolic tensor.

The public builders and planned models share these, and both stay flat: no
model is nested in another.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import _checks, initializers, layers, rules
from hinton_recipes._seeds import Seeds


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


def weights_in(widths: Sequence[int]) -> int:
    """Returns how many weights join layers of these widths, from the inputs on."""
    return sum(map(math.prod, itertools.pairwise(widths)))


def small_weights(inputs: int, seed: int) -> keras.initializers.Initializer:
    """Returns the initializer of an output layer, which starts close to its biases."""
    return keras.initializers.RandomNormal(0, 0.1 / math.sqrt(inputs), seed)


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
    _checks.parameters(weights_in([x.shape[-1], *units, num_outputs]))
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


def input_dropout(x: KerasTensor, rate: float, seeds: Seeds) -> KerasTensor:
    """Applies the dropout before the first dense layer, if there is any."""
    return layers.Dropout(rate, seed=seeds(), name="input_dropout")(x) if rate else x


def constant(values: Any) -> keras.initializers.Initializer:
    """Returns the initializer that gives exactly this array."""
    return keras.initializers.Constant(np.asarray(values).tolist())


def rescale(layer: keras.layers.Dense, factor: Any, shift: Any) -> None:
    """Multiplies and then shifts what `layer` gives before its activation."""
    kernel, bias = layer.get_weights()
    layer.set_weights([kernel * factor, bias * factor + shift])
