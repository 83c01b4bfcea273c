"""What one pass over a stream finds out about it."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from keras import tree

from hinton_recipes.data import sources
from hinton_recipes.data.sources import Rows, join, length, pick

# Columns that are watched for a drift along the stream.
_WATCHED = 32


@functools.lru_cache(8)
def _multipliers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype="uint64") | 1


def fingerprints(rows: Rows) -> np.ndarray:
    """Returns a 64-bit hash of each row, by which it is known in a later pass.

    >>> len(set(fingerprints((np.array([[1.0, 2], [2, 1], [1, 2]]),))))
    2
    """
    hashes = np.zeros(length(rows), "uint64")
    for array in tree.flatten(rows):
        words = np.ascontiguousarray(array).reshape(len(array), -1)
        words = words.view(f"uint{8 * min(array.itemsize, 4)}")
        own = np.einsum("rw,w->r", words, _multipliers(words.shape[1]))
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + own
    return hashes


def _means(rows: Rows) -> np.ndarray:
    """Returns the means of a few columns of each array."""
    flat = [array.reshape(len(array), -1) for array in tree.flatten(rows)]
    few = [a[:, :: a.shape[1] // _WATCHED // 2 * 2 + 1] for a in flat]
    return np.nan_to_num(np.hstack(few)).mean(axis=0, dtype="float64")


def _drifts(means: np.ndarray) -> bool:
    """Returns whether each chunk is more like the next than chance allows."""
    means = means - means.mean(axis=0)
    alike = (means[1:] * means[:-1]).sum(axis=0) / (np.square(means).sum(0) + 1e-30)
    return bool(alike.max() > min(0.5, 0.1 + 4 / np.sqrt(len(means))))


class Survey:
    """Reads `chunks` once, keeping a few bytes a row and a bounded sample.

    Attributes:
        fingerprints: Of every row, in the order read.
        labels: Likewise, or `None`.
        sample: The `sample_size` rows that win `sources.lottery`.
        draws: What they drew.
        is_sorted: Whether neighbouring chunks are alike, as when the rows come
            class by class.
    """

    def __init__(self, chunks: Iterable[Rows], sample_size: int) -> None:
        lottery, worst = sources.lottery(), 1.0
        seen, means, pool = [], [], []
        for chunk in chunks:
            seen.append((fingerprints(chunk), *(y.copy() for y in chunk[1:2])))
            means.append(_means(chunk))
            draws = lottery.random(length(chunk))
            pool.append(pick((draws, chunk), draws <= worst))
            if sum(map(length, pool)) > 1.25 * sample_size:
                pool = [self._best(pool, sample_size)]
                worst = pool[0][0].max()
        self.fingerprints, *labels = join(seen)
        self.labels: Any = labels[0] if labels else None
        self.draws, self.sample = self._best(pool, sample_size)
        self.is_sorted = _drifts(np.array(means))

    @staticmethod
    def _best(pool: list[Rows], size: int) -> Rows:
        joined = join(pool)
        pool.clear()
        return pick(joined, sources.winners(joined[0], size))
