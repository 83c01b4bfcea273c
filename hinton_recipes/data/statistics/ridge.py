"""Ridge regression, with the penalty that does best on rows that it did not see.

It is, on average, dropout on a linear model's inputs (Srivastava et al., 2014).
scikit-learn's `RidgeCV` gives unseen rows' predictions only without folds.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

# A row's part in a fold.
TRAINED, JUDGED, LEFT_OUT = 0, 1, 2
# Over the mean eigenvalue. Features that outnumber the rows need no small ones.
_PENALTIES = 10.0 ** np.arange(-6, 2.5)
_LEAST_PENALTY_OF_WIDE = 1e-3


class Ridge(NamedTuple):
    """A fit to all the rows.

    Attributes:
        kernel: Of shape `(features, outputs)`.
        bias: One value an output.
        unseen: Each judged row's prediction by a fit that left it out.
    """

    kernel: np.ndarray
    bias: np.ndarray
    unseen: np.ndarray


def _leave_one_out(
    z: np.ndarray, y: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the best penalties and their errors, for `z` of orthogonal columns."""
    squares, products = np.square(z), z.T @ y
    sizes, best = squares.sum(axis=0), (np.inf, penalties[-1], y)
    for penalty in penalties:
        inverse = 1 / (sizes + penalty)
        errors = y - z @ (products * inverse[:, None])
        errors /= np.maximum(1 - squares @ inverse, 1e-12)[:, None]
        best = min(best, (np.square(errors).sum(), penalty, errors), key=lambda b: b[0])
    return best[1:]


def _by_folds(
    z: np.ndarray, y: np.ndarray, penalties: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Likewise, for rows that are left out together."""
    sizes, products, solved = np.square(z).sum(axis=0), z.T @ y, []
    for fold in folds.T:
        out = z[fold != TRAINED]
        rest = products - out.T @ y[fold != TRAINED]
        gram = -(out.T @ out)
        solved.append(
            [np.linalg.solve(gram + np.diag(sizes + one), rest) for one in penalties]
        )
    best = (np.inf, penalties[-1], y)
    judged = [(rows, z[rows]) for rows in (folds == JUDGED).T]
    for penalty, kernels in zip(penalties, zip(*solved, strict=True), strict=True):
        errors = np.zeros_like(y)
        for (rows, some), kernel in zip(judged, kernels, strict=True):
            errors[rows] = y[rows] - some @ kernel
        best = min(best, (np.square(errors).sum(), penalty, errors), key=lambda b: b[0])
    return best[1:]


def fit(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, folds: np.ndarray | None = None
) -> Ridge:
    """Returns the fit of the matrix `y` to `x`.

    Args:
        x: Of shape `(rows, features)`. It is overwritten, if it is float64.
        y: Of shape `(rows, outputs)`.
        weights: One above zero for each row.
        folds: Each row's part in each fold. Without them, each row in turn is left
            out, which costs next to nothing.

    >>> x = np.arange(8.0)[:, None]
    >>> fit(x.copy(), 2 * x + 1, np.ones(8)).unseen[:3, 0].round(2)
    array([1., 3., 5.])
    """
    roots = np.sqrt(weights / weights.mean(dtype="float64"))[:, None]
    x, centre = np.asarray(x, "float64"), roots[:, 0] ** 2 @ x / len(x)
    x -= centre
    x *= roots
    is_wide = x.shape[1] > len(x)
    sizes, vectors = linalg.eigh(x @ x.T if is_wide else x.T @ x, driver="evd")
    usual, kept = sizes.mean(), sizes > max(sizes[-1] * 1e-12, 1e-18)
    sizes, vectors = sizes[kept], vectors[:, kept]
    # The last column is for the bias, which has no penalty.
    z = np.hstack([vectors * np.sqrt(sizes) if is_wide else x @ vectors, roots])
    tried = _PENALTIES[_PENALTIES >= _LEAST_PENALTY_OF_WIDE] if is_wide else _PENALTIES
    penalties = np.outer(tried * usual, np.r_[np.ones(len(sizes)), 0])
    if folds is None:
        penalty, errors = _leave_one_out(z, y * roots, penalties)
    else:
        penalty, errors = _by_folds(z, y * roots, penalties, folds)
    solved = z.T @ (y * roots) / (np.square(z).sum(axis=0) + penalty)[:, None]
    if is_wide:
        kernel = x.T @ (vectors @ (solved[:-1] / np.sqrt(sizes)[:, None]))
    else:
        kernel = vectors @ solved[:-1]
    return Ridge(kernel, solved[-1] - centre @ kernel, y - errors / roots)
