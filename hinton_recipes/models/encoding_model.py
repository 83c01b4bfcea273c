"""The model that takes raw tables and the names of classes."""

import os
import pathlib
import warnings
from typing import Any, Self

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes import _checks, backend
from hinton_recipes._saving import register
from hinton_recipes.data import encoding as encodings
from hinton_recipes.data.encoding import Encoding, by_labels
from hinton_recipes.inspection.graph import activation_name
from hinton_recipes.inspection.output_layer import PROBABILITIES
from hinton_recipes.tables import frames

_LISTED_INPUTS = 30


def _is_tensor(x: Any) -> bool:
    return ops.is_tensor(x) or isinstance(x, keras.KerasTensor)


def _as_tensors(x: Any) -> Any:
    """Returns encoded rows in the form in which no model takes them for raw ones."""

    def converted(part: Any) -> Any:
        is_array = isinstance(part, np.ndarray) or frames.is_frame(part)
        return ops.convert_to_tensor(np.asarray(part)) if is_array else part

    return tree.map_structure(converted, x)


class Encodes:
    """Has a `keras.Model` encode its rows, by `encoding`, before it reads them."""

    encoding = Encoding()

    def encode(self, x: Any) -> Any:
        """Returns raw rows as the numbers that the layers, and any export, take."""
        return self.encoding.inputs(x)

    @property
    def _stock(self) -> Any:
        return super()

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As in Keras. Target encodings are read out of fold, as in training."""
        if "validation_data" in kwargs:
            kwargs["validation_data"] = self.encoding.rows(kwargs["validation_data"])
        if "class_weight" in kwargs:
            kwargs["class_weight"] = self.encoding.labels.class_weight(
                kwargs["class_weight"]
            )
        return self._stock.fit(*self.encoding.rows((x, y), by_labels), *args, **kwargs)

    def train_on_batch(self, x: Any, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return self._stock.train_on_batch(
            *self.encoding.rows((x, y), by_labels), *args, **kwargs
        )

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return self._stock.evaluate(*self.encoding.rows((x, y)), *args, **kwargs)

    def test_on_batch(self, x: Any, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        x, y = self.encoding.rows((x, y))
        return self._stock.test_on_batch(_as_tensors(x), y, *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return self.encoding.labels.restored(
            self._stock.predict(self.encode(x), *args, **kwargs)
        )

    def predict_on_batch(self, x: Any) -> Any:
        return self.encoding.labels.restored(
            self._stock.predict_on_batch(_as_tensors(self.encode(x)))
        )


@register
class EncodingModel(Encodes, keras.Model):
    """A Functional model that matches a table's columns by name, and encodes them.

    `predict`, `evaluate` and `fit` take a pandas, polars or Arrow table, a dict of
    columns, one row as a dict, or an array of the training columns in their order. They
    take the names of classes too.
    """

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Takes raw rows as `predict` does. Tensors reach the layers as they are."""
        is_named = self.encoding.table and isinstance(inputs, dict)
        if not is_named and any(map(_is_tensor, tree.flatten(inputs))):
            return super().__call__(inputs, *args, **kwargs)
        outputs = super().__call__(_as_tensors(self.encode(inputs)), *args, **kwargs)
        if self.encoding.labels.offset and not kwargs.get("training"):
            # As an array, since not every backend has tensors of float64.
            return self.encoding.labels.restored(backend.to_numpy(outputs))
        return outputs

    @property
    def encoded_inputs(self) -> list[str]:
        """A line on each column of what `encode` returns."""
        return self.encoding.table.descriptions if self.encoding.table else []

    def export(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """As in Keras. An export holds the layers alone, so it says what they take."""
        super().export(filepath, *args, **kwargs)
        table, labels = self.encoding.table, self.encoding.labels
        lines = [f"{n}. {line}" for n, line in enumerate(self.encoded_inputs)]
        notes = []
        if table:
            notes.append(
                f"The export takes the {len(lines)} encoded inputs, in float32, that "
                "`model.encode(table)` returns and `model.encoded_inputs` lists:"
            )
        if labels.offset:
            notes.insert(0, f"Add {labels.offset} to the export's outputs, in float64.")
        if os.path.isdir(filepath) and notes:
            (folder := pathlib.Path(filepath, "assets.extra")).mkdir(exist_ok=True)
            (folder / "inputs.txt").write_text("\n".join([*notes, *lines]), "utf-8")
        if labels.offset or (table and not table.is_identity):
            shown = [line[:200] for line in lines[:_LISTED_INPUTS]]
            warnings.warn("\n".join([*notes, *shown]), stacklevel=2)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "encoding": self.encoding.to_json()}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        layers = {key: value for key, value in config.items() if key != "encoding"}
        model = super().from_config(layers, custom_objects)
        model.encoding = Encoding.from_json(config["encoding"])
        return model


def with_encoding(model: keras.Model, encoding: Encoding | None) -> keras.Model:
    """Returns a model of the same layers that takes raw rows, if they need encoding."""
    if not encoding:
        return model
    wrapped = EncodingModel(model.input, model.output, name=model.name)
    wrapped.encoding = encoding
    return wrapped


def class_names(model: keras.Model) -> list[Any]:
    """Returns the name of each of a classifier's probability columns.

    Where the labels were class numbers, those are the names.

    Example:

    >>> import hinton_recipes as hr
    >>> class_names(hr.build(hr.plan([[0.0], [1.0], [2.0]], ["cat", "ant", "cat"])))
    ['ant', 'cat']
    """
    _checks.model(model)
    if activation_name(model.layers[-1]) not in PROBABILITIES:
        raise ValueError(
            f"Expected a classifier. Received: {model.name!r}, whose outputs are not "
            "probabilities."
        )
    labels = encodings.of(model).labels
    return list(labels.names or labels.columns or range(model.output_shape[-1]))
