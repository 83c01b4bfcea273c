"""Measures each column against the target, and chooses its inputs."""

import dataclasses
import itertools
from typing import Any

import numpy as np
import pandas as pd

from hinton_recipes.tables import column_types, dates, target_encoding
from hinton_recipes.tables.column_types import FEW_VALUES
from hinton_recipes.tables.features import (
    Code,
    Feature,
    Gap,
    LevelMeans,
    Number,
    TextScores,
    as_levels,
)
from hinton_recipes.tables.target_encoding import Target, levels_tell

# The one-hot inputs that all the columns with many levels share.
_ONE_HOT_BUDGET = 512
# A level that is both one-hot and target-encoded gives away the labels of its rows'
# folds, unless those rows are many.
_ROWS_BESIDE_MEANS = 50
# Whether numbers are codes is measured on this many cells, or on all of a column.
_CODE_TEST_CELLS = 2_000_000
# These matter together with each other, even where neither does alone.
_ALWAYS = ("hour", "weekday", "season sine", "season cosine")
# A trend needs this share of the target's variance to lie between eras. Without one, it
# would only let a later year repeat the last one's weather.
_DRIFT = 0.01
_MAX_GAPS = 10
_NAMED = ("hour", "weekday", "month")


@dataclasses.dataclass
class ColumnChoice:
    """What a column is taken for, and its inputs. `Code`s may yet lose levels."""

    kind: str
    features: list[Feature]
    counts: dict[Code, np.ndarray] = dataclasses.field(default_factory=dict)

    def add_levels(self, column: int, part: str, values: Any, target: Target) -> None:
        """Adds a one-hot input for each common level, and means if levels are many."""
        cells = as_levels(values)
        counts = np.bincount(cells.codes, minlength=len(cells.categories))
        counts = pd.Series(counts, cells.categories).sort_index()
        counts = counts[counts > 0]
        if len(counts) < 2:
            return
        least = 1
        if len(counts) > FEW_VALUES:
            least = 2 + len(cells) // 2000
            if levels_tell(cells, target):
                self.features.append(LevelMeans.fit(column, part, cells, target))
                least = max(least, _ROWS_BESIDE_MEANS)
        counts = counts[counts >= least]
        self.features.append(code := Code(column, part, counts.index.tolist()))
        if least > 1:
            self.counts[code] = counts.to_numpy()


def offsets(x: np.ndarray) -> list[float]:
    """Returns what to subtract from each column, for float32 to hold its variation.

    >>> offsets(np.arange(101.0)[:, None] + [1.7e9, 0])
    [1700000050.0, 0.0]
    """
    ranked, columns = np.sort(x.astype("float64"), axis=0), np.arange(x.shape[1])
    last = np.maximum((~np.isnan(ranked)).sum(axis=0) - 1, 0)
    least, low, middle, high, most = (
        ranked[(last * share).astype(int), columns] for share in (0, 0.1, 0.5, 0.9, 1)
    )
    with np.errstate(all="ignore"):  # Infinities are refused elsewhere.
        spread = np.where(high > low, high - low, most - least)
        return np.where(
            (np.abs(middle) > 1e4 * spread) & (spread > 0), middle, 0.0
        ).tolist()


def _only_counts_rows(values: np.ndarray, target: Target) -> bool:
    """Returns whether distinct whole numbers are the rows' order, or say nothing."""
    if len(values) <= FEW_VALUES or (values % 1 != 0).any():
        return False
    steps = np.diff(np.sort(values))
    if steps.min() == 0 or np.median(steps) > 2:
        return False
    if abs(np.sign(np.diff(values)).mean()) == 1:
        # Files are often sorted by their labels. A trend in a quantity is real.
        rises = np.sign(np.diff(target.values[:, 0]))
        if not target.is_continuous or abs(rises.sum()) > 0.9 * np.abs(rises).sum():
            return True
    elif len(values) < 10 * FEW_VALUES:
        return False
    trend = (values - values.mean())[:, None] * np.sign(values @ target.values)
    by_size = target_encoding.by_size(values)
    return not (
        levels_tell(by_size, target) or target_encoding.is_evidence(trend, target)
    )


def _are_codes(values: np.ndarray, target: Target, rows: int) -> bool:
    """Returns whether equal numbers are more alike than near ones are."""
    some = slice(None, None, len(values) // rows + 1)
    values = values[some]
    folds = None if target.folds is None else target.folds[some]
    target = Target(
        target.values[some], target.weights[some], target.is_continuous, folds
    )
    if not FEW_VALUES < len(np.unique(values)) < 0.8 * len(values):
        return False
    cells = as_levels(values)
    return levels_tell(
        cells, target_encoding.beyond(target_encoding.by_size(values), target)
    )


def _for_numbers(
    column: int, parts: dict[str, Any], target: Target, rows: int
) -> ColumnChoice:
    values = parts["value"]
    if _only_counts_rows(values, target):
        return ColumnChoice(column_types.IGNORED, [])
    choice = ColumnChoice(
        column_types.NUMBER, [Number(column, "value", *offsets(values[:, None]))]
    )
    if _are_codes(values, target, rows):
        choice.add_levels(column, "value", values, target)
        by_level, by_quarter = (
            target_encoding.explained(as_levels(levels), target)
            for levels in (
                values,
                np.digitize(values, np.nanpercentile(values, [25, 50, 75])),
            )
        )
        if by_level > 4 * by_quarter and not (np.nan_to_num(values) % 1).any():
            choice.kind = column_types.CATEGORY
    if "text" in parts:
        choice.add_levels(column, "text", parts["text"], target)
    return choice


def _for_dates(column: int, parts: dict[str, Any], target: Target) -> ColumnChoice:
    days = parts["value"]
    choice = ColumnChoice(
        column_types.DATE, [Number(column, "value", *offsets(days[:, None]))]
    )
    if np.isnan(days).all():
        return choice
    span = np.nanmax(days) - np.nanmin(days)
    for part, period in dates.PERIODS.items():
        values = parts[part]
        # A cycle that never came round is only the position again.
        if span < dates.ROUND * period or np.nanmax(values) == np.nanmin(values):
            continue
        if part in _ALWAYS or levels_tell(as_levels(values), target):
            choice.features.append(Number(column, part))
            if part in _NAMED:
                choice.add_levels(column, part, values, target)
    if target_encoding.explained(as_levels(parts["era"]), target) > _DRIFT:
        choice.features.append(Number(column, "days ago"))
    if _are_codes(parts["day"], target, len(days)):
        choice.features.append(LevelMeans.fit(column, "day", parts["day"], target))
    return choice


def _for_text(
    column: int, kind: str, cells: pd.Categorical, target: Target
) -> ColumnChoice:
    choice = ColumnChoice(kind, [])
    if kind == column_types.CATEGORY:
        choice.add_levels(column, "text", cells, target)
    if len(np.unique(cells.codes)) > FEW_VALUES or kind == column_types.TEXT:
        feature, scores = TextScores.fit(column, cells, target)
        if target_encoding.is_evidence(scores, target):
            choice.features.append(feature)
        elif kind == column_types.TEXT:
            choice.kind = column_types.IGNORED
    return choice


def for_column(
    column: int, kind: str, parts: dict[str, Any], target: Target, columns: int
) -> ColumnChoice:
    """Returns the inputs for one of so many `columns`, read as `kind`."""
    if kind == column_types.NUMBER:
        return _for_numbers(column, parts, target, _CODE_TEST_CELLS // columns + 1)
    if kind == column_types.DATE:
        return _for_dates(column, parts, target)
    return _for_text(column, kind, parts["text"], target)


def gaps(dated: list[int]) -> list[Feature]:
    """Returns the time between columns of dates, nearest ones first."""
    pairs = sorted(itertools.combinations(dated, 2), key=lambda pair: pair[1] - pair[0])
    return [Gap(second, "days", first) for first, second in pairs[:_MAX_GAPS]]


def inputs(choices: list[ColumnChoice]) -> list[Feature]:
    """Returns the features of `choices`, one-hot only for the commonest levels."""
    counts = {code: found for one in choices for code, found in one.counts.items()}
    pooled = np.concatenate([np.zeros(0), *counts.values()])
    is_kept = np.argsort(np.argsort(-pooled, kind="stable")) < _ONE_HOT_BUDGET
    flags = iter(is_kept)
    for code in counts:
        code.levels = [level for level in code.levels if next(flags)]
    features = [feature for choice in choices for feature in choice.features]
    return [one for one in features if not isinstance(one, Code) or one.levels]
