"""The frontend that is the user's pretrained model."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.data import named
from hinton_recipes.data.statistics import columns
from hinton_recipes.layers.pictures import other_views
from hinton_recipes.models import backbones, stacks
from hinton_recipes.models.frontends.base import Frontend, View
from hinton_recipes.plans import Plan


class Backbone(Frontend):
    """A frozen backbone's features, averaged over the plan's symmetries.

    Args:
        plan: With a `backbone`, or a draft of one.

    Attributes:
        extractor: The copy of the backbone that `fixed` made.
    """

    is_costly = True
    extractor: backbones.Extractor

    def __init__(self, plan: Any) -> None:
        super().__init__(plan.input_shape)
        self._plan = plan

    def inputs(self, layout: named.Layout) -> tuple[Any, Any]:
        x = backbones.inputs_for(self._plan.backbone, self._plan.pretrained)
        return x, x

    def fixed(self, x: Any, filters: Sequence[int], convolutions: int) -> KerasTensor:
        self.extractor = backbones.Extractor(self._plan.backbone, x)
        others = other_views(self._plan.symmetries)
        views = [x, *(layers.Reorient(one, dtype="float32")(x) for one in others)]
        average = keras.layers.Average(dtype="float32", name="features")
        return average(list(map(self.extractor.model, views)))

    def augmented(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        return x  # The user's layer is for raw rows, and runs before they are stored.

    def before_scaling(self, x: np.ndarray) -> np.ndarray:
        return x

    def scaling(
        self, sample: np.ndarray, chunks: Iterable[np.ndarray]
    ) -> tuple[columns.Scaling, str]:
        spread = sample.std(axis=0, dtype="float64")
        spread += columns.LEAST_SPREAD * spread.mean() or 1
        centre = sample.mean(axis=0, dtype="float64")
        scaling = columns.Scaling(tuple(centre.tolist()), tuple(spread.tolist()))
        return scaling, "each feature's own"

    def learned(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        return stacks.input_dropout(x, plan.input_dropout, seeds)

    def cost(self, plan: Any) -> tuple[int, float]:
        return plan.pretrained.features, 0

    def view(
        self, name: str, fixed: KerasTensor, scaled: KerasTensor, plan: Plan, seed: int
    ) -> View:
        return View(scaled, is_linear=True)
