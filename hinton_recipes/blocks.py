"""Finds a model's hidden layers, each with what completes it.

People write a ReLU layer as `Dense(activation="relu")`, as Dense, BatchNorm,
`Activation`, or with pooling or dropout in between. A `Block` is any of these.
"""

import dataclasses
import itertools
from typing import Any

import keras
from keras import KerasTensor

from hinton_recipes import rules
from hinton_recipes.graph import Call, Graph, activation_name, has_kernel, hidden_calls

NORMALIZATIONS = (
    keras.layers.BatchNormalization,
    keras.layers.GroupNormalization,
    keras.layers.LayerNormalization,
)
_PRODUCTS = {"Multiply", "Dot", "Matmul", "Einsum"}
_RESHAPES = (keras.layers.Flatten, keras.layers.Reshape)


@dataclasses.dataclass(eq=False)
class Block:
    """A layer with a kernel, up to its activation.

    Attributes:
        call: The layer's call.
        tail: The normalization and activation calls that follow it.
        next_layers: What reads its output, past any dropout, pooling or reshaping.
    """

    call: Call
    tail: list[Call] = dataclasses.field(default_factory=list)
    next_layers: list[Any] = dataclasses.field(default_factory=list)

    @property
    def layer(self) -> Any:
        return self.call.layer

    @property
    def last(self) -> Call:
        return [self.call, *self.tail][-1]

    @property
    def input(self) -> KerasTensor:
        return self.call.inputs[0]

    @property
    def output(self) -> KerasTensor:
        return keras.tree.flatten(self.last.output)[0]

    @property
    def activation(self) -> str:
        return activation_name(self.last.layer)

    @property
    def unit_axis(self) -> int:
        return 1 if getattr(self.layer, "data_format", "") == "channels_first" else -1

    @property
    def is_gate(self) -> bool:
        """Whether it weighs other values, as attention and recurrent layers do."""
        products = {type(layer).__name__ for layer in self.next_layers} <= _PRODUCTS
        return hasattr(self.layer, "cell") or (products and bool(self.next_layers))

    @property
    def lacks_rectifier(self) -> bool:
        """Whether a ReLU belongs here and is missing.

        A linear layer is normal before a join, or as a convolution's bottleneck.
        """
        if self.activation == "linear":
            layers = [self.layer, *self.next_layers]
            return all(isinstance(layer, keras.layers.Dense) for layer in layers)
        return self.activation not in rules.RECTIFIERS and not self.is_gate


def _is_passed_over(layer: Any) -> bool:
    name = type(layer).__name__
    pools = "Pooling" in name and "Global" not in name
    return pools or "Dropout" in name or isinstance(layer, keras.layers.GaussianNoise)


def _only_activates(layer: Any) -> bool:
    is_plain = not any(hasattr(layer, name) for name in ("use_bias", "cell"))
    return is_plain and activation_name(layer) != "linear"


def _next_layers(graph: Graph, x: KerasTensor) -> list[Any]:
    found = []
    for call in graph.readers(x):
        passes = _is_passed_over(call.layer) or isinstance(call.layer, _RESHAPES)
        found += _next_layers(graph, call.output) if passes else [call.layer]
    return found


def block_of(graph: Graph, call: Call) -> Block:
    """Returns the block that starts at `call`. It ends before any fork or join."""
    block, x = Block(call), call.output
    while block.activation == "linear" and isinstance(x, KerasTensor):
        readers = graph.readers(x)
        if len(readers) != 1 or len(readers[0].inputs) != 1:
            break
        layer, x = readers[0].layer, readers[0].output
        if _only_activates(layer) or isinstance(layer, NORMALIZATIONS):
            block.tail.append(readers[0])
        elif not _is_passed_over(layer):
            break
    block.next_layers = _next_layers(graph, block.output)
    return block


def hidden_blocks(graph: Graph) -> dict[str, Block]:
    """Returns the hidden layers in order, by names that are made unique.

    An activation that follows a join, as in a residual network, is one too.
    """
    hidden = hidden_calls(graph)
    inner = set(
        graph.upstream([c.inputs for c in graph.calls if has_kernel(c.layer)])[0]
    )
    blocks: dict[str, Block] = {}
    taken: set[Call] = set()
    for call in graph.calls:
        alone = bool(blocks) and call in inner and _only_activates(call.layer)
        if call in hidden or (alone and call not in taken):
            names = (f"{call.layer.name} ({n})" for n in itertools.count(2))
            name = next(
                n for n in itertools.chain([call.layer.name], names) if n not in blocks
            )
            blocks[name] = block_of(graph, call)
            taken.update(blocks[name].tail)
    return blocks


def activation_below(graph: Graph, call: Call) -> str | None:
    """Returns the activation that made `call`'s input, or `None` if that is data."""
    calls = graph.upstream(call.inputs[0])[0]
    for earlier in reversed(calls):
        if (name := activation_name(earlier.layer)) != "linear":
            return name
        if len(earlier.inputs) > 1 or getattr(earlier.layer, "weights", None):
            break
    learned = any(activation_name(earlier.layer) != "linear" for earlier in calls)
    return "linear" if learned else None
