"""Reads the batches of a `tf.data.Dataset` or a `keras.utils.PyDataset`."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import tree

from hinton_recipes import _checks, backend
from hinton_recipes.data import sources
from hinton_recipes.data.sources import Rows, Source
from hinton_recipes.data.streaming.streams import Read, Stream

# What `tf.data` gives as the length of a data set that repeats for ever.
_INFINITE = -1
_ENOUGH_BATCHES = 500
_MOST_BATCHES = 2000


def is_dataset(x: Any) -> bool:
    """Returns whether `x` yields batches, and so carries its own labels."""
    return isinstance(x, keras.utils.PyDataset) or backend.is_tf_dataset(x)


def class_names(x: Any) -> list[str]:
    """Returns the folders' names that Keras's `*_dataset_from_directory` attach."""
    return list(getattr(x, "class_names", None) or ()) if is_dataset(x) else []


def _length(dataset: Any) -> int:
    """Returns the number of batches, or a negative number as `tf.data` does."""
    if backend.is_tf_dataset(dataset):
        return int(dataset.cardinality())
    return _INFINITE if dataset.num_batches is None else dataset.num_batches


def is_endless(x: Any) -> bool:
    """Returns whether `x` is a data set that is known never to end."""
    return is_dataset(x) and _length(x) == _INFINITE


def may_differ_in_length(x: Any) -> bool:
    """Returns whether `x` is a `tf.data.Dataset` that leaves its rows' length open."""
    if not backend.is_tf_dataset(x):
        return False
    shape = tree.flatten(x.element_spec)[0].shape
    return (shape.rank or 0) > 1 and shape[1] is None


def enough(x: Any, steps: int | None = None) -> int | None:
    """Returns the `steps` to read of `x` where a sample will do, if it is endless."""
    if is_endless(x):
        return steps or _ENOUGH_BATCHES
    if not is_dataset(x) or _length(x) >= 0:
        return None
    # One of unknown length, as from a generator, may never end.
    is_long = any(itertools.islice(batches(x, "x"), _MOST_BATCHES, None))
    return (steps or _MOST_BATCHES) if is_long else None


def _epoch(dataset: keras.utils.PyDataset) -> Iterator[Any]:
    dataset.on_epoch_begin()
    for index in itertools.count() if is_endless(dataset) else range(_length(dataset)):
        yield dataset[index]
    dataset.on_epoch_end()


def batches(dataset: Any, name: str) -> Iterator[tuple[Any, ...]]:
    """Yields `(x, y, sample_weight)` for each batch, with `None` for what it lacks."""
    if not backend.is_tf_dataset(dataset):
        found = _epoch(dataset)
    elif any(spec.shape.rank == 0 for spec in tree.flatten(dataset.element_spec)):
        raise ValueError(
            f"`{name}` must yield batches. Received: a data set of single rows. "
            "Call `.batch(32)` on it."
        )
    else:
        found = dataset.as_numpy_iterator()
    for batch in found:
        parts = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
        yield keras.utils.unpack_x_y_sample_weight(parts)


def stream(
    dataset: Any, name: str, steps: int | None, convert: Callable[..., Rows]
) -> Source | None:
    """Returns the converted rows of `dataset`, or `None` if it has none.

    Args:
        dataset: It yields batches.
        name: What error messages call it.
        steps: The batches in one pass, if it repeats.
        convert: Makes checked rows of a batch's `x`, `y` and `sample_weight`.
    """
    if steps is not None:
        _checks.count("steps_per_epoch", steps)
    elif is_endless(dataset):
        raise ValueError(
            f"`{name}` never ends, so its rows cannot be counted. Leave out "
            "`.repeat()`, or for `x` pass `steps_per_epoch=`, the batches in one pass."
        )

    def converted(found: Iterator[Any]) -> Iterator[Rows]:
        return filter(sources.length, itertools.starmap(convert, found))

    def read(steps: int | None = None) -> Iterator[Rows]:
        return converted(itertools.islice(batches(dataset, name), steps))

    def endless() -> Read:
        # One of unknown length may end after all.
        again = (batch for _ in itertools.count() for batch in batches(dataset, name))
        return lambda: converted(itertools.islice(again, steps))

    if (batch := next(read(), None)) is None:
        return None
    first = sources.pick(batch, [0])
    if steps is None or _length(dataset) >= 0:
        whole = Stream(read, first)
        # As in `fit`, `steps` may only be there to make epochs short.
        if steps is None or not whole.repeats:
            return whole.in_memory()
    return Stream(lambda: read(steps), first, endless)
