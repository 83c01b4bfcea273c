"""Estimates how common each class is among unlabelled rows, and balances towards it."""

import numpy as np

_ROUNDS = 10
# A chi-squared of this much for each degree of freedom is put down to chance.
_CHANCE = 2


def _normalized(rows: np.ndarray) -> np.ndarray:
    return rows / (rows.sum(axis=-1, keepdims=True) + 1e-30)


def balanced(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Returns the nearest probabilities whose mean is about `shares` (Sinkhorn).

    >>> balanced(np.array([[0.9, 0.1], [0.6, 0.4]]), np.array([0.5, 0.5])).round(2)
    array([[0.71, 0.29],
           [0.29, 0.71]])
    """
    for _ in range(_ROUNDS):
        shortage = shares / (probabilities.mean(axis=-2, keepdims=True) + 1e-30)
        probabilities = _normalized(probabilities * shortage)
    return probabilities


def estimate(unseen: np.ndarray, y: np.ndarray, unlabeled: np.ndarray) -> np.ndarray:
    """Returns the unlabelled rows' class shares (Saerens et al., 2002).

    Labels are often drawn ten to a class, whatever the classes' shares. But a weak
    classifier also favours some classes, so the labels' shares give way only as far as
    it treats the two kinds of row differently.

    Args:
        unseen: A classifier's probabilities for labelled rows that it did not see.
        y: Their classes' 0/1 columns.
        unlabeled: Its probabilities for unlabelled rows.
    """
    own, predicted = y.mean(axis=0), unseen.mean(axis=0)
    by_class = y @ _normalized(y.T) @ unseen
    noise = np.square(unseen - by_class).mean(axis=0) / len(y)
    noise += unlabeled.var(axis=0) / len(unlabeled) + 1e-12
    chi_squared = (np.square(unlabeled.mean(axis=0) - predicted) / noise).sum()
    trust = max(1 - _CHANCE * np.count_nonzero(own) / (chi_squared + 1e-12), 0)
    ratios = np.ones_like(own)
    for _ in range(_ROUNDS):
        ratios = _normalized(unlabeled * ratios).mean(axis=0) / (predicted + 1e-12)
    return own + trust * (_normalized(own * ratios) - own)
