"""The frontend for columns of numbers."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import backend, layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.data.statistics import columns
from hinton_recipes.models import stacks
from hinton_recipes.models.frontends.base import Frontend
from hinton_recipes.models.frontends.table_layers import OneHotColumns, PiecewiseLinear
from hinton_recipes.plans import Plan


class Table(Frontend):
    """Flattens each row, makes categories one-hot, and adds features of single columns.

    Args:
        shape: One raw example's shape.
        categories: As in `hr.Plan`.
    """

    modality = "table"

    def __init__(
        self, shape: Sequence[int], categories: Sequence[Sequence[int]] = ()
    ) -> None:
        super().__init__(shape)
        self.categories = categories

    def arranged(self, x: KerasTensor) -> KerasTensor:
        if len(x.shape) != 2:
            x = keras.layers.Flatten(dtype="float32", name="flatten")(x)
        return (
            OneHotColumns(self.categories, name="one_hot")(x) if self.categories else x
        )

    def before_scaling(self, x: np.ndarray) -> np.ndarray:
        x = x.reshape(len(x), -1)
        return backend.to_numpy(self.arranged(x)) if self.categories else x

    def scaling(
        self, sample: np.ndarray, chunks: Iterable[np.ndarray]
    ) -> tuple[columns.Scaling, str]:
        return columns.table_scaling(
            self.before_scaling(sample), map(self.before_scaling, chunks)
        )

    def learned(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        if plan.bins:
            x = PiecewiseLinear(**vars(plan.bins), name="bins")(x)
        x = stacks.input_dropout(x, plan.input_dropout, seeds)
        if not plan.periodic_features:
            return x
        # Fast waves memorize noisy labels, but suit the fine detail of a regression.
        frequency = 3.0 if plan.task == "regression" else 0.7
        return layers.PeriodicFeatures(
            plan.periodic_features,
            plan.periodic_columns,
            frequency,
            seeds(),
            name="periodic",
        )(x)

    def cost(self, plan: Any) -> tuple[int, float]:
        width = math.prod(self.shape) + len(plan.scaling.flagged)
        width += sum(levels - 1 for _, levels in self.categories)
        width += len(plan.bins.columns) if plan.bins else 0
        return width + len(plan.periodic_columns) * plan.periodic_features, 0
