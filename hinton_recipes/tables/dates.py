"""Reads dates, and takes them apart into their position and their cycles."""

import datetime

import numpy as np
import pandas as pd
from pandas.api import types

from hinton_recipes.tables import cells

YEAR = 365.2425
# A cycle has come round once the dates span this share of it.
ROUND = 0.95
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# The day and the month, in an order that differs between countries, and the year.
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|(?<!\.)\d\d|(?<=\d\d\.\d\d\.)\d\d)\b"
_WRITTEN = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:[ t].*)?|\d{4}-(?:0\d|1[012])"
    rf"|.{{0,20}}{_MONTH}[-., ].{{0,20}}\d{{4}}.{{0,20}}"
    rf"|\d\d?[-/ ]{_MONTH}[-/ ]\d\d\b.*"
    rf"|{_YEAR_LAST}.*"
)
_HAS_ZONE = r":\d\d(?:\.\d+)? ?(?:z|utc|gmt|[-+]\d\d:?(?:\d\d)?)\b"
DAY_FIRST, MONTH_FIRST = "day first", "month first"


def look_like_dates(text: pd.Series) -> pd.Series:
    """Returns, for each text, whether it has the form of a date."""
    return text.str.fullmatch(_WRITTEN).astype(bool)


def notation(text: pd.Series) -> str:
    """Returns the order of day and month that the cells settle on, if they need one.

    >>> notation(pd.Series(["09/12/1988", "09/22/1986"]))
    'month first'
    """
    found = text.str.extract(_YEAR_LAST).astype(float)
    first, second = found[0] > 12, found[1] > 12
    if first.any() != second.any():
        return DAY_FIRST if first.any() else MONTH_FIRST
    unclear = text[found[0].notna() & (found[0] != found[1])]
    if unclear.empty:
        return ""
    cells.refuse(
        text[[first.idxmax(), second.idxmax()]] if first.any() else unclear,
        "and the cells do not settle whether the day or the month comes first",
        "Convert it with `pandas.to_datetime(column, format=...)`, or give it the type "
        "'category'",
    )


def parse(text: pd.Series, written_as: str, zone: str) -> pd.Series:
    """Returns dates by the clock of `zone`, with NaT for other text."""
    day_first = written_as == DAY_FIRST
    is_date = look_like_dates(text)
    # pandas would swap the two in silence wherever the month is past 12.
    is_date &= ~(text.str.extract(_YEAR_LAST)[int(day_first)].astype(float) > 12)
    text = text.str.replace(
        _YEAR_LAST, r"\2/\1/\3" if day_first else r"\1/\2/\3", regex=True
    )
    dates = pd.to_datetime(
        text.where(is_date, "").str.upper(), format="mixed", errors="coerce", utc=True
    )
    has_zone = text.str.contains(_HAS_ZONE).astype(bool)
    return local(dates, zone).where(has_zone, dates.dt.tz_localize(None))


def are_typed(column: pd.Series) -> bool:
    """Returns whether `column` has one of pandas' types for dates."""
    return types.is_datetime64_any_dtype(column) or isinstance(
        column.dtype, pd.PeriodDtype
    )


def zone_of(column: pd.Series) -> str:
    """Returns the name of the time zone of typed dates."""
    zone = getattr(column.dtype, "tz", None)
    if isinstance(zone, datetime.timezone):  # A fixed offset.
        return str(datetime.timezone(zone.utcoffset(None)))
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"


def local(column: pd.Series, zone: str) -> pd.Series:
    """Returns typed dates by the clock of `zone`. Those with none are in it."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    dates = pd.Series(pd.DatetimeIndex(column))
    return dates.dt.tz_convert(zone).dt.tz_localize(None) if dates.dt.tz else dates


def as_days(dates: pd.Series) -> np.ndarray:
    """Returns dates as days since 1970."""
    days = (dates - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1)
    return days.to_numpy("float64", na_value=np.nan)


def cycles(days: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the place of each date in the hour, day, week, month and year.

    >>> found = cycles(np.array([4.75]))
    >>> found["hour"], found["weekday"], found["day of month"]
    (array([18.]), array([0.]), array([5.]))
    """
    minutes = np.floor(np.round(days * 1440, 3))
    whole = np.nan_to_num(minutes // 1440).astype("int64").astype("M8[D]")
    in_month = (whole - whole.astype("M8[M]")).astype(float) + 1 + 0 * days
    angle = 2 * np.pi * (minutes // 1440) / YEAR
    return {
        "minute": minutes % 60,
        "hour": minutes // 60 % 24,
        "weekday": (minutes // 1440 + 3) % 7,
        "day of month": in_month,
        "month": whole.astype("M8[M]").astype(float) % 12 + 1 + 0 * days,
        "season sine": np.sin(angle),
        "season cosine": np.cos(angle),
    }


# The days that each of `cycles` takes to come round.
PERIODS = {
    "minute": 1 / 24,
    "hour": 1,
    "weekday": 7,
    "day of month": YEAR / 12,
    **dict.fromkeys(("month", "season sine", "season cosine"), YEAR),
}
