"""Builds the network that a `Plan` describes."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.layers.pictures import other_views
from hinton_recipes.models import frontends, members, readouts, stacks
from hinton_recipes.models.backbone_parts import BackboneParts
from hinton_recipes.models.encoding_model import with_encoding
from hinton_recipes.models.member_layers import mixed
from hinton_recipes.models.output_head import NEVER
from hinton_recipes.models.planned_parts import (
    MemberParts,
    PlannedParts,
    ReadoutParts,
    SymmetricParts,
)
from hinton_recipes.plans import Plan


def prior_logits(plan: Plan) -> np.ndarray:
    """Returns the output biases that predict how common each label is."""
    share = np.array(plan.targets.mean)
    if plan.task == "regression":
        return np.zeros_like(share)
    if plan.task == "multilabel":
        share = np.clip(share, 1e-4, 1 - 1e-4)
        return np.log(share / (1 - share))
    return np.log(share, out=np.full_like(share, NEVER), where=share > 0)


def _one_network(
    x: KerasTensor, plan: Plan, frontend: frontends.Frontend, seeds: Seeds
) -> tuple[KerasTensor, keras.Layer]:
    """Returns the last hidden layer's outputs, and the output layer."""
    outputs = frontend.num_outputs(plan)
    x = stacks.dense(
        x,
        plan.units,
        seeds,
        num_outputs=outputs,
        dropout=plan.dropout,
        max_norm=plan.max_norm,
        # A unit that passes on one input of thousands would lose most of them.
        reads_relu=frontend.is_convolutional and x.shape[-1] <= plan.units[0],
        positive=plan.positive_weights,
    )
    return x, keras.layers.Dense(
        outputs,
        kernel_initializer=stacks.small_weights(x.shape[-1], seeds()),
        bias_initializer=stacks.constant(prior_logits(plan)[:outputs]),
        dtype="float32",
        name="logits",
    )


def _views(
    inputs: Any, scaled: KerasTensor, logits: KerasTensor, plan: Plan
) -> list[KerasTensor]:
    """Returns `logits`, and those of the same layers on reoriented pictures."""
    chain = keras.Model(inputs, logits).layers
    start = next(n for n, layer in enumerate(chain) if layer.output is scaled) + 1
    found = [keras.layers.Identity(dtype="float32", name="unchanged_view")(logits)]
    for number, one in enumerate(other_views(plan.symmetries), 1):
        x = layers.Reorient(one, name=f"view_{number}")(scaled)
        for layer in chain[start:]:
            x = layer(x)
        found.append(x)
    return found


def network(plan: Plan) -> PlannedParts:
    """Returns the parts of the uncompiled model of `plan`."""
    seeds, frontend = Seeds(plan.seed), frontends.of(plan)
    inputs, joined = frontend.inputs(plan.input_layout)
    fixed = frontend.fixed(joined, plan.filters, plan.convolutions)
    x = frontend.arranged(frontend.augmented(fixed, plan, seeds))
    scaled = layers.Standardize(**vars(plan.scaling), name="scaled")(x)
    x = frontend.learned(scaled, plan, seeds)
    if plan.members:
        each = members.side_by_side(x, plan, scaled.shape[-1], seeds)
        last = members.mixture(plan, prior_logits(plan), seeds)
    else:
        each, last = _one_network(x, plan, frontend, seeds)
    x = logits = frontend.finish(last(each), scaled, plan)
    if beside := readouts.of(frontend, fixed, scaled, plan, seeds):
        # The network has all the weight until the read-outs are solved.
        shares = [1.0] + [0.0] * len(beside)
        mixture, x = mixed([logits, *(one.outputs for one in beside)], shares, seeds())
    elif plan.symmetries:
        logits, *_ = views = _views(inputs, scaled, logits, plan)
        mixture, x = mixed(views, [1 / len(views)] * len(views), seeds())
    if plan.task == "regression":
        outputs = frontend.in_target_units(x, scaled, plan)
        if plan.targets.shape:
            outputs = keras.layers.Reshape(plan.targets.shape, dtype="float32")(outputs)
    else:
        name = "softmax" if plan.task == "classification" else "sigmoid"
        outputs = keras.layers.Activation(name, dtype="float32", name="outputs")(x)
    model = with_encoding(keras.Model(inputs, outputs, name="recipe"), plan.encoding)
    features = fixed if frontend.is_costly else joined
    found = model, plan.input_layout, joined, features, scaled, (last, logits)
    if isinstance(frontend, frontends.Backbone):
        return BackboneParts(*found, beside, mixture, frontend.extractor, plan)
    if beside:
        return ReadoutParts(*found, beside, mixture)
    if plan.symmetries:
        return SymmetricParts(*found, mixture)
    return MemberParts(*found) if plan.members else PlannedParts(*found)
