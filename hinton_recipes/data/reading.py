"""Turns what users pass as `x` and `y` into a `Source`, or refuses it."""

import itertools
from typing import Any

import numpy as np
from keras import tree

from hinton_recipes.data.sources import Arrays, Mapped, Rows, Source
from hinton_recipes.data.streaming import datasets
from hinton_recipes.data.streaming.datasets import is_dataset

_FLOAT32_MAX = float(np.finfo("float32").max)
_PRECISION_TEST_ROWS = 64


def _is_no_number(cell: Any) -> bool:
    is_number = cell is None or hasattr(cell, "__float__")
    return isinstance(cell, str | bytes) or not is_number


def _as_text(array: np.ndarray) -> np.ndarray:
    """Returns cells as the bytes that string inputs take. Missing ones are empty."""

    def encoded(cell: Any) -> bytes:
        if isinstance(cell, bytes):
            return bytes(cell)
        return b"" if cell is None or cell != cell else str(cell).encode()

    return np.frompyfunc(encoded, 1, 1)(array)


def as_array(value: Any, name: str, text: bool = False) -> np.ndarray:
    """Returns `value` as an array of numbers, without a copy where possible.

    With `text`, strings are allowed too, and become an array of objects.
    """
    if hasattr(value, "toarray"):
        raise ValueError(
            f"`{name}` must be dense. Received: a sparse matrix. Pass "
            f"`{name}.toarray()`."
        )
    if hasattr(value, "to_numpy") and value.to_numpy().dtype == object:
        value = value.astype(object).where(value.notna(), np.nan)  # pandas' NA
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(
            f"The rows of `{name}` must all have one shape. Pad them, with NaN for "
            "missing cells. For series pass `modality='series'`, and for audio clips "
            "`sample_rate=`: those may differ in length."
        ) from error
    if array.ndim == 0:
        raise ValueError(
            f"`{name}` must be an array, or a `tf.data.Dataset` or "
            f"`keras.utils.PyDataset` of batches. Received: {type(value).__name__}."
        )
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "OV":  # Mixed columns, `None` for missing, bfloat16.
        odd = filter(_is_no_number, array.flat)
        if (example := next(odd, None)) is None:
            return array.astype("float64")
    else:
        example = array.flat[0] if array.size else array.dtype
    if text and isinstance(example, str | bytes):
        return _as_text(array)
    raise ValueError(
        f"`{name}` must hold numbers, with NaN for missing ones. Received: "
        f"{example!r}. For text, categories and dates, give `hr.train` "
        "a DataFrame."
    )


def check_precision(x: np.ndarray, name: str) -> None:
    """Refuses rows if float32 would blur a place on their last axis by its offset."""
    if x.itemsize < 4 or x.dtype == "float32":
        return
    x = x[:: len(x) // _PRECISION_TEST_ROWS + 1].reshape(-1, x.shape[-1])
    x = np.ma.masked_invalid(x.astype("float64"))
    mean, spread = x.mean(axis=0), x.std(axis=0)
    # Below these, a constant may differ from itself by rounding.
    varies = (abs(mean) > 1e4) & (spread > 1e-12 * abs(mean))
    is_lost = varies & (spread < 3 * np.finfo("float32").eps * abs(mean))
    if is_lost.any():
        column = np.flatnonzero(is_lost.filled(False))[0]
        raise ValueError(
            f"Models compute in float32, which would lose how `{name}` varies: its "
            f"column or channel {column} has a mean of {mean[column]:.10g} and a "
            f"deviation of {spread[column]:.2g}. Subtract that mean from it, here and "
            "when you predict."
        )


def _pad(clips: np.ndarray, samples: int) -> np.ndarray:
    padding = [(0, 0)] * clips.ndim
    padding[1] = (0, samples - clips.shape[1])
    if samples <= clips.shape[1]:
        return clips
    return np.pad(clips, padding, constant_values=b"" if clips.dtype == object else 0)


def _clips(x: Any, name: str, text: bool) -> np.ndarray:
    """Returns sequences of any lengths as one array, padded with zeros."""
    if not isinstance(x, list | tuple) and getattr(x, "dtype", None) != "O":
        return as_array(x, name, text)
    clips = [as_array(clip, name, text)[None] for clip in x]
    longest = max((clip.shape[1] for clip in clips), default=0)
    if len(shapes := {clip.shape[2:] for clip in clips}) > 1:
        raise ValueError(
            f"The rows of `{name}` may differ only in their first axis, which is time. "
            f"Received: further axes of {min(shapes)} and {max(shapes)}. For "
            "`(channels, samples)` clips, as librosa gives them, pass each one's `.T`."
        )
    return np.concatenate([_pad(clip, longest) for clip in clips] or [np.empty(0)])


def _inputs(x: Any, name: str, several: bool, audio: bool, text: bool) -> Any:
    if isinstance(x, dict):
        return {key: as_array(a, f"{name}[{key!r}]", text) for key, a in x.items()}
    if several and isinstance(x, list | tuple):
        return tuple(as_array(a, f"{name}[{i}]", text) for i, a in enumerate(x))
    return (_clips if audio else as_array)(x, name, text)


def _check(rows: Rows, name: str) -> None:
    lengths = [len(array) for array in tree.flatten(rows)]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"`{name}`, its labels and its weights must have the same number of "
            f"rows. Received lengths: {lengths}. A data set must yield batches."
        )
    for array in tree.flatten(rows[0]):
        if array.dtype.kind != "f" or not array.size:
            continue
        extremes = [f.reduce(array, axis=None) for f in (np.fmin, np.fmax)]
        if any(abs(float(value)) > _FLOAT32_MAX for value in extremes):
            raise ValueError(
                f"`{name}` must be finite in float32. Received values from "
                f"{extremes[0]} to {extremes[1]}. Replace infinities with NaN, "
                "which counts as missing."
            )
    for weights in rows[2:]:
        if weights.ndim != 1 or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(
                "`sample_weight` must be one finite, non-negative number a row. "
                f"Received: shape {weights.shape}, least value {weights.min()}."
            )


def read(
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    name: str = "x",
    labeled: bool = True,
    several: bool = False,
    audio: bool = False,
    text: bool = False,
    steps: int | None = None,
) -> Source:
    """Returns the checked rows of arrays or of a data set.

    Args:
        x: Arrays, a `tf.data.Dataset` or a `keras.utils.PyDataset`.
        y: Labels, unless `x` is a data set.
        sample_weight: Weights, unless `x` is a data set.
        name: What error messages call `x`.
        labeled: Whether labels are required. If not, they are dropped.
        several: Whether a list holds one array for each input, as a dict does.
        audio: Whether rows may differ in length. They are padded with zeros.
        text: Whether inputs may be strings.
        steps: The batches in one pass over a data set without end.
    """
    longest = 0

    def convert(x: Any, y: Any, weights: Any) -> Rows:
        x = _inputs(x, name, several, audio, text)
        rows: Rows = (_pad(x, longest) if longest else x,)
        if labeled and y is None:
            raise ValueError(
                f"`{name}` has no labels. Pass `y`, or a data set of `(x, y)` batches."
            )
        if labeled:
            if isinstance(y, dict) and len(y) == 1:
                (y,) = y.values()
            rows += (as_array(y, "y"),)
        if labeled and weights is not None:
            rows += (as_array(weights, "sample_weight").astype("float32"),)
        _check(rows, name)
        return rows

    source: Source | None
    if isinstance(x, Source):
        source = x
    elif not is_dataset(x):
        source = Arrays(convert(x, y, sample_weight))
    elif y is not None or sample_weight is not None:
        raise ValueError(
            f"With a data set as `{name}`, leave out `y` and `sample_weight`: it "
            "must yield `(x, y)` or `(x, y, sample_weight)` batches."
        )
    else:
        if audio and (steps or not datasets.is_endless(x)):
            found = datasets.batches(x, name)
            found = itertools.islice(found, steps and datasets.enough(x, steps))
            shapes: Any = (getattr(convert(*batch)[0], "shape", ()) for batch in found)
            longest = max((shape[1] for shape in shapes if shape[1:]), default=0)
        source = datasets.stream(x, name, steps, convert)
    if not (source and source.num_rows and tree.flatten(source.first)[0].size):
        raise ValueError(f"`{name}` must have rows and columns. Received: no values.")
    if sample_weight is not None and not np.asarray(sample_weight).any():
        raise ValueError("`sample_weight` needs a weight above zero. Received: none.")
    return source


def in_order_of(x: Any, other: Any, name: str) -> Any:
    """Returns `other` with its columns in `x`'s order, if both are DataFrames."""
    if not (hasattr(x, "columns") and hasattr(other, "columns")):
        return other
    if set(other.columns) != set(x.columns):
        raise ValueError(
            f"`{name}` must have the columns of `x`: {list(x.columns)}. Received: "
            f"{list(other.columns)}."
        )
    return other if list(other.columns) == list(x.columns) else other[list(x.columns)]


def is_empty(x: Any) -> bool:
    """Returns whether an `unlabeled=` argument has no rows."""
    if isinstance(x, dict | list | tuple):
        return not x or all(map(is_empty, x.values() if isinstance(x, dict) else x))
    return x is None or getattr(x, "size", 1) == 0


def equally_long(*clips: Source) -> list[Source]:
    """Returns sources of sequences, all padded to the longest."""
    longest = max(source.first[0].shape[1] for source in clips)
    return [Mapped(source, lambda x: _pad(x, longest)) for source in clips]


def has_labels(x: Any, y: Any) -> bool:
    """Returns whether `y` is given, or `x` carries labels of its own."""
    if isinstance(x, Source):
        return x.labels is not None
    if not is_dataset(x):
        return y is not None
    return any(
        batch[1] is not None for batch in itertools.islice(datasets.batches(x, "x"), 1)
    )
