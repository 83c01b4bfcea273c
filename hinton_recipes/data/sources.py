"""The one source of batches, and its forms for arrays and for computed rows."""

import abc
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from keras import tree

from hinton_recipes.data.fingerprints import fingerprints

# `(x,)`, `(x, y)` or `(x, y, weights)`, as `fit` takes a batch. `x` is an array
# or a structure of arrays.
Rows = tuple[Any, ...]

# The most that one layer's stored outputs, or the held-out rows, may occupy.
MAX_STORED_BYTES = 2**28
_SAMPLE_ROWS = 10_000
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
        rows = join(waiting) if waiting[1:] else chunk
        end = length(rows) - length(rows) % batch_size
        for start in range(0, end, batch_size):
            yield pick(rows, slice(start, start + batch_size))
        waiting = [pick(rows, slice(end, None))] if end < length(rows) else []
    if sum(map(length, waiting)):
        yield join(waiting)


def size_in_bytes(rows: Rows) -> int:
    """Returns the memory that the rows occupy."""
    return sum(array.nbytes for array in tree.flatten(rows))


def row_bytes(rows: Rows) -> int:
    """Returns one row's size in float32, so that no dtype can change a result."""
    return sum(4 * array[:1].size for array in tree.flatten(rows))


def sampling_keys() -> np.random.Generator:
    """Returns the keys, one for each row in turn, whose smallest make up a sample.

    A stream can follow it in one pass, and so gives the sample that arrays give.
    """
    return np.random.default_rng(0)


def smallest_keys(keys: np.ndarray, size: int) -> np.ndarray:
    """Returns the positions of the `size` smallest keys, in order."""
    return np.sort(np.argpartition(keys, min(size, len(keys)) - 1)[:size])


class Source(abc.ABC):
    """Rows that can be read any number of times.

    Attributes:
        num_rows: How many there are.
        labels: All of `y`, or `None` for rows without labels.
        first: The first row, as a batch of one.
        keeps_order: Whether the user's rows come in one order at every pass.
            A stream knows it after `with_stable_order`.
        is_repeatable: Whether they are the same rows at every pass. Likewise.
        storable_bytes: The most that `map` may store.
    """

    num_rows: int
    labels: Any
    first: Rows
    keeps_order = is_repeatable = True
    storable_bytes: int

    @abc.abstractmethod
    def chunks(self) -> Iterator[Rows]:
        """Yields every row once, in pieces of a modest size."""

    @abc.abstractmethod
    def sample(self, size: int) -> Rows:
        """Returns up to `size` rows from all over the data, the same each time."""

    @abc.abstractmethod
    def split(self, held: np.ndarray) -> tuple[Source, Source]:
        """Returns the rows where `held` is false, and those where it is true."""

    @abc.abstractmethod
    def shuffled(self, rng: np.random.Generator) -> Iterator[Rows]:
        """Yields rows in random order, pass after pass, in pieces of any size."""

    def fingerprints(self) -> np.ndarray:
        """Returns a hash of each row and its label, in the order of `labels`."""
        return np.concatenate([fingerprints(chunk[:2]) for chunk in self.chunks()])

    def with_stable_order(self) -> Source:
        """Returns these rows with their `labels` in the same order in every run."""
        return self

    @property
    def chunk_size(self) -> int:
        return max(1, _CHUNK_BYTES // row_bytes(self.first))

    @property
    def largest_sample(self) -> int:
        return min(_SAMPLE_ROWS, 32 + _SAMPLE_BYTES // row_bytes(self.first[:1]))

    def batches(self, batch_size: int, seed: int) -> Iterator[Rows]:
        """Yields full, shuffled batches without end, reshuffling at each pass."""
        return rebatch(self.shuffled(np.random.default_rng(seed)), batch_size)

    def map(
        self, function: Callable[[Any], Any], reads: float = np.inf, room: int = 0
    ) -> Source:
        """Returns these rows with `function` applied to `x`.

        The results are stored if they fit in `storable_bytes` or in `room`, and more
        than one pass of `reads` is coming. If not, they are computed as they are read.
        """
        mapped = Mapped(self, function)
        size = row_bytes(mapped.first) * self.num_rows
        fits = self.storable_bytes and size <= max(self.storable_bytes, room)
        if not fits or reads <= self.num_rows:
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


def reduced_sample(rows: Source, size: int, reduced: Callable[[Any], Any]) -> Rows:
    """Returns `size` rows with `reduced` applied. Of large rows, `sample` has fewer."""
    if rows.largest_sample >= min(size, rows.num_rows):
        return Mapped(rows, reduced).sample(size)
    chosen = smallest_keys(sampling_keys().random(rows.num_rows), size)
    start, found = 0, []
    for chunk in rows.chunks():
        if (is_chosen := np.isin(start + np.arange(length(chunk)), chosen)).any():
            x, *rest = pick(chunk, is_chosen)
            found.append((reduced(x), *rest))
        start += length(chunk)
    return join(found)


class Arrays(Source):
    """Rows of arrays that are in memory or memory-mapped. They are not copied."""

    def __init__(self, rows: Rows, index: np.ndarray | None = None) -> None:
        self._rows = rows
        self._index = np.arange(length(rows)) if index is None else index
        self.num_rows = len(self._index)
        self.labels = rows[1][self._index] if len(rows) > 1 else None
        self.first = pick(rows, self._index[:1])
        self.storable_bytes = MAX_STORED_BYTES

    def _pieces(self, index: np.ndarray) -> Iterator[Rows]:
        size = self.chunk_size
        for start in range(0, len(index), size):
            yield pick(self._rows, index[start : start + size])

    def chunks(self) -> Iterator[Rows]:
        return self._pieces(self._index)

    def sample(self, size: int) -> Rows:
        chosen = smallest_keys(
            sampling_keys().random(self.num_rows), min(size, self.largest_sample)
        )
        return pick(self._rows, self._index[chosen])

    def split(self, held: np.ndarray) -> tuple[Source, Source]:
        kept, held_out = self._index[~held], self._index[held]
        return Arrays(self._rows, kept), Arrays(self._rows, held_out)

    def shuffled(self, rng: np.random.Generator) -> Iterator[Rows]:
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
        self.keeps_order, self.is_repeatable = source.keeps_order, source.is_repeatable
        self.storable_bytes = source.storable_bytes

    def _pieces(self, chunks: Iterable[Rows]) -> Iterator[Rows]:
        size = 4 * min(self.chunk_size, self._source.chunk_size)
        for chunk in chunks:
            for start in range(0, length(chunk), size):
                yield self._apply(pick(chunk, slice(start, start + size)))

    def chunks(self) -> Iterator[Rows]:
        return self._pieces(self._source.chunks())

    def sample(self, size: int) -> Rows:
        return join(self._pieces([self._source.sample(min(size, self.largest_sample))]))

    def fingerprints(self) -> np.ndarray:
        return self._source.fingerprints()

    def with_stable_order(self) -> Source:
        return Mapped(self._source.with_stable_order(), self._apply, whole_rows=True)

    def split(self, held: np.ndarray) -> tuple[Source, Source]:
        kept, held_out = self._source.split(held)
        return Mapped(kept, self._apply, True), Mapped(held_out, self._apply, True)

    def shuffled(self, rng: np.random.Generator) -> Iterator[Rows]:
        return self._pieces(self._source.shuffled(rng))
