"""Monte Carlo dropout (Gal and Ghahramani, 2016)."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes import _checks, layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.backend import Tensor, replicas
from hinton_recipes.data import encoding, sources
from hinton_recipes.inspection import model_inputs
from hinton_recipes.inspection.graph import (
    Graph,
    all_layers,
    check_built,
    has_graph,
)

_DROPOUTS = (
    keras.layers.AlphaDropout,
    keras.layers.Dropout,
    keras.layers.GaussianDropout,
)


def _own_copy(layer: Any, seed: int) -> keras.Layer:
    return layers.our_kind(layer).from_config(layer.get_config() | {"seed": seed})


def _always_on(dropout: keras.Layer) -> Any:
    return lambda inputs, training=False: dropout(inputs, training=True)


def _can_be_shared(layer: Any) -> bool:
    """Returns whether `layer` is known to keep rows first, and to make no mask."""
    known = type(layer).__module__.startswith(("keras.", "hinton_recipes."))
    others = (*_DROPOUTS, keras.layers.Lambda, keras.layers.Masking)
    return (
        known
        and all_layers(layer) == [layer]
        and not isinstance(layer, others)
        and not getattr(layer, "mask_zero", False)
    )


def _shared_tensors(graph: Graph) -> list[Any]:
    """Returns the last tensors that no dropout has touched, which samples can share."""
    shared = {id(x): x for x in tree.flatten(graph.input)}
    read = tree.flatten(graph.output)
    for call in graph.calls:
        if _can_be_shared(call.layer) and all(id(x) in shared for x in call.inputs):
            shared |= {id(x): x for x in tree.flatten(call.output)}
        else:
            read += call.inputs
    return list({id(x): x for x in read if id(x) in shared}.values())


class _Sampler(keras.Model):
    """Runs a model for inference, except that copies of its dropout layers are on.

    `training=True` would also switch on BatchNorm and augmentation, and advance
    the model's own seeds.
    """

    def __init__(self, model: keras.Model, samples: int, seeds: Seeds) -> None:
        super().__init__(autocast=False, name="sampler")
        self._model, self._samples = model, samples
        self._theirs = [
            layer
            for layer in all_layers(model)
            if isinstance(layer, _DROPOUTS) and layer.rate
        ]
        if not self._theirs:
            raise ValueError(
                f"Model {model.name!r} has no dropout layer with a rate above zero, "
                "so every sample would be the same. The `dropout=` of a recurrent "
                "layer is not sampled."
            )
        self._ours = [_own_copy(layer, seeds()) for layer in self._theirs]
        self._graph = Graph(model) if has_graph(model) else None
        self.built = True

    @contextlib.contextmanager
    def _dropping(self) -> Iterator[None]:
        # Only while a step is traced. No clone would reach the dropout inside a
        # subclassed model or a custom layer.
        for theirs, ours in zip(self._theirs, self._ours, strict=True):
            theirs.call = _always_on(ours)
        try:
            yield
        finally:
            for theirs in self._theirs:
                del theirs.call

    def _copies(self, tensors: Any) -> Any:
        return tree.map_structure(
            lambda x: ops.tile(x, [self._samples] + [1] * (len(x.shape) - 1)), tensors
        )

    def _sample(self, inputs: Any) -> Any:
        if (graph := self._graph) is None:
            return self._model(self._copies(inputs), training=False)
        shared = _shared_tensors(graph)
        once = graph.run(shared, graph.input, inputs)
        return graph.run(graph.output, shared, self._copies(once))

    def call(self, inputs: Any) -> Any:
        with self._dropping():
            outputs = self._sample(inputs)

        def by_sample(y: Tensor) -> Tensor:
            shape = (self._samples, -1, *ops.shape(y)[1:])
            return ops.reshape(ops.cast(y, "float32"), shape)

        outputs = tree.map_structure(by_sample, outputs)
        return tuple(
            tree.map_structure(lambda y, f=f: f(y, axis=0), outputs)
            for f in (ops.mean, ops.std)
        )


def mc_predict(
    model: keras.Model,
    x: Any,
    samples: int = 50,
    *,
    batch_size: int | None = None,
    seed: int | None = None,
) -> tuple[Any, Any]:
    """Returns the mean and deviation of `model`'s outputs under random dropout.

    Dropout trains many sub-models that share weights. Where they disagree, the
    answer is less sure. Only dropout layers are switched on, and nothing in the
    model changes.

    Args:
        model: Any built model with dropout layers.
        x: Inputs as `predict` takes them.
        samples: Sub-models for each row.
        batch_size: Rows at a time. Each is repeated `samples` times in a step.
        seed: Makes the result repeatable.

    Example:

    >>> import hinton_recipes as hr
    >>> model = hr.models.dropout_mlp((4,), 3, units=[8, 8, 8])
    >>> mean, std = mc_predict(model, np.ones((5, 4)))
    >>> mean.shape, bool(std.max() > 0)
    ((5, 3), True)
    """
    _checks.count("samples", samples, minimum=2)
    check_built(model)
    rows = model_inputs.read(model, x, labeled=False)
    if batch_size is None:
        batch_size = max(1, min(rows.chunk_size, 1024) // samples)
    _checks.count("batch_size", batch_size)
    with replicas.scope_of(model):
        sampler = _Sampler(model, samples, Seeds(seed))
        size = replicas.divisible(min(batch_size, rows.num_rows))

    def predict(batch: sources.Rows) -> sources.Rows:
        # A short last batch is filled up, so that the step is traced once.
        count = sources.length(batch)
        full = sources.pick(batch, np.arange(size) % count)
        return sources.pick(sampler.predict_on_batch(full[0]), slice(count))

    mean, std = sources.join(map(predict, sources.rebatch(rows.chunks(), size)))
    return encoding.of(model).labels.restored(mean), std
