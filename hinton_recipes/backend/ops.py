"""The few tensor operations that differ between TensorFlow and JAX."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops, tree

# A tensor of the active backend, or a symbolic one.
Tensor = Any

_BATCH = 32

TENSORFLOW = keras.backend.backend() == "tensorflow"
if TENSORFLOW:
    import tensorflow as tf


def _replica_context() -> Any:
    """Returns the replica that is running, if a TensorFlow strategy shares a batch.

    Under JAX, a step is written as if one device held the whole batch.
    """
    shared = TENSORFLOW and tf.distribute.has_strategy()
    return tf.distribute.get_replica_context() if shared else None


def random_bytes(shape: Any, generator: keras.random.SeedGenerator) -> Tensor:
    """Returns uniform integers in 0..255 that differ between replicas."""
    if not TENSORFLOW:
        return keras.random.randint(shape, 0, 256, seed=generator)
    seed = tf.cast(generator.next(), "int32")
    if replica := _replica_context():  # They all hold the same generator state.
        number = replica.replica_id_in_sync_group
        seed = tf.random.experimental.stateless_fold_in(seed, number)
    # Four values from each 32-bit draw: masks are a large part of a CPU step.
    size = math.prod(shape)
    words = tf.random.stateless_uniform([(size + 3) // 4], seed, None, None, "int32")
    return tf.reshape(tf.reshape(tf.bitcast(words, "uint8"), [-1])[:size], shape)


def batch_mean(x: Tensor) -> Tensor:
    """Returns the mean over the rows of the whole batch, on every replica."""
    mean, replica = ops.mean(x, axis=0), _replica_context()
    return replica.all_reduce("MEAN", mean) if replica else mean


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


def traced(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """Returns a `function` that reads no variable, traced for arguments like these."""
    if not TENSORFLOW:
        import jax

        return jax.jit(function)
    shapes = tree.map_structure(lambda a: tf.TensorSpec(a.shape, a.dtype), example)
    return compiled(function).get_concrete_function(*shapes)  # type: ignore[attr-defined]


def on_arrays(function: Callable[[Any], Any], inputs: Any) -> Callable[[Any], Any]:
    """Returns a costly `function` of tensors like `inputs`, as one of NumPy rows."""
    symbolic = tree.flatten(inputs)

    def flat(*tensors: Tensor) -> Any:
        return function(tree.pack_sequence_as(inputs, tensors))

    @functools.cache
    def fast() -> Any:
        if not TENSORFLOW:
            return flat
        # A trace folds batch normalization and ReLUs into the convolutions.
        shapes = [tf.TensorSpec(x.shape, x.dtype) for x in symbolic]
        return compiled(flat).get_concrete_function(*shapes)  # type: ignore[attr-defined]

    def run(x: Any) -> Any:
        arrays, found = tree.flatten(x), []
        for start in range(0, len(arrays[0]), _BATCH):
            batch = [ops.convert_to_tensor(a[start : start + _BATCH]) for a in arrays]
            found.append(to_numpy(fast()(*batch)))
        return tree.map_structure(lambda *parts: np.concatenate(parts), *found)

    return run


def is_tf_dataset(x: Any) -> bool:
    """Returns whether `x` is a `tf.data.Dataset`, without importing TensorFlow."""
    module = sys.modules.get("tensorflow")
    return module is not None and isinstance(x, module.data.Dataset)


def to_numpy(tensors: Any) -> Any:
    """Returns a structure of tensors as NumPy arrays, floats as float32."""

    def convert(x: Tensor) -> np.ndarray:
        is_float = keras.backend.is_float_dtype(x.dtype)
        return ops.convert_to_numpy(ops.cast(x, "float32") if is_float else x)

    return tree.map_structure(convert, tensors)
