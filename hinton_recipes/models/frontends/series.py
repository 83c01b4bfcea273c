"""The frontends for classifying series, and for forecasting them."""

import keras
from keras import KerasTensor

from hinton_recipes import layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.models import stacks
from hinton_recipes.models.frontends.convolutional import Convolutional
from hinton_recipes.plans import Plan


class Series(Convolutional):
    """Convolutions over time, averaged over it."""

    modality = "series"
    global_pooling = keras.layers.GlobalAveragePooling1D

    def default_filters(self, first: int = 32) -> tuple[int, ...]:
        return (4 * first,) * len(super().default_filters())


class Forecast(Series):
    """Keeps positions, and corrects the plan's linear forecast if it has one."""

    global_pooling = None

    def vector(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        if plan.forecast is None:
            return super().vector(x, plan, seeds)
        # The convolutions see a window's shape, which a trend leaves alone. Its
        # level goes round them, bounded, for the same reason.
        level = keras.layers.GlobalAveragePooling1D(dtype="float32", name="mean")(x)
        x = keras.layers.Subtract(dtype="float32", name="centred")([x, level])
        x = layers.Standardize([0], plan.forecast.swing, name="swing")(x)
        level = layers.Standardize([0], [1], clip=1, name="level")(level)
        x = super().vector(x, plan, seeds)
        return keras.layers.Concatenate(name="joined")([x, level])

    def in_target_units(
        self, outputs: KerasTensor, scaled: KerasTensor, plan: Plan
    ) -> KerasTensor:
        if plan.forecast is None:
            return super().in_target_units(outputs, scaled, plan)
        older = scaled.shape[1] - plan.forecast.steps
        x = keras.layers.Cropping1D((older, 0), dtype="float32", name="recent")(scaled)
        x = keras.layers.Flatten(dtype="float32", name="recent_values")(x)
        linear = keras.layers.Dense(
            outputs.shape[-1],
            kernel_initializer=stacks.constant(plan.forecast.kernel),
            bias_initializer=stacks.constant(plan.forecast.bias),
            trainable=False,
            dtype="float32",
            name="forecast",
        )(x)
        correction = keras.layers.Rescaling(
            list(plan.forecast.residual), dtype="float32", name="correction"
        )(outputs)
        return keras.layers.Add(dtype="float32", name="outputs")([linear, correction])
