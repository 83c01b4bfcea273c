"""The one source of batches, and its forms for arrays and for computed rows."""

import abc
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from keras import tree

# `(x,)`, `(x, y)` or `(x, y, weights)`, as `fit` takes a batch. `x` is an array
# or a structure of arrays.
Rows = tuple[Any, ...]

# The most that stored layer outputs, or a stream's shuffle buffer, may occupy.
MAX_STORED_BYTES = 2**28
_SAMPLE_BYTES = 2**25
_CHUNK_BYTES = 2**21


def length(rows: Rows) -> int:
    """Returns the number of rows."""
    return len(tree.flatten(rows)[0])


def pick(rows: Rows, index: Any) -> Rows:
    """Returns the rows at `index`."""
    return tree.map_structure(lambda array: array[index], rows)


def join(chunks: Iterable[Rows]) -> Rows:
    """Returns chunks of rows as one."""
    return tree.map_structure(lambda *parts: np.concatenate(parts), *chunks)


def rebatch(chunks: Iterable[Rows], batch_size: int) -> Iterator[Rows]:
    """Yields the rows of `chunks` in batches, of which only the last may be short."""
    waiting: list[Rows] = []
    for chunk in chunks:
        waiting.append(chunk)
        if sum(map(length, waiting)) < batch_size:
            continue
        rows = join(waiting)
        end = length(rows) - length(rows) % batch_size
        for start in range(0, end, batch_size):
            yield pick(rows, slice(start, start + batch_size))
        waiting = [pick(rows, slice(end, None))]
    if sum(map(length, waiting)):
        yield join(waiting)


def _row_bytes(rows: Rows) -> int:
    # Counted as float32 whatever the dtype, so that it cannot change a result.
    return sum(4 * array[:1].size for array in tree.flatten(rows))


class Source(abc.ABC):
    """Rows that can be read any number of times.

    Attributes:
        num_rows: How many there are.
        labels: All of `y`, or `None` for rows without labels.
        first: The first row, as a batch of one.
        keeps_order: Whether a position means the same row at every pass.
    """

    num_rows: int
    labels: Any
    first: Rows

    @property
    def keeps_order(self) -> bool:
        return True

    @abc.abstractmethod
    def chunks(self) -> Iterator[Rows]:
        """Yields every row once, in order, in pieces of a modest size."""

    @abc.abstractmethod
    def take(self, index: np.ndarray) -> Rows:
        """Returns the rows at these sorted positions."""

    @abc.abstractmethod
    def split(self, held: np.ndarray) -> tuple["Source", "Source"]:
        """Returns the rows where `held` is false, and those where it is true."""

    @abc.abstractmethod
    def _shuffled(self, rng: np.random.Generator) -> Iterator[Rows]:
        """Yields rows in random order, pass after pass, in pieces of any size."""

    @property
    def chunk_size(self) -> int:
        return max(1, _CHUNK_BYTES // _row_bytes(self.first))

    def sample(self, size: int) -> Rows:
        """Returns up to `size` rows from all over the data, the same each time."""
        size = min(size, self.num_rows, 32 + _SAMPLE_BYTES // _row_bytes(self.first))
        rng = np.random.default_rng(0)
        return self.take(np.sort(rng.choice(self.num_rows, size, replace=False)))

    def batches(self, batch_size: int, seed: int) -> Iterator[Rows]:
        """Yields full, shuffled batches without end, reshuffling at each pass."""
        return rebatch(self._shuffled(np.random.default_rng(seed)), batch_size)

    def map(self, function: Callable[[Any], Any], reads: float = np.inf) -> "Source":
        """Returns these rows with `function` applied to `x`.

        The results are stored if they fit in `MAX_STORED_BYTES` and more than one
        pass of `reads` is coming. If not, they are computed as they are read.
        """
        mapped = Mapped(self, function)
        size = _row_bytes(mapped.first) * self.num_rows
        if size > MAX_STORED_BYTES or reads <= self.num_rows:
            return mapped
        stored = tree.map_structure(
            lambda a: np.empty((self.num_rows, *a.shape[1:]), a.dtype), mapped.first
        )
        start = 0
        for chunk in mapped.chunks():
            for whole, part in zip(*map(tree.flatten, (stored, chunk)), strict=True):
                whole[start : start + len(part)] = part
            start += length(chunk)
        return Arrays(stored)


class Arrays(Source):
    """Rows of arrays that are in memory or memory-mapped. They are not copied."""

    def __init__(self, rows: Rows, index: np.ndarray | None = None) -> None:
        self._rows = rows
        self._index = np.arange(length(rows)) if index is None else index
        self.num_rows = len(self._index)
        self.labels = rows[1][self._index] if len(rows) > 1 else None
        self.first = pick(rows, self._index[:1])

    def _pieces(self, index: np.ndarray) -> Iterator[Rows]:
        size = self.chunk_size
        for start in range(0, len(index), size):
            yield pick(self._rows, index[start : start + size])

    def chunks(self) -> Iterator[Rows]:
        return self._pieces(self._index)

    def take(self, index: np.ndarray) -> Rows:
        return pick(self._rows, self._index[index])

    def split(self, held: np.ndarray) -> tuple[Source, Source]:
        kept, held_out = self._index[~held], self._index[held]
        return Arrays(self._rows, kept), Arrays(self._rows, held_out)

    def _shuffled(self, rng: np.random.Generator) -> Iterator[Rows]:
        passes = max(1, min(self.chunk_size, 4096) // self.num_rows)
        while True:
            order = rng.permuted(np.tile(self._index, (passes, 1)), axis=1)
            yield from self._pieces(order.ravel())


class Mapped(Source):
    """The rows of `source`, with `function` applied as they are read.

    It gets `x`, or with `whole_rows` the labels and weights too.
    """

    def __init__(
        self, source: Source, function: Callable[[Any], Any], whole_rows: bool = False
    ) -> None:
        self._source = source
        self._apply: Callable[[Rows], Rows] = (
            function if whole_rows else lambda rows: (function(rows[0]), *rows[1:])
        )
        self.num_rows, self.labels = source.num_rows, source.labels
        self.first = self._apply(source.first)

    def _pieces(self, chunks: Iterable[Rows]) -> Iterator[Rows]:
        size = 4 * min(self.chunk_size, self._source.chunk_size)
        for chunk in chunks:
            for start in range(0, length(chunk), size):
                yield self._apply(pick(chunk, slice(start, start + size)))

    @property
    def keeps_order(self) -> bool:
        return self._source.keeps_order

    def chunks(self) -> Iterator[Rows]:
        return self._pieces(self._source.chunks())

    def take(self, index: np.ndarray) -> Rows:
        return join(self._pieces([self._source.take(index)]))

    def split(self, held: np.ndarray) -> tuple[Source, Source]:
        kept, held_out = self._source.split(held)
        return Mapped(kept, self._apply, True), Mapped(held_out, self._apply, True)

    def _shuffled(self, rng: np.random.Generator) -> Iterator[Rows]:
        return self._pieces(self._source._shuffled(rng))
