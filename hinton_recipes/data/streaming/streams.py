"""The source for data sets, which are read again at every pass."""

import copy
from collections.abc import Callable, Iterator

import numpy as np
from keras import tree

from hinton_recipes.data import sources
from hinton_recipes.data.fingerprints import fingerprints, numeric
from hinton_recipes.data.sources import Arrays, Rows, Source, join, length, pick
from hinton_recipes.data.streaming import mixing
from hinton_recipes.data.streaming.surveys import Survey

Read = Callable[[], Iterator[Rows]]
# Made anew for each pass. Given its chunks in turn, it flags the held-out rows.
_Marker = Callable[[Rows], np.ndarray]

# Rows count as unchanged if this share of them comes again in the next pass.
# The rest may be a dropped remainder.
_RECOGNIZED = 0.9
_STORABLE_BYTES = 2**26


def _at_positions(held: np.ndarray) -> _Marker:
    start = 0

    def mark(chunk: Rows) -> np.ndarray:
        nonlocal start
        start += length(chunk)
        return held[start - length(chunk) : start]

    return mark


def _with_contents(prints: np.ndarray, held: np.ndarray) -> Callable[[], _Marker]:
    wanted, kept = np.unique(prints[held]), prints[~held]
    others = np.searchsorted(wanted, kept[np.isin(kept, wanted)])

    def marker() -> _Marker:
        # Copies of a held-out row that were not held out themselves stay in.
        spared = np.bincount(others, minlength=len(wanted))

        def mark(chunk: Rows) -> np.ndarray:
            found = fingerprints(chunk)
            at = np.minimum(np.searchsorted(wanted, found), len(wanted) - 1)
            flags = wanted[at] == found
            for row in np.flatnonzero(flags & (spared[at] > 0)):
                flags[row] = spared[at[row]] <= 0
                spared[at[row]] -= 1
            return flags

        return mark

    return marker


def _line_up(first: Rows, second: Rows) -> bool:
    """Returns whether two passes' rows are pairs of one row, differently augmented.

    Equal labels do not show it: rows may be shuffled within each class.
    """
    order = np.lexsort(first[1].reshape(length(first), -1).T)
    a, b = (
        np.nan_to_num(numeric(tree.flatten(rows)[0])[order].astype("float32"))
        for rows in (first, second)
    )
    return np.abs(a - b).mean() < 0.8 * np.abs(a - np.roll(b, 1, axis=0)).mean()


def _marked(chunks: Iterator[Rows], mark: _Marker, wanted: bool) -> Iterator[Rows]:
    for chunk in chunks:
        if (flags := mark(chunk) == wanted).any():
            yield pick(chunk, flags)


class Stream(Source):
    """Rows that `read` yields in batches, perhaps in a new order at each pass.

    Args:
        read: Starts a pass.
        first: The first row.
        endless: For a data set without end, starts a `read` whose every call goes
            on where the last one stopped.
    """

    def __init__(
        self, read: Read, first: Rows, endless: Callable[[], Read] | None = None
    ) -> None:
        self.first, self._endless = first, endless is not None
        self._read, self._passes = read, endless or (lambda: read)
        self._survey = Survey(self.chunks(), self.largest_sample)
        self._prints, self.labels = self._survey.fingerprints, self._survey.labels
        self.num_rows = len(self._prints)
        self._recognized: bool | None = None
        self._fits = sources.size_in_bytes(first) * self.num_rows <= mixing.BUFFER_BYTES
        # What is stored of an endless data set would be all that is ever seen.
        self.storable_bytes = 0 if endless else _STORABLE_BYTES

    def chunks(self) -> Iterator[Rows]:
        return sources.rebatch(self._read(), self.chunk_size)

    def sample(self, size: int) -> Rows:
        return pick(self._survey.sample, sources.smallest_keys(self._survey.keys, size))

    def fingerprints(self) -> np.ndarray:
        return self._prints

    @property
    def repeats(self) -> bool:
        """Whether one pass holds the usual row twice or more."""
        return len(np.unique(self._prints)) <= self.num_rows / 2

    def in_memory(self) -> Source:
        """Returns these rows as arrays, if they are few and the same at each pass."""
        if not self._fits:
            return self
        rows = join(self.chunks())
        prints = fingerprints(rows)
        if np.array_equal(prints, self._prints):
            return Arrays(rows)
        if not np.array_equal(np.sort(prints), np.sort(self._prints)):
            return self
        arrays = Arrays(rows, np.argsort(prints))
        arrays.keeps_order = False
        return arrays

    def with_stable_order(self) -> Source:
        if self._recognized is not None:
            return self
        again = Survey(self.chunks(), min(256, self.largest_sample))
        stable = copy.copy(self)
        stable._recognized = (
            np.isin(again.fingerprints, self._prints).mean() >= _RECOGNIZED
        )
        if self._endless and self.repeats:
            stable._recognized = False  # Nearly every row would have a held-out copy.
        stable.is_repeatable = np.array_equal(
            np.sort(again.fingerprints), np.sort(self._prints)
        )
        if stable._recognized:
            stable.keeps_order = np.array_equal(again.fingerprints, self._prints)
        else:
            same_labels = np.array_equal(again.labels, self.labels)
            stable.keeps_order = same_labels and _line_up(
                self.sample(256), again.sample
            )
        if not stable.keeps_order:
            order = np.argsort(self._prints)
            stable._prints, stable.labels = self._prints[order], self.labels[order]
        return stable

    def split(self, held: np.ndarray) -> tuple[Source, Source]:
        marker: Callable[[], _Marker]
        if self.keeps_order and not self._endless:
            marker = lambda: _at_positions(held)  # noqa: E731
        elif self._recognized:
            if self._endless:  # A second copy of a row is most likely its next turn.
                held = np.isin(self._prints, self._prints[held])
            marker = _with_contents(self._prints, held)
        else:
            raise ValueError(
                "No rows can be held out of this data set, since they cannot be told "
                "apart from pass to pass. Pass `validation_data=`. Or move any "
                "augmentation out of the data set and into `augment=`, and make any "
                "`steps_per_epoch` one whole pass."
            )

        def without_held(read: Read) -> Read:
            return lambda: _marked(
                sources.rebatch(read(), self.chunk_size), marker(), False
            )

        kept = copy.copy(self)
        kept._read = without_held(self._read)
        kept._passes = lambda: without_held(self._passes())
        kept._prints, kept.labels = self._prints[~held], self.labels[~held]
        kept.num_rows = len(kept.labels)
        held_out = join(_marked(self.chunks(), marker(), True))
        order = None if self.keeps_order else np.argsort(fingerprints(held_out))
        return kept, Arrays(held_out, order)

    def shuffled(self, rng: np.random.Generator) -> Iterator[Rows]:
        read = self._passes()
        while True:
            chunks = read()
            if self._survey.is_sorted and not self._fits:
                chunks = mixing.through_disk(chunks, rng)
            yield from mixing.in_buffers(chunks, rng)
