"""Measures how far apart rows and classes lie."""

import numpy as np


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the distance from each row of `a` to each of `b`.

    Copies of a row count as infinitely far: they say nothing of its neighbours.
    """
    a, b = a.reshape(len(a), -1), b.reshape(len(b), -1)
    squares = np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1)
    apart = squares - 2 * a @ b.T
    return np.sqrt(np.where(apart > 1e-5 * squares, apart, np.inf))


def spacing(x: np.ndarray) -> float:
    """Returns the median distance from a row to its nearest neighbour."""
    nearest = np.median(distances(x, x).min(axis=1))
    return float(nearest) if np.isfinite(nearest) else 0.0


def are_foreign(others: np.ndarray, x: np.ndarray) -> bool:
    """Returns whether most `others` lie further from every row of `x` than two
    rows of `x` usually do from each other.

    >>> x = np.random.default_rng(0).normal(size=(40, 5))
    >>> are_foreign(x[20:], x[:20]), are_foreign(x[20:] + 9, x[:20])
    (False, True)
    """
    usual = np.median(distances(x, x))
    return bool(np.median(distances(others, x).min(axis=1)) > usual)


def margin(x: np.ndarray, labels: np.ndarray) -> float:
    """Returns how much nearer a row is to its own class than to any other.

    It is the lower quartile within each class, averaged over the classes, so it
    is zero where classes overlap, however rare they are.

    >>> margin(np.array([[0.0], [1.0], [5.0], [6.0]]), np.array([0, 0, 1, 1]))
    3.25
    """
    apart, same = distances(x, x), labels[:, None] == labels
    own = np.where(same, apart, np.inf).min(axis=1)
    other = np.where(same, np.inf, apart).min(axis=1)
    known = np.isfinite(own) & np.isfinite(other)
    gaps, labels = other[known] - own[known], labels[known]
    quartiles = [np.percentile(gaps[labels == k], 25) for k in np.unique(labels)]
    return max(float(np.mean(quartiles)), 0.0) if quartiles else 0.0


def hits(x: np.ndarray, copies: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Returns 1 for each row whose nearest neighbour is of its class, and else 0.

    Neighbours are sought in `copies` of `x`, perhaps changed, but not in the row's own.
    """
    apart = np.min([distances(x, copy) for copy in copies], axis=0)
    np.fill_diagonal(apart, np.inf)
    return 1.0 * (labels[apart.argmin(axis=1)] == labels)
