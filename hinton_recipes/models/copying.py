"""Copies a user's model, with its weights, and perhaps with changes."""

from collections.abc import Collection
from typing import Any

import keras
from keras import tree

from hinton_recipes.data import encoding
from hinton_recipes.inspection.graph import all_layers, has_graph
from hinton_recipes.models.encoding_model import with_encoding


class Copier:
    """Copies models layer by layer. A subclass can change them on the way."""

    def __init__(self) -> None:
        self.copies: dict[Any, Any] = {}

    def changes(self, layer: Any) -> dict[str, Any]:
        """Returns what differs in the config of `layer`'s copy."""
        return {}

    def added_after(self, layer: Any) -> list[keras.Layer]:
        """Returns new layers to follow `layer`'s copy."""
        return []

    def copy(self, layer: Any) -> Any:
        """Returns the one copy of a layer or model, with new weights."""
        if layer in self.copies:
            return self.copies[layer]
        if has_graph(layer):
            copy = with_encoding(self._clone(layer), encoding.of(layer))
            if not layer.trainable:
                copy.trainable = False
        elif isinstance(layer, keras.layers.Lambda) or hasattr(layer, "get_vocabulary"):
            # No config holds these whole, and training never changes them.
            copy = layer
        else:
            copy = self._from_config(layer)
        self.copies[layer] = copy
        return copy

    def _unshared(self, value: Any) -> Any:
        """Returns a config's value, with copies of any layers that it holds."""
        if not any(isinstance(x, keras.Layer) for x in tree.flatten(value)):
            return value
        return tree.map_structure(
            lambda x: self.copy(x) if isinstance(x, keras.Layer) else x, value
        )

    def _from_config(self, layer: Any) -> Any:
        classes = {type(inner).__name__: type(inner) for inner in all_layers(layer)}
        try:
            config = {k: self._unshared(v) for k, v in layer.get_config().items()}
            with keras.saving.custom_object_scope(classes):
                return type(layer).from_config(config | self.changes(layer))
        except (NotImplementedError, TypeError) as error:
            raise ValueError(
                f"{layer.name!r} must be copied, but cannot be made again from its "
                f"config. Give {type(layer).__name__} a `get_config`, as saving needs."
            ) from error

    def _clone(self, model: keras.Model) -> keras.Model:
        if isinstance(model, keras.Sequential):
            first = model.inputs[0]
            stack = [
                keras.Input(batch_shape=first.shape, dtype=first.dtype, name=first.name)
            ]
            for layer in model.layers:
                stack += [self.copy(layer), *self.added_after(layer)]
            return keras.Sequential(stack, name=model.name)

        def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            x = self.copy(layer)(*args, **kwargs)
            for added in self.added_after(layer):
                x = added(x)
            return x

        # An uncompiled view, or the clone would be compiled too.
        view = keras.Model(model.input, model.output, name=model.name)
        return keras.models.clone_model(
            view, clone_function=lambda x: x, call_function=call
        )

    def copy_weights(self, but: Collection[Any] = ()) -> None:
        """Gives each built copy the weights and `trainable` flags of its original."""
        for old, new in self.copies.items():
            if (
                not isinstance(old, keras.Layer)
                or old is new
                or has_graph(old)
                or old in but
            ):
                continue
            inner = all_layers(new)
            for theirs, ours in zip(all_layers(old), inner, strict=False):
                ours.trainable = theirs.trainable
            new.set_weights(old.get_weights())
            for layer in inner:
                if hasattr(layer, "finalize_state"):  # `Normalization` caches weights.
                    layer.finalize_state()


def copy_of(model: keras.Model, inputs: Any) -> keras.Model:
    """Returns an uncompiled copy of `model`, which takes these symbolic inputs."""
    copier = Copier()
    copy = copier.copy(model)
    if not has_graph(copy):
        copy(inputs)
    copier.copy_weights()
    return copy


def copy_of_layer(layer: keras.Layer) -> keras.Layer:
    """Returns a copy of the user's layer, so that a plan's models share no state."""
    copier = Copier()
    copy = copier.copy(layer)
    if layer.weights and not copy.built:
        copy.build_from_config(layer.get_build_config())
    copier.copy_weights()
    return copy
