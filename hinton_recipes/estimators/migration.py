"""Opens the pickles of 0.1.0, which hold that release's own classes."""

import json
import os
import pickle
import types
from typing import Any

import keras
import numpy as np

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


def _vocabularies(one_hot: Any) -> list[dict[str, Any]]:
    if one_hot is None:
        return []
    # What the pickle holds, since scikit-learn's methods may have changed since.
    pairs = zip(one_hot.categories_, one_hot._infrequent_indices, strict=True)
    return [
        {
            "common": names if rare is None else np.delete(names, rare),
            "has_rare": rare is not None,
        }
        for names, rare in pairs
    ]


def from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Returns an estimator's state with its plan and its encoder as JSON."""
    state = {key: value for key, value in state.items() if key != "_sklearn_version"}
    if plan := state.get("plan_"):
        state["plan_"] = _as_json({"format_version": 1, **vars(plan)})
    if encoder := state.get("encoder_"):
        state["encoder_"] = _as_json(
            {
                "columns": list(encoder._readings.values()),
                "offsets": encoder._offsets,
                "amounts": encoder._amounts,
                "vocabularies": _vocabularies(encoder._one_hot),
            }
        )
    return state
