"""Makes one array of series that differ in length."""

import collections
import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd

from hinton_recipes.data import reading

_USUAL_SHARE = 0.9
_LEAST_STEPS = 8


def _is_collection(x: Any) -> bool:
    """Returns whether `x` holds one sequence for each row."""
    if isinstance(x, list | tuple) or (
        getattr(x, "ndim", 0) == 1 and x.dtype == object
    ):
        return bool(len(x)) and all(np.ndim(row) for row in x)
    return False


def refuse_panel(x: Any, y: Any) -> None:
    """Refuses a DataFrame that holds a whole series for each label."""
    if not isinstance(x, pd.DataFrame) or x.empty:
        return
    is_nested = all(isinstance(cell, pd.Series | np.ndarray) for cell in x.iloc[0])
    is_long = x.index.nlevels > 1 and len(x) > x.index.get_level_values(
        0
    ).nunique() == np.size(y)
    if is_nested or is_long:
        raise ValueError(
            "`x` holds series in a nested or multi-index DataFrame. Pass a list with "
            "one array for each, as `sktime.datatypes.convert_to(x, 'df-list')` gives."
        )


@dataclasses.dataclass(frozen=True)
class Padding:
    """Brings series to one length. NaN pads a shorter one.

    Attributes:
        steps: The length of the longest in training.
        axis: Of one series, the axis of time.
        keeps_end: Whether series are lined up by their ends, as a forecast needs. A
            longer one then loses its start, and is otherwise resampled.
    """

    steps: int
    axis: int
    keeps_end: bool = False

    @classmethod
    def of(cls, x: Any, are_series: bool) -> Self | None:
        """Returns the padding that `x` needs, if it is series of unequal lengths."""
        if not _is_collection(x):
            return None
        counts = collections.Counter(map(np.shape, x))
        shapes, (usual, count) = sorted(counts, key=len), counts.most_common(1)[0]
        if len(shapes) == 1 and isinstance(x, list | tuple):
            return None
        is_odd = count > _USUAL_SHARE * len(x) or max(shapes)[0] < _LEAST_STEPS
        if len(usual) == 1 and shapes[1:] and is_odd and not are_series:
            return None  # A table that lacks some cells, which reading refuses.
        if len(shapes[0]) == len(shapes[-1]) <= 2:
            varies = np.ptp(shapes, axis=0) > 0
            if varies.sum() <= 1:
                axis = int(np.argmax(varies if varies.any() else shapes[0]))
                return cls(max(shape[axis] for shape in shapes), axis)
        raise ValueError(
            "The rows of `x` must all have one shape, but for the length of a series. "
            f"Received: {shapes[0]} and {shapes[-1]}."
        )

    def _fitted(self, row: Any) -> np.ndarray:
        row = reading.as_array(row, "x").astype("float32")
        if row.ndim <= self.axis or not row.size:
            raise ValueError(
                f"Expected a list of series. Received: one of shape {row.shape}."
            )
        size = row.shape[self.axis]
        if size > self.steps:
            spread = np.linspace(0, size - 1, self.steps).round().astype(int)
            return row.take(
                range(-self.steps, 0) if self.keeps_end else spread, self.axis
            )
        widths = [(0, 0)] * row.ndim
        widths[self.axis] = (
            (self.steps - size, 0) if self.keeps_end else (0, self.steps - size)
        )
        return np.pad(row, widths, constant_values=np.nan)

    def apply(self, x: Any) -> Any:
        """Returns series as one array. Anything else passes as it is."""
        if isinstance(x, np.ndarray) and x.ndim > self.axis + 1:
            if x.shape[self.axis + 1] == self.steps:
                return x
            if not self.keeps_end:  # Their own padding must not be resampled.
                others = tuple(np.delete(range(x.ndim - 1), self.axis))
                ends = [
                    np.trim_zeros(~np.isnan(row).all(others), "b").size for row in x
                ]
                x = [
                    row.take(range(end or 1), self.axis)
                    for row, end in zip(x, ends, strict=True)
                ]
        elif not _is_collection(x):
            return x
        return np.stack([self._fitted(row) for row in x])
