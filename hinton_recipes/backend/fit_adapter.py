"""Hands our own batches to `model.fit`, as each backend takes them fastest."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import tree

from hinton_recipes.backend import JAX, TENSORFLOW, Tensor, replicas

if TENSORFLOW:
    import tensorflow as tf

# Starts a series of NumPy batches from its beginning.
Batches = Callable[[], Iterator[Any]]
# The series that a data set is reading, by the ticket of its iterator.
_Opened = dict[int, Iterator[Any]]


def fused_steps(steps: int, epochs: int) -> int:
    """Returns how many of an epoch's `steps` one device runs between callbacks."""
    # TensorFlow warns of retracing unless each trace is called a dozen times.
    most = min(16, max(1, steps * epochs // 12))
    # An epoch overshoots unless they divide it.
    return max(n for n in range(1, most + 1) if steps % n == 0)


def compile_options(
    steps: int, epochs: int, dense_parameters: int, member_rows: int = 0
) -> dict[str, Any]:
    """Returns the `compile` arguments under which training runs fastest.

    Args:
        steps: In an epoch.
        epochs: In the run.
        dense_parameters: A dense model's size, or 0 for a convolutional one, which
            XLA slows down on a CPU.
        member_rows: The rows in a batch, if members run side by side.
    """
    if replicas.count() > 1 and TENSORFLOW:
        return {}  # Fused steps crash `fit` under mirrored strategies.
    # XLA fuses Adam's passes over the weights. That pays for compiling only if they
    # are too many for the processor's cache, and the run is long.
    worth_compiling = (dense_parameters - 7e5) * steps * epochs > 5e8
    # It also spares members the transposes around their batched products.
    worth_compiling |= dense_parameters * member_rows * steps * epochs > 3e10
    return {
        "steps_per_execution": fused_steps(steps, epochs),
        "jit_compile": (worth_compiling and (TENSORFLOW or JAX)) or "auto",
    }


def make_variables(model: keras.Model, y: np.ndarray, shape: tuple[Any, ...]) -> None:
    """Builds a compiled model's optimizer and metrics, given labels and output shape.

    A step that creates variables is traced twice, which is much of a short run.
    """
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    if not replicas.is_in_scope():  # There, `fit` does it.
        outputs = keras.ops.ones((len(y), *shape[1:]), "float32")
        model.compute_metrics(None, keras.ops.convert_to_tensor(y), outputs)


def _peek(read: Batches) -> tuple[Any, Batches]:
    """Returns the first batch, and a `read` that does not fetch it again."""
    batches = read()
    first = next(batches)
    begun = [itertools.chain([first], batches)]
    return first, lambda: begun.pop() if begun else read()


def _dataset(
    read: Batches, count: int | None, shape: Callable[[Any], Any], opened: _Opened
) -> Any:
    """Returns a data set of what `read` yields: `count` items, or endless.

    `Dataset.from_generator` would change the whole process's allocator settings.
    """
    first, read = _peek(read)
    # Its shapes, without its memory.
    first = tree.map_structure(lambda a: np.broadcast_to(a.flat[:1], a.shape), first)
    parts, tickets = tree.flatten(first), itertools.count()
    as_floats = not replicas.can_feed_bytes()

    def begin() -> np.int64:
        # `fit` abandons iterators, which may go on prefetching for a moment.
        opened.clear()
        opened[ticket := next(tickets)] = read()
        return np.int64(ticket)

    def fetch(ticket: int) -> list[np.ndarray]:
        return tree.flatten(next(opened.get(int(ticket), iter([first]))))

    @tf.autograph.experimental.do_not_convert
    def item(ticket: Tensor) -> Any:
        found = tf.numpy_function(fetch, [ticket], [a.dtype for a in parts])
        found = list(map(tf.ensure_shape, found, map(shape, parts), strict=True))
        if as_floats:
            found = [tf.cast(a, "float32") if a.dtype == tf.uint8 else a for a in found]
        return tree.pack_sequence_as(first, found)

    @tf.autograph.experimental.do_not_convert
    def items(_: Tensor) -> Any:
        ticket = tf.ensure_shape(tf.numpy_function(begin, [], "int64"), ())
        return tf.data.Dataset.from_tensors(ticket).repeat(count).map(item)

    options = tf.data.Options()
    # Its thread naps for ever longer, and the end of `fit` waits for it to wake.
    options.autotune.enabled = False
    # Each worker takes its own part of every batch.
    shard = tf.data.experimental.AutoShardPolicy.DATA
    options.experimental_distribute.auto_shard_policy = shard
    length = tf.data.experimental.assert_cardinality(count or -1)
    return tf.data.Dataset.range(1).flat_map(items).apply(length).with_options(options)


class _InOrder(keras.utils.PyDataset):
    """Hands `evaluate`, which reads in order, the batches that `read` yields."""

    def __init__(self, read: Batches, count: int) -> None:
        super().__init__()
        self._read, self._next, self._count = read, 0, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        if index == 0 or index != self._next:
            self._batches = itertools.islice(self._read(), index, None)
        self._next = index + 1
        return next(self._batches)


@contextlib.contextmanager
def _undivided_evaluation() -> Iterator[list[keras.callbacks.Callback]]:
    """Yields what lets JAX evaluate a batch that its devices cannot share equally."""
    if (distribution := keras.distribution.distribution()) is None:
        yield []
        return
    use = keras.distribution.set_distribution

    class Undivided(keras.callbacks.Callback):
        def on_test_begin(self, logs: Any = None) -> None:
            use(None)

        def on_test_end(self, logs: Any = None) -> None:
            use(distribution)

    try:
        yield [Undivided()]
    finally:
        use(distribution)


def finite(read: Batches, count: int) -> Any:
    """Returns `count` batches, of which the last may be short, for `evaluate`."""
    if TENSORFLOW:
        return _dataset(read, count, lambda array: (None, *array.shape[1:]), {})
    return _InOrder(read, count)


def _endless(read: Batches, opened: _Opened) -> Any:
    first, read = _peek(read)
    # Each trip from `tf.data` into Python costs as much as a small step.
    size = sum(array.nbytes for array in tree.flatten(first))
    group = min(16, 2**22 // size)
    if group < 2:
        return _dataset(read, None, np.shape, opened).prefetch(1)

    def groups() -> Iterator[Any]:
        batches = read()
        while True:
            yield tree.map_structure(
                lambda *parts: np.stack(parts), *itertools.islice(batches, group)
            )

    return _dataset(groups, None, np.shape, opened).prefetch(1).unbatch()


def fit(
    model: keras.Model, batches: Batches, callbacks: list[Any], **kwargs: Any
) -> keras.callbacks.History:
    """Calls `model.fit` on an endless series of equally shaped batches.

    `fit` cannot be left to batch arrays itself: on TensorFlow it uses one
    order for every epoch and every seed, and on JAX it ignores the seed.
    """
    opened: _Opened = {}
    x = _endless(batches, opened) if TENSORFLOW else batches()
    try:
        with _undivided_evaluation() as ours:
            return model.fit(x, callbacks=[*callbacks, *ours], shuffle=False, **kwargs)
    finally:
        opened.clear()  # Or its buffers would last until a garbage collection.


def evaluate(model: keras.Model, batches: Any) -> dict[str, float]:
    """Calls `model.evaluate` on `finite` batches."""
    with _undivided_evaluation() as ours:
        return model.evaluate(batches, callbacks=ours, verbose=0, return_dict=True)
