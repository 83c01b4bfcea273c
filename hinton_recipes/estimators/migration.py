"""Opens the pickles of 0.1.0, which hold that release's own classes."""

import json
import os
import pickle
import types
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from hinton_recipes.data.encoding import Encoding
from hinton_recipes.models.encoding_model import with_encoding
from hinton_recipes.tables import frames
from hinton_recipes.tables.column_types import Reading
from hinton_recipes.tables.encoder import Column, TableEncoder
from hinton_recipes.tables.features import Feature, Number, OneHot

# They have since moved or changed, and only their attributes are read.
_VERSION_1_CLASSES = {
    ("hinton_recipes.data.columns", "Scaling"),
    ("hinton_recipes.data.forecasts", "LinearForecast"),
    ("hinton_recipes.estimators.cells", "Reading"),
    ("hinton_recipes.estimators.tables", "TableEncoder"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _VERSION_1_CLASSES:
            return types.SimpleNamespace
        return super().find_class(module, name)


def load(path: str | os.PathLike[str]) -> Any:
    """Returns the estimator that this or an earlier release pickled to `path`.

    It may be inside a `Pipeline` or a search. As with any pickle, open only files
    that you trust.
    """
    with open(path, "rb") as file:
        return _Unpickler(file).load()


def _as_json(config: dict[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, keras.Layer):
            return keras.saving.serialize_keras_object(value)
        return value.tolist() if hasattr(value, "tolist") else vars(value)

    return json.dumps(config, default=plain)


def _vocabularies(one_hot: Any) -> Iterator[tuple[list[str], bool]]:
    # What the pickle holds, since scikit-learn's methods may have changed since.
    for names, rare in zip(
        one_hot.categories_, one_hot._infrequent_indices, strict=True
    ):
        yield (
            (names if rare is None else np.delete(names, rare)).tolist(),
            rare is not None,
        )


def _encoder(old: Any, by_name: bool) -> TableEncoder:
    """Returns an encoder with the old inputs: numbers and dates, then 0/1 columns."""
    columns = [
        Column(
            frames.plain(name),
            read.kind,
            Reading(
                read.kind,
                read.unit,
                has_words=read.has_words or read.kind == "date",
                reads_bounds=False,
            ),
        )
        for name, read in old._readings.items()
    ]
    places = [
        n for n, column in enumerate(columns) if column.kind in ("number", "date")
    ]
    pairs = zip(places, np.nan_to_num(old._offsets).tolist(), strict=True)
    found: list[Feature] = [Number(n, "value", offset) for n, offset in pairs]
    parts = [(places[n], "value") for n in old._amounts]
    parts += [
        (n, "text")
        for n, read in enumerate(old._readings.values())
        if read.kind == "category" or read.has_words
    ]
    for (n, part), (levels, has_rare) in zip(
        parts, _vocabularies(old._one_hot), strict=False
    ):
        amounts = (
            [float(level or "inf") for level in levels] if part == "value" else None
        )
        found.append(OneHot(n, part, amounts or levels, has_rare))
    return TableEncoder(columns, found, by_name)


def from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Returns the state with its plan as JSON, and its encoder inside its model."""
    dropped = ("_sklearn_version", "encoder_", "_names", "_by_name")
    kept = {key: value for key, value in state.items() if key not in dropped}
    if "model_" not in state:
        return kept
    encoding = Encoding(_encoder(state["encoder_"], state["_by_name"]))
    if "classes_" in state:
        encoding = encoding.with_names(state["classes_"].tolist())
    old = state["model_"]
    kept["model_"] = model = with_encoding(old, encoding)
    if old.compiled:
        model.compile_from_config(old.get_compile_config())
        model.optimizer.set_weights(old.optimizer.variables)
    return kept | {"plan_": _as_json({"format_version": 1, **vars(state["plan_"])})}
