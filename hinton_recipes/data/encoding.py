"""`Encoding`: what stands between a user's table and labels and a model's numbers."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from hinton_recipes.data import reading, sources, targets
from hinton_recipes.data.fingerprints import fingerprints
from hinton_recipes.data.padding import Padding
from hinton_recipes.data.streaming.datasets import is_dataset
from hinton_recipes.tables import (
    choosing,
    column_types,
    frames,
    labels,
)
from hinton_recipes.tables.encoder import TableEncoder
from hinton_recipes.tables.features import Folds
from hinton_recipes.tables.labels import LabelEncoder
from hinton_recipes.tables.target_encoding import Target, folds_of

FORMAT_VERSION = 1
_OFFSET_TEST_ROWS = 200


def _is_no_number(cells: Any) -> bool:
    try:
        reading.as_array(cells, "x")
    except ValueError:
        return True
    return False


def needs_encoder(x: Any) -> bool:
    """Returns whether `x` is a table that a model could not read as it is."""
    if frames.is_frame(x) or frames.is_records(x):
        return True
    if frames.has_names(x):
        are_columns = all(np.ndim(cells) == 1 for cells in x.values())
        return are_columns and any(map(_is_no_number, x.values()))
    if isinstance(x, pd.Series):
        return types.infer_dtype(x) in ("string", "categorical", "datetime64")
    if isinstance(x, list) and x and isinstance(x[0], list | tuple):
        return any(isinstance(cell, str) for cell in x[0])
    if getattr(x, "ndim", None) != 2 or not isinstance(x, np.ndarray) or not x.size:
        return False
    if x.dtype.kind not in "biuf":
        return _is_no_number(x)
    some = x[:: len(x) // _OFFSET_TEST_ROWS + 1]
    return x.itemsize > 2 and x.dtype != "float32" and any(choosing.offsets(some))


def _label_encoder(y: Any, task: str | None) -> LabelEncoder:
    if reading.is_empty(y):
        return LabelEncoder()
    encoder = LabelEncoder()
    if (text := labels.as_text(y)) is not None:
        has_many = (
            text.nunique() > column_types.FEW_VALUES and not labels.is_categorical(y)
        )
        is_quantity = task == "regression" or (task is None and has_many)
        read = column_types.reading_of(text, may_be_codes=True) if is_quantity else None
        if not (task == "regression" or (read and read.kind == column_types.NUMBER)):
            if len(names := labels.class_names(text)) < 2:
                raise ValueError(
                    "Classification needs examples of two or more classes. Received: "
                    f"only {names}, since letter case and spaces make no difference."
                )
            return LabelEncoder(names=names)
        assert read
        # Without words, a cell that is no number is refused by name.
        read = column_types.Reading(column_types.NUMBER, read.unit, read.notation)
        encoder = LabelEncoder(reading=read)
    elif frames.is_frame(y) and len(y.columns) > 1:
        encoder = LabelEncoder(columns=list(map(frames.plain, frames.as_frame(y))))
    if isinstance(y, dict):
        return encoder
    y = reading.as_array(encoder.transform(y), "y")
    offset = choosing.offsets(targets.as_columns(y)[:: len(y) // _OFFSET_TEST_ROWS + 1])
    if any(offset) and (task or targets.infer_task(y)[0]) == "regression":
        return dataclasses.replace(encoder, offset=offset)
    return encoder


def _hashed(y: np.ndarray) -> np.ndarray:
    y = targets.as_columns(y)
    y = y.argmax(axis=1) if targets.is_one_hot(y) else y
    return fingerprints(y.astype("float32") + 0)  # So that -0 is 0.


def by_labels(cells: pd.Categorical, y: Any) -> np.ndarray:
    """The usual `Folds`. `Encoding.rows` gives it the labels."""
    return folds_of(cells, _hashed(reading.read(np.zeros((len(cells), 1)), y).labels))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """How raw tables and labels become numbers. What needs no encoding passes as it is.

    Attributes:
        table: For the inputs, if they are a table.
        labels: For the labels.
        padding: For the inputs, if they are series of unequal lengths.
    """

    table: TableEncoder | None = None
    labels: LabelEncoder = dataclasses.field(default_factory=LabelEncoder)
    padding: Padding | None = None

    def __bool__(self) -> bool:
        return bool(self.table or self.padding) or self.labels != LabelEncoder()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __repr__(self) -> str:
        if self.padding:
            return f"{self.padding.steps:,} steps"
        return f"{self.table.width:,} inputs" if self.table else "labels only"

    @classmethod
    def fit(
        cls,
        x: Any,
        y: Any,
        others: Sequence[Any],
        task: str | None,
        folds: Folds,
        sample_weight: Any,
        only_names: bool,
    ) -> Self:
        """Returns the encoding for labelled rows.

        Args:
            x: Inputs of any kind.
            y: Their labels.
            others: Further inputs, which will be encoded too.
            task: If the user gave one.
            folds: For target encoding.
            sample_weight: One weight a row, or `None`.
            only_names: Whether a table's cells must reach the model as they are.
        """
        found = cls(labels=LabelEncoder() if is_dataset(x) else _label_encoder(y, task))
        if only_names and frames.is_frame(x):
            return cls(TableEncoder.of_names(x), found.labels)
        if only_names or not needs_encoder(x):
            return found
        target = found._target(x, y, task, folds, sample_weight)
        others = [
            one for one in others if frames.has_names(one) and not reading.is_empty(one)
        ]
        return cls(TableEncoder.fit(x, target, others), found.labels)

    @classmethod
    def for_series(cls, padding: Padding, y: Any, task: str | None) -> Self:
        """Returns the encoding for labelled series that need `padding`."""
        found = cls(labels=_label_encoder(y, task))
        if y is not None and not (task := task or found.task):
            numbers = reading.as_array(found.labels.transform(y), "y")
            task = targets.infer_task(numbers)[0]
        padding = dataclasses.replace(padding, aligns_ends=task == "regression")
        return dataclasses.replace(found, padding=padding)

    @property
    def task(self) -> str | None:
        """The task, where the labels' form settles it."""
        if self.labels.reading or self.labels.offset:
            return "regression"
        return "classification" if self.labels.names else None

    @property
    def categories(self) -> tuple[tuple[int, int], ...]:
        """As in `hr.Plan`."""
        return self.table.categories if self.table else ()

    def with_names(self, classes: list[Any]) -> Self:
        """Returns this encoding with `classes` as the names of its outputs."""
        is_plain = all(isinstance(name, str | int | float) for name in classes)
        names = classes if is_plain and classes != list(range(len(classes))) else None
        return dataclasses.replace(self, labels=LabelEncoder(names))

    def _target(
        self, x: Any, y: Any, task: str | None, folds: Folds, weights: Any
    ) -> Target:
        # Stand-in inputs, so that labels and weights are checked as they always are.
        shape = frames.as_frame(x).shape
        rows = reading.read(
            np.broadcast_to(False, shape), self.labels.transform(y), weights
        )
        y, task = rows.labels, task or self.task or targets.infer_task(rows.labels)[0]
        targets.describe(y, task)
        y = (
            targets.class_labels(y)
            if task == "classification"
            else targets.as_columns(y)
        )
        weights = None if weights is None else np.asarray(weights, float)
        found = Target.of(y, task, weights, None if callable(folds) else folds)
        return found._replace(labels=_hashed(rows.labels))

    def _is_raw(self, x: Any) -> bool:
        if (
            not self.table
            or x is None
            or is_dataset(x)
            or isinstance(x, sources.Source)
        ):
            return False
        if frames.has_names(x):
            return True
        if not self.table.features or len(shape := np.shape(x)) != 2:
            return False
        return shape[1] != self.table.width or _is_no_number(x)

    def refitted(self, x: Any, y: Any, task: str, folds: Folds, weights: Any) -> Self:
        """Returns the same inputs, with all that follows the target fitted to `y`."""
        if not (self.table and self.table.features and self._is_raw(x)):
            return self
        table = self.table.refitted(x, self._target(x, y, task, folds, weights))
        return dataclasses.replace(self, table=table)

    def inputs(self, x: Any, folds: Folds = None) -> Any:
        """Returns raw rows as a model takes them. Encoded rows pass as they are."""
        if self.padding:
            return self.padding.apply(x)
        if self.table and isinstance(x, pd.Series) and len(self.table.columns) > 1:
            x = [x.to_dict()]  # One row, as `frame.iloc[0]` gives it.
        elif self.table and isinstance(x, pd.Series):
            x = x.to_numpy()[:, None]
        return self.table.transform(x, folds) if self.table and self._is_raw(x) else x

    def rows(self, rows: Any, folds: Folds = None) -> Any:
        """Returns `(x, y)` or `(x, y, sample_weight)` encoded, or else `rows`."""
        if not isinstance(rows, tuple | list) or len(rows) < 2:
            return rows
        y = self.labels.transform(rows[1])
        folds = functools.partial(folds, y=y) if callable(folds) else folds
        return (self.inputs(rows[0], folds), y, *rows[2:])

    def to_json(self) -> str:
        """Returns all of it as text. Keras would walk a nested config cell by cell."""
        return json.dumps(
            {
                "format_version": FORMAT_VERSION,
                "table": self.table and self.table.get_config(),
                "labels": dataclasses.asdict(self.labels),
                "padding": self.padding and vars(self.padding),
            }
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        config = json.loads(text)
        if config["format_version"] > FORMAT_VERSION:
            raise ValueError(
                f"Expected columns of format version {FORMAT_VERSION} or earlier. "
                f"Received: {config['format_version']}. It needs a newer "
                "`hinton_recipes`."
            )
        table = config["table"] and TableEncoder.from_config(config["table"])
        padding = config.get("padding") and Padding(**config["padding"])
        return cls(table, LabelEncoder.from_config(config["labels"]), padding)


def of(model: Any) -> Encoding:
    """Returns a model's encoding, which for most models does nothing."""
    found = getattr(model, "encoding", None)
    return found if isinstance(found, Encoding) else Encoding()
