"""Turns a DataFrame into the numbers that a Keras model takes."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.preprocessing import OneHotEncoder

from hinton_recipes.tables import column_types

# Past this many, a column's rarer categories share one input.
MAX_CATEGORIES = 128


def _key(name: Any) -> str:
    return str(name).strip().casefold()


def in_order(frame: pd.DataFrame, names: Sequence[Any]) -> pd.DataFrame:
    """Returns the columns with these names, whatever their order, case or spacing."""
    found = {_key(name): name for name in frame.columns}
    matched = [name if name in frame else found.get(_key(name)) for name in names]
    if missing := [n for n, match in zip(names, matched, strict=True) if match is None]:
        raise ValueError(
            f"Expected the columns seen in `fit`, but {missing} are missing. "
            f"Received: {list(frame.columns)}."
        )
    return frame[matched].set_axis(list(names), axis=1)


def _with_set_amounts(numbers: pd.DataFrame) -> list[int]:
    """Returns the columns that mostly hold one value, and otherwise recurring ones.

    Such amounts (fees, allowances) often mean more as codes than by their size.
    """
    found, inputs = [], 0
    for position in numbers:
        counts = numbers[position].value_counts().to_numpy()
        varied = 10 < len(counts) <= 2 * MAX_CATEGORIES
        if varied and counts[0] > 0.75 * counts.sum() and counts[1:].mean() >= 10:
            found.append(position)
            inputs += len(counts)
    # Many such columns are pixels or counts, whose sizes do matter.
    return found if inputs <= 4 * MAX_CATEGORIES else []


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The categories of one column that get an input each.

    Attributes:
        common: Their names.
        has_rare: Whether one more input stands for all the others.
    """

    common: list[str]
    has_rare: bool

    @classmethod
    def of(cls, text: pd.Series) -> Self:
        encoder = OneHotEncoder(
            min_frequency=2 + len(text) // 5000, max_categories=MAX_CATEGORIES
        ).fit(text.to_numpy()[:, None])
        (names,), (rare,) = encoder.categories_, encoder.infrequent_categories_
        rare = set() if rare is None else set(rare)
        return cls([name for name in names if name not in rare], bool(rare))

    def one_hot(self, text: pd.Series) -> np.ndarray:
        size = len(self.common)
        codes = pd.Index(self.common, dtype=object).get_indexer(text)
        return np.eye(size + 1, size + self.has_rare, dtype="float32")[codes]


class TableEncoder:
    """Learns from `frame` how to read each column."""

    def __init__(self, frame: pd.DataFrame) -> None:
        if frame.columns.has_duplicates:
            twice = list(frame.columns[frame.columns.duplicated()])
            raise ValueError(
                f"Column names must differ. Received more than one {twice}."
            )
        self._readings = {name: column_types.reading_of(frame[name]) for name in frame}
        if set(self.kinds.values()) == {column_types.IGNORED}:
            raise ValueError(
                f"Expected a column of numbers, dates or categories. Received only "
                f"ids or free text: {list(frame.columns)}."
            )
        # Float32 would lose a small variation on a large offset, as in timestamps.
        numbers = pd.DataFrame(self._numbers(frame))
        low, spread = numbers.min(), numbers.max() - numbers.min()
        self._offsets = low.where(low.abs() > 1000 * spread, 0).tolist()
        self._amounts = _with_set_amounts(numbers)
        categories = self._categories(frame, numbers.to_numpy())
        self._vocabularies = list(map(Vocabulary.of, categories))

    @property
    def kinds(self) -> dict[Any, str]:
        """For each column, `"number"`, `"date"`, `"category"` or `"ignored"`."""
        return {name: read.kind for name, read in self._readings.items()}

    def get_config(self) -> dict[str, Any]:
        """Returns all but the columns' names, as a dict that `json` can write."""
        return {
            "columns": list(map(vars, self._readings.values())),
            "offsets": self._offsets,
            "amounts": self._amounts,
            "vocabularies": list(map(vars, self._vocabularies)),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], names: Sequence[Any]) -> Self:
        """Returns the encoder that `get_config` described, for columns so named."""
        encoder = cls.__new__(cls)
        readings = (column_types.Reading(**column) for column in config["columns"])
        encoder._readings = dict(zip(names, readings, strict=True))
        encoder._offsets, encoder._amounts = config["offsets"], config["amounts"]
        encoder._vocabularies = [Vocabulary(**one) for one in config["vocabularies"]]
        return encoder

    def _numbers(self, frame: pd.DataFrame) -> np.ndarray:
        columns = [np.empty((len(frame), 0))]
        for name, read in self._readings.items():
            if read.kind == column_types.NUMBER:
                columns.append(column_types.as_numbers(frame[name], read.unit))
            elif read.kind == column_types.DATE:
                columns.append(column_types.as_days(frame[name]))
        return np.column_stack(columns)

    def _categories(self, frame: pd.DataFrame, numbers: np.ndarray) -> list[pd.Series]:
        columns = [pd.Series(numbers[:, n], dtype="float32") for n in self._amounts]
        for name, read in self._readings.items():
            if read.kind == column_types.CATEGORY:
                columns.append(frame[name])
            elif read.has_words:
                is_word = np.isnan(column_types.as_numbers(frame[name], read.unit))
                columns.append(frame[name].astype(object).where(is_word, ""))
        return list(map(column_types.as_text, columns))

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        """Returns the numbers and dates, then one 0/1 column for each category."""
        numbers = self._numbers(frame)
        pairs = zip(self._vocabularies, self._categories(frame, numbers), strict=True)
        flags = [vocabulary.one_hot(text) for vocabulary, text in pairs]
        return np.hstack([numbers - self._offsets, *flags], dtype="float32")
