"""Everything that is particular to one backend or distribution strategy."""

import contextlib
import itertools
import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops, tree

# A tensor of the active backend, or a symbolic one.
Tensor = Any

TENSORFLOW = keras.backend.backend() == "tensorflow"
if TENSORFLOW:
    import tensorflow as tf


def scope_of(model: keras.Model) -> contextlib.AbstractContextManager[Any]:
    """Returns the scope of the strategy that `model` was made under."""
    if TENSORFLOW and not tf.distribute.has_strategy():
        return model.distribute_strategy.scope()
    return contextlib.nullcontext()


def num_replicas() -> int:
    """Returns how many replicas share each batch in the current scope."""
    if TENSORFLOW:
        return tf.distribute.get_strategy().num_replicas_in_sync
    distribution = keras.distribution.distribution()
    return distribution.num_model_replicas if distribution else 1


def divisible(batch_size: int) -> int:
    """Returns the next batch size that the replicas can share equally."""
    return math.ceil(batch_size / num_replicas()) * num_replicas()


def _replica_seed(generator: keras.random.SeedGenerator) -> Tensor:
    # Every replica holds the same generator state, so each would otherwise
    # draw the same numbers.
    seed = tf.cast(generator.next(), "int32")
    if tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context():
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        seed = tf.random.experimental.stateless_fold_in(seed, replica)
    return seed


def random_bytes(shape: Any, generator: keras.random.SeedGenerator) -> Tensor:
    """Returns uniform integers in 0..255 that differ between replicas."""
    if not TENSORFLOW:
        return keras.random.randint(shape, 0, 256, seed=generator)
    # Four values from each 32-bit draw: masks are a large part of a CPU step.
    size = math.prod(shape)
    words = tf.random.stateless_uniform(
        [(size + 3) // 4], _replica_seed(generator), None, None, "int32"
    )
    return tf.reshape(tf.reshape(tf.bitcast(words, "uint8"), [-1])[:size], shape)


def gradient(
    function: Callable[[Tensor], tuple[Tensor, Tensor]], x: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the gradient of `function`'s first result at `x`, and its second."""
    if not TENSORFLOW:
        import jax

        return jax.grad(function, has_aux=True)(x)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        value, extra = function(x)
    return tape.gradient(value, x, unconnected_gradients="zero"), extra


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `function`, traced where a trace reads the variables' latest values."""
    return tf.function(function, autograph=False) if TENSORFLOW else function


def is_chief() -> bool:
    """Returns whether this process is the one that writes logs."""
    config = json.loads(os.environ.get("TF_CONFIG", "{}"))
    first = "chief" if "chief" in config.get("cluster", {}) else "worker"
    task = config.get("task", {})
    return (task.get("type", first), int(task.get("index", 0))) == (first, 0)


def is_tf_dataset(x: Any) -> bool:
    """Returns whether `x` is a `tf.data.Dataset`, without importing TensorFlow."""
    module = sys.modules.get("tensorflow")
    return module is not None and isinstance(x, module.data.Dataset)


def compile_options(steps: int, epochs: int, dense_parameters: int) -> dict[str, Any]:
    """Returns the `compile` arguments under which training runs fastest.

    Args:
        steps: In an epoch. Fused steps must divide it, or an epoch overshoots.
        epochs: In the run.
        dense_parameters: A dense model's size, or 0 for a convolutional one, which
            XLA slows down on a CPU.
    """
    if num_replicas() > 1:
        return {}  # Fused steps crash `fit` under mirrored strategies.
    # TensorFlow warns of retracing unless each trace is called a dozen times.
    most = min(16, max(1, steps * epochs // 12))
    fused = max(n for n in range(1, most + 1) if steps % n == 0)
    # Below this much work, compiling takes longer than it saves.
    worth_compiling = dense_parameters * steps * epochs > 5e8
    return {"steps_per_execution": fused, "jit_compile": worth_compiling or "auto"}


def _dataset(read: Callable[[], Iterator[Any]], count: int | None, shape: Any) -> Any:
    """Returns a data set of what `read` yields: `count` items, or endless.

    `Dataset.from_generator` would change the whole process's allocator settings.
    """
    first, items = next(read()), iter(())
    parts = tree.flatten(first)

    def fetch(index: int) -> list[np.ndarray]:
        nonlocal items
        if index == 0:
            items = read()
        return tree.flatten(next(items))

    def item(index: Tensor) -> Any:
        found = tf.numpy_function(fetch, [index], [a.dtype for a in parts])
        found = [
            tf.ensure_shape(x, shape(a)) for x, a in zip(found, parts, strict=True)
        ]
        return tree.pack_sequence_as(first, found)

    indices = tf.data.Dataset.range(count) if count else tf.data.Dataset.counter()
    return indices.map(item)


class _InOrder(keras.utils.PyDataset):
    """Hands `evaluate`, which reads in order, the batches that `read` yields."""

    def __init__(self, read: Callable[[], Iterator[Any]], count: int) -> None:
        super().__init__()
        self._read, self._next, self._count = read, 0, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        if index == 0 or index != self._next:
            self._batches = itertools.islice(self._read(), index, None)
        self._next = index + 1
        return next(self._batches)


def fit(
    model: keras.Model,
    batches: Callable[[], Iterator[Any]],
    validation: Callable[[], Iterator[Any]] | None = None,
    **kwargs: Any,
) -> keras.callbacks.History:
    """Calls `model.fit` on an endless series of equally shaped NumPy batches.

    `fit` cannot be left to batch arrays itself: on TensorFlow it uses one
    order for every epoch and every seed, and on JAX it ignores the seed.
    """
    if validation is not None:
        count = sum(1 for _ in validation())
        kwargs["validation_data"] = (
            _dataset(validation, count, lambda a: (None, *a.shape[1:]))
            if TENSORFLOW
            else _InOrder(validation, count)
        )
    if not TENSORFLOW:
        return model.fit(batches(), shuffle=False, **kwargs)

    # Each trip from `tf.data` into Python costs as much as a small step.
    size = sum(a.nbytes for a in tree.flatten(next(batches())))
    group = max(1, min(16, 2**22 // size))

    def groups() -> Iterator[Any]:
        source = batches()
        while True:
            yield tree.map_structure(
                lambda *parts: np.stack(parts), *itertools.islice(source, group)
            )

    dataset = _dataset(groups, None, np.shape).prefetch(1).unbatch()
    return model.fit(dataset, shuffle=False, **kwargs)


def to_numpy(tensors: Any) -> Any:
    """Returns a structure of tensors as NumPy arrays, floats as float32."""

    def convert(x: Tensor) -> np.ndarray:
        is_float = keras.backend.is_float_dtype(x.dtype)
        return ops.convert_to_numpy(ops.cast(x, "float32") if is_float else x)

    return tree.map_structure(convert, tensors)
