"""`ModelParts`: all that training knows of a model."""

import abc
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from hinton_recipes.backend import Tensor
from hinton_recipes.data.sources import Source


class ModelParts(abc.ABC):
    """A model, cut where training needs to reach into it.

    A step runs `prefix`, `before_noise`, `outputs` and `predictions` in turn.
    Noise and adversarial moves are added after the second.

    Attributes:
        model: The whole: from raw inputs to probabilities or predictions.
        stores_prefix: Whether `prefix` is worth computing once a row.
        storable_bytes: How much of its outputs may be stored, if more than is usual.
        noise_scale: The size of each column or channel where noise is added.
        helpers: Layers that training runs, and that are no part of `model`.
    """

    model: keras.Model
    stores_prefix = False
    storable_bytes = 0
    noise_scale: Any = 1.0
    helpers: Sequence[keras.Layer] = ()

    def fitting(self) -> contextlib.AbstractContextManager[None]:
        """Returns the context in which the model is trained."""
        return contextlib.nullcontext()

    def as_stored(self) -> contextlib.AbstractContextManager[None]:
        """Returns the context in which a model in training is saved or loaded."""
        return contextlib.nullcontext()

    def as_inputs(self, rows: Source) -> Source:
        """Returns a run's rows in the structure that `model` takes."""
        return rows

    def prefix(self) -> Callable[[Any], Any]:
        """Returns the function from a run's rows to features that do not change."""
        return lambda x: x

    @abc.abstractmethod
    def before_noise(self, features: Any, training: bool) -> Tensor:
        """Returns the tensor that noise is added to."""

    @abc.abstractmethod
    def outputs(self, x: Tensor, features: Any, training: bool) -> Tensor:
        """Returns the network's outputs, given the result of `before_noise`."""

    def final_outputs(self, x: Tensor, features: Any) -> Tensor:
        """Returns `outputs` as the finished model has them, which may take longer."""
        return self.outputs(x, features, training=False)

    def plainer_weights(self) -> list[np.ndarray] | None:
        """Returns any weights under which `final_outputs` is just `outputs`."""
        return None

    def joint_outputs(self, x: Tensor, moved: Tensor, features: Any) -> Tensor:
        """Returns `outputs` in training, for labelled `x` and then unlabelled rows.

        Those have been `moved` against their predictions. `features` has both.
        """
        both = ops.concatenate([x, ops.cast(moved, x.dtype)])
        return self.outputs(both, features, training=True)

    def logits(self, outputs: Tensor) -> Tensor:
        """Returns a classifier's `outputs` as one logit for each class or label."""
        return outputs

    @abc.abstractmethod
    def predictions(self, outputs: Tensor, x: Tensor) -> Tensor:
        """Returns what `model` gives, from `outputs` and the `x` that made them."""

    @abc.abstractmethod
    def rescale_logits(self, factor: float, shift: np.ndarray) -> None:
        """Changes `model`, so that its logits are multiplied and then shifted."""
