"""What one pass over a stream finds out about it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from keras import tree

from hinton_recipes.data import sources
from hinton_recipes.data.fingerprints import fingerprints, numeric
from hinton_recipes.data.sources import Rows, join, length, pick

# Columns that are watched for a drift along the stream.
_WATCHED = 32
_PARTS = 16


def _moments(rows: Rows) -> np.ndarray:
    """Returns the count, sum and sum of squares of a few columns of each array."""
    flat = [numeric(array).reshape(len(array), -1) for array in tree.flatten(rows)]
    few = [a[:, :: a.shape[1] // _WATCHED // 2 * 2 + 1] for a in flat]
    x = np.nan_to_num(np.hstack(few, dtype="float64"))
    return np.array([np.full(x.shape[1], len(x)), x.sum(0), np.square(x).sum(0)])


def _drifts(moments: np.ndarray) -> bool:
    """Returns whether the parts of a stream differ, clearly and by enough to matter."""
    parts = np.array([p.sum(axis=0) for p in np.array_split(moments, _PARTS) if len(p)])
    count, total, squares = parts.sum(axis=0)
    variance = squares / count - np.square(total / count)
    gaps = parts[:, 1] / parts[:, 0] - total / count
    between = (parts[:, 0] * np.square(gaps)).sum(axis=0) / count
    by_chance = len(parts) / count
    varies = variance > 1e-9 * squares / count
    return bool((varies & (between > variance * (0.005 + 4 * by_chance))).any())


class Survey:
    """Reads `chunks` once, keeping a few bytes a row and a bounded sample.

    Attributes:
        fingerprints: Of every row, in the order read.
        labels: Likewise, or `None`.
        sample: The `sample_size` rows with the smallest `sources.sampling_keys`.
        keys: Their sampling keys.
        is_sorted: Whether its parts differ, as when the rows come
            class by class.
    """

    def __init__(self, chunks: Iterable[Rows], sample_size: int) -> None:
        generator, worst = sources.sampling_keys(), 1.0
        seen, moments, pool = [], [], []
        for chunk in chunks:
            seen.append((fingerprints(chunk), *(y.copy() for y in chunk[1:2])))
            moments.append(_moments(chunk))
            keys = generator.random(length(chunk))
            pool.append(pick((keys, chunk), keys <= worst))
            if sum(map(length, pool)) > 1.25 * sample_size:
                pool = [self._best(pool, sample_size)]
                worst = pool[0][0].max()
        self.fingerprints, *labels = join(seen)
        self.labels: Any = labels[0] if labels else None
        self.keys, self.sample = self._best(pool, sample_size)
        self.is_sorted = _drifts(np.array(moments))

    @staticmethod
    def _best(pool: list[Rows], size: int) -> Rows:
        joined = join(pool)
        pool.clear()
        return pick(joined, sources.smallest_keys(joined[0], size))
