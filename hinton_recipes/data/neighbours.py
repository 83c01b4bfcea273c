"""Measures how far apart the classes lie."""

import numpy as np


def margin(x: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Returns the distance to a row's nearest classmate, and how much further the
    nearest row of another class is. Both are medians over the rows.

    >>> margin(np.array([[0.0], [1.0], [5.0], [6.0]]), np.array([0, 0, 1, 1]))
    (1.0, 3.5)
    """
    x = x.reshape(len(x), -1)
    squares = np.square(x).sum(axis=1)
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * x @ x.T, 0))
    # Copies of a row say nothing about how far the next one is.
    distances[distances <= 1e-2 * np.sqrt(squares)] = np.inf
    same = labels[:, None] == labels
    own = np.where(same, distances, np.inf).min(axis=1)
    other = np.where(same, np.inf, distances).min(axis=1)
    known = np.isfinite(own) & np.isfinite(other)
    if not known.any():
        return 0.0, 0.0
    gap = np.median(other[known] - own[known])
    return float(np.median(own[known])), float(max(gap, 0))
