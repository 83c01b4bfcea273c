"""Decides what one column of a DataFrame holds, and reads it as that."""

import dataclasses
import re

import numpy as np
import pandas as pd
from pandas.api import types

NUMBER, DATE, CATEGORY, IGNORED = "number", "date", "category", "ignored"

_MISSING = ("", "?", "nan", "n/a", "#n/a", "null", "<na>", "nat", "na")
_TRUTHS = {"true": "1", "false": "0"}
_SYMBOLS = r"[$€£¥%]"
_WITH_UNIT = r"^[-+]?[\d.,]+ ?([a-z°µ][a-z/\d]{0,7})$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:[ t].*)?|\d{4}-(?:0\d|1[012])"
    rf"|.*{_MONTH}[-. ].*\d{{4}}.*"
)
# Numbers and dates that read differently from one country to the next.
_LOCAL_NUMBER = r"[-+(]?\d[\d.]*(?:[, '\u2019]\d[\d.]*)+\)?|[-+]?,\d+|\([\d.]+\)"
_LOCAL_DATE = (
    rf"(?:\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?[-/](?:\d\d?|{_MONTH})[-/]\d\d)\b.*"
)
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(u?u?id|key|no|nr)$|^id[^a-z]|^unnamed|^(index|row.?(id|number)?)$)"
    r"|[a-z]I[dD]$"
)
# Text with more distinct values than this cannot be taken for categories lightly.
_FEW_VALUES = 20


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a column is read.

    Attributes:
        kind: `"number"`, `"date"`, `"category"` or `"ignored"`.
        unit: What follows each number, such as "kg".
        has_words: Whether there are also words, such as "10+", which are categories.
    """

    kind: str
    unit: str = ""
    has_words: bool = False


def as_text(column: pd.Series) -> pd.Series:
    """Returns the cells as text, with "" for missing ones.

    Case, spaces around a value, a full stop after it and the ".0" of a whole number
    make no difference.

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
    text = text.str.replace(r"^(-?\d+)\.0+$|\.$", r"\1", regex=True).replace(_TRUTHS)
    return pd.Series(
        text.mask(text.isin(_MISSING), "").to_numpy(object)[codes], dtype=object
    )


def _bare(text: pd.Series, unit: str) -> pd.Series:
    bare = text.str.removesuffix(unit).str.replace(_SYMBOLS, "", regex=True)
    return bare.str.replace("\u2212", "-").str.strip()


def _refuse_any(text: pd.Series, pattern: str, name: object, fix: str) -> None:
    if (found := text[text.str.fullmatch(pattern).astype(bool)]).size:
        raise ValueError(
            f"Column {name!r} holds values such as {found.iloc[0]!r}, which can be "
            f"read in more than one way. {fix}, or give it the type 'category'."
        )


def as_numbers(column: pd.Series, unit: str = "") -> np.ndarray:
    """Returns the cells as float64, with NaN for words."""
    if types.is_timedelta64_dtype(column := column.infer_objects()):
        column = column.dt.total_seconds()
    if types.is_numeric_dtype(column):
        return column.to_numpy("float64", na_value=np.nan)
    text = _bare(as_text(column), unit)
    fix = "Pass `decimal=` and `thousands=` to `pandas.read_csv`"
    _refuse_any(text, _LOCAL_NUMBER, column.name, fix)
    return pd.to_numeric(text, errors="coerce").to_numpy("float64")


def as_days(column: pd.Series) -> np.ndarray:
    """Returns dates as days since 1970, in UTC where they have a time zone."""
    if types.is_datetime64_any_dtype(column):
        dates = pd.to_datetime(column, utc=True)
    else:
        text = as_text(column)
        fix = "Convert it with `pandas.to_datetime(column, format=...)`"
        _refuse_any(text, _LOCAL_DATE, column.name, fix)
        dates = pd.to_datetime(
            text.str.upper(), format="mixed", errors="coerce", utc=True
        )
    days = (dates - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(days=1)
    return days.to_numpy("float64", na_value=np.nan)


def _reading_of_text(text: pd.Series) -> Reading:
    values = pd.Series(text.unique(), dtype=object, name=text.name)
    many = len(values) > _FEW_VALUES
    units = values.str.extract(_WITH_UNIT)[0].value_counts()
    unit = units.index[0] if many and units.sum() > 0.8 * len(values) else ""
    if unit and 1 < len(units) <= 3:
        _refuse_any(values, _WITH_UNIT, text.name, "Convert it to one unit")
    bare = _bare(values, unit)
    numeric = pd.to_numeric(bare, errors="coerce").notna() | bare.str.fullmatch(
        _LOCAL_NUMBER
    )
    words = int((~numeric).sum())
    if numeric.mean() > (0.5 if words <= _FEW_VALUES else 0.95):
        return Reading(NUMBER, unit, words > 0)
    dated = values[values.str.fullmatch(f"{_DATE}|{_LOCAL_DATE}").astype(bool)]
    if (
        len(dated) > 0.8 * len(values)
        and np.isfinite(as_days(dated[:200])).mean() > 0.9
    ):
        return Reading(DATE)
    return Reading(IGNORED if many and len(values) > len(text) / 2 else CATEGORY)


def _is_id(column: pd.Series) -> bool:
    numbers, name = as_numbers(column), str(column.name).strip()
    if len(np.unique(numbers)) < 0.95 * len(numbers) or (numbers % 1).any():
        return False
    counts_rows = name.casefold().endswith("id") and np.ptp(numbers) < 2 * len(numbers)
    return bool(counts_rows or _ID_NAME.search(name))


def reading_of(column: pd.Series) -> Reading:
    """Returns whether `column` holds numbers, dates or categories, or is of no use.

    >>> [reading_of(pd.Series(c)).kind for c in (["1.5", "?"], ["2020-01-31"], ["a"])]
    ['number', 'date', 'category']
    """
    if types.is_datetime64_any_dtype(column := column.infer_objects()):
        return Reading(DATE)
    if (
        isinstance(column.dtype, pd.CategoricalDtype)
        and column.nunique() <= len(column) / 2
    ):
        return Reading(CATEGORY)
    found = Reading(NUMBER)
    if not (types.is_numeric_dtype(column) or types.is_timedelta64_dtype(column)):
        text = as_text(column).rename(column.name)
        found = _reading_of_text(text[text != ""]) if (text != "").any() else found
    return Reading(IGNORED) if found == Reading(NUMBER) and _is_id(column) else found
