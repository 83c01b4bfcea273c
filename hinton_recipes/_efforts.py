"""Levels of effort: three with names, and any multiple of the standard one."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

Effort = str | float

MULTIPLES = {"fast": 0.15, "standard": 1.0, "best": 4.0}


def check(effort: Any) -> None:
    """Refuses anything but a name or a positive number."""
    is_number = isinstance(effort, numbers.Real) and not isinstance(effort, bool)
    if not (0 < effort < math.inf if is_number else effort in tuple(MULTIPLES)):
        raise ValueError(
            f"`effort` must be one of {tuple(MULTIPLES)}, or a positive multiple of "
            f"standard. Received: {effort!r}."
        )


def multiple(effort: Effort) -> float:
    """Returns `effort` as a multiple of standard."""
    return MULTIPLES[effort] if isinstance(effort, str) else float(effort)


def _between(low: Any, high: Any, part: float) -> Any:
    if isinstance(low, tuple) and len(low) == len(high):
        return tuple(_between(a, b, part) for a, b in zip(low, high, strict=True))
    if isinstance(low, tuple | bool) or not 0 < low * high < math.inf or part in (0, 1):
        return high if part > 0.5 else low
    return _like(low, low * (high / low) ** part)


def _like(old: float, new: float) -> float:
    return math.ceil(round(new, 1)) or min(old, 1) if isinstance(old, int) else new


def _scaled(value: Any, factor: float) -> Any:
    if isinstance(value, tuple):
        return tuple(_scaled(one, factor) for one in value)
    return _like(value, value * factor)


def value_at(effort: Effort, named: Mapping[str, Any], powers: Any = (0, 0)) -> Any:
    """Returns what `effort` buys, given what the named ones do.

    Between them it changes by equal factors. Below and above them it follows these two
    `powers` of the effort.

    >>> named = {"fast": 3, "standard": 20, "best": 80}
    >>> [value_at(effort, named, (1, 0.5)) for effort in (0.05, "fast", 2, 16)]
    [1, 3, 40, 160]
    """
    wanted = multiple(effort)
    name = "fast" if wanted < 1 else "best"
    part = math.log(wanted) / math.log(MULTIPLES[name])
    if part <= 1:
        return _between(named["standard"], named[name], part)
    power = powers[wanted > 1]
    factor = (wanted / MULTIPLES[name]) ** power
    return _scaled(named[name], factor) if power else named[name]
