"""What a plan holds of the user's network, or of their backbone."""

import dataclasses
from typing import Any, Self

import keras
from keras import tree

from hinton_recipes.inspection import graph


@dataclasses.dataclass(frozen=True)
class NetworkRecord:
    """What is known of any model that the user brings.

    Attributes:
        parameters: How many it has.
        inputs: Each one's key in a dict or `None`, its shape and its dtype.
    """

    parameters: int
    inputs: tuple[tuple[str | None, tuple[int | None, ...], str], ...]

    @classmethod
    def of(cls, model: keras.Model, inputs: Any, *found: Any) -> Self:
        tensors = tree.flatten(inputs)
        keys = sorted(inputs) if isinstance(inputs, dict) else [None] * len(tensors)
        described = [
            (k, x.shape[1:], x.dtype) for k, x in zip(keys, tensors, strict=True)
        ]
        return cls(model.count_params(), tuple(described), *found)

    def inputs_of(self, model: keras.Model) -> Any:
        """Returns `model`'s symbolic inputs, or new ones if it declares none."""
        if graph.has_graph(model):
            return graph.inputs_of(model)
        tensors = [keras.Input(shape, dtype=dtype) for _, shape, dtype in self.inputs]
        keys = [key for key, *_ in self.inputs]
        if keys[0] is not None:
            return dict(zip(keys, tensors, strict=True))
        return tensors if tensors[1:] else tensors[0]

    def __str__(self) -> str:
        return f"{self.parameters:,} weights"


@dataclasses.dataclass(frozen=True)
class OwnNetwork(NetworkRecord):
    """What planning found out about the user's network.

    Attributes:
        activation: Of its output.
        noisy_input: The position of the input that is augmented and moved, if any.
        shifts: How far `augment=True` moves that input along each spatial axis.
    """

    activation: str
    noisy_input: int | None
    shifts: tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Pretrained(NetworkRecord):
    """What planning found out about the user's backbone.

    Attributes:
        features: How many are read from it.
    """

    features: int
