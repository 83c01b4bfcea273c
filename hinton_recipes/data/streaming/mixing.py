"""Shuffles a stream of any length in bounded memory."""

import math
import pickle
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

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


def through_disk(chunks: Iterable[Rows], rng: np.random.Generator) -> Iterator[Rows]:
    """Yields the rows of `chunks` in small pieces, in random order.

    No buffer can mix rows that come class by class, and a `tf.data.Dataset` can
    only be read from its start. So they go through a nameless temporary file.
    """
    with tempfile.TemporaryFile() as file:
        starts = []
        for chunk in chunks:
            count = sources.length(chunk)
            size = math.ceil(
                count * BUFFER_BYTES / _PIECES / sources.size_in_bytes(chunk)
            )
            for first in range(0, count, size):
                starts.append(file.tell())
                pickle.dump(sources.pick(chunk, slice(first, first + size)), file)
        for start in rng.permutation(starts):
            file.seek(start)
            yield pickle.load(file)
