"""Measures whether a mirror, a flip or a turn keeps a picture's class."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hinton_recipes.data.statistics import ridge

_PATCH, _TEMPLATES, _PATCH_ROWS = 5, 96, 200
_FOLDS = 4
# Standard errors by which the classifier must beat chance, for its word to count.
_LEAST_EVIDENCE = 3
# The shares of that lead which a change may cost: over all rows, and in one class.
_TOLERANCE, _CLASS_TOLERANCE = 0.25, 0.6


def _patches(x: np.ndarray) -> np.ndarray:
    size = min(_PATCH, *x.shape[1:3])
    found = sliding_window_view(x, (size, size), (1, 2))[:, ::2, ::2]
    return found.reshape(*found.shape[:3], -1)


def template_features(pictures: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a quick stand-in for a network's features, for small scaled pictures.

    They say how well each quarter of a picture matches some whitened patches of these
    `pictures` (Coates et al., 2011).
    """
    patches = _patches(pictures[:_PATCH_ROWS])
    patches = patches.reshape(-1, patches.shape[-1])
    centre = patches.mean(axis=0)
    sizes, vectors = np.linalg.eigh(np.atleast_2d(np.cov(patches.T)))
    whitening = vectors / np.sqrt(sizes + 0.1)
    white = (patches - centre) @ whitening
    norms = np.linalg.norm(white, axis=1) + 1e-9
    drawn = np.random.default_rng(0).choice(
        len(white), _TEMPLATES, p=norms / norms.sum()
    )
    templates = (whitening @ (white[drawn].T / norms[drawn])).astype("float32")

    def features(x: np.ndarray) -> np.ndarray:
        matches = np.maximum(_patches(x) @ templates - (centre @ templates + 0.5), 0)
        rows, columns = (math.ceil(size / 2) for size in matches.shape[1:3])
        quarters = [
            matches[:, down, across].mean(axis=(1, 2))
            for down in (np.s_[:rows], np.s_[-rows:])
            for across in (np.s_[:columns], np.s_[-columns:])
        ]
        return np.sqrt(np.hstack([*quarters, matches.max(axis=(1, 2)) / 50]))

    return features


def keep_class(plain: np.ndarray, changed: np.ndarray, y: np.ndarray) -> list[bool]:
    """Returns which changes cost little to a classifier that never saw them.

    Args:
        plain: The features of each row.
        changed: For each change, the features of each row after it.
        y: The classes' 0/1 columns.
    """
    every, folds = np.array([plain, *changed]), np.arange(len(y)) % _FOLDS
    if len(y) < 2 * _FOLDS:
        return [False] * len(changed)
    scores = np.zeros((len(every), *y.shape))
    for held in (folds == fold for fold in range(_FOLDS)):
        wanted = y[~held] - y[~held].mean(axis=0)
        fit = ridge.fit(plain[~held], wanted, np.ones(len(wanted)))
        scores[:, held] = every[:, held] @ fit.kernel + fit.bias
    leads, *others = (scores * (y - y.mean(axis=0))).sum(axis=-1)
    lead = leads.mean()
    if not lead > _LEAST_EVIDENCE * leads.std() / math.sqrt(len(y)):
        return [False] * len(changed)

    def is_small(losses: np.ndarray) -> bool:
        classes = [losses[rows] for rows in (y > 0.5).T if rows.sum() > 2]
        sure = [own.mean() - 2 * own.std() / math.sqrt(len(own)) for own in classes]
        is_even = max(sure, default=0) < _CLASS_TOLERANCE * lead
        return bool(is_even and losses.mean() < _TOLERANCE * lead)

    return [is_small(leads - other) for other in others]
