"""Fits categories and text to the target, out of fold (Micci-Barreca, 2001).

Each fit is made once for each fold, from the rows of the other folds. A row that is
trained on reads the fit that never saw it, and any other row reads their mean.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

FOLDS = 5
_MAX_OUTPUTS = 16
_SIZE_BINS = 20
# Scores say something of the target if they agree with it by so many standard errors.
_EVIDENCE = 3.0
# Over the outputs, since each has weights to store.
_MAX_TERMS = 100_000
_MAX_TEXTS = 100_000
# From this many words a cell on, text is read by words and not by letters.
_SENTENCE = 5
_RIDGE = 1.5
# In rows.
_TERM_SHRINKAGE = 3


class Target(NamedTuple):
    """What the columns are fitted to.

    Attributes:
        values: Of shape `(rows, outputs)`, centred and of unit size.
        weights: One for each row, with a mean of 1.
        is_continuous: Whether they are quantities, and not classes.
        folds: Each row's fold, if groups or the rows' order decide it.
        labels: As in `folds_of`.
    """

    values: np.ndarray
    weights: np.ndarray
    is_continuous: bool
    folds: np.ndarray | None = None
    labels: Any = 0

    def folds_for(self, cells: pd.Categorical) -> np.ndarray:
        """Returns the folds of the fits that a model keeps."""
        return folds_of(cells, self.labels) if self.folds is None else self.folds

    @classmethod
    def of(cls, y: np.ndarray, task: str, weights: Any, folds: Any) -> Target:
        """Returns the target for class numbers, or for a matrix of any other labels."""
        if y.ndim == 1:  # The commonest class follows from the others.
            counts = np.bincount(y)
            order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            y = y[:, None] == order[int(len(order) == 2) :][:_MAX_OUTPUTS]
        y = y[:, :_MAX_OUTPUTS].astype("float64")
        if task == "regression":  # Or a few extreme rows would decide every test.
            low, high = np.quantile(y, [0.005, 0.995], axis=0, method="nearest")
            y = np.where(high > low, np.clip(y, low, high), y)
        weights = np.ones(len(y)) if weights is None else weights / np.mean(weights)
        y = y - np.average(y, 0, weights)
        spread = np.sqrt(np.average(y**2, 0, weights))
        y = (y / np.where(spread, spread, 1)).astype("float32")
        return cls(y, weights, task == "regression", folds)


def folds_of(cells: pd.Categorical, labels: Any = 0) -> np.ndarray:
    """Returns a fold for each cell, from its value and from how often it came before.

    With a hash of the rows' `labels`, only those of the same label count. Such rows can
    swap places, so a later `fit` finds folds that hold for them in any order, though
    none is stored.
    """
    keys = pd.util.hash_array(cells.categories.to_numpy(), categorize=False)
    keys = keys[cells.codes] + labels
    before = pd.Series(keys).groupby(keys).cumcount().to_numpy("uint64")
    return (pd.util.hash_array(keys + before) % FOLDS).astype("int64")


def _sums(codes: np.ndarray, size: int, y: np.ndarray, weights: np.ndarray) -> Any:
    """Returns, for each code, the weight of its rows and their weighted sum of `y`."""
    sums = [np.bincount(codes, weights * column, size) for column in y.T]
    return np.bincount(codes, weights, size)[:, None], np.column_stack(sums)


def _sums_out_of_fold(cells: pd.Categorical, target: Target, folds: np.ndarray) -> Any:
    size = len(cells.categories)
    found = _sums(
        folds * size + cells.codes, FOLDS * size, target.values, target.weights
    )
    by_fold = (part.reshape(FOLDS, size, -1) for part in found)
    return [part.sum(axis=0) - part for part in by_fold]


def level_means(cells: pd.Categorical, target: Target, folds: np.ndarray) -> np.ndarray:
    """Returns, for each fold and level, the target's shrunken mean and the log count.

    The shrinkage is the variance within the levels over that between them.
    """
    y, weights = target.values, target.weights
    counts, sums = _sums(cells.codes, len(cells.categories), y, weights)
    explained = (sums**2 / np.maximum(counts, 1e-9)).sum(axis=0)
    levels = np.count_nonzero(counts)
    within = (weights @ y**2 - explained) / max(len(y) - levels, 1)
    between = np.maximum(explained - levels * within, 1e-9) / len(y)
    shrinkage = np.clip(within / between, 0.01, 50)
    counts, sums = _sums_out_of_fold(cells, target, folds)
    counts = np.maximum(counts, 0)
    return np.dstack([sums / (counts + shrinkage), np.log1p(counts)]).astype("float32")


def is_evidence(scores: np.ndarray, target: Target) -> bool:
    """Returns whether out-of-fold `scores` agree with the target beyond chance."""
    agreement = (scores[:, : target.values.shape[1]] * target.values).sum(axis=1)
    agreement = agreement * target.weights
    # Each pair of rows counts twice, once in the score of either.
    return bool(agreement.sum() > _EVIDENCE * np.sqrt(2 * np.square(agreement).sum()))


def levels_tell(cells: pd.Categorical, target: Target) -> bool:
    """Returns whether a row's level says something of its target."""
    folds = folds_of(cells) if target.folds is None else target.folds
    return is_evidence(level_means(cells, target, folds)[folds, cells.codes], target)


def by_size(values: np.ndarray) -> pd.Categorical:
    """Returns the bin of each value's rank. A common value has a bin to itself."""
    shares = np.linspace(0, 1, _SIZE_BINS + 1)
    edges = np.unique(np.nanquantile(values, shares, method="nearest"))
    bins = np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")
    return pd.Categorical.from_codes(bins, range(2 * len(edges) + 1))


def beyond(cells: pd.Categorical, target: Target) -> Target:
    """Returns what is left of the target once each level's mean is taken out."""
    counts, sums = _sums(
        cells.codes, len(cells.categories), target.values, target.weights
    )
    means = sums / np.maximum(counts, 1e-9)
    return target._replace(values=target.values - means[cells.codes])


def explained(cells: pd.Categorical, target: Target) -> float:
    """Returns the share of the target's variance that lies between the levels."""
    return float(1 - beyond(cells, target).values.var() / (target.values.var() or 1))


def vectorizer(by_words: bool, **options: Any) -> Any:
    """Returns the TF-IDF of words and their pairs, or of runs of letters."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # Slow to import.

    if by_words:
        options |= {"ngram_range": (1, 2), "token_pattern": r"\w+|[^\w\s]"}
    else:
        options |= {"ngram_range": (2, 4), "analyzer": "char_wb"}
    return TfidfVectorizer(
        lowercase=False, sublinear_tf=True, dtype=np.float32, **options
    )


def term_weights(
    cells: pd.Categorical, target: Target, folds: np.ndarray
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Returns a vectorizer, each fold's weights for its terms, and each row's scores.

    A target has two scores. One adds up the target's means over the rows that have each
    term. The other is ridge regression, in which terms count by how telling those means
    are (Wang and Manning, 2012).
    """
    from sklearn.linear_model import Ridge  # Slow to import.

    texts, outputs = cells.categories, target.values.shape[1]
    some = slice(None, None, len(texts) // _MAX_TEXTS + 1)
    by_words = bool(np.mean(texts[some].str.count(" ")) + 1 >= _SENTENCE)
    tfidf = vectorizer(by_words, max_features=_MAX_TERMS // min(outputs, 5))
    x = tfidf.fit_transform(texts[some])
    x = x if some.step == 1 else tfidf.transform(texts)
    has_term = x.sign().T.tocsr()
    ridge = Ridge(_RIDGE, fit_intercept=False, solver="sparse_cg", tol=1e-3)
    weights, scores = [], np.empty((len(cells), 2 * outputs), "float32")
    pairs = zip(*_sums_out_of_fold(cells, target, folds), strict=True)
    for fold, (counts, sums) in enumerate(pairs):
        counts = np.maximum(counts, 1e-9)  # Each distinct text is one weighted row.
        means = has_term @ sums / (has_term @ counts + _TERM_SHRINKAGE)
        sizes = np.square(means).mean(axis=1) ** 0.25
        sizes /= np.sqrt((x.power(2) @ sizes**2).mean()) + 1e-30
        fit = ridge.fit(x.multiply(sizes).tocsr(), sums / counts, counts[:, 0]).coef_
        both = np.hstack([(fit.reshape(outputs, -1) * sizes).T, means])
        weights.append(both.astype("float32"))
        scores[folds == fold] = (x @ weights[-1])[cells.codes[folds == fold]]
    return tfidf, np.stack(weights), scores
