"""Finds a model's hidden layers, each with what completes it.

People write a ReLU layer as `Dense(activation="relu")`, as Dense, BatchNorm,
`Activation`, or with pooling or dropout in between. A `Block` is any of these.
"""

import dataclasses
from typing import Any

import keras
from keras import KerasTensor

from hinton_recipes.graph import Call, Graph, activation_name

NORMALIZATIONS = (
    keras.layers.BatchNormalization,
    keras.layers.GroupNormalization,
    keras.layers.LayerNormalization,
)


@dataclasses.dataclass(eq=False)
class Block:
    """A layer with a kernel, up to its activation.

    Attributes:
        call: The layer's call.
        tail: The normalization and activation calls that follow it.
    """

    call: Call
    tail: list[Call]

    @property
    def layer(self) -> Any:
        return self.call.layer

    @property
    def input(self) -> KerasTensor:
        return self.call.inputs[0]

    @property
    def output(self) -> KerasTensor:
        return [self.call, *self.tail][-1].output

    @property
    def activation(self) -> str:
        return activation_name([self.call, *self.tail][-1].layer)


def _is_passed_over(layer: Any) -> bool:
    name = type(layer).__name__
    pools = "Pooling" in name and "Global" not in name
    return pools or "Dropout" in name or isinstance(layer, keras.layers.GaussianNoise)


def block_of(graph: Graph, call: Call) -> Block:
    """Returns the block that starts at `call`. It ends before any fork or join."""
    block, x = Block(call, []), call.output
    while block.activation == "linear" and isinstance(x, KerasTensor):
        readers = graph.readers(x)
        if len(readers) != 1 or len(readers[0].inputs) != 1:
            break
        layer, x = readers[0].layer, readers[0].output
        activates = activation_name(layer) != "linear" and not hasattr(
            layer, "use_bias"
        )
        if activates or isinstance(layer, NORMALIZATIONS):
            block.tail.append(readers[0])
        elif not _is_passed_over(layer):
            break
    return block
