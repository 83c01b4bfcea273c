"""What the builder, the planner and training ask of a frontend."""

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes._seeds import Seeds
from hinton_recipes.data import named
from hinton_recipes.data.statistics.columns import Scaling
from hinton_recipes.models import copying
from hinton_recipes.plans import Plan


class View(NamedTuple):
    """Fixed features for a linear read-out.

    Attributes:
        features: Of shape `(rows, features)`, or `(rows, channels, features)` if
            channels share the read-out.
        finish: Turns the read-out's outputs into those that members have in common.
        is_weighted: Whether the features' sizes say how much each should count.
        trust: Its weight beside other views, before any evidence.
        is_linear: Whether its read-out is the plain linear model of the inputs.
    """

    features: KerasTensor
    finish: Callable[[KerasTensor], KerasTensor] = lambda x: x
    is_weighted: bool = False
    trust: float = 1.0
    is_linear: bool = False


class Frontend(abc.ABC):
    """How one kind of input is built into a vector, and what that costs.

    A model applies `fixed`, `augmented`, `arranged`, the scaling and `learned`, and
    then the dense layers. Any read-outs stand beside those, each on a `view`.

    Args:
        shape: One raw example's shape.

    Attributes:
        modality: As in `hr.Plan`.
        is_convolutional: Whether it reads spatial structure.
        is_costly: Whether `fixed` is worth computing once a row, and storing.
    """

    modality: ClassVar[str]
    is_convolutional: ClassVar[bool] = False
    is_costly = False

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)

    @property
    def input_shape(self) -> tuple[Any, ...]:
        """The shape that the model's input declares."""
        return self.shape

    def inputs(self, layout: named.Layout) -> tuple[Any, Any]:
        """Returns the model's inputs, and what they make: the rows of a run."""
        shape = self.input_shape
        if not layout:
            return (x := keras.Input(shape, name="inputs")), x
        inputs, columns = {}, []
        for key, own in layout:
            x = keras.Input(shape if None in shape else own, name=key.replace("/", "_"))
            inputs[key] = x
            columns.append(x if own else keras.layers.Reshape((1,), dtype="float32")(x))
        joining = keras.layers.Concatenate(dtype="float32", name="all_inputs")
        return inputs, joining(columns)

    def fixed(
        self, x: KerasTensor, filters: Sequence[int], convolutions: int
    ) -> KerasTensor:
        """Applies the layers that neither learn nor draw random numbers."""
        return x

    def augmented(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        """Applies the user's augmentation, and any of ours on unscaled inputs."""
        is_own = isinstance(plan.augment, keras.Layer)
        return copying.copy_of_layer(plan.augment)(x) if is_own else x

    def arranged(self, x: KerasTensor) -> KerasTensor:
        """Puts what is scaled alike on the last axis."""
        return x

    @abc.abstractmethod
    def before_scaling(self, x: np.ndarray) -> np.ndarray:
        """Returns raw rows, or a sample of them, as they reach the scaling."""

    @abc.abstractmethod
    def scaling(
        self, sample: np.ndarray, chunks: Iterable[np.ndarray]
    ) -> tuple[Scaling, str]:
        """Returns the scaling that suits a sample of raw rows, and the reason.

        `chunks` has all the rows, and is read only if the sample is not enough.
        """

    @abc.abstractmethod
    def learned(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        """Applies the layers from the scaled inputs to the first dense layer."""

    @abc.abstractmethod
    def cost(self, plan: Any) -> tuple[int, float]:
        """Returns the length of `learned`'s vector, and a row's multiplications."""

    def view(
        self, name: str, fixed: KerasTensor, scaled: KerasTensor, plan: Plan, seed: int
    ) -> View:
        """Returns the fixed view of this name."""
        raise ValueError(f"The view {name!r} is not for these inputs.")

    def num_outputs(self, plan: Any) -> int:
        """Returns the width of the network's last dense layer."""
        return len(plan.targets.mean)

    def finish(
        self, outputs: KerasTensor, scaled: KerasTensor, plan: Plan
    ) -> KerasTensor:
        """Returns that layer's outputs as one value for each class or target."""
        return outputs

    def in_target_units(
        self, outputs: KerasTensor, scaled: KerasTensor, plan: Plan
    ) -> KerasTensor:
        """Returns a regressor's predictions, given the result of `finish`."""
        scale, mean = list(plan.targets.scale), list(plan.targets.mean)
        layer = keras.layers.Rescaling(scale, mean, dtype="float32", name="outputs")
        return layer(outputs)
