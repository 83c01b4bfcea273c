"""Finds rows that are overlapping windows of longer series, in whatever order."""

import functools
from collections.abc import Callable

import numpy as np

from hinton_recipes.data.fingerprints import fingerprints
from hinton_recipes.data.sources import Source

# Two windows overlap if this many steps agree, or half of a short window.
_MATCHED_STEPS = 32
_MAX_SHIFT = 128
_MAX_STEPS = 2**26
_PROBES = 256


def _angles(x: np.ndarray) -> np.ndarray:
    """Returns what scaling a window keeps: the angle of each two successive changes.

    They are rounded to a twentieth of a radian, far above float32's own rounding.
    """
    changes = np.diff(x[:, : _MAX_SHIFT + _MATCHED_STEPS], axis=1)
    return np.round(20 * np.arctan2(changes[:, 1:], changes[:, :-1]) + 100)


def _steps(
    source: Source, channels_first: bool, view: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Returns a hash of each step of each row's `view`."""
    found = []
    for x, *_ in source.chunks():
        x = np.atleast_3d(x).astype("float32")
        x = view(x.swapaxes(1, 2) if channels_first else x)
        hashes = fingerprints(x.reshape(-1, x.shape[-1])) >> np.uint64(32)
        found.append(hashes.astype("uint32").reshape(x.shape[:2]))
    return np.concatenate(found)


class _Chains:
    """Joins each window to the next one, whose first `size` steps lie inside it."""

    def __init__(self, steps: np.ndarray, size: int) -> None:
        _, self._originals, self._numbers = np.unique(fingerprints(steps), True, True)
        self._steps, self._size = steps[self._originals], size
        self._longest = min(steps.shape[1] - size, _MAX_SHIFT)
        heads, firsts, counts = np.unique(
            fingerprints(self._steps[:, :size]), return_index=True, return_counts=True
        )
        # A start that recurs, as in a flat stretch, places no window.
        self._heads, self._firsts = heads, np.where(counts == 1, firsts, -1)
        # How often unrelated steps would equal a unique start (Good, 1953).
        self._chance = 2 * np.sum(counts == 2) / len(self._steps)

    def _successors(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the next window after each of `rows`, and its shift, or else 0."""
        nexts, shifts = rows.copy(), np.zeros(len(rows), int)
        for shift in range(1, self._longest + 1):
            if not len(waiting := np.flatnonzero(shifts == 0)):
                break
            tails = fingerprints(self._steps[rows[waiting], shift : shift + self._size])
            at = np.searchsorted(self._heads, tails) % len(self._heads)
            others = np.where(self._heads[at] == tails, self._firsts[at], -1)
            found = (others >= 0) & (others != rows[waiting])
            nexts[waiting[found]], shifts[waiting[found]] = others[found], shift
        return nexts, shifts

    @functools.cached_property
    def share(self) -> float:
        """The share of rows with a successor, less any that chance could give."""
        probes = np.arange(0, len(self._steps), len(self._steps) // _PROBES + 1)
        shares = np.bincount(self._successors(probes)[1], minlength=2)[1:] / len(probes)
        # At any one shift, at most 1/e of the rows can match a unique start by chance.
        return float(max(shares.max(), shares.sum() - self._longest * self._chance))

    def times(self) -> np.ndarray:
        last, ahead = self._successors(np.arange(len(self._steps)))
        for _ in range(len(last).bit_length()):  # Each round looks twice as far ahead.
            last, ahead = last[last], ahead + ahead[last]
        return (self._originals[last] * 2**32 - ahead)[self._numbers]


def times(source: Source, channels_first: bool = False) -> np.ndarray | None:
    """Returns each row's place in time, or `None` unless most rows overlap another.

    Each window may have been scaled by itself. Separate series are laid one after
    another, far apart.

    >>> from hinton_recipes.data.sources import Arrays
    >>> windows = np.lib.stride_tricks.sliding_window_view(np.arange(20.0), 8)
    >>> found = times(Arrays((windows[[5, 0, 2, 3]],)))
    >>> found - found.min()
    array([5, 0, 2, 3])
    """
    length = np.atleast_3d(source.first[0]).shape[1 + channels_first]
    if length < 4 or length * source.num_rows > _MAX_STEPS:
        return None
    size = min(length // 2, _MATCHED_STEPS)
    chains = _Chains(_steps(source, channels_first, np.asarray), size)
    if chains.share < 0.9 and size > 2:
        scaled = _Chains(_steps(source, channels_first, _angles), size - 2)
        chains = max(chains, scaled, key=lambda one: one.share)
    return chains.times() if chains.share > 0.5 else None


def near(times: np.ndarray, chosen: np.ndarray, steps: int) -> np.ndarray:
    """Flags the other rows that lie less than `steps` from any `chosen` row.

    >>> near(np.arange(6), np.arange(6) == 4, steps=3).astype(int)
    array([0, 0, 1, 1, 0, 1])
    """
    theirs = np.sort(times[chosen])
    within = np.searchsorted(theirs, times + steps) > np.searchsorted(
        theirs, times - steps, "right"
    )
    return within & ~chosen
