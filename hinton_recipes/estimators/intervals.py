"""Prediction intervals from held-out residuals (split conformal prediction)."""

import numpy as np

_MAX_BINS = 8
_ROWS_PER_BIN = 100


def _bounds(
    held: np.ndarray, y: np.ndarray, new: np.ndarray, coverage: float
) -> np.ndarray:
    # Errors often grow with the prediction, so each is measured against its like.
    count = int(np.clip(len(y) // _ROWS_PER_BIN, 1, _MAX_BINS))
    bins, residuals = np.array_split(np.argsort(held), count), y - held
    centers = [held[rows].mean() for rows in bins]
    sizes = [np.abs(residuals[rows]).mean() + 1e-30 for rows in bins]
    ranked = np.sort(residuals / np.interp(held, centers, sizes))
    left_out = max(round((len(y) + 1) * (1 - coverage) / 2), 1)
    reach = ranked[[left_out - 1, -left_out]]
    return new[:, None] + np.interp(new, centers, sizes)[:, None] * reach


def around(
    new: np.ndarray, held: np.ndarray, y: np.ndarray, coverage: float
) -> np.ndarray:
    """Returns `(rows, targets, 2)` bounds for the predictions `new`.

    Args:
        new: Of shape `(rows, targets)`.
        held: The predictions for held-out rows.
        y: Their targets.
        coverage: The share of new rows whose target should lie between the bounds.

    >>> around(np.full((1, 1), 10), np.zeros((99, 1)), np.arange(-49, 50), 0.9).round()
    array([[[-35.,  55.]]])
    """
    columns = zip(held.T.astype("float64"), y.reshape(held.shape).T, new.T, strict=True)
    return np.stack([_bounds(*column, coverage) for column in columns], axis=1)
