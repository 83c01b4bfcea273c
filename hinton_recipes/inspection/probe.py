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
from hinton_recipes.inspection.graph import (
    Call,
    Graph,
    check_built,
    has_graph,
    inputs_of,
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
    if not has_graph(model):
        return reading.read(
            x, y, labeled=labeled, several=not isinstance(x, list), steps=steps
        )
    if len(model.outputs) > 1:
        labeled, y = False, None
    return reading.read_for(inputs_of(model), x, y, labeled, steps)


def _traced(model: keras.Model, x: Any) -> keras.Model:
    """Returns a subclassed model's layers as a Functional model."""
    inputs = tree.map_structure(
        lambda a: keras.Input(
            a.shape[1:], dtype="int32" if a.dtype.kind == "i" else None
        ),
        x,
    )
    try:
        return keras.Model(inputs, model.call(inputs))
    except Exception as error:  # The user's own `call` can fail in any way.
        raise NotImplementedError(
            f"The layers of {model.name!r} cannot be followed, since its `call` does "
            "not run on a `keras.Input`. Write it with layers and `keras.ops`."
        ) from error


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


def _own_loss(model: keras.Model) -> Callable[[Tensor, Tensor], Tensor] | None:
    losses = tree.flatten(getattr(model, "loss", None))
    if len(losses) != 1 or losses[0] in (None, "crossentropy", "ce"):
        return None
    return keras.losses.get(losses[0])


def _check_labels(loss: Any, y: np.ndarray, outputs: Tensor) -> None:
    """Refuses labels that `loss` would fail on, or silently misread."""
    name = getattr(loss, "name", getattr(loss, "__name__", ""))
    width = outputs.shape[-1]
    if not np.isfinite(y).all():
        raise ValueError("`y` must be finite. Received: missing or infinite labels.")
    if name.startswith("sparse_") and getattr(loss, "ignore_class", None) is None:
        fits = (
            y[0].size == math.prod(outputs.shape[1:-1])
            and 0 <= y.min() <= y.max() < width
        )
        expected = f"class numbers of 0 or more, below {width}"
    else:
        fits = not name.startswith("categorical_") or y.shape[-1] == width
        expected = f"one-hot rows of {width}"
    if not fits:
        raise ValueError(
            f"The model's compiled loss, {name}, takes {expected}. Received: `y` of "
            f"shape {y.shape}, from {y.min():g} to {y.max():g}."
        )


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
        self.graph = Graph(
            model if has_graph(model) else _traced(model, self.sample[0])
        )
        self.blocks = hidden_blocks(self.graph)
        self._loss = _own_loss(model) if len(self.sample) > 1 else None
        self._gradients = gradients and bool(self.blocks)
        outputs, one = self._forward(pick(self.sample, slice(2))[0], None)
        if self._loss:
            _check_labels(self._loss, rows.labels, tree.flatten(outputs)[0])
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
            if len(y.shape) == 1 and outputs[0].shape[-1] == 1:
                y = y[:, None]
            return ops.mean(self._loss(ops.cast(y, "float32"), outputs[0])) * y.shape[0]
        rng = np.random.default_rng(0)
        return sum(ops.sum(o * rng.normal(size=o.shape).astype("f4")) for o in outputs)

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
