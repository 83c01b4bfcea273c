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
from hinton_recipes.inspection.graph import Call, Graph, activation_name, has_kernel
from hinton_recipes.layers import Reorient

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

        A linear layer is normal before a join, and as a bottleneck.
        """
        if self.activation == "linear":
            layers = [self.layer, *self.next_layers]
            if not all(isinstance(layer, keras.layers.Dense) for layer in layers):
                return False
            beside = [self.input.shape[-1], *(layer.units for layer in layers[1:])]
            return self.layer.units >= min(beside)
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


def _inner_calls(graph: Graph) -> list[Call]:
    """Returns the calls that feed a layer with a kernel, and give no model output."""
    fed = [call.inputs for call in graph.calls if has_kernel(call.layer)]
    outputs = set(map(id, keras.tree.flatten(graph.output)))
    # A mirrored picture goes through the same layers again.
    views = [call.layer for call in graph.calls if isinstance(call.layer, Reorient)]
    repeats = set(graph.downstream(views, all))
    return [
        call
        for call in graph.upstream(fed)[0]
        if (has_kernel(call.layer) or _only_activates(call.layer))
        and call not in repeats
        and id(block_of(graph, call).output) not in outputs
    ]


def hidden_calls(graph: Graph) -> list[Call]:
    """Returns the calls of the hidden layers that have a kernel, in order."""
    return [call for call in _inner_calls(graph) if has_kernel(call.layer)]


def hidden_blocks(graph: Graph) -> dict[str, Block]:
    """Returns the hidden layers in order, by names that are made unique.

    An activation that follows a join, as in a residual network, is one too.
    """
    blocks: dict[str, Block] = {}
    taken: set[Call] = set()
    for call in _inner_calls(graph):
        if call not in taken and (blocks or has_kernel(call.layer)):
            name, copies = call.layer.name, itertools.count(2)
            while name in blocks:
                name = f"{call.layer.name} ({next(copies)})"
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


def dropout_rate(layer: keras.Layer) -> float:
    """Returns the highest rate at which `layer` itself drops anything."""
    names = ("rate",) if "Dropout" in type(layer).__name__ else ("dropout",)
    rates = [getattr(layer, name, 0) for name in (*names, "recurrent_dropout")]
    return max(rate if isinstance(rate, float) else 0 for rate in rates)
