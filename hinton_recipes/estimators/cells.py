"""Decides what one column of a DataFrame holds, and reads it as that."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

NUMBER, DATE, CATEGORY, IGNORED = "number", "date", "category", "ignored"

_MISSING = ("", "?", "nan", "n/a", "#n/a", "null", "<na>", "nat", "na")
_TRUTHS = {"true": "1", "false": "0"}
_CURRENCY_OR_PERCENT = r"[$€£¥%]"
# Numbers and dates that read differently from one country to the next.
_GROUPED_NUMBER = r"[-+(]?\d[\d.]*(?:[, '\u2019]\d[\d.]*)+\)?|[-+]?,\d+|\([\d.]+\)"
_LOCAL_DATE = (
    r"\d{1,2}[-/. ](?:\d{1,2}|[a-z]{3,9})[-/. ]\d{2,4}\b.*|[a-z]{3,9} \d\d?, \d{4}"
)
_ISO_DATE = r"\d{4}[-/]\d\d(?:[-/]\d\d(?:[ t].*)?)?"
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(\w?id|uuid|key|index|row|no|nr|number)$|^id[^a-z]|^unnamed)|I[dD]$"
)
# Text with more distinct values than this cannot be taken for categories lightly.
_FEW_VALUES = 20


def as_text(column: pd.Series) -> pd.Series:
    """Returns the cells as text, with "" for missing ones.

    Case, spaces around a value and the ".0" of a whole number make no difference.

    >>> as_text(pd.Series([" Red", None, "?", 3.0, True])).tolist()
    ['red', '', '', '3', '1']
    """
    # Each distinct value is cleaned once.
    codes, values = pd.factorize(
        column.astype(object).where(column.notna(), "").map(str)
    )
    text = (
        pd.Series(values, dtype=object).str.normalize("NFKC").str.strip().str.casefold()
    )
    text = text.str.replace(r"^(-?\d+)\.0*$", r"\1", regex=True).replace(_TRUTHS)
    return pd.Series(
        text.mask(text.isin(_MISSING), "").to_numpy(object)[codes], dtype=object
    )


def _bare(text: pd.Series) -> pd.Series:
    bare = text.str.replace(_CURRENCY_OR_PERCENT, "", regex=True)
    return bare.str.replace("\u2212", "-").str.strip()


def _refuse_any(text: pd.Series, pattern: str, name: object, fix: str) -> None:
    if (found := text[text.str.fullmatch(pattern).astype(bool)]).size:
        raise ValueError(
            f"Column {name!r} holds values such as {found.iloc[0]!r}, which can be "
            f"read in more than one way. {fix}"
        )


def as_numbers(column: pd.Series) -> np.ndarray:
    """Returns the cells as float64. Words among numbers count as missing."""
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if types.is_numeric_dtype(column):
        return column.to_numpy("float64", na_value=np.nan)
    text = _bare(as_text(column))
    fix = "Pass `decimal=` and `thousands=` to `pandas.read_csv`."
    _refuse_any(text, _GROUPED_NUMBER, column.name, fix)
    return pd.to_numeric(text, errors="coerce").to_numpy("float64")


def as_days(column: pd.Series) -> np.ndarray:
    """Returns dates as days since 1970, in UTC where they have a time zone."""
    if types.is_datetime64_any_dtype(column):
        dates = pd.to_datetime(column, utc=True)
    else:
        text = as_text(column)
        fix = "Convert it with `pandas.to_datetime(column, format=...)`."
        _refuse_any(text, _LOCAL_DATE, column.name, fix)
        dates = pd.to_datetime(
            text.str.upper(), format="ISO8601", errors="coerce", utc=True
        )
    days = (dates - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(days=1)
    return days.to_numpy("float64", na_value=np.nan)


def _kind_of_text(text: pd.Series) -> str:
    values = pd.Series(text.unique(), dtype=object)
    bare, many = _bare(values), len(values) > _FEW_VALUES
    # By rows and by distinct values: "0, 1, 2, 3+" are categories.
    plain = pd.to_numeric(bare, errors="coerce").notna()
    if plain.all() or (
        many and (plain | bare.str.fullmatch(_GROUPED_NUMBER)).mean() > 0.8
    ):
        return NUMBER
    if text.isin(values[plain]).mean() > 0.95 and (~plain).sum() == 1:
        return NUMBER
    if values.str.fullmatch(f"{_ISO_DATE}|{_LOCAL_DATE}").mean() > 0.8:
        return DATE
    return IGNORED if many and len(values) > len(text) / 2 else CATEGORY


def kind_of(column: pd.Series) -> str:
    """Returns whether `column` holds numbers, dates or categories, or is of no use.

    >>> [kind_of(pd.Series(cells)) for cells in (["1.5", "?"], ["2020-01-31"], ["a"])]
    ['number', 'date', 'category']
    """
    if types.is_datetime64_any_dtype(column):
        return DATE
    if types.is_numeric_dtype(column) or types.is_timedelta64_dtype(column):
        kind = NUMBER
    else:
        text = as_text(column)
        kind = _kind_of_text(text[text != ""]) if (text != "").any() else NUMBER
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        if declared and kind == NUMBER and column.nunique() <= 5 * _FEW_VALUES:
            return CATEGORY
    if kind == NUMBER and _ID_NAME.search(str(column.name).strip()):
        numbers = as_numbers(column)
        if len(np.unique(numbers)) > 0.95 * len(numbers) and not (numbers % 1).any():
            return IGNORED
    return kind
