"""Reads rows for any Keras model, in the forms that its `fit` takes."""

from typing import Any

import keras
import numpy as np
from keras import tree

from hinton_recipes import backend
from hinton_recipes.data import encoding, reading
from hinton_recipes.data.sources import Mapped, Source
from hinton_recipes.data.streaming.datasets import is_dataset, may_differ_in_length
from hinton_recipes.inspection.graph import has_graph, inputs_of


def _fitted(array: np.ndarray, tensor: Any) -> np.ndarray:
    """Returns `array` in the shape and dtype of the model input `tensor`."""
    shape = array.shape
    if len(shape) == len(tensor.shape) - 1:
        shape = (*shape, 1)
    elif len(shape) == len(tensor.shape) + 1 and shape[-1] == 1:
        shape = shape[:-1]
    sizes = zip(tensor.shape[1:], shape[1:], strict=False)
    if len(shape) != len(tensor.shape) or any(a not in (None, b) for a, b in sizes):
        raise ValueError(
            f"The model's input {tensor.name!r} takes rows of shape "
            f"{tensor.shape[1:]}. Received: {array.shape[1:]}."
        )
    takes_text = tensor.dtype == "string"
    if takes_text != (array.dtype == object):
        raise ValueError(
            f"The model's input {tensor.name!r} must hold "
            f"{'text' if takes_text else 'numbers'}. Received: {array.flat[0]!r}. For "
            "a raw table, leave out `model=`."
        )
    if "int" in tensor.dtype and array.dtype.kind == "f" and np.isnan(array).any():
        raise ValueError(
            f"The model's input {tensor.name!r} takes whole numbers. Received: NaN. "
            "Give missing values an id of their own."
        )
    return array.reshape(shape).astype(
        object if takes_text else tensor.dtype, copy=False
    )


def arranged(source: Source, inputs: Any) -> Source:
    """Returns `source` as a model with these symbolic `inputs` takes it."""
    tensors = tree.flatten(inputs)
    names = sorted(inputs) if isinstance(inputs, dict) else [t.name for t in tensors]

    def arrange(x: Any) -> Any:
        parts = tree.flatten(x)
        if isinstance(x, dict) and (len(x) > 1 or len(names) > 1):
            parts = [x[name] for name in names if name in x]
        if len(parts) != len(tensors):
            found = list(x) if isinstance(x, dict) else f"{len(parts)} arrays"
            raise ValueError(f"The model's inputs are {names}. Received: {found}.")
        x = tree.pack_sequence_as(
            inputs, list(map(_fitted, parts, tensors, strict=True))
        )
        return tree.lists_to_tuples(x)  # `tf.data` would stack a list.

    return Mapped(source, arrange)


def like(x: Any) -> Any:
    """Returns symbolic inputs for a model that declares none, from a batch."""

    def dtype(array: np.ndarray) -> str | None:
        if array.dtype.kind not in "iu" or array.dtype == "uint8":
            return "string" if array.dtype == object else None
        # JAX has no 64-bit integers unless it is told to.
        return "int64" if array.dtype != "int32" and backend.TENSORFLOW else "int32"

    return tree.map_structure(lambda a: keras.Input(a.shape[1:], dtype=dtype(a)), x)


def takes_any_length(inputs: Any) -> bool:
    """Returns whether `inputs` is one sequence, which is then padded with zeros."""
    return not tree.is_nested(inputs) and inputs.shape[1:2] == (None,)


def read(
    model: keras.Model, x: Any, y: Any = None, *args: Any, **kwargs: Any
) -> Source:
    """Returns `x` as `model` takes it. The other arguments are `reading.read`'s."""
    return read_encoded(model, *encoding.of(model).rows((x, y)), *args, **kwargs)


def read_encoded(model: keras.Model, x: Any, *args: Any, **kwargs: Any) -> Source:
    """Likewise, for rows that need no more of the model's encoding."""
    if isinstance(x, Source) and kwargs.get("labeled") is False:
        x = Mapped(x, lambda rows: rows[:1], whole_rows=True)
    if not has_graph(model):
        # As in `fit`, a list of arrays holds one for each input.
        are_rows = isinstance(x, list) and not all(hasattr(a, "shape") for a in x)
        kwargs |= {"several": not are_rows, "audio": is_dataset(x)}
        source = reading.read(x, *args, text=True, **kwargs)
        return arranged(source, like(source.first[0]))
    inputs = inputs_of(model)
    if len(tree.flatten(inputs)) > 1 and hasattr(x, "columns"):
        x = {name: x[name] for name in x.columns}
    several = tree.is_nested(inputs) or isinstance(x, dict) or is_dataset(x)
    padded = takes_any_length(inputs) or may_differ_in_length(x)
    source = reading.read(x, *args, several=several, text=True, audio=padded, **kwargs)
    return arranged(source, inputs)


def alike(inputs: Any, labeled: Source, unlabeled: Source) -> list[Source]:
    """Returns both kinds of rows in one shape, since one batch holds both."""
    both = [arranged(rows, inputs) for rows in (labeled, unlabeled)]
    if takes_any_length(inputs):
        both = reading.equally_long(*both)
    ours, theirs = ([a.shape[1:] for a in tree.flatten(r.first[0])] for r in both)
    if ours != theirs:
        raise ValueError(
            f"`unlabeled` must have rows of shape {ours}, as `x` has. "
            f"Received: {theirs}."
        )
    return both
