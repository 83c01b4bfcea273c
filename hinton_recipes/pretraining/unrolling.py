"""Joins a pretrained stack and its decoders (Hinton and Salakhutdinov, 2006)."""

import math
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops, tree

from hinton_recipes import _optimizers, backend
from hinton_recipes.inspection.graph import Graph
from hinton_recipes.inspection.hidden_layers import Block


def _resized(x: Any, shape: tuple[int, ...]) -> Any:
    """Undoes flattening and pooling, as far as the shape goes."""
    if math.prod(x.shape[1:]) == math.prod(shape):
        return x if tuple(x.shape[1:]) == shape else ops.reshape(x, (-1, *shape))
    if len(shape) == 1:
        return ops.reshape(x, (-1, math.prod(x.shape[1:])))
    if len(x.shape) == 2:
        x = ops.reshape(x, (-1, *[1] * (len(shape) - 1), x.shape[1]))
    for axis, size in enumerate(shape[:-1], 1):
        nearest = np.arange(size) * x.shape[axis] // size
        x = ops.take(x, nearest.tolist(), axis=axis)
    return x


def _mapped(x: KerasTensor, have: np.ndarray, want: np.ndarray) -> KerasTensor:
    """Applies the linear map of channels that best takes `have` to `want`."""
    have, want = (a.reshape(-1, a.shape[-1]).astype("float64") for a in (have, want))
    want = np.where(np.isnan(want), np.nan_to_num(np.nanmean(want, axis=0)), want)
    if have.shape != want.shape:
        ones = np.ones((len(have), 1))
        solution = np.linalg.lstsq(np.hstack([have, ones]), want, rcond=1e-3)[0]
        layer = keras.layers.Dense(want.shape[1], dtype="float32")
        x = layer(x)
        layer.set_weights([solution[:-1], solution[-1]])
        return x
    if np.array_equal(have, want):
        return x
    spread = have.std(axis=0)
    overall = want.std() / (have.std() or 1)
    scale = np.where(spread > 1e-9, want.std(axis=0) / (spread + 1e-30), overall)
    offset = want.mean(axis=0) - scale * have.mean(axis=0)
    return keras.layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32")(x)


def _bridge(
    x: KerasTensor, graph: Graph, sample: Any, later: KerasTensor, earlier: KerasTensor
) -> KerasTensor:
    """Takes `x`, an estimate of `later`, back over what lies between two blocks."""
    between = [call.output for call in graph.upstream(later, earlier)[0]]
    # Positions come back from just before they were flattened, where they can.
    grids = [
        tensor
        for tensor in between
        if isinstance(tensor, KerasTensor) and len(tensor.shape) == len(earlier.shape)
    ]
    have, want, *grid = backend.to_numpy(
        graph.run([later, earlier, *grids[-1:]], graph.input, sample)
    )
    shapes = [a.shape[1:] for a in grid if a.size == have.size] + [want.shape[1:]]
    for shape in shapes:
        x, have = _resized(x, shape), backend.to_numpy(_resized(have, shape))
    return _mapped(x, have, want)


def unroll(
    graph: Graph, decoders: dict[Block, list[keras.Layer]], sample: Any
) -> keras.Model:
    """Returns the model that encodes up to the last block, and decodes again.

    Where the model branches, decoding follows the deepest branch. It ends at the
    model's input, or, for several inputs, ids or audio, at the first block's.
    """
    last = list(decoders)[-1]
    inputs = tree.map_structure(
        lambda t, a: keras.Input(a.shape[1:], dtype=t.dtype, name=t.name),
        graph.input,
        sample,
    )
    x = graph.run(last.output, graph.input, inputs, training=None)
    block: Block | None = last
    while block is not None:
        for layer in decoders[block]:
            x = layer(x)
        if len(x.shape) > len(block.input.shape):  # Members that share their input.
            x = x[:, 0]
        rebuilt, below = block.input, graph.upstream(block.input)[0]
        block = next((b for b in reversed(decoders) if b.call in below), None)
        if block is not None:
            x = _bridge(x, graph, sample, rebuilt, block.output)
    lossy = any(
        type(call.layer).__name__ in ("Embedding", "LogMel", "MelSpectrogram")
        or hasattr(call.layer, "output_mode")  # Lookups, and their kin.
        for call in below
    )
    if isinstance(graph.input, KerasTensor) and not lossy:
        x = _bridge(x, graph, sample, rebuilt, graph.input)
    autoencoder = keras.Model(inputs, x, name="autoencoder")
    autoencoder.compile(_optimizers.make(), "mean_squared_error")
    return autoencoder
