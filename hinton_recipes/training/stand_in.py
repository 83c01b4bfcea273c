"""Lets callbacks treat the model that `fit` runs as the one that the user gets."""

from typing import Any

import keras

from hinton_recipes.data import encoding
from hinton_recipes.models.encoding_model import Encodes
from hinton_recipes.models.parts import ModelParts

_FORWARDED = (
    *("input", "inputs", "input_shape", "output", "outputs", "output_shape"),
    *("layers", "get_layer", "summary", "to_json", "get_weights", "set_weights"),
)
_STORING = ("save", "save_weights", "load_weights", "export")


class StandIn(Encodes, keras.Model):
    """A model whose layers, weights and files are those of `parts.model`."""

    def __init__(self, parts: ModelParts) -> None:
        super().__init__(name=parts.model.name, dtype="float32", autocast=False)
        self.inner_model, self.parts = parts.model, parts
        self.encoding = encoding.of(parts.model)


def _forwarded(name: str) -> Any:
    def store(self: StandIn, *args: Any, **kwargs: Any) -> Any:
        with self.parts.as_stored():
            return getattr(self.inner_model, name)(*args, **kwargs)

    if name in _STORING:
        return store
    return property(lambda self: getattr(self.inner_model, name))


for _name in (*_FORWARDED, *_STORING):
    setattr(StandIn, _name, _forwarded(_name))
