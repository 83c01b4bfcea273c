"""The frontend for columns of numbers."""

import math
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.data.statistics import columns
from hinton_recipes.models import stacks
from hinton_recipes.models.frontends.base import Frontend
from hinton_recipes.plans import Plan


class Table(Frontend):
    """Flattens each row, and adds periodic features of single columns."""

    modality = "table"

    def arranged(self, x: KerasTensor) -> KerasTensor:
        if len(x.shape) == 2:
            return x
        return keras.layers.Flatten(dtype="float32", name="flatten")(x)

    def before_scaling(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), -1)

    def scaling(self, sample: np.ndarray) -> tuple[columns.Scaling, str]:
        return columns.table_scaling(self.before_scaling(sample))

    def learned(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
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
        return width + len(plan.periodic_columns) * plan.periodic_features, 0
