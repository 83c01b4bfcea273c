"""Finds rows that are overlapping windows of longer series, in whatever order."""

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
    changes = np.diff(x[:, : _MAX_SHIFT + _MATCHED_STEPS + 2], axis=1)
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


def _successors(
    steps: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Returns the next window after each of `rows`, and its shift, or else 0.

    Last comes about the share of rows that would have one by chance.
    """
    size = min(steps.shape[1] // 2, _MATCHED_STEPS)
    heads, firsts, counts = np.unique(
        fingerprints(steps[:, :size]), return_index=True, return_counts=True
    )
    nexts, shifts = rows.copy(), np.zeros(len(rows), int)
    longest = min(steps.shape[1] - size, _MAX_SHIFT)
    for shift in range(1, longest + 1):
        if not len(waiting := np.flatnonzero(shifts == 0)):
            break
        tails = fingerprints(steps[rows[waiting], shift : shift + size])
        at = np.searchsorted(heads, tails) % len(heads)
        # A start that recurs, as in a flat stretch, places no window.
        found = (heads[at] == tails) & (counts[at] == 1) & (firsts[at] != rows[waiting])
        nexts[waiting[found]], shifts[waiting[found]] = firsts[at[found]], shift
    return nexts, shifts, longest * counts[counts > 1].sum() / len(steps)


def _overlapping_share(steps: np.ndarray) -> float:
    """Returns the share of rows with a successor, less any that chance could give."""
    probes = np.arange(0, len(steps), len(steps) // _PROBES + 1)
    _, shifts, by_chance = _successors(steps, probes)
    shares = np.bincount(shifts, minlength=2)[1:] / len(probes)
    # At any one shift, at most 1/e of the rows can match a unique start by chance.
    return float(max(shares.max(), shares.sum() - by_chance))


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
    steps = _steps(source, channels_first, np.asarray)
    if (share := _overlapping_share(steps)) < 0.9:
        scaled = _steps(source, channels_first, _angles)
        if (scaled_share := _overlapping_share(scaled)) > share:
            steps, share = scaled, scaled_share
    if share <= 0.5:
        return None
    last, ahead, _ = _successors(steps, np.arange(len(steps)))
    for _ in range(len(steps).bit_length()):  # Each round looks twice as far ahead.
        last, ahead = last[last], ahead + ahead[last]
    return last * 2**32 - ahead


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
