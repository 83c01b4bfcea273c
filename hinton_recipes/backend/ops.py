"""The few tensor operations that differ between the backends."""

import contextlib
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
JAX = keras.backend.backend() == "jax"
if TENSORFLOW:
    import tensorflow as tf
elif JAX:
    import jax
else:
    import torch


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
    if JAX:
        return jax.grad(function, has_aux=True)(x)
    if not TENSORFLOW:
        x = tree.map_structure(lambda one: one.detach().requires_grad_(), x)
        with torch.enable_grad():
            value, extra = function(x)
        if not value.requires_grad:
            return tree.map_structure(torch.zeros_like, x), extra
        found = torch.autograd.grad(value, tree.flatten(x), materialize_grads=True)
        return tree.pack_sequence_as(x, found), extra
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        value, extra = function(x)
    return tape.gradient(value, x, unconnected_gradients="zero"), extra


def _without_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.no_grad()(
        lambda *arrays: function(*tree.map_structure(ops.convert_to_tensor, arrays))
    )


def full_precision() -> contextlib.AbstractContextManager[Any]:
    """Returns the context in which JAX multiplies in float32 on any device."""
    return jax.default_matmul_precision("highest") if JAX else contextlib.nullcontext()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `function`, traced where a trace reads the variables' latest values."""
    return tf.function(function, autograph=False) if TENSORFLOW else function


def for_few_calls(function: Callable[[Any], Any], model: keras.Model) -> Any:
    """Returns a `function` that reads `model`'s weights, as a few calls run soonest.

    That is eagerly, except on JAX, which would compile each operation by itself.
    """
    if not JAX:
        return function

    @jax.jit
    def whole(weights: list[Tensor], x: Any) -> Any:
        with keras.StatelessScope(list(zip(model.weights, weights, strict=True))):
            return function(x)

    def run(x: Any) -> Any:
        if any(isinstance(one, jax.core.Tracer) for one in tree.flatten(x)):
            return function(x)
        return whole([one.value for one in model.weights], x)

    return run


def traced(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """Returns a `function` that reads no variable, traced for arguments like these."""
    if not TENSORFLOW:
        return jax.jit(function) if JAX else _without_gradients(function)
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
            return flat if JAX else _without_gradients(flat)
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
