"""What the distribution strategy in scope asks of us."""

import contextlib
import io
import json
import math
import os
from typing import Any

import keras
import numpy as np
from keras import tree

from hinton_recipes.backend import JAX, TENSORFLOW

if TENSORFLOW:
    import tensorflow as tf
elif JAX:
    import jax

NO_PARAMETER_SERVERS = (
    "Keras 3 cannot train with parameter servers. Use "
    "`hr.distribute.MultiWorkerMirroredStrategy`, with workers only."
)


def scope_of(model: keras.Model | None) -> contextlib.AbstractContextManager[Any]:
    """Returns the scope of the strategy that `model` was made under."""
    if not TENSORFLOW or model is None:
        return contextlib.nullcontext()
    if not tf.distribute.has_strategy():
        return model.distribute_strategy.scope()
    made_here = tf.distribute.get_strategy().extended.variable_created_in_scope
    if not all(made_here(variable.value) for variable in model.trainable_variables):
        raise ValueError(
            f"Model {model.name!r} was made outside the strategy that is in scope. "
            "Make it inside `strategy.scope()`."
        )
    return contextlib.nullcontext()


def count() -> int:
    """Returns how many replicas share each batch."""
    if JAX and jax.process_count() > 1:
        raise ValueError(
            "Training on several JAX hosts is not supported. Use the devices of one "
            "host, or TensorFlow's workers with `hr.distribute.get_strategy()`."
        )
    if not TENSORFLOW:
        distribution = keras.distribution.distribution()
        return distribution.num_model_replicas if distribution else 1
    strategy = tf.distribute.get_strategy()
    if isinstance(strategy, tf.distribute.ParameterServerStrategy):
        raise ValueError(NO_PARAMETER_SERVERS)
    if type(strategy) is tf.distribute.MultiWorkerMirroredStrategy:
        raise ValueError(
            "Keras 3's `fit` fails under TensorFlow's `MultiWorkerMirroredStrategy`. "
            "Use `hr.distribute.MultiWorkerMirroredStrategy`, which mends that."
        )
    if _is_tpu() and strategy.cluster_resolver.master() not in ("", "local"):
        raise ValueError(
            "A remote TPU cannot read batches from this process. Run the program on "
            'the TPU VM itself, with `hr.distribute.get_strategy("local")`.'
        )
    return strategy.num_replicas_in_sync


def _is_tpu() -> bool:
    return isinstance(tf.distribute.get_strategy(), tf.distribute.TPUStrategy)


def are_accelerators() -> bool:
    """Returns whether the steps run on GPUs or TPUs."""
    if TENSORFLOW:
        return _is_tpu() or bool(tf.config.list_logical_devices("GPU"))
    if JAX:
        return jax.default_backend() != "cpu"
    return keras.ops.zeros(()).device.type != "cpu"


def can_feed_bytes() -> bool:
    """Returns whether a batch may be uint8. `fit` averages the first over replicas."""
    return not (TENSORFLOW and (several_workers() or _is_tpu()))


def agree_on_overflow(optimizer: keras.Optimizer) -> None:
    """Has all replicas skip a float16 step that overflows on any of them.

    Keras asks the first replica alone. A subclass would end up in the saved model.
    """
    kind = keras.optimizers.LossScaleOptimizer
    if not (TENSORFLOW and count() > 1 and isinstance(optimizer, kind)):
        return

    def check_finite(gradients: Any) -> Any:
        overflows = 1 - tf.cast(kind.check_finite(optimizer, gradients), "float32")
        return tf.distribute.get_replica_context().all_reduce("SUM", overflows) == 0

    optimizer.check_finite = check_finite


def is_in_scope() -> bool:
    """Returns whether a TensorFlow strategy's scope is open."""
    return TENSORFLOW and tf.distribute.has_strategy()


def divisible(batch_size: int) -> int:
    """Returns the next batch size that the replicas can share equally."""
    return math.ceil(batch_size / count()) * count()


def configuration() -> dict[str, Any]:
    """Returns the cluster, and this process's task in it, from `TF_CONFIG`."""
    return {"cluster": {}, "task": {}} | json.loads(os.environ.get("TF_CONFIG") or "{}")


def is_chief() -> bool:
    """Returns whether this process is the one that writes logs."""
    config = configuration()
    first, task = "chief" if "chief" in config["cluster"] else "worker", config["task"]
    return (task.get("type", first), int(task.get("index", 0))) == (first, 0)


def several_workers() -> bool:
    """Returns whether other processes train the same model."""
    return TENSORFLOW and isinstance(
        tf.distribute.get_strategy(), tf.distribute.MultiWorkerMirroredStrategy
    )


def _bytes_from_chief(content: bytes) -> bytes:
    # Collectives carry words, so the length goes first and the end is padded.
    padded = len(content).to_bytes(8) + content + bytes(-len(content) % 4)
    words, strategy = np.frombuffer(padded, "int32"), tf.distribute.get_strategy()
    offered = strategy.experimental_distribute_values_from_function(
        lambda at: tf.constant(words[:1] if at.replica_id_in_sync_group else words)
    )
    received = strategy.gather(offered, axis=0).numpy().tobytes()
    return received[8 : 8 + int.from_bytes(received[:8])]


def from_chief(value: Any) -> Any:
    """Returns the chief's `value`, which JSON can write. Every worker must call it."""
    if not several_workers():
        return value
    return json.loads(_bytes_from_chief(json.dumps(value).encode()))


def rows_from_chief(rows: Any) -> Any:
    """Returns the chief's structure of arrays. Every worker must call it."""

    def receive(array: np.ndarray) -> np.ndarray:
        is_text, file = array.dtype == object, io.BytesIO()
        np.save(file, array.astype("S") if is_text else array)
        received = np.load(io.BytesIO(_bytes_from_chief(file.getvalue())))
        return received.astype(object) if is_text else received

    return tree.map_structure(receive, rows) if several_workers() else rows
