"""Finds wild values: the few beyond a wide gap, as 99999 for "unknown" does."""

import numpy as np

_GAP = 10
_MOST_SHARE = 0.02
_MOST_SLIPS = 5


def tame_range(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's least and greatest value, but for wild ones.

    A long tail has no such gap, so it stays.

    >>> tame_range(np.r_[np.arange(50.0), 99999][:, None])
    (array([0.]), array([49.]))
    """
    distances = np.nan_to_num(np.abs(x - np.nanmedian(x, axis=0)))
    count = min(int(_MOST_SHARE * len(x)) + 2, len(x))
    farthest = -np.sort(-distances, axis=0)[:count]
    # Beside only a few other values, a gap says little.
    is_gap = (farthest[:-1] > _GAP * farthest[1:]) & (
        np.count_nonzero(distances, axis=0) >= 10 + 2 * np.arange(count - 1)[:, None]
    )
    reach = np.where(is_gap, farthest[1:], np.inf).min(axis=0, initial=np.inf)
    tame = np.where(distances <= reach, x, np.nan)
    return np.nanmin(tame, axis=0), np.nanmax(tame, axis=0)


def are_a_tail(y: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Returns whether the targets beyond a `tame_range` look real, and not like slips.

    They do if they take many values, or if the others have as long a tail.
    """
    is_wild, distances = (y < low) | (y > high), np.abs(y - np.median(y, axis=0))
    for wild, values in zip(is_wild.T, distances.T, strict=True):
        if wild.any() and len(np.unique(values[wild])) <= _MOST_SLIPS:
            tame = values[~wild & (values > 0)]
            if values[wild].max() / tame.max() > tame.max() / np.median(tame):
                return False
    return True


def are_foreseeable(x: np.ndarray, is_wild: np.ndarray) -> bool:
    """Returns whether the columns `x` tell which rows have wild targets."""
    from sklearn import model_selection, tree  # Slow to import.

    if is_wild.sum() < 3:
        return False
    guesses = model_selection.cross_val_predict(
        tree.DecisionTreeClassifier(max_depth=4, random_state=0), x, is_wild, cv=3
    )
    return bool(guesses[is_wild].mean() > 0.5)
