"""The frontend for targets that continue every channel of their window."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import _checks, layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.data.statistics import forecasts
from hinton_recipes.models import stacks
from hinton_recipes.models.frontends.base import View
from hinton_recipes.models.frontends.convolutional import Step
from hinton_recipes.models.frontends.series import Series
from hinton_recipes.plans import Plan

VIEWS = ("linear", "scaled_linear", "bent", "scaled_bent", "all_channels")
_POSITIONS = 48
# A view reads at most this many of a window's last values.
_MAX_VALUES = 768
# ReLUs of an unscaled window go astray at a level that they have not seen.
_TRUST_IN_LEVELS = 0.2


def _last(x: KerasTensor, steps: int) -> KerasTensor:
    if (older := x.shape[1] - max(steps, 1)) <= 0:
        return x
    return keras.layers.Cropping1D((older, 0), dtype="float32")(x)


def _by_channel(x: KerasTensor) -> KerasTensor:
    return keras.layers.Permute((2, 1), dtype="float32")(x)


class Forecast(Series):
    """One set of weights forecasts each channel from its own window.

    The network sees a window at mean 0 and deviation 1, so a later level or size is
    nothing new to it.
    """

    holds_last = True

    @property
    def channels(self) -> int:
        return self.channel_shape[-1]

    def default_filters(self, first: int = 32) -> tuple[int, ...]:
        return (first, first)

    def steps(self, filters: Sequence[int], convolutions: int) -> Iterator[Step]:
        size = self.shape[0]
        stride = math.ceil(size / _POSITIONS)
        for width in (width for width in filters for _ in range(convolutions)):
            sizes = [self.channels, size := math.ceil(size / stride)]
            yield Step(
                width, [1, max(5, 2 * stride)], [1, stride], sizes, [1, 1], sizes
            )
            stride = 2 if size > _POSITIONS / 2 else 1

    def vector(self, x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
        x = layers.ScaleWindows(name="scaled_windows")(_by_channel(x))
        x = keras.layers.Reshape((*x.shape[1:], 1))(x)
        options = plan.convolutions, plan.positive_weights, plan.max_norm
        return self.stages(x, plan.filters, seeds, *options)

    def reduced(self, x: KerasTensor) -> KerasTensor:
        shape = (self.channels, math.prod(x.shape[2:]))
        return keras.layers.Reshape(shape, name="vector")(x)

    def cost(self, plan: Any) -> tuple[int, float]:
        *_, last = self.steps(plan.filters, plan.convolutions)
        width = last.pooled[1] * last.filters
        others = (self.channels - 1) * stacks.weights_in([width, *plan.units])
        return width, super().cost(plan)[1] + others

    def num_outputs(self, plan: Any) -> int:
        return len(plan.targets.mean) // self.channels

    def has_steps_first(self, plan: Any) -> bool:
        """Returns whether the targets go step by step, or channel by channel."""
        return forecasts.has_steps_first(
            plan.targets.shape, self.channels, self.channels_first
        )

    def _flattened(self, x: KerasTensor, plan: Plan) -> KerasTensor:
        x = _by_channel(x) if self.has_steps_first(plan) else x
        return keras.layers.Flatten(dtype="float32")(x)

    def finish(
        self, outputs: KerasTensor, scaled: KerasTensor, plan: Plan
    ) -> KerasTensor:
        return self._flattened(
            layers.ScaleWindows()(_by_channel(scaled), outputs), plan
        )

    def view(
        self, name: str, fixed: KerasTensor, scaled: KerasTensor, plan: Plan, seed: int
    ) -> View:
        _checks.one_of("A view", name, VIEWS)
        assert plan.readouts
        if name == "all_channels":
            x = _last(scaled, _MAX_VALUES // self.channels)
            return View(
                keras.layers.Flatten(dtype="float32", name=name)(x), is_weighted=True
            )
        recent = _last(scaled, _MAX_VALUES)
        x, finish = _by_channel(recent), functools.partial(self._flattened, plan=plan)
        if name.startswith("scaled"):
            x = layers.ScaleWindows()(x)
            finish = functools.partial(self.finish, scaled=recent, plan=plan)
        if name != "linear":
            units = plan.readouts.width * name.endswith("bent")
            x = layers.RecentSteps(units, seed, name=name)(x)
        trust = _TRUST_IN_LEVELS if name == "bent" else 1.0
        return View(
            x, finish, is_weighted=True, trust=trust, is_linear=name == "linear"
        )

    def in_target_units(
        self, outputs: KerasTensor, scaled: KerasTensor, plan: Plan
    ) -> KerasTensor:
        spread = np.tile if self.has_steps_first(plan) else np.repeat
        scale, center = (
            spread(values, self.num_outputs(plan)).tolist()
            for values in (plan.scaling.scale, plan.scaling.center)
        )
        layer = keras.layers.Rescaling(scale, center, dtype="float32", name="outputs")
        return layer(outputs)
