"""Reads any cells as text, once for each distinct value."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd

_MISSING = ("", "?", "nan", "n/a", "#n/a", "null", "<na>", "nat", "na")
_TRUTHS = {"true": "1", "false": "0"}


def _written(cell: Any) -> str:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def distinct(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Returns each cell's place among the distinct texts, and those texts.

    They are in lower case and without spaces around them. Missing ones are `""`.
    """
    if column.dtype == object:  # It may hold lists, which have no hash.
        column = column.map(_written, na_action="ignore")
    places, values = pd.factorize(column)
    text = pd.Series([*map(_written, values), ""], dtype=object, name=column.name)
    text = text.str.normalize("NFKC").str.strip().str.casefold().replace(_TRUTHS)
    return places % len(text), text.mask(text.isin(_MISSING), "")


def as_categories(places: np.ndarray, text: pd.Series) -> pd.Categorical:
    """Returns the cells of `distinct` as categories.

    A full stop at the end and the ".0" of a whole number make no difference.

    >>> list(as_categories(*distinct(pd.Series([" Red.", None, "?", 3.0, True]))))
    ['red', '', '', '3', '1']
    """
    text = text.str.replace(r"^(-?\d+)\.0+$|\.$", r"\1", regex=True)
    codes, levels = pd.factorize(text.mask(text.isin(_MISSING), ""))
    return pd.Categorical.from_codes(codes[places], levels)


def refuse(found: pd.Series, problem: str, fix: str) -> NoReturn:
    """Raises the error that names a column and the first few of its `found` cells."""
    shown = " and ".join(f"{cell!r:.80}" for cell in found.iloc[:2])
    raise ValueError(f"Column {found.name!r} holds {shown}, {problem}. {fix}.")
