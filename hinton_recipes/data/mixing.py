"""Shuffles a stream of any length in bounded memory."""

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
from keras import tree

from hinton_recipes.data import sources
from hinton_recipes.data.sources import Arrays, Rows

BUFFER_BYTES = 2**25
# A buffer holds about this many pieces, each from its own part of the stream.
_PIECES = 1024


def in_buffers(chunks: Iterable[Rows], rng: np.random.Generator) -> Iterator[Rows]:
    """Yields the rows of `chunks`, shuffled within each `BUFFER_BYTES`."""
    chunks = iter(chunks)
    for first in chunks:
        waiting, size = [first], sources.size_in_bytes(first)
        while size < BUFFER_BYTES and (chunk := next(chunks, None)):
            waiting.append(chunk)
            size += sources.size_in_bytes(chunk)
        rows = sources.join(waiting)
        waiting.clear()
        yield from Arrays(rows, rng.permutation(sources.length(rows))).chunks()
        del rows  # Before the next buffer fills.


def through_disk(
    chunks: Iterable[Rows], first: Rows, rng: np.random.Generator
) -> Iterator[Rows]:
    """Yields the rows of `chunks`, which are like `first`, in pieces of random order.

    No buffer can mix rows that come class by class, and a `tf.data.Dataset` can
    only be read from its start. So they go through a nameless temporary file.
    """
    parts = tree.flatten(first)
    record = np.dtype([(f"{n}", a.dtype, a.shape[1:]) for n, a in enumerate(parts)])
    names = record.names or ()
    with tempfile.TemporaryFile() as file:
        for chunk in chunks:
            records = np.empty(sources.length(chunk), record)
            for name, array in zip(names, tree.flatten(chunk), strict=True):
                records[name] = array
            file.write(records.data)
        piece = max(1, BUFFER_BYTES // _PIECES // record.itemsize) * record.itemsize
        for start in rng.permutation(np.arange(0, file.tell(), piece)):
            file.seek(start)
            records = np.frombuffer(file.read(piece), record)
            yield tree.pack_sequence_as(first, [records[name] for name in names])
