"""Argument checks. Each says what was expected and what came."""

import numbers
from collections.abc import Collection, Sequence
from typing import Any

import keras

TASKS = ("classification", "multilabel", "regression")
MODALITIES = ("table", "series", "audio", "image", "video")
# With gradients and Adam's averages, this many take 16 GB.
MAX_PARAMETERS = 1_000_000_000


def one_of(name: str, value: Any, options: Collection[Any]) -> None:
    """Refuses a value that is not among `options`."""
    if value not in tuple(options):
        raise ValueError(
            f"`{name}` must be one of {tuple(options)}. Received: {value!r}."
        )


def count(name: str, value: Any, minimum: int = 1) -> None:
    """Refuses anything but a whole number of at least `minimum`."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or value < minimum:
        raise ValueError(
            f"`{name}` must be an integer of at least {minimum}. Received: {value!r}."
        )


def number(
    name: str, value: Any, below: float = float("inf"), zero: bool = True
) -> None:
    """Refuses anything but a number from 0 up to, and not including, `below`."""
    valid = isinstance(value, numbers.Real) and 0 <= float(value) < below
    if not valid or value is True or (value == 0 and not zero):
        raise ValueError(
            f"`{name}` must be a number in {'[' if zero else '('}0, {below:g}). "
            f"Received: {value!r}."
        )


def widths(name: str, value: Any, minimum_length: int) -> None:
    """Refuses anything but a sequence of enough positive integers."""
    if not isinstance(value, Sequence) or len(value) < minimum_length:
        raise ValueError(
            f"`{name}` must be a list of {minimum_length} or more sizes. "
            f"Received: {value!r}."
        )
    for index, size in enumerate(value):
        count(f"{name}[{index}]", size)


def verbosity(verbose: Any) -> None:
    """Refuses a `verbose` that `keras.Model.fit` does not know."""
    one_of("verbose", verbose, ("auto", 0, 1, 2))


def parameters(total: float) -> None:
    """Refuses a network too large to train, before any of it is allocated."""
    if total > MAX_PARAMETERS:
        raise ValueError(
            f"The dense layers may have up to {MAX_PARAMETERS:,} parameters. Received "
            f"sizes that need {total:,.0f}. Use fewer `units`, inputs or outputs."
        )


def model(value: Any) -> None:
    """Refuses anything but a Keras model."""
    if not isinstance(value, keras.Model):
        raise ValueError(f"Expected a `keras.Model`. Received: {type(value).__name__}.")
