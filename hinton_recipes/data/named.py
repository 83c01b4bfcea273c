"""Inputs that come as a dict of arrays, which a planned model joins into one."""

import math
from typing import Any

import numpy as np

from hinton_recipes.data.sources import Mapped, Source

# Each array's key and the shape of one of its rows, in the order of joining.
Layout = tuple[tuple[str, tuple[int, ...]], ...]


def layout_of(source: Source) -> Layout:
    """Returns the layout of a dict of inputs, or `()` for one array."""
    x = source.first[0]
    if not isinstance(x, dict):
        return ()
    layout = tuple((key, x[key].shape[1:]) for key in sorted(x))
    if len(layout) > 1 and any(len(shape) > 1 for _, shape in layout):
        raise ValueError(
            "Several inputs must all be columns of one table. Received rows of "
            f"shapes {dict(layout)}. For images or series beside other inputs, build "
            "the model from `hr.models`, and use `hr.pretrain` on it."
        )
    return layout


def joined(source: Source, layout: Layout, name: str) -> Source:
    """Returns `source` with its dict of inputs as one array, or refuses it."""
    found = layout_of(source)
    sizes = [{key: math.prod(shape) for key, shape in one} for one in (layout, found)]
    if not found:
        return source
    if list(sizes[0]) != list(sizes[1]) or (len(found) > 1 and sizes[0] != sizes[1]):
        raise ValueError(
            f"`{name}` must have the inputs that the plan was made for: "
            f"{dict(layout) or 'one array'}. Received: {dict(found)}."
        )

    def join(x: dict[str, Any]) -> np.ndarray:
        parts = [x[key] for key, _ in layout]
        alone = len(parts) == 1 and parts[0].ndim > 1
        return parts[0] if alone else np.column_stack(parts).astype("float32")

    return Mapped(source, join)


def apart(source: Source, layout: Layout) -> Source:
    """Returns `joined` rows as the dict that the model takes."""
    ends = np.cumsum([math.prod(shape) for _, shape in layout])

    def split(x: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(x, ends[:-1], axis=1)
        return {
            key: part if shape else part[:, 0]
            for (key, shape), part in zip(layout, parts, strict=True)
        }

    return Mapped(source, split) if layout else source
