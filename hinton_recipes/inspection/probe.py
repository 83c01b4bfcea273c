"""Measures every hidden layer of a model on a bounded sample, changing nothing."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes import backend
from hinton_recipes.backend import Tensor
from hinton_recipes.data import reading
from hinton_recipes.data.sources import Source, length, pick
from hinton_recipes.inspection import compiled, loss_functions, model_inputs
from hinton_recipes.inspection.graph import (
    Call,
    check_built,
    graph_of,
    has_graph,
)
from hinton_recipes.inspection.health import Health, layer_health
from hinton_recipes.inspection.hidden_layers import hidden_blocks

# The most activations, over all layers and rows, that one measurement holds.
_MAX_VALUES = 2**25
_MIN_ROWS = 8


def read_rows(
    model: keras.Model, x: Any, y: Any = None, steps: int | None = None
) -> Source:
    """Returns the rows of `x`, with labels if there are any and one output."""
    check_built(model)
    labeled = reading.has_labels(x, y)
    if has_graph(model) and len(model.outputs) > 1:
        labeled, y = False, None
    return model_inputs.read(model, x, y, labeled=labeled, steps=steps)


def _by_batch_statistics(layer: Any, x: Tensor) -> Tensor:
    """Returns what BatchNorm gives in training, without moving its averages.

    An untrained layer's averages are 0 and 1, under which a healthy network's
    signal may vanish or explode.
    """
    y = ops.moveaxis(ops.cast(x, "float32"), layer.axis, -1)
    mean, variance = ops.moments(y, list(range(len(y.shape) - 1)))
    y = (y - mean) * ops.rsqrt(variance + layer.epsilon)
    y = y * (layer.gamma if layer.scale else 1) + (layer.beta if layer.center else 0)
    return ops.cast(ops.moveaxis(y, -1, layer.axis), layer.compute_dtype)


class Probe:
    """Measures `model` as it is at each call, always on the same rows.

    Dropout is off, and trainable BatchNorm layers use the sample's statistics.

    Args:
        model: A built model.
        rows: From `read_rows`.
        max_rows: The most rows to use. Large layers get fewer.
        gradients: Whether to measure gradients. They are of the compiled loss
            where there are labels, and otherwise of a fixed mix of the outputs.

    Attributes:
        blocks: The hidden layers, by unique names.
        sample: The rows.
    """

    def __init__(
        self, model: keras.Model, rows: Source, max_rows: int, gradients: bool
    ) -> None:
        self.sample = rows.sample(max_rows)
        if (graph := graph_of(model, model_inputs.like(self.sample[0]))) is None:
            raise NotImplementedError(
                f"The layers of {model.name!r} cannot be followed, since its `call` "
                "does not run on a `keras.Input`. Write it with layers and `keras.ops`."
            )
        self.graph = graph
        self.blocks = hidden_blocks(self.graph)
        self._loss = compiled.loss_of(model) if len(self.sample) > 1 else None
        self._gradients = gradients and bool(self.blocks)
        outputs, one = self._forward(pick(self.sample, slice(2))[0], None)
        if self._loss:
            shape = tree.flatten(outputs)[0].shape
            loss_functions.check_labels(self._loss, rows.labels, tuple(shape))
        values = sum(math.prod(a.shape[1:]) for a in one)
        affordable = max(_MIN_ROWS, _MAX_VALUES // max(values, 1))
        step = math.ceil(length(self.sample) / affordable)
        self.sample = pick(self.sample, slice(None, None, step))
        count = length(self.sample)
        self._shapes = [(count, *a.shape[1:]) for a in one]
        self._run: Callable[..., Any] = self._activations_and_gradients

    def compile(self) -> None:
        """Makes the first measurement slower, and later ones much faster."""
        self._run = backend.compiled(self._activations_and_gradients)

    def _forward(self, x: Any, nudges: Any) -> tuple[Any, list[Tensor]]:
        outputs = [block.output for block in self.blocks.values()]
        nudge_of = dict(zip(map(id, outputs), nudges or (), strict=False))

        def apply(call: Call, args: Any, kwargs: Any) -> Tensor:
            layer = call.layer
            if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable:
                y = _by_batch_statistics(layer, args[0])
            else:
                y = layer(*args, **kwargs)
            if id(call.output) in nudge_of:
                y = y + ops.cast(nudge_of[id(call.output)], y.dtype)
            return y

        graph = self.graph
        return graph.run((graph.output, outputs), graph.input, x, apply=apply)

    def _objective(self, outputs: Any, y: Tensor) -> Tensor:
        outputs = [ops.cast(o, "float32") for o in tree.flatten(outputs)]
        if self._loss:
            return ops.sum(loss_functions.row_losses(self._loss, y, outputs[0]))
        rng = np.random.default_rng(0)
        return sum(
            ops.sum(o * ops.array(rng.normal(size=o.shape), "float32")) for o in outputs
        )

    def _activations_and_gradients(self, x: Any, y: Tensor = None) -> Any:
        if not self._gradients:
            return self._forward(x, None)[1], []

        def objective(nudges: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            outputs, activations = self._forward(x, nudges)
            return self._objective(outputs, y), activations

        return backend.gradient(objective, list(map(ops.zeros, self._shapes)))[::-1]

    def measure(self) -> tuple[dict[str, Health], dict[str, np.ndarray]]:
        """Returns each hidden layer's health, and its activations."""
        values, gradients = backend.to_numpy(self._run(*self.sample[:2]))
        healths, activations = {}, {}
        for index, (name, block) in enumerate(self.blocks.items()):
            activations[name] = np.moveaxis(values[index], block.unit_axis, -1)
            gradient = gradients[index] if gradients else None
            healths[name] = layer_health(block.activation, activations[name], gradient)
        return healths, activations

    def first_input(self) -> np.ndarray:
        """Returns what the first hidden layer reads, after any preprocessing."""
        first, graph = next(iter(self.blocks.values())), self.graph
        return backend.to_numpy(graph.run(first.input, graph.input, self.sample[0]))
