"""`build`: from a plan to a compiled model."""

from collections.abc import Sequence
from typing import Any

import keras

from hinton_recipes import _optimizers, optimizers
from hinton_recipes.inspection import compiled
from hinton_recipes.models import compiling, copying, from_plan
from hinton_recipes.models.compiling import Objective
from hinton_recipes.models.own_network import OwnParts
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.plans import Plan, check_plan


def compiled_parts(
    plan: Plan, loss: Any, metrics: Sequence[Any] | None, in_place: bool = False
) -> tuple[ModelParts, Objective]:
    """Returns the parts of the model of `plan`, and what it is compiled with.

    The user's network is copied, unless it is to be trained `in_place`.
    """
    parts: ModelParts
    objective = compiling.objective(plan, loss, metrics)
    theirs = plan.for_model(None).model
    if plan.own_network and theirs is not None:
        inputs = plan.own_network.inputs_of(theirs)
        parts = OwnParts(theirs if in_place else copying.copy_of(theirs, inputs), plan)
        objective = compiling.with_compiled(
            objective, theirs, parts.head, plan, has_metrics=metrics is not None
        )
    else:
        parts = from_plan.network(plan)
    # The optimizer is left unbuilt, so that users can still freeze layers.
    like = compiled.optimizer_of(theirs)
    if like is None and plan.optimizer == "conv_muon":
        like = optimizers.ConvMuon(keep_norm=not plan.own_network)
    optimizer = _optimizers.make(plan.learning_rate, like)
    options = objective.compile_arguments | compiled.execution_options(theirs)
    parts.model.compile(optimizer, **options)
    return parts, objective


def build(
    plan: Plan, *, loss: Any = None, metrics: Sequence[Any] | None = None
) -> keras.Model:
    """Returns the compiled, untrained model of `plan`. It takes raw inputs.

    For a plan made with `model=`, it holds a copy of that network, weights included,
    and for one made with `backbone=`, a frozen copy of that.

    Args:
        plan: From `hr.plan`.
        loss: In place of the task's usual loss. It gets probabilities, or
            predictions in the targets' own units.
        metrics: In place of the task's usual metrics.

    Example:

    >>> import numpy as np
    >>> import hinton_recipes as hr
    >>> build(hr.plan(np.eye(6), [0, 1, 2, 0, 1, 2])).output_shape
    (None, 3)
    """
    check_plan(plan)
    return compiled_parts(plan, loss, metrics)[0].model
