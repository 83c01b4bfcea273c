"""Turns labels that are names into class numbers, and targets into safe float32."""

import dataclasses
import re
from typing import Any, Self

import numpy as np
import pandas as pd

from hinton_recipes.tables import column_types, frames


def is_categorical(y: Any) -> bool:
    """Returns whether `y` has pandas' type for categories."""
    return isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)


def _key(name: Any) -> str:
    key = re.sub(r"^(-?\d+)\.0+$", r"\1", str(name).strip())
    # Single letters may be classes in both cases.
    return key.rstrip(".").casefold() if key.rstrip(".")[1:] else key


class _ClassNumbers(np.ndarray):
    """Encoded labels, which `evaluate` must not read as names when `fit` calls it."""


def as_text(y: Any) -> pd.Series | None:
    """Returns the labels if they are one column of text, or else `None`."""
    if isinstance(y, dict) and len(y) == 1:
        (y,) = y.values()
    if is_categorical(y) and y.dtype.categories.dtype.kind not in "biuf":
        y = pd.Series(y).map(str, na_action="ignore")
    cells = np.asarray(y, object if isinstance(y, list) else None)
    if cells.dtype.kind not in "OUST" or cells.shape[1:] not in ((), (1,)):
        return None
    text = pd.Series(cells.ravel(), dtype=object, name="y")
    kinds = set(map(type, text.dropna().unique()))
    if not any(issubclass(kind, str | bytes) for kind in kinds):
        return None
    if any(issubclass(kind, bytes) for kind in kinds):
        text = text.str.decode("utf-8")
    gaps = [name for name in text.dropna().unique() if _key(name) in ("", "?")]
    if missing := (text.isna() | text.isin(gaps)).sum():
        raise ValueError(
            f"`y` must have no empty cells or NaN. Received: {missing}. Pass those "
            "rows as `unlabeled=`."
        )
    return text


def class_names(text: pd.Series) -> list[str]:
    """Returns the sorted names of the classes, each in its commonest spelling.

    >>> class_names(pd.Series(["yes", "No", " no.", "No"]))
    ['No', 'yes']
    """
    spellings = text.value_counts().index[::-1]
    return sorted({_key(name): str(name).strip() for name in spellings}.values())


@dataclasses.dataclass(frozen=True)
class LabelEncoder:
    """How `y` becomes what a model is compiled for.

    Attributes:
        names: Of the classes, in the order of the model's outputs.
        columns: The names of the columns of `y`, if it is a table of several.
        reading: For targets that are numbers written as text.
        offset: For each target, what float32 could not hold its variation on. The
            network leaves it out.
        is_numbered: Whether labels that are numbers are class numbers, even if the
            names look like numbers too, as folders' may.
    """

    names: list[Any] | None = None
    columns: list[Any] | None = None
    reading: column_types.Reading | None = None
    offset: list[float] | None = None
    is_numbered: bool = False

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        reading = config["reading"] and column_types.Reading(**config["reading"])
        return dataclasses.replace(cls(**config), reading=reading)

    def numbers_of(self, text: pd.Series, name: str = "y") -> np.ndarray:
        """Returns the number of each name's class."""
        places, given = pd.factorize(text)
        if (places < 0).any():
            raise ValueError(f"`{name}` must have no empty cells or NaN.")
        known = list(enumerate(self.names or ()))
        number = {_key(name): k for k, name in known} | {name: k for k, name in known}
        found = [number.get(one, number.get(_key(one))) for one in given]
        if None in found:
            raise ValueError(
                f"`{name}` must hold the training classes: {self.names!r:.300}. "
                f"Received: {given[found.index(None)]!r}."
            )
        return np.array(found, "int64")[places].view(_ClassNumbers)

    def transform(self, y: Any) -> Any:
        """Returns `y` as numbers. Beside names that are words, numbers pass."""
        if y is None or isinstance(y, _ClassNumbers):
            return y
        names = None if self.is_numbered else self.names
        if names and pd.to_numeric(pd.Series(names), "coerce").notna().all():
            return self.numbers_of(pd.Series(np.ravel(y)))
        if self.columns and frames.is_frame(y):
            y = frames.in_order(frames.as_frame(y), self.columns)
        if (self.names or self.reading) and (text := as_text(y)) is not None:
            y = (
                self.reading.read(text)["value"]
                if self.reading
                else self.numbers_of(text)
            )
        return np.asarray(y, "float64") - self._offset_for(y) if self.offset else y

    def _offset_for(self, y: Any) -> np.ndarray:
        return np.reshape(self.offset or 0, np.shape(y)[1:] if np.ndim(y) > 2 else -1)

    def restored(self, predictions: Any) -> Any:
        """Returns a model's predictions in the targets' own units."""
        return (
            predictions + self._offset_for(predictions) if self.offset else predictions
        )

    def class_weight(self, weights: Any) -> Any:
        """Returns `weights` with class numbers for any names among its keys."""
        if not (
            self.names
            and isinstance(weights, dict)
            and any(isinstance(k, str) for k in weights)
        ):
            return weights
        numbers = self.numbers_of(pd.Series(list(weights)), "class_weight")
        return dict(zip(numbers.tolist(), weights.values(), strict=True))
