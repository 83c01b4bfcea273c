"""The ways in which a part of a column becomes inputs. Their fields are saved."""

import abc
import dataclasses
import functools
from typing import Any, Self

import numpy as np
import pandas as pd

from hinton_recipes.tables import target_encoding
from hinton_recipes.tables.column_types import ANSWERS
from hinton_recipes.tables.target_encoding import Target

# Each row's fold, what finds it from a column's cells, or `None` for rows to predict.
Folds = Any


def as_levels(cells: Any) -> pd.Categorical:
    """Returns numbers as categories, with infinity for a missing one."""
    if isinstance(cells, pd.Categorical):
        return cells
    # A fraction is the same level whether it came in float32 or in float64.
    keys = np.where(cells % 1 == 0, cells + 0.0, cells.astype("float32"))
    codes, levels = pd.factorize(np.nan_to_num(keys, nan=np.inf))
    return pd.Categorical.from_codes(codes, levels)


def _places(cells: pd.Categorical, levels: list[Any]) -> np.ndarray:
    """Returns each cell's place among `levels`, or -1."""
    found = pd.Index(levels, dtype=object).get_indexer(cells.categories.astype(object))
    if len(levels) <= 3:  # "Yes", "Y" and `True` are one answer.
        answers = {ANSWERS.get(level, level): n for n, level in enumerate(levels)}
        for n in np.flatnonzero(found < 0):
            found[n] = answers.get(ANSWERS.get(given := cells.categories[n], given), -1)
    return found[cells.codes]


def _folds(cells: pd.Categorical, folds: Folds) -> np.ndarray:
    """Returns the folds of rows that are trained on."""
    return folds(cells) if callable(folds) else folds


@dataclasses.dataclass(eq=False)
class Feature(abc.ABC):
    """One or more of a model's inputs.

    Attributes:
        column: The position of the column that they come from.
        part: What is read of it, such as `"value"`, `"text"` or `"weekday"`.
    """

    column: int
    part: str

    @abc.abstractmethod
    def transform(self, cells: Any, folds: Folds) -> np.ndarray:
        """Returns the inputs, of shape `(rows, inputs)`."""

    @abc.abstractmethod
    def descriptions(self) -> list[str]:
        """Returns a few words on each input."""

    @property
    def width(self) -> int:
        return len(self.descriptions())

    def refitted(self, cells: Any, target: Target) -> Self:
        """Returns the same inputs, with whatever follows the target fitted again."""
        return self


@dataclasses.dataclass(eq=False)
class Number(Feature):
    """The number itself, less an `offset` on which float32 would lose it."""

    offset: float = 0.0

    def transform(self, cells: Any, folds: Folds) -> np.ndarray:
        return (cells - self.offset)[:, None]

    def descriptions(self) -> list[str]:
        return [self.part + (f" minus {self.offset}" if self.offset else "")]


@dataclasses.dataclass(eq=False)
class Gap(Feature):
    """The days since the date in the column at the position `other`."""

    other: int

    def transform(self, cells: Any, folds: Folds) -> np.ndarray:
        return cells[:, None]

    def descriptions(self) -> list[str]:
        return [f"days since the date in column {self.other}"]


@dataclasses.dataclass(eq=False)
class Padding(Feature):
    """A zero, so that encoded rows never have the width of raw ones."""

    def transform(self, cells: Any, folds: Folds) -> np.ndarray:
        return np.zeros((len(cells), 1))

    def descriptions(self) -> list[str]:
        return ["always zero"]


@dataclasses.dataclass(eq=False)
class Code(Feature):
    """The cell's place among `levels`, or -1. The model makes it one-hot."""

    levels: list[Any]

    def transform(self, cells: Any, folds: Folds) -> np.ndarray:
        return _places(as_levels(cells), self.levels)[:, None]

    def descriptions(self) -> list[str]:
        return [f"place of the {self.part} in {self.levels}, or else -1"]


@dataclasses.dataclass(eq=False)
class OneHot(Feature):
    """One input for each of `levels`, and if `has_rare` one for all the others.

    Only estimators from 0.1.0 have it.
    """

    levels: list[Any]
    has_rare: bool

    def transform(self, cells: Any, folds: Folds) -> np.ndarray:
        size = len(self.levels)
        table = np.eye(size + 1, size + self.has_rare, dtype="float32")
        return table[_places(as_levels(cells), self.levels)]

    def descriptions(self) -> list[str]:
        return [f"is {level!r}" for level in self.levels] + ["is rare"] * self.has_rare


@dataclasses.dataclass(eq=False)
class LevelMeans(Feature):
    """The target's mean over the rows of the cell's level, and their log count."""

    levels: list[Any]
    table: np.ndarray

    @classmethod
    def fit(cls, column: int, part: str, cells: Any, target: Target) -> Self:
        cells = as_levels(cells)
        table = target_encoding.level_means(cells, target, target.folds_for(cells))
        return cls(column, part, cells.categories.tolist(), table)

    def refitted(self, cells: Any, target: Target) -> Self:
        return self.fit(self.column, self.part, cells, target)

    def transform(self, cells: Any, folds: Folds) -> np.ndarray:
        places = _places(cells := as_levels(cells), self.levels)
        if folds is None:
            found = self.table.mean(axis=0)[places]
        else:
            found = self.table[_folds(cells, folds), places]
        return found * (places >= 0)[:, None]

    def descriptions(self) -> list[str]:
        means = [f"target {n}'s mean" for n in range(self.table.shape[-1] - 1)]
        return [f"{what} for this {self.part}" for what in (*means, "log count")]


@dataclasses.dataclass(eq=False)
class TextScores(Feature):
    """What the words of a text, or the spelling of a category, say of the target."""

    by_words: bool
    terms: list[str]
    idf: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, column: int, cells: Any, target: Target) -> tuple[Self, np.ndarray]:
        """Returns the feature, and its values out of fold."""
        folds = target.folds_for(cells)
        tfidf, weights, scores = target_encoding.term_weights(cells, target, folds)
        terms = tfidf.get_feature_names_out().tolist()
        return cls(
            column, "text", tfidf.analyzer == "word", terms, tfidf.idf_, weights
        ), scores

    def refitted(self, cells: Any, target: Target) -> Self:
        return self.fit(self.column, cells, target)[0]

    @functools.cached_property
    def _tfidf(self) -> Any:
        tfidf = target_encoding.vectorizer(self.by_words, vocabulary=self.terms)
        tfidf.idf_ = self.idf
        return tfidf

    def transform(self, cells: Any, folds: Folds) -> np.ndarray:
        x = self._tfidf.transform(cells.categories)
        if folds is None:
            return (x @ self.weights.mean(axis=0))[cells.codes]
        scores = np.stack([x @ weights for weights in self.weights])
        return scores[_folds(cells, folds), cells.codes]

    def descriptions(self) -> list[str]:
        return [f"score {n} of the text" for n in range(self.weights.shape[-1])]
