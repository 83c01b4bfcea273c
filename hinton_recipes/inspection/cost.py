"""Counts the arithmetic that training a model takes."""

import math
from typing import Any

import keras
from keras import tree

from hinton_recipes.inspection.graph import Graph


def _matrix_size(layer: Any) -> int:
    """Returns how many of `layer`'s weights are multiplied at each position."""
    weights = getattr(layer, "weights", ())
    matrices = [w for w in weights if len(w.shape) > 1 and w.name != "embeddings"]
    return sum(math.prod(w.shape) for w in matrices)


def _positions(x: Any) -> int:
    return math.prod(x.shape[1:-1])


def flops_per_row(model: keras.Model, graph: Graph | None, x: Any) -> float:
    """Estimates the operations of a forward and backward pass on one row of `x`."""
    if graph is None:
        return 6.0 * _matrix_size(model) * max(map(_positions, tree.flatten(x)))
    # Only an axis of unknown length needs the rows.
    lengths = [a.shape[1] for a in tree.flatten(x) if a.ndim > 1]
    unknown, total = max(lengths, default=1), 0
    for call in graph.calls:
        is_convolution = hasattr(call.layer, "kernel_size")
        shape = tree.flatten(call.output if is_convolution else call.inputs)[0].shape
        positions = math.prod(size or unknown for size in shape[1:-1])
        total += positions * _matrix_size(call.layer)
        if "Attention" in type(call.layer).__name__:
            total += 2 * positions**2 * (shape[-1] or 1)
    return 6.0 * total
