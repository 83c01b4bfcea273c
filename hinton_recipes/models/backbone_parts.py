"""The parts of a model on a backbone: while that is frozen, and in fine-tuning."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes import backend
from hinton_recipes.backend import Tensor
from hinton_recipes.inspection.graph import all_layers
from hinton_recipes.layers.pictures import other_views
from hinton_recipes.models import backbones, copying
from hinton_recipes.models.planned_parts import PlannedParts, ReadoutParts
from hinton_recipes.plans import Plan


@dataclasses.dataclass(eq=False)
class BackboneParts(ReadoutParts):
    """The parts of a network and a read-out on a backbone's stored features."""

    extractor: backbones.Extractor
    plan: Plan
    storable_bytes = 2**32

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plan.fine_tuning_steps and not self.extractor.upper_layers:
            raise ValueError(
                "`fine_tuning_steps` needs a Sequential or Functional backbone with "
                "Dense, convolutional or attention layers. Set it to 0."
            )
        if isinstance(self.plan.augment, keras.Layer):
            self._augmentation = copying.copy_of_layer(self.plan.augment)

    def prefix(self) -> Any:
        memo = backbones.Memo(self.extractor.model, self.plan.known_features)
        others = other_views(self.plan.symmetries)
        return lambda x: np.mean([memo(x), *(memo(one.of(x)) for one in others)], 0)

    def augmented(self, x: np.ndarray) -> np.ndarray:
        """Returns raw rows after the user's own augmentation."""
        lacks_channels = self.plan.modality == "image" and x.ndim == 3
        given = ops.convert_to_tensor(x[..., None] if lacks_channels else x)
        x = backend.to_numpy(self._augmentation(given, training=True))
        return x[..., 0] if lacks_channels else x

    def for_fine_tuning(self) -> FineTuningParts:
        """Returns the parts of the same layers, for a run with its own optimizer."""
        model = keras.Model(self.model.input, self.model.output)
        tensors = self.joined, self.joined, self.scaled
        last = self.mixture, self.mixture.output
        are_pictures = self.plan.modality == "image"
        return FineTuningParts(model, (), *tensors, last, self.extractor, are_pictures)


@dataclasses.dataclass(eq=False)
class FineTuningParts(PlannedParts):
    """The parts of that model, with the backbone's upper layers among those trained.

    What they read is stored for pictures alone: sequences would lose their masks.
    """

    extractor: backbones.Extractor
    stores_prefix: bool = False
    storable_bytes = 2**30

    def __post_init__(self) -> None:
        if self.stores_prefix:
            upper = self._graph[0].downstream(self.extractor.upper_layers)
            made = {id(x) for call in upper for x in tree.flatten(call.output)}
            read = {id(x): x for call in upper for x in call.inputs}
            self.features = tuple(x for key, x in read.items() if key not in made)

    def prefix(self) -> Any:
        lower = functools.partial(self._run, self.features, self.joined, training=False)
        return backend.on_arrays(lower, self.joined)

    def before_noise(self, features: Any, training: bool) -> Tensor:
        # As when the features were stored: without dropout, and with fixed statistics.
        return self._run(self.scaled, self.features, features, False)

    def rescale_logits(self, factor: float, shift: np.ndarray) -> None:
        self.last[0].rescale(factor, shift)

    @contextlib.contextmanager
    def unfrozen(self) -> Iterator[None]:
        """Returns the context in which the upper layers train, but for BatchNorm."""
        for layer in self.extractor.upper_layers:
            for inner in all_layers(layer):
                inner.trainable = not isinstance(inner, keras.layers.BatchNormalization)
        try:
            yield
        finally:
            for layer in self.extractor.upper_layers:
                layer.trainable = False
