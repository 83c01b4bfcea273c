"""Finds out what a model's outputs are: probabilities, or logits and other values."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes import backend
from hinton_recipes.inspection.graph import Call, Graph, activation_name
from hinton_recipes.inspection.health import rms

PROBABILITIES = ("softmax", "sigmoid")
_KNOWN = (*PROBABILITIES, "linear", "relu", "tanh")
_RANDOM_WEIGHTS = 3


class OutputLayer(NamedTuple):
    """The end of a model with one output.

    Attributes:
        layer: The last layer that mixes its inputs, if only an activation follows.
        activated: The layer that applies the activation, which may be that one.
        activation: Its name.
    """

    layer: Any = None
    activated: Any = None
    activation: str = "linear"


def find(graph: Graph) -> OutputLayer:
    """Follows the output back to the last Dense or Conv layer."""
    found, x = OutputLayer(), tree.flatten(graph.output)[0]
    for call in reversed(graph.upstream(x)[0]):
        layer, name = call.layer, activation_name(call.layer)
        if call.output is not x or (name != "linear" and found.activated):
            break
        if name != "linear":
            found = found._replace(activated=layer, activation=name)
        if isinstance(layer, keras.layers.Dense) or hasattr(layer, "kernel_size"):
            return found._replace(layer=layer)
        casts = isinstance(layer, keras.layers.Activation | keras.layers.Identity)
        if (name == "linear" and not casts) or getattr(layer, "weights", None):
            break
        x = call.inputs[0]
    return found


def plain_dense(graph: Graph | None) -> Call | None:
    """Returns the output layer's call, if it is a `Dense` that may be rescaled."""
    if graph is None or type(layer := find(graph).layer) is not keras.layers.Dense:
        return None
    call, *others = (call for call in graph.calls if call.layer is layer)
    is_plain = len(layer.weights) == len(layer.trainable_weights) == 2
    is_free = not (others or layer.kernel_constraint or layer.bias_constraint)
    return call if is_plain and is_free else None


def initial_size(graph: Graph, dense: Call, x: Any) -> float:
    """Returns the size of what the kernel of `dense` makes of rows `x` in training."""
    with keras.StatelessScope():
        below = graph.run(dense.inputs[0], graph.input, x, training=True)
    return rms(backend.to_numpy(below) @ dense.layer.get_weights()[0])


def activation_of(model: keras.Model, graph: Graph | None, x: Any) -> str:
    """Returns the activation of `model`'s output, or the one that it behaves like.

    Where the graph does not show it, the model is run on the rows `x`. Small logits
    can pass for probabilities, so it is run under random weights too.
    """
    found = find(graph) if graph else OutputLayer()
    if (found.layer or found.activated) and found.activation in _KNOWN:
        return found.activation
    rng, seen = np.random.default_rng(0), []
    x = tree.map_structure(ops.convert_to_tensor, x)
    for trial in range(_RANDOM_WEIGHTS + 1):
        weights = model.trainable_weights if trial else []
        with keras.StatelessScope([(w, rng.normal(size=w.shape)) for w in weights]):
            seen += tree.flatten(backend.to_numpy(model(x, training=False)))[:1]
    outputs = np.concatenate(seen)
    if (outputs < 0).any() or (outputs > 1).any():
        return found.activation
    is_shared = outputs.shape[-1] > 1 and not (abs(outputs.sum(-1) - 1) > 0.02).any()
    return "softmax" if is_shared else "sigmoid"
