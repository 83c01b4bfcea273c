"""The views through random filters that series and sound have in common."""

from typing import Any

import keras
from keras import KerasTensor

from hinton_recipes import _checks, layers
from hinton_recipes.layers.random_filters import KINDS
from hinton_recipes.models.frontends.base import View
from hinton_recipes.plans import Plan

# By whether the inputs are log-mel frames.
_KINDS = {False: KINDS, True: KINDS[:-1]}
_SEGMENTS = {False: 12, True: 4}


def names(spectral: bool) -> tuple[str, ...]:
    """Returns the views that suit log-mel frames, or else series."""
    return (*_KINDS[spectral], "position")


def view(name: str, x: KerasTensor, plan: Plan, seed: int, spectral: bool) -> View:
    """Returns one kind of filter pooled over all time, or every kind by segments."""
    _checks.one_of("A view", name, names(spectral))
    assert plan.readouts
    width = plan.readouts.width
    options: dict[str, Any] = {"stride": plan.readouts.stride, "spectral": spectral}
    if name in KINDS:
        return View(
            layers.RandomFilters(
                width, name, seed=seed, name=f"{name}_filters", **options
            )(x)
        )
    segments = _SEGMENTS[spectral]
    parts = [
        layers.RandomFilters(
            max(width // segments, 1),
            kind,
            segments,
            seed=seed + n,
            name=f"{name}_{kind}",
            **options,
        )(x)
        for n, kind in enumerate(_KINDS[spectral])
    ]
    return View(keras.layers.Concatenate(dtype="float32", name=name)(parts))
