"""Decides what one column holds, and reads it as that."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from hinton_recipes.tables import cells, dates, numbers

NUMBER, DATE, CATEGORY, TEXT, IGNORED = "number", "date", "category", "text", "ignored"
# Up to this many distinct values can be categories, whatever they look like.
FEW_VALUES = 20
# The distinct values that are looked at before all of them are parsed.
_GLANCE = 300
ANSWERS = {"yes": "1", "no": "0", "y": "1", "n": "0"}


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a column is read.

    Attributes:
        kind: `"number"`, `"date"`, `"category"`, `"text"` or `"ignored"`.
        unit: What stands around each number, such as "kg", or the dates' time zone.
        notation: The decimal mark, or the order of day and month, once it is settled.
        has_words: Whether there are other cells too, such as "unknown".
        is_boolean: Whether the numbers are all 0 or 1, so that "yes" is one.
        reads_bounds: Whether "10+" is the number 10, as well as a word. It is not for
            estimators from 0.1.0, which also kept no record of a "%".
    """

    kind: str
    unit: str = ""
    notation: str = ""
    has_words: bool = False
    is_boolean: bool = False
    reads_bounds: bool = True

    def read(self, column: pd.Series) -> dict[str, Any]:
        """Returns the cells as `"value"`, an array, or `"text"`, or both."""
        if self.kind in (CATEGORY, TEXT):
            return {"text": cells.as_categories(*cells.distinct(column))}
        column = column.infer_objects()
        if self.kind == DATE and dates.are_typed(column):
            return {"value": dates.as_days(dates.local(column, self.unit or "UTC"))}
        if self.kind == NUMBER and _is_numeric(column):
            if not self.has_words:
                return {"value": _floats(column)}
            no_words = pd.Categorical.from_codes(np.zeros(len(column), "int8"), [""])
            return {"value": _floats(column), "text": no_words}
        places, text = cells.distinct(column)
        found, words = (self._dates if self.kind == DATE else self._numbers)(text)
        return {"value": found[places], "text": cells.as_categories(places, words)}

    def _check(self, unread: pd.Series, are_numbers: Any, expected: str) -> None:
        """Refuses cells that would go missing, but for words among other words."""
        unread = unread[(unread != "") & (are_numbers | (not self.has_words))]
        if len(unread):
            fix = "Write it as the training rows do, or leave the cell empty"
            cells.refuse(unread, f"where training had {expected}", fix)

    def _dates(self, text: pd.Series) -> tuple[np.ndarray, pd.Series]:
        written_as = self.notation or dates.notation(text)
        days = dates.as_days(dates.parse(text, written_as, self.unit or "UTC"))
        unread = text[np.isnan(days)]
        is_number = unread.str.fullmatch(r"\d{5,}\.?\d*").astype(bool)
        self._check(unread, is_number, f"dates, {written_as}".strip(", "))
        return days, text.where(np.isnan(days), "")

    def _numbers(self, text: pd.Series) -> tuple[np.ndarray, pd.Series]:
        parts = numbers.split(text.replace(ANSWERS) if self.is_boolean else text)
        units = parts["unit"].dropna().unique()
        # A currency sign may be new, but "45%" could be 45 or 0.45.
        symbols = [unit for unit in units if numbers.is_symbol(unit) and not self.unit]
        symbols = [unit for unit in symbols if unit != "%" or not self.reads_bounds]
        is_read = parts["unit"].isin(["", self.unit, *symbols[:1]])
        is_read &= (parts["bound"] == "") | self.reads_bounds
        digits = parts["digits"][is_read].rename(text.name)
        found = numbers.values(parts, self.notation or numbers.notation(digits))
        found[~is_read | np.isinf(found)] = np.nan
        unread = np.isnan(found)
        is_number = parts["unit"][unread].notna() & (parts["bound"][unread] == "")
        expected = f"numbers in {self.unit!r}" if self.unit else "numbers"
        self._check(text[unread], is_number & bool(self.unit), expected)
        return found, text.where(unread, parts["bound"])


def _is_numeric(column: pd.Series) -> bool:
    return types.is_numeric_dtype(column) or column.dtype.kind in "bm"


def _floats(column: pd.Series) -> np.ndarray:
    if types.is_complex_dtype(column):
        cells.refuse(column, "which are complex", "Split it into two columns")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    found = column.to_numpy("float64", na_value=np.nan)
    if (huge := np.abs(found) > np.finfo("float32").max).any():
        fix = "Replace infinities with NaN, which counts as missing"
        cells.refuse(column[huge].astype(object), "which is not finite in float32", fix)
    return found


def _of_numbers(text: pd.Series, repeats: bool) -> Reading | None:
    """Returns how these distinct texts are read as numbers, if they are numbers."""
    parts, many = numbers.split(text), len(text) > FEW_VALUES
    with_unit = parts[parts["unit"].fillna("") != ""]
    units, unit = with_unit["unit"].unique(), ""
    if len(with_unit) > len(text) / 2 or (
        len(units) and all(map(numbers.is_symbol, units))
    ):
        are_quantities = numbers.are_quantities(with_unit)
        if len(units) > 1 and many and are_quantities:
            examples = text[with_unit.drop_duplicates("unit").index]
            fix = "Convert it to one unit, or give it the type 'category'"
            cells.refuse(examples, "which have different units", fix)
        are_codes = with_unit["has_prefix"].any() and repeats and not are_quantities
        if len(units) > 1 or are_codes:
            return None
        (unit,) = units
    is_read = parts["unit"].isin(["", unit])
    words, bounds = (~is_read).sum(), (parts["bound"][is_read] != "").sum()
    if is_read.mean() <= (0.5 if words <= FEW_VALUES else 0.95):
        return None
    if not many and bounds > is_read.sum() / 2:
        return None
    written_as = numbers.notation(parts["digits"][is_read].rename(text.name), unit)
    if written_as == "," and text[~is_read].str.fullmatch(r"[\d, ]+").any():
        return None  # Lists, such as "1,2" and "1,2,3".
    # A few sizes, such as "2 rooms", are nearly categories, and "studio" may follow.
    words += not many and unit.isalpha()
    is_boolean = bool(text.isin(["0", "1"]).all())
    return Reading(NUMBER, unit, written_as, bool(words or bounds), is_boolean)


def _of_dates(text: pd.Series) -> Reading | None:
    dated = text[dates.look_like_dates(text)]
    if len(dated) <= 0.8 * len(text):
        return None
    written_as = dates.notation(dated)
    read = dates.parse(dated, written_as, "UTC").notna()
    if read.mean() <= 0.9:
        return None
    return Reading(DATE, "UTC", written_as, has_words=bool(read.sum() < len(text)))


def reading_of(column: pd.Series, may_be_codes: bool = False) -> Reading:
    """Returns whether `column` holds numbers, dates, categories or free text.

    Cells such as "C17" are codes if they recur, or if they `may_be_codes`.

    >>> [reading_of(pd.Series(c)).kind for c in (["1.5", "?"], ["2020-01-31"], ["a"])]
    ['number', 'date', 'category']
    """
    if dates.are_typed(column := column.infer_objects()):
        return Reading(DATE, dates.zone_of(column))
    if _is_numeric(column):
        found = _floats(column)
        found = found[~np.isnan(found)]
        is_boolean = bool(np.isin(found, (0, 1)).all())
        return Reading(NUMBER, has_words=not found.size, is_boolean=is_boolean)
    places, text = cells.distinct(column)
    count = (text != "").to_numpy()[places].sum()
    text = text[text != ""].drop_duplicates().reset_index(drop=True)
    if text.empty:
        return Reading(NUMBER, has_words=True)
    repeats = len(text) <= max(count / 2, FEW_VALUES)
    if isinstance(column.dtype, pd.CategoricalDtype) and repeats:
        return Reading(CATEGORY)
    some = text[:: len(text) // _GLANCE + 1]
    reading = None
    if dates.look_like_dates(some).mean() > 0.5:
        reading = _of_dates(text)
    elif numbers.split(some)["digits"].notna().mean() > 0.4:
        reading = _of_numbers(text, repeats or may_be_codes)
    return reading or Reading(CATEGORY if repeats else TEXT)
