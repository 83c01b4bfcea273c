"""Monte Carlo dropout (Gal and Ghahramani, 2016)."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes import _checks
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


def _drops(layer: Any) -> bool:
    """Returns whether `layer` itself drops values in training."""
    if isinstance(layer, _DROPOUTS):
        return bool(layer.rate)
    if not isinstance(layer, keras.layers.RNN | keras.layers.Attention):
        return False
    # These draw their masks without a dropout layer.
    names = "dropout", "recurrent_dropout"
    rates = (getattr(one, name, 0) for one in all_layers(layer) for name in names)
    return any(isinstance(rate, float) and rate > 0 for rate in rates)


def _always_on(call: Any) -> Any:
    return lambda *args, **kwargs: call(*args, **kwargs | {"training": True})


@contextlib.contextmanager
def _reseeded(model: keras.Model, seeds: Seeds) -> Iterator[None]:
    """Returns the context in which `model` draws from `seeds`, and not from its own."""
    weights = set(map(id, model.weights))
    states = [(v, v.numpy()) for v in model.variables if id(v) not in weights]
    for variable, state in states:
        if "seed_generator" in variable.path:
            variable.assign(np.array([seeds(), 0], state.dtype))
    try:
        yield
    finally:
        for variable, state in states:
            variable.assign(state)


def _can_be_shared(layer: Any) -> bool:
    """Returns whether `layer` is known to keep rows first, and to make no mask."""
    known = type(layer).__module__.startswith(("keras.", "hinton_recipes."))
    others = (keras.layers.Lambda, keras.layers.Masking)
    return (
        known
        and all_layers(layer) == [layer]
        and not (_drops(layer) or isinstance(layer, others))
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
    """Runs a model for inference, except that its dropout is on.

    `training=True` would also switch on BatchNorm and augmentation.
    """

    def __init__(self, model: keras.Model, samples: int) -> None:
        super().__init__(autocast=False, name="sampler")
        self._model, self._samples = model, samples
        self._dropouts = list(filter(_drops, all_layers(model)))
        if not self._dropouts:
            raise ValueError(
                f"Model {model.name!r} has no dropout with a rate above zero, so "
                "every sample would be the same."
            )
        self._graph = Graph(model) if has_graph(model) else None
        self.built = True

    @contextlib.contextmanager
    def _dropping(self) -> Iterator[None]:
        # Only while a step is traced. No clone would reach the dropout inside a
        # subclassed model or a custom layer.
        for layer in self._dropouts:
            layer.call = _always_on(layer.call)
        try:
            yield
        finally:
            for layer in self._dropouts:
                del layer.call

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

    Dropout trains many sub-models that share weights. Only dropout is switched on,
    inside recurrent and attention layers too, and nothing in the model changes.

    The deviation shows where the sub-models disagree. It leaves out the noise in the
    labels, so it is no interval. A classifier's top probability spots errors better.

    Args:
        model: Any built model with dropout.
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
        sampler = _Sampler(model, samples)
        size = replicas.divisible(min(batch_size, rows.num_rows))

    def predict(batch: sources.Rows) -> sources.Rows:
        # A short last batch is filled up, so that the step is traced once.
        count = sources.length(batch)
        full = sources.pick(batch, np.arange(size) % count)
        return sources.pick(sampler.predict_on_batch(full[0]), slice(count))

    with _reseeded(model, Seeds(seed)):
        mean, std = sources.join(map(predict, sources.rebatch(rows.chunks(), size)))
    return encoding.of(model).labels.restored(mean), std
