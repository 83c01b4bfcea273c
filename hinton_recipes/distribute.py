"""Strategies for training on several devices and machines.

Everything in this library follows the scope that it is called in:

```py
with hr.distribute.get_strategy().scope():
    model = hr.train(x, y, unlabeled=u)
```
"""

import contextlib
import functools
import os
from typing import Any

import keras

from hinton_recipes import backend
from hinton_recipes.backend import replicas

__all__ = ["MultiWorkerMirroredStrategy", "get_strategy"]

if backend.TENSORFLOW:
    import tensorflow as tf

    class MultiWorkerMirroredStrategy(tf.distribute.MultiWorkerMirroredStrategy):
        """TensorFlow's strategy of this name, mended so that Keras 3 can `fit`.

        It works with any Keras model. Make it first in the program, as TensorFlow
        cannot join a cluster once it has run anything.
        """

        def reduce(self, reduce_op: Any, value: Any, axis: int | None) -> Any:
            """Reduces whole structures, and scalars along no axis.

            Keras passes both, and TensorFlow takes neither (keras#20585).
            """
            reduce = super().reduce

            def one(part: Any) -> Any:
                is_scalar = self.experimental_local_results(part)[0].shape.rank == 0
                return reduce(reduce_op, part, None if is_scalar else axis)

            return tf.nest.map_structure(one, value)


class _DataParallel(keras.distribution.DataParallel):
    extended = None  # keras-tuner looks for TensorFlow's attribute of this name.


class _OneDevice:
    """PyTorch's strategy, so that a script runs on every backend."""

    extended, scope = None, contextlib.nullcontext


@functools.cache
def _tpu_strategy(name: str) -> Any:
    # Initializing it again would wipe its memory.
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver(name)
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)
    return tf.distribute.TPUStrategy(resolver)


@functools.cache
def _only(kind: type) -> Any:
    # A second strategy's collectives would clash with the first one's.
    return kind()


def get_strategy(tpu: str | None = None) -> Any:
    """Returns the strategy that suits what is configured. Use its `scope()`.

    On TensorFlow that is the first of these that applies: a named TPU, the workers
    in `TF_CONFIG`, several GPUs, and the default strategy. Only the first two use
    the network. On JAX it is `keras.distribution.DataParallel` over all devices, and
    on PyTorch it uses one.

    Args:
        tpu: `"local"` on a TPU VM, or a TPU's name. By default it is the
            `TPU_NAME` environment variable. JAX finds its TPU itself.

    Example:

    >>> with get_strategy().scope():
    ...     model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    """
    if not backend.TENSORFLOW:
        return _DataParallel() if backend.JAX else _OneDevice()
    if tpu := tpu or os.environ.get("TPU_NAME"):
        return _tpu_strategy(tpu)
    cluster = replicas.configuration()["cluster"]
    if cluster.get("ps"):
        raise ValueError(replicas.NO_PARAMETER_SERVERS)
    if sum(len(cluster.get(job, ())) for job in ("chief", "worker")) > 1:
        return _only(MultiWorkerMirroredStrategy)
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return _only(tf.distribute.MirroredStrategy)
    return tf.distribute.get_strategy()
