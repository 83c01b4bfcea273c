"""Reads text as a number with something around it: `$1,200`, `<0.4`, `12 sq ft`."""

import unicodedata

import numpy as np
import pandas as pd

from hinton_recipes.tables import cells

_WRITTEN = (
    r"^(?P<bound>[<>≤≥~≈]=?)? *(?P<sign>[-+(])? *(?P<before>[^\d,+-]{0,8}?) *"
    r"(?P<inner_sign>[-+])?(?P<digits>[.,]?\d(?:[\d.,:']| (?=\d))*(?:e[-+]?\d+)?)"
    r"(?P<or_more>\+)? *(?P<after>(?:[^\d\s()-][^\d()]{0,11}[23]?)?)\)?$"
)
# For each decimal mark, the digits that it allows and what may part their groups.
_GROUPS = {".": "[,' ]", ",": "[.' ]"}
_DIGITS = {
    mark: rf"(?:\d*|[1-9]\d?\d?(?:{group}\d\d\d?)*{group}\d\d\d)(?:[{mark}]\d*)?"
    r"(?:e[-+]?\d+)?"
    for mark, group in _GROUPS.items()
}
_CLOCK = r"^(\d+):([0-5]\d)(?::([0-5]\d))?(\.\d+)?$"
# Whole numbers beside other letters may well be codes, as seats and courses are.
_CURRENCIES = ("usd", "eur", "gbp", "jpy", "cny", "inr", "cad", "aud", "chf", "rs")
_MEASURES = (
    *("mg", "g", "kg", "t", "oz", "lb", "mm", "cm", "m", "km", "in", "ft", "yd", "mi"),
    *("ml", "cl", "l", "gal", "ms", "s", "sec", "min", "h", "hr", "hour", "day"),
    *("week", "month", "year", "kb", "mb", "gb", "tb", "k", "w", "kw", "hp"),
    *("km/h", "mph", "sqm", "sqft", "m2", "ft2", "acre", "°c", "°f"),
)


def split(text: pd.Series) -> pd.DataFrame:
    """Returns each text's `digits`, `unit`, `bound` and `sign`, or else NaN.

    >>> split(pd.Series(["<2 lbs", "usd -5"]))[["digits", "unit", "bound"]].values
    array([['2', 'lb', '<'],
           ['5', 'usd', '']], dtype=object)
    """
    found = (
        text.str.replace("\u2212", "-").str.replace("\u2019", "'").str.extract(_WRITTEN)
    )
    digits, found = found["digits"], found.astype(object).fillna("")
    is_number = digits.str.fullmatch("|".join([*_DIGITS.values(), _CLOCK]), na=False)
    unit = (found["before"] + found["after"]).str.replace(r"[ .]", "", regex=True)
    is_negative = found["sign"].isin(["-", "("]) | (found["inner_sign"] == "-")
    parts = {
        "digits": digits,
        "unit": unit.str.replace(r"(?<=[a-z]{2})s$|^[ap]m$", "", regex=True),
        "bound": found["bound"] + found["or_more"],
        "sign": 1 - 2.0 * is_negative,
        "has_prefix": found["before"].str.fullmatch(r"[\w#. ]+"),
        "half_day": unit.map({"am": 0, "pm": 12}),
    }
    return pd.DataFrame(parts).where(is_number.astype(bool))


def is_symbol(unit: str) -> bool:
    """Returns whether `unit` is `%`, or has the sign of a currency."""
    return unit == "%" or any(unicodedata.category(c) == "Sc" for c in unit)


def are_quantities(parts: pd.DataFrame) -> bool:
    """Returns whether numbers that all have a unit are amounts, and not codes."""
    each = parts.drop_duplicates("unit")
    is_known = each["unit"].isin(_CURRENCIES) | (
        ~each["has_prefix"].astype(bool)
        & (each["unit"].isin(_MEASURES) | each["unit"].map(is_symbol))
    )
    has_marks = parts["digits"].str.contains(r"[.,]\d").mean() > 0.5
    has_marks &= not (
        each["has_prefix"].astype(bool) & (each["unit"].str.len() < 2)
    ).any()
    return is_known.mean() > 0.5 or (has_marks and len(each) ** 2 < len(parts))


def notation(digits: pd.Series, unit: str = "") -> str:
    """Returns the decimal mark that the cells settle on, or `""` if any would do.

    It is `":"` for times whose two parts are minutes and seconds, beside longer ones.

    >>> notation(pd.Series(["1.500", "2,5"])), notation(pd.Series(["1,500", "2.5"]))
    (',', '.')
    """
    clock = digits.str.extract(_CLOCK).astype(float)
    if clock[2].notna().any() and (clock[0][clock[2].isna()] > 24).any():
        return ":"
    digits = digits[clock[0].isna()]
    fits = {
        mark: digits.str.fullmatch(form).astype(bool) for mark, form in _DIGITS.items()
    }
    possible = [mark for mark, fit in fits.items() if fit.all()]
    if len(possible) == 1:
        return possible[0]
    is_marked = digits.str.contains("[.,]").astype(bool)
    if not possible:
        unclear = digits[[(~fit).idxmax() for fit in fits.values()]]
    elif (unclear := digits[is_marked]).empty:
        return ""
    else:
        # Three decimals would be written after every number, or else sometimes fewer.
        # Money has two.
        plain = digits[~is_marked]
        is_money = unit in _CURRENCIES or (is_symbol(unit) and unit != "%")
        are_small = plain.str.fullmatch(r"\d{1,3}").all()
        if "," in unclear.iloc[0]:
            if are_small and (len(plain) or is_money):
                return "."
        elif not (are_small and (plain.str.len() == 3).any()):
            return ""
        elif is_money:
            return ","
    cells.refuse(
        unclear,
        "and no cell says whether the mark parts thousands or decimals",
        "Pass `decimal=` and `thousands=` to `pandas.read_csv`, or give it the type "
        "'category'",
    )


def values(parts: pd.DataFrame, written_as: str) -> np.ndarray:
    """Returns the numbers that `split` found, times in seconds, and else NaN."""
    digits, mark = parts["digits"].fillna(""), "," if written_as == "," else "."
    plain = digits.where(digits.str.fullmatch(_DIGITS[mark]).astype(bool), "")
    plain = plain.str.replace(_GROUPS[mark], "", regex=True).str.replace(",", ".")
    found = plain.replace("", "nan").to_numpy().astype("float64")
    first, second, third, fraction = (
        digits.str.extract(_CLOCK).astype(float).T.to_numpy()
    )
    half_day = parts["half_day"].to_numpy("float64")
    first = np.where(np.isnan(half_day), first, first % 12 + half_day)
    short = (first * 60 + second) * (1 if written_as == ":" else 60)
    times = np.where(np.isnan(third), short, first * 3600 + second * 60 + third)
    times = times + np.nan_to_num(fraction)
    found = np.where(np.isnan(half_day), found, (found % 12 + half_day) * 3600)
    return np.where(np.isnan(times), found, times) * parts["sign"].to_numpy("float64")
