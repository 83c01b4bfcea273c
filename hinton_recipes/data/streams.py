"""The source for data sets, which are read again at every pass."""

import collections
import functools
import zlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from keras import tree

from hinton_recipes.data import sources
from hinton_recipes.data.sources import Arrays, Rows, Source, join, length, pick

# Given one pass's chunks, yields each with a flag for every row.
_Marker = Callable[[Iterable[Rows]], Iterator[tuple[Rows, np.ndarray]]]


def _fingerprints(rows: Rows) -> Iterator[int]:
    arrays = tree.flatten(rows)
    for position in range(length(rows)):
        yield zlib.crc32(b"".join(array[position].tobytes() for array in arrays))


def _at_positions(flags: np.ndarray) -> _Marker:
    def mark(chunks: Iterable[Rows]) -> Iterator[tuple[Rows, np.ndarray]]:
        start = 0
        for chunk in chunks:
            yield chunk, flags[start : start + length(chunk)]
            start += length(chunk)

    return mark


def _with_contents(fingerprints: list[int]) -> _Marker:
    def mark(chunks: Iterable[Rows]) -> Iterator[tuple[Rows, np.ndarray]]:
        # Counted, so that other copies of a common row stay unmarked.
        left = collections.Counter(fingerprints)
        for chunk in chunks:
            flags = np.zeros(length(chunk), bool)
            for position, fingerprint in enumerate(_fingerprints(chunk)):
                if left[fingerprint]:
                    left[fingerprint] -= 1
                    flags[position] = True
            yield chunk, flags

    return mark


class Stream(Source):
    """Rows that `read` yields in batches, perhaps in a new order at each pass."""

    def __init__(self, read: Callable[[], Iterator[Rows]]) -> None:
        self._read = read
        self.num_rows = 0
        labels: list[np.ndarray] = []
        for chunk in read():
            if not self.num_rows:
                self.first = pick(chunk, [0])
            self.num_rows += length(chunk)
            labels += chunk[1:2]
        self.labels = np.concatenate(labels) if labels else None

    @functools.cached_property
    def _passes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The rows' fingerprints and labels, as two passes give them."""
        return [
            join(
                (np.array([*_fingerprints(chunk)]), chunk[1]) for chunk in self._read()
            )
            for _ in range(2)
        ]

    @property
    def _keeps_contents(self) -> bool:
        first, second = (np.sort(prints) for prints, _ in self._passes)
        return np.array_equal(first, second)

    @property
    def keeps_order(self) -> bool:
        # Where inputs are augmented, only the labels can tell.
        part = 0 if self._keeps_contents else 1
        return np.array_equal(self._passes[0][part], self._passes[1][part])

    def chunks(self) -> Iterator[Rows]:
        return self._read()

    def _marked(self, mark: _Marker, wanted: bool) -> Iterator[Rows]:
        for chunk, flags in mark(self._read()):
            if (flags == wanted).any():
                yield pick(chunk, flags == wanted)

    def take(self, index: np.ndarray) -> Rows:
        flags = np.zeros(self.num_rows, bool)
        flags[index] = True
        return join(self._marked(_at_positions(flags), True))

    def split(self, held: np.ndarray) -> tuple[Source, Source]:
        if self.keeps_order:
            mark = _at_positions(held)
        elif self._keeps_contents:
            # Sorted by label, any pass lines up with the one that `held` is for.
            prints, labels = self._passes[0]
            now, then = (
                np.lexsort(y.reshape(len(y), -1).T) for y in (labels, self.labels)
            )
            mark = _with_contents(prints[now][held[then]].tolist())
        else:
            raise ValueError(
                "No rows can be held out of a data set that both shuffles and changes "
                "its rows at each pass. Pass `validation_data=`, or move the "
                "augmentation out of the data set and into `augment=`."
            )
        held_out = Arrays(join(self._marked(mark, True)))
        return Stream(lambda: self._marked(mark, False)), held_out

    def _buffers(self) -> Iterator[Rows]:
        waiting, room = [], sources.MAX_STORED_BYTES
        for chunk in self._read():
            waiting.append(chunk)
            room -= sum(array.nbytes for array in tree.flatten(chunk))
            if room <= 0:
                yield join(waiting)
                waiting, room = [], sources.MAX_STORED_BYTES
        if waiting:
            yield join(waiting)

    def _shuffled(self, rng: np.random.Generator) -> Iterator[Rows]:
        while True:
            for rows in self._buffers():
                yield from Arrays(rows, rng.permutation(length(rows))).chunks()
