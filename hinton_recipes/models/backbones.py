"""Turns the user's backbone into a frozen model from raw rows to features."""

import hashlib
import itertools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, tree

from hinton_recipes import backend
from hinton_recipes.data import sources
from hinton_recipes.inspection.graph import (
    Graph,
    all_layers,
    has_graph,
    has_kernel,
)
from hinton_recipes.inspection.hidden_layers import block_of, hidden_calls
from hinton_recipes.inspection.network_record import NetworkRecord
from hinton_recipes.models import copying

# The last layers suit the task that they were trained for, and earlier ones transfer
# better (Evci et al., 2022). So features are also read at these shares of the depth.
_DEPTHS = (0.25, 0.5, 0.75)

# Makes a layer of this class, from these arguments.
_New = Callable[..., keras.Layer]


def takes_pictures(backbone: keras.Model) -> bool:
    """Returns whether `backbone` declares one input, and that is a picture."""
    if not has_graph(backbone) or len(backbone.inputs) > 1:
        return False
    shape = backbone.inputs[0].shape[1:]
    if len(shape) == 2 and None not in shape and min(shape) > 4:  # Or else a series.
        return any(isinstance(x, keras.layers.Conv2D) for x in all_layers(backbone))
    return len(shape) == 3


def like(inputs: Any) -> Any:
    """Returns new symbolic inputs like these."""
    return tree.map_structure(
        lambda x: keras.Input(x.shape[1:], dtype=x.dtype, name=x.name), inputs
    )


def inputs_for(backbone: keras.Model, record: NetworkRecord) -> Any:
    """Returns new symbolic rows: pictures as the user has them, or else its inputs."""
    if takes_pictures(backbone):
        return keras.Input(record.inputs[0][1], name="inputs")
    return like(record.inputs_of(backbone))


def _suited(x: KerasTensor, shape: tuple[Any, ...], new: _New) -> KerasTensor:
    """Returns pictures in the size and the channels of `shape`."""
    if len(x.shape) == 3:
        x = new(keras.layers.Reshape, (*x.shape[1:], 1))(x)
    pairs = zip((*shape, 1), x.shape[1:], strict=False)
    height, width, channels = (wanted or given for wanted, given in pairs)
    if x.shape[-1] not in (1, channels):
        raise ValueError(
            f"The backbone takes pictures of shape {shape}, with the channels last. "
            f"Received: {x.shape[1:]}. Only grey ones can be given more channels."
        )
    # Interpolation alone would skip most of a much larger picture's pixels.
    window = max(x.shape[1] // height, 1), max(x.shape[2] // width, 1)
    if max(window) > 1:
        x = new(keras.layers.AveragePooling2D, window)(x)
    if x.shape[1:3] != (height, width):
        x = new(keras.layers.Resizing, height, width)(x)
    if x.shape[-1] != channels:
        x = new(keras.layers.Concatenate)([x] * channels)
    return x if shape[2:] else new(keras.layers.Reshape, shape)(x)


def _is_feature(x: Any) -> bool:
    return (
        isinstance(x, KerasTensor)
        and keras.backend.is_float_dtype(x.dtype)
        and 2 <= len(x.shape) <= 5
        and x.shape[-1] is not None
    )


def _stage_ends(graph: Graph, top: list[KerasTensor]) -> list[KerasTensor]:
    """Returns up to three tensors, deepest last, that all work for `top` passes."""

    def depth(wanted: Any, known: Any = ()) -> int:
        return sum(has_kernel(call.layer) for call in graph.upstream(wanted, known)[0])

    whole = depth(top)
    cuts = {
        below: call.output
        for call in graph.upstream(top)[0]
        if _is_feature(call.output)
        and 0 < (below := depth(call.output)) < whole
        and below + depth(top, call.output) == whole
    }
    wanted = [share * whole for share in _DEPTHS if cuts]
    nearest = {min(cuts, key=lambda below: abs(below - one)) for one in wanted}
    return [cuts[below] for below in sorted(nearest)]


def _taps(graph: Graph) -> tuple[list[KerasTensor], list[keras.Layer]]:
    """Returns the tensors to read features from, and the layers past the last stage."""
    last = hidden_calls(graph)[-1:]
    ends = _stage_ends(graph, [call.output for call in last])
    # A classifier's outputs say little, and its last hidden layer says much.
    top = [block_of(graph, call).output for call in last]
    top += tree.flatten(graph.output)
    upper = [call.layer for call in graph.upstream(top, ends[-1:])[0]]
    taps = list({id(x): x for x in [*ends, *top]}.values())
    return taps, list(dict.fromkeys(filter(has_kernel, upper)))


class Extractor:
    """A frozen copy of a backbone, with its maps pooled and joined into one vector.

    Args:
        backbone: The user's, which is left as it is.
        inputs: From `inputs_for`.

    Attributes:
        model: From rows to features.
        upper_layers: Those that fine-tuning may train.
    """

    def __init__(self, backbone: keras.Model, inputs: Any) -> None:
        x = inputs = like(inputs)
        copy = copying.copy_of(backbone, like(inputs))
        graph = Graph(copy) if has_graph(copy) else None
        self._names = {tensor.name for tensor in tree.flatten(inputs)}
        theirs = {layer: layer.trainable for layer in all_layers(backbone)}
        # Nested models are replayed as one, where no two layers may share a name.
        for layer in dict.fromkeys(c.layer for c in graph.calls) if graph else [copy]:
            name = self._unused(layer.name)
            if layer not in theirs:
                layer.name = name
        if takes_pictures(backbone):
            x = _suited(x, backbone.inputs[0].shape[1:], self._new)
        self.upper_layers: list[keras.Layer] = []
        if graph:
            taps, self.upper_layers = _taps(graph)
            found = graph.run(taps, graph.input, x, training=None)
        else:
            found = tree.flatten(copy(x))
        if not (found := list(map(self._pooled, filter(_is_feature, found)))):
            raise ValueError(
                "`backbone` must give a vector or a feature map of floats, with a "
                f"fixed number of channels. Received: {backbone.name!r}."
            )
        joined = self._new(keras.layers.Concatenate)(found)
        self.model = keras.Model(inputs, joined, name="backbone")
        self.model.trainable = False
        for layer in theirs.keys() & all_layers(self.model):  # They have no weights.
            layer.trainable = theirs[layer]

    def _unused(self, name: str) -> str:
        names = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        self._names.add(name := next(one for one in names if one not in self._names))
        return name

    def _new(self, kind: Any, *args: Any) -> keras.Layer:
        return kind(*args, dtype="float32", name=self._unused(kind.__name__.lower()))

    def _pooled(self, x: KerasTensor) -> KerasTensor:
        if rank := len(x.shape) - 2:
            return self._new(getattr(keras.layers, f"GlobalAveragePooling{rank}D"))(x)
        return x


def _digest(arrays: Any) -> bytes:
    found = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        is_text = array.dtype == object
        found.update(repr(array.tolist() if is_text else array.shape).encode())
        found.update(b"" if is_text else np.ascontiguousarray(array).data)
    return found.digest()


class Memo:
    """Computes each row's features once, for all the runs that share `known`."""

    def __init__(self, model: keras.Model, known: dict[bytes, np.ndarray]) -> None:
        self._features = backend.on_arrays(
            lambda x: model(x, training=False), model.input
        )
        self._known, self._weights = known, _digest(model.get_weights())

    def __call__(self, x: Any) -> np.ndarray:
        rows = zip(*(a[:, None] for a in tree.flatten(x)), strict=True)
        keys = [self._weights + _digest(row) for row in rows]
        found = {key: self._known[key] for key in keys if key in self._known}
        if new := {key: row for row, key in enumerate(keys) if key not in found}:
            some = sources.pick(x, list(new.values()))
            found |= zip(new, self._features(some), strict=True)
        features = np.stack([found[key] for key in keys])
        if not np.isfinite(features).all():
            raise ValueError(
                "The backbone's features must be finite. Rows reach it as they are, so "
                "fill in any missing values (NaN) first, and give them its usual scale."
            )
        if len(self._known) * features[0].nbytes < sources.MAX_STORED_BYTES:
            self._known |= found
        return features
