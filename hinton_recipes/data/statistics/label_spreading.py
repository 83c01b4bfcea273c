"""Spreads a few labels over a graph of near neighbours.

It is Poisson learning, and then rounds of smoothing and sharpening that move the
boundaries to where rows are sparse (Calder et al., 2020).
"""

from typing import Any

import numpy as np
from scipy import sparse, special

from hinton_recipes.data.statistics import class_shares

_NEIGHBOURS = 10
_POISSON_STEPS = 200
_ROUNDS, _SMOOTHING_STEPS = 12, 15
# In those rounds, a label counts as so many guesses.
_LABEL_WEIGHT = 20
_SHARPENING = 10
# The weight that the first guess keeps.
_ANCHOR = 0.5


def graph(x: np.ndarray) -> Any:
    """Returns the sparse matrix of how near each row is to its nearest."""
    from sklearn.neighbors import NearestNeighbors  # Slow to import.

    count = min(_NEIGHBOURS, len(x) - 1)
    distances, nearest = NearestNeighbors(n_neighbors=count).fit(x).kneighbors()
    weights = np.exp(-4 * np.square(distances / (distances[:, -1:] + 1e-30)))
    places = np.arange(len(x)).repeat(count), nearest.ravel()
    found = sparse.csr_array((weights.ravel(), places), (len(x), len(x)), "float32")
    return found + found.T


def classes(
    nearness: Any, known: np.ndarray, y: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Returns each row's class.

    Args:
        nearness: From `graph`.
        known: The positions of the rows whose labels are given.
        y: Their classes' 0/1 columns.
        shares: Of the classes among all the rows.

    >>> x = np.r_[0:20, 30:50][:, None] * 1.0
    >>> classes(graph(x), np.array([0, 20]), np.eye(2), np.full(2, 0.5))[[19, 39]]
    array([0, 1])
    """
    degrees = nearness.sum(axis=1)
    step, y = sparse.diags_array(1 / degrees) @ nearness, y - y.mean(axis=0)
    sources, first = np.zeros((2, len(degrees), y.shape[1]), "float32")
    sources[known] = y / degrees[known, None]
    for _ in range(_POISSON_STEPS):
        first = step @ first + sources
    first /= np.median(first.std(axis=1)) + 1e-30
    labels = class_shares.balanced(special.softmax(3.0 * first, 1), shares)
    for _ in range(_ROUNDS):
        smooth = (labels - shares).astype("float32")
        smooth[known] = _LABEL_WEIGHT * y
        for _ in range(_SMOOTHING_STEPS):
            smooth = step @ smooth
        scores = _SHARPENING * smooth + _ANCHOR * first
        labels = class_shares.balanced(special.softmax(scores, 1), shares)
    return labels.argmax(axis=1)
