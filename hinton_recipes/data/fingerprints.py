"""Hashes rows, so that they and their copies can be recognized."""

import functools
import zlib
from typing import Any

import numpy as np
from keras import tree


@functools.lru_cache(8)
def _multipliers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype="uint64") | 1


def numeric(array: np.ndarray) -> np.ndarray:
    """Returns `array`, or if it holds text a checksum of each cell."""
    if array.dtype != object:
        return array
    return np.frompyfunc(zlib.crc32, 1, 1)(array).astype("uint32")


def fingerprints(rows: Any) -> np.ndarray:
    """Returns a 64-bit hash of each row, by which it is known in a later pass.

    >>> len(set(fingerprints((np.array([[1.0, 2], [2, 1], [1, 2]]),))))
    2
    """
    hashes = np.zeros(len(tree.flatten(rows)[0]), "uint64")
    for array in tree.flatten(rows):
        words = np.ascontiguousarray(numeric(array)).reshape(len(array), -1)
        words = words.view(f"uint{8 * min(array.itemsize, 4)}")
        own = np.einsum("rw,w->r", words, _multipliers(words.shape[1]))
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + own
    return hashes
