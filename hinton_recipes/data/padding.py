"""Makes one array of series that differ in length."""

import collections
import dataclasses
import math
from typing import Any, Self

import numpy as np
import pandas as pd

from hinton_recipes.data import modality, reading

# Flat rows are a table that lacks some cells if so many have one length, or are short.
_COMMONEST_SHARE = 0.9
_LEAST_STEPS = 16
# Later series may be this many times as long as the longest in training.
_HEADROOM = 1.25


def _is_collection(x: Any) -> bool:
    """Returns whether `x` holds one sequence for each row."""
    is_list = isinstance(x, list | tuple)
    if is_list or (getattr(x, "ndim", 0) == 1 and x.dtype == object):
        return bool(len(x)) and all(np.ndim(row) for row in x)
    return False


def refuse_panel(x: Any, y: Any) -> None:
    """Refuses a DataFrame that holds a whole series for each label."""
    if not isinstance(x, pd.DataFrame) or x.empty:
        return
    is_nested = all(isinstance(cell, pd.Series | np.ndarray) for cell in x.iloc[0])
    series = x.index.get_level_values(0).nunique() if x.index.nlevels > 1 else len(x)
    if is_nested or np.size(y) == series < len(x):
        raise ValueError(
            "`x` holds series in a nested or multi-index DataFrame. Pass a list with "
            "one array for each, as `sktime.datatypes.convert_to(x, 'df-list')` gives."
        )


@dataclasses.dataclass(frozen=True)
class Padding:
    """Pads series with NaN to one length, which leaves room for longer ones later.

    Attributes:
        longest: The steps of the longest in training.
        axis: Of one series, the axis of time.
        aligns_ends: Whether the padding goes in front, as a forecast needs.
        drops_start: Whether only the last `longest` steps of a series are read.
    """

    longest: int
    axis: int
    aligns_ends: bool = False
    drops_start: bool = False

    @classmethod
    def of(cls, x: Any, are_series: bool) -> Self | None:
        """Returns the padding that `x` needs, if it is series of unequal lengths."""
        if not _is_collection(x):
            return None
        counts = collections.Counter(map(np.shape, x))
        shapes, (commonest, count) = sorted(counts, key=len), counts.most_common(1)[0]
        if len(shapes) == 1 and isinstance(x, list | tuple):
            return None
        is_table = count > _COMMONEST_SHARE * len(x) or max(shapes)[0] < _LEAST_STEPS
        if len(commonest) == 1 and shapes[1:] and is_table and not are_series:
            return None  # Reading refuses it.
        if not are_series:
            modality.refuse_audio(reading.as_array(next(iter(x)), "x")[None])
        if len(shapes[0]) == len(shapes[-1]) <= 2:
            varies = np.ptp(shapes, axis=0) > 0
            if varies.sum() <= 1:
                axis = int(np.argmax(varies if varies.any() else shapes[0]))
                rows = (reading.as_array(row, "x").swapaxes(0, axis) for row in x)
                steps = np.concatenate(list(rows))
                reading.check_precision(np.c_[steps], "x")
                return cls(max(shape[axis] for shape in shapes), axis)
        raise ValueError(
            "The rows of `x` must all have one shape, but for the length of a series. "
            f"Received: {shapes[0]} and {shapes[-1]}."
        )

    @property
    def steps(self) -> int:
        """The length of a padded series."""
        return math.ceil(_HEADROOM * self.longest)

    def _padded(self, row: Any) -> np.ndarray:
        row = reading.as_array(row, "x").astype("float32")
        if row.ndim <= self.axis or not row.size:
            raise ValueError(
                f"Expected a list of series. Received: one of shape {row.shape}."
            )
        row = row.swapaxes(0, self.axis)
        if self.aligns_ends:
            row = row[::-1][: self.longest if self.drops_start else None]
        if not np.isnan(row[self.steps :]).all():
            raise ValueError(
                f"Expected series of at most {self.steps:,} steps, since the longest "
                f"in training had {self.longest:,}. Received: {len(row):,}. Cut it "
                "into pieces, or train on some that are as long."
            )
        padded = np.full((self.steps, *row.shape[1:]), np.nan, "float32")
        padded[: len(row)] = row[: self.steps]
        return (padded[::-1] if self.aligns_ends else padded).swapaxes(0, self.axis)

    def apply(self, x: Any) -> Any:
        """Returns series as one array. Anything else passes as it is."""
        is_array = isinstance(x, np.ndarray) and x.ndim > self.axis + 1
        if not (is_array or _is_collection(x)):
            return x
        return np.stack([self._padded(row) for row in x])
