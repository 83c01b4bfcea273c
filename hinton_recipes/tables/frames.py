"""Turns the tables of pandas, polars and Arrow into one kind, and matches columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types


def is_frame(x: Any) -> bool:
    """Returns whether `x` is a table whose columns have names."""
    return hasattr(x, "columns")


def is_records(x: Any) -> bool:
    """Returns whether `x` is a record array, or a list with a dict for each row."""
    if isinstance(x, np.ndarray):
        return bool(x.dtype.names)
    return isinstance(x, list) and bool(x) and isinstance(x[0], Mapping)


def has_names(x: Any) -> bool:
    """Returns whether the columns of `x` can be matched by name."""
    is_dict = isinstance(x, Mapping) and not hasattr(x, "toarray")  # As SciPy's DOK is.
    return is_frame(x) or is_records(x) or is_dict


def plain(name: Any) -> Any:
    """Returns a column's name as JSON can hold it."""
    return int(name) if isinstance(name, int | np.integer) else str(name)


def _column(cells: Any) -> Any:
    # Two Series would be aligned by their indexes.
    if isinstance(cells, pd.Series):
        return cells.array
    return np.ravel(cells) if np.shape(cells)[1:] == (1,) else cells


def as_frame(x: Any) -> pd.DataFrame:
    """Returns a table, a dict of columns, one row or an array as a DataFrame.

    >>> as_frame({"size": 3, "colour": "red"}).shape
    (1, 2)
    """
    if isinstance(x, pd.DataFrame):
        return x
    if hasattr(x, "collect"):
        raise ValueError("Expected a table. Received: a lazy one. Pass `x.collect()`.")
    if hasattr(x, "get_columns"):  # polars, whose `to_pandas` needs pyarrow.
        columns = x.get_columns()
        x = {
            c.name: c.to_numpy() if c.dtype.is_numeric() else c.to_list()
            for c in columns
        }
    if is_frame(x):
        return x.to_pandas()
    if isinstance(x, Mapping) and not all(map(types.is_list_like, x.values())):
        x = [dict(x)]
    if isinstance(x, Mapping):
        return pd.DataFrame({name: _column(cells) for name, cells in x.items()})
    return pd.DataFrame(x if isinstance(x, list) else np.asarray(x)).infer_objects()


def _key(name: Any) -> str:
    return str(name).strip().casefold()


def check_names(frame: pd.DataFrame) -> None:
    """Refuses a table with two columns of one name."""
    if (twice := frame.columns[frame.columns.map(str).duplicated()]).size:
        raise ValueError(
            f"Column names must differ. Received more than one {list(twice)}."
        )


def in_order(
    frame: pd.DataFrame, names: Sequence[Any], spare: Sequence[Any] = ()
) -> pd.DataFrame:
    """Returns the columns with these names, whatever their order, case or spacing.

    Any of the `spare` ones that is not there comes back empty.
    """
    given = frame.columns
    exact, wanted = {str(name): n for n, name in enumerate(given)}, set(map(str, names))
    loose = {_key(name): n for name, n in exact.items() if name not in wanted}
    places = [exact.get(str(name), loose.get(_key(name), -1)) for name in names]
    pairs = zip(names, places, strict=True)
    if missing := [name for name, n in pairs if n < 0 and name not in spare]:
        raise ValueError(
            f"Expected the columns seen in training, but {missing} are missing. "
            f"Received: {list(given)}."
        )
    if given.has_duplicates:
        check_names(frame.loc[:, given.isin(given[places])])
    return frame.set_axis(range(len(given)), axis=1).reindex(columns=places)
