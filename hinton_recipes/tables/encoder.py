"""Turns a table into the numbers that a Keras model takes."""

import base64
import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from hinton_recipes.tables import choosing, column_types, dates, features, frames
from hinton_recipes.tables.column_types import Reading
from hinton_recipes.tables.features import Feature, Folds
from hinton_recipes.tables.target_encoding import Target

# A date outside the training range has no position. So many training rows lose theirs
# too, which teaches the network to go by the cycles and any trend there.
_WITHOUT_POSITION = 0.2
# An era is a year, or one of so many parts of a shorter span.
_ERAS = 8
# A trend is level over this share of the span at each end, so that later dates do not
# repeat the luck of the very last days.
_LEVEL_ENDS = 0.03


@dataclasses.dataclass
class Column:
    """One column of the training table.

    Attributes:
        name: As the user wrote it.
        kind: What it was taken for, once it was measured against the target.
        reading: How its cells are read.
        span: For dates, the first and the last, in days.
    """

    name: Any
    kind: str
    reading: Reading
    span: Sequence[float] | None = None

    def parts(
        self, cells: pd.Series, blanking_seed: int | None = None
    ) -> dict[str, Any]:
        """Returns all that features may read of `cells`. A seed is for training."""
        parts = self.reading.read(cells.rename(self.name))
        if not self.span:
            return parts
        days, (first, last) = parts["value"], self.span
        has_years = last - first >= dates.ROUND * dates.YEAR
        era = dates.YEAR if has_years else (last - first) / _ERAS or 1
        is_placed = (first <= days) & (days <= last)
        if blanking_seed is not None:
            # Half of them in every column of dates at once, and half in this one.
            for seed in (0, 1 + blanking_seed):
                draws = np.random.default_rng(seed).random(len(days))
                is_placed &= draws > _WITHOUT_POSITION / 2
        position, edge = np.where(is_placed, days, np.nan), (last - first) * _LEVEL_ENDS
        return dates.cycles(days) | {
            "value": position,
            "day": np.floor(position),
            "days": days,
            "days ago": last - np.clip(days, first + edge, last - edge),
            "era": np.floor((last - days) / era),
        }


def _joined(cells: list[pd.Series]) -> pd.Series:
    if (
        isinstance(cells[0].dtype, pd.CategoricalDtype)
        or cells[0].dtype.kind in "biufmM"
    ):
        return cells[0]
    return pd.concat([one.astype(object) for one in cells]) if cells[1:] else cells[0]


def _packed(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    content = base64.b64encode(value.astype("<f4").tobytes()).decode()
    return {"shape": list(value.shape), "float32": content}


def _unpacked(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    content = base64.b64decode(value["float32"])
    return np.frombuffer(content, "<f4").reshape(value["shape"]).astype("float32")


@dataclasses.dataclass(eq=False)
class TableEncoder:
    """How each column of a table is read, and the inputs that it gives.

    Attributes:
        columns: In the order of training.
        features: In the order of the model's inputs. With none, `transform` only
            puts the columns in order.
        by_name: Whether the training table had names to match.
    """

    columns: list[Column]
    features: list[Feature]
    by_name: bool = True

    @classmethod
    def of_names(cls, x: Any) -> Self:
        """Returns the encoder that only matches the columns of `x` by name."""
        frames.check_names(frame := frames.as_frame(x))
        number = column_types.NUMBER
        return cls(
            [Column(frames.plain(name), number, Reading(number)) for name in frame], []
        )

    @classmethod
    def fit(cls, x: Any, target: Target, others: Sequence[Any] = ()) -> Self:
        """Measures the columns of `x`. Other tables help settle how cells read."""
        encoder = cls.of_names(frame := frames.as_frame(x))
        encoder.by_name = frames.has_names(x)
        tables = [frame, *map(encoder.in_order, others)]
        choices = []
        for place, column in enumerate(encoder.columns):
            cells = [table.iloc[:, place] for table in tables]
            column.reading = column_types.reading_of(_joined(cells).rename(column.name))
            parts, kind = column.parts(cells[0]), column.reading.kind
            if kind == column_types.DATE and np.isfinite(days := parts["value"]).any():
                column.span = [np.nanmin(days), np.nanmax(days)]
                parts = column.parts(cells[0])
            choices.append(
                choosing.for_column(place, kind, parts, target, frame.shape[1])
            )
            column.kind = choices[-1].kind
        dated = [place for place, column in enumerate(encoder.columns) if column.span]
        encoder.features = choosing.inputs(choices) + choosing.gaps(dated)
        if not encoder.features:
            raise ValueError(
                "Expected a column that tells the target. Received only ids, or text "
                f"that says nothing of it: {list(frame.columns)}."
            )
        used = sum(choice.kind != column_types.IGNORED for choice in choices)
        while encoder.width in (used, frame.shape[1]) and not encoder.is_identity:
            encoder.features.append(
                features.Padding(encoder.features[-1].column, encoder.features[-1].part)
            )
        return encoder

    @property
    def kinds(self) -> dict[Any, str]:
        """For each column: number, date, category, text or ignored."""
        return {column.name: column.kind for column in self.columns}

    @property
    def summary(self) -> str:
        """How many columns there are of each kind, and which are left out."""
        counts = collections.Counter(self.kinds.values())
        left = [
            name for name, kind in self.kinds.items() if kind == column_types.IGNORED
        ]
        found = "columns: " + ", ".join(f"{n:,} {kind}" for kind, n in counts.items())
        return found + f" ({', '.join(map(repr, left))})" * bool(left)

    @property
    def descriptions(self) -> list[str]:
        """A line on each of the model's inputs."""
        if not self.features:
            return [repr(column.name) for column in self.columns]
        return [
            f"{self.columns[feature.column].name!r}: {words}"
            for feature in self.features
            for words in feature.descriptions()
        ]

    @property
    def width(self) -> int:
        """How many inputs the model takes."""
        return sum(feature.width for feature in self.features) or len(self.columns)

    @property
    def is_identity(self) -> bool:
        """Whether the model's inputs are the table's own numbers, in their order."""
        own = [vars(features.Number(n, "value")) for n in range(len(self.columns))]
        return not self.features or list(map(vars, self.features)) == own

    @property
    def categories(self) -> tuple[tuple[int, int], ...]:
        """For each input that is a category's code, its position and its levels."""
        ends = np.cumsum([feature.width for feature in self.features]).tolist()
        return tuple(
            (end - 1, len(feature.levels))
            for feature, end in zip(self.features, ends, strict=True)
            if isinstance(feature, features.Code)
        )

    def in_order(self, x: Any) -> pd.DataFrame:
        """Returns `x` with the training columns: by name, or else by position."""
        frame = frames.as_frame(x)
        if self.by_name and frames.has_names(x):
            spare = [c.name for c in self.columns if c.kind == column_types.IGNORED]
            return frames.in_order(
                frame, [column.name for column in self.columns], spare
            )
        if frame.shape[1] != len(self.columns):
            raise ValueError(
                f"Expected rows with the {len(self.columns)} columns seen in training: "
                f"{list(self.kinds)}. Received: shape {frame.shape}."
            )
        return frame

    def _with_cells(self, x: Any, is_training: bool) -> Iterator[tuple[Feature, Any]]:
        frame = self.in_order(x)

        @functools.lru_cache(2)
        def parts(place: int) -> dict[str, Any]:
            return self.columns[place].parts(
                frame.iloc[:, place], place if is_training else None
            )

        for feature in self.features:
            cells = parts(feature.column)[feature.part]
            if isinstance(feature, features.Gap):
                cells = cells - parts(feature.other)[feature.part]
            yield feature, cells

    def refitted(self, x: Any, target: Target) -> Self:
        """Returns the encoder with the same inputs, fitted to the labels of `x`."""
        found = [
            one.refitted(cells, target) for one, cells in self._with_cells(x, False)
        ]
        return dataclasses.replace(self, features=found)

    def transform(self, x: Any, folds: Folds = None) -> Any:
        """Returns the model's inputs. `folds` is for rows that are trained on."""
        if not self.features:
            return self.in_order(x)
        frame = frames.as_frame(x) if frames.has_names(x) else x
        found, start = np.empty((len(frame), self.width), "float32"), 0
        for feature, cells in self._with_cells(frame, folds is not None):
            found[:, start : start + feature.width] = feature.transform(cells, folds)
            start += feature.width
        return found

    def get_config(self) -> dict[str, Any]:
        """Returns the encoder as a dict that `json` can write."""
        return {
            "columns": list(map(dataclasses.asdict, self.columns)),
            "features": [
                {"class": type(one).__name__}
                | {
                    f.name: _packed(getattr(one, f.name))
                    for f in dataclasses.fields(one)
                }
                for one in self.features
            ],
            "by_name": self.by_name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Returns the encoder that `get_config` described."""
        columns = [
            Column(**one | {"reading": Reading(**one["reading"])})
            for one in config["columns"]
        ]
        kinds = {kind.__name__: kind for kind in Feature.__subclasses__()}
        found = [
            kinds[one["class"]](
                **{k: _unpacked(v) for k, v in one.items() if k != "class"}
            )
            for one in config["features"]
        ]
        return cls(columns, found, config["by_name"])
