"""Builds the linear read-outs that stand beside a network for series or sound."""

from typing import NamedTuple

import keras
from keras import KerasTensor

from hinton_recipes import layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.models.frontends import Frontend
from hinton_recipes.models.frontends.base import View
from hinton_recipes.plans import Plan


class Readout(NamedTuple):
    """A frozen dense layer on a view.

    Attributes:
        name: The view's.
        view: What it reads.
        layer: It gives zeros until it is solved.
        outputs: The layer's, finished by the view.
    """

    name: str
    view: View
    layer: keras.layers.Dense
    outputs: KerasTensor


def of(
    frontend: Frontend,
    fixed: KerasTensor,
    scaled: KerasTensor,
    plan: Plan,
    seeds: Seeds,
) -> list[Readout]:
    """Returns the read-outs that `plan` names."""
    found = []
    for name in plan.readouts.views if plan.readouts else ():
        view = frontend.view(name, fixed, scaled, plan, seeds())
        is_shared = len(view.features.shape) == 3
        layer = layers.PreciseDense(
            frontend.num_outputs(plan) if is_shared else len(plan.targets.mean),
            kernel_initializer="zeros",
            trainable=False,
            dtype="float32",
            name=f"readout_{name}",
        )
        found.append(Readout(name, view, layer, view.finish(layer(view.features))))
    return found
