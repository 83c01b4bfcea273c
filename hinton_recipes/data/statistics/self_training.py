"""Self-training of the read-outs, with folds of the labels to judge it.

Each round labels every unlabelled row by ridge fits to all the other rows, so that no
row confirms its own guess. Those fits are one matrix, and a round is one product.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from hinton_recipes.data.statistics import class_shares, ridge

# Over a row's mean squared length.
_PENALTY = 0.1
_ROUNDS = 15
_SHARPENING = 6
# The weight that the fit to the labels alone keeps in every round.
_ANCHOR = 0.4


class SelfTrained(NamedTuple):
    """What self-training made of some views.

    Attributes:
        fits: For each view, to the labels and the pseudo-labels. Their `unseen` are
            from rounds in which those rows' labels were hidden.
        alone: For each view, the same rows' outputs by a fit to the other labels.
        pseudo_labels: Each unlabelled row's probabilities.
    """

    fits: list[ridge.Ridge]
    alone: np.ndarray
    pseudo_labels: np.ndarray


def _of_unit_size(scores: np.ndarray) -> np.ndarray:
    return scores / (scores.std() * np.sqrt(scores.shape[1] / 2) + 1e-30)


def _pseudo_labels(
    smoother: np.ndarray, known: np.ndarray, first: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Returns unlabelled rows' probabilities.

    Args:
        smoother: How each one's score follows from the other ones' targets.
        known: What the labelled rows add to those scores.
        first: Their scores by the labelled rows alone.
        shares: Of the classes among them.
    """
    scores = first = _of_unit_size(first)
    for _ in range(_ROUNDS):
        labels = class_shares.balanced(special.softmax(_SHARPENING * scores, 1), shares)
        scores = _of_unit_size(known + smoother @ (labels - shares).astype("float32"))
        scores = _of_unit_size((1 - _ANCHOR) * scores + _ANCHOR * first)
    return labels


def fit(
    views: list[np.ndarray],
    y: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    shares: np.ndarray,
) -> SelfTrained:
    """Returns fits to the classes' 0/1 columns, less their means.

    Args:
        views: The features of the labelled rows, and then of the unlabelled ones.
        y: The labelled rows' 0/1 columns.
        weights: One above zero for each of them.
        folds: Their parts in each fold, as in `ridge.fit`.
        shares: Of the classes among the unlabelled rows.
    """
    count, total, mean = len(y), len(views[0]), y.mean(axis=0)
    penalties = _PENALTY / np.r_[weights / weights.mean(), np.ones(total - count)]
    centres = [view.mean(axis=0) for view in views]
    views = [view - centre for view, centre in zip(views, centres, strict=True)]
    sizes = [np.square(view).sum(axis=1).mean() + 1e-30 for view in views]
    grams, inverses = [], []
    for view, size in zip(views, sizes, strict=True):
        gram = (view @ view.T / size).astype("float64") + 1  # The 1 is for the bias.
        inverses.append(linalg.inv(gram + np.diag(penalties)).astype("float32"))
        grams.append(gram[:, :count].copy())

    def left_out(inverse: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Returns how these rows' scores follow from the other rows' targets."""
        found = -inverse[rows] / inverse.diagonal()[rows, None]
        found[np.arange(len(rows)), rows] = 0
        return found

    everyone = np.arange(total)
    smoother: Any = sum(left_out(one, everyone) for one in inverses) / len(views)

    def targets(known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns all rows' targets, and their scores by the `known` ones alone."""
        found, others = np.zeros((total, y.shape[1])), np.delete(everyone, known)
        found[known] = y[known] - mean
        alone = np.array(
            [
                gram[:, known]
                @ linalg.solve(
                    gram[known][:, known] + np.diag(penalties[known]), found[known]
                )
                for gram in grams
            ]
        )
        rows = smoother[others]
        given = rows[:, others], rows @ found, alone.mean(axis=0)[others]
        found[others] = _pseudo_labels(*given, shares) - mean
        return found, alone

    unseen, by_labels = np.zeros((2, len(views), *y.shape), "float32")
    for fold in folds.T:
        found, alone = targets(np.flatnonzero(fold == ridge.TRAINED))
        judged = np.flatnonzero(fold == ridge.JUDGED)
        unseen[:, judged] = [left_out(one, judged) @ found for one in inverses]
        by_labels[:, judged] = alone[:, judged]
    found, _ = targets(everyone[:count])
    fits = []
    for view, centre, size, inverse, own in zip(
        views, centres, sizes, inverses, unseen, strict=True
    ):
        duals = inverse @ found
        kernel = view.T @ duals / size
        fits.append(ridge.Ridge(kernel, duals.sum(axis=0) - centre @ kernel, own))
    return SelfTrained(fits, by_labels, found[count:] + mean)
