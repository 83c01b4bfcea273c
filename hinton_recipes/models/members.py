"""Builds a table's members: networks and linear models, side by side in one model."""

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import _checks, initializers
from hinton_recipes._seeds import Seeds
from hinton_recipes.models import stacks
from hinton_recipes.models.member_layers import MemberDense, MemberDropout, Mixture
from hinton_recipes.plans import Member, Plan

# Adam moves a linear model further for each input that it has past this many.
_LINEAR_FAN_IN = 200


def _each(plan: Plan, kinds: list[Member], name: str) -> list[float]:
    return [getattr(kind, name) for kind in kinds for _ in range(plan.folds)]


def _bin_scales(plan: Plan, kinds: list[Member], start: int, factor: float = 1) -> list:
    if not plan.bins:
        return []
    scales = [factor * scale for scale in _each(plan, kinds, "bin_scale")]
    return [[start, start + len(plan.bins.columns), scales]]


def _networks(
    x: KerasTensor, plan: Plan, kinds: list[Member], start: int, seeds: Seeds
) -> KerasTensor:
    rates, outputs = _each(plan, kinds, "dropout"), len(plan.targets.mean)
    _checks.parameters(
        len(rates) * stacks.weights_in([x.shape[-1], *plan.units, outputs])
    )
    for number, width in enumerate(plan.units, 1):
        is_first = number == 1
        x = MemberDense(
            len(rates),
            width,
            "relu",
            initializers.matching(
                "relu", plan.positive_weights and not is_first, seeds()
            ),
            plan.max_norm,
            _bin_scales(plan, kinds, start) if is_first else [],
            has_gains=is_first,
            name=f"hidden_{number}",
        )(x)
        if most := max(rates):
            shares = [rate / most for rate in rates]
            x = MemberDropout(most, shares, seed=seeds(), name=f"dropout_{number}")(x)
    small = stacks.small_weights(x.shape[-1], seeds())
    return MemberDense(
        len(rates), outputs, None, small, dtype="float32", name="logits"
    )(x)


def _linear_models(
    x: KerasTensor, plan: Plan, kinds: list[Member], start: int
) -> KerasTensor:
    count, size = len(kinds) * plan.folds, min(1, _LINEAR_FAN_IN / x.shape[-1])
    scales = [[0, x.shape[-1], [size] * count], *_bin_scales(plan, kinds, start, size)]
    outputs = len(plan.targets.mean)
    return MemberDense(
        count, outputs, input_scales=scales, dtype="float32", name="linear"
    )(x)


def side_by_side(
    x: KerasTensor, plan: Plan, first_bin: int, seeds: Seeds
) -> KerasTensor:
    """Returns each member's outputs, in the order of `plan.members`."""
    networks = [kind for kind in plan.members if not kind.is_linear]
    found = _networks(x, plan, networks, first_bin, seeds)
    if not (linear := [kind for kind in plan.members if kind.is_linear]):
        return found
    both = [found, _linear_models(x, plan, linear, first_bin)]
    return keras.layers.Concatenate(1, dtype="float32", name="members")(both)


def mixture(plan: Plan, prior: np.ndarray, seeds: Seeds) -> Mixture:
    """Returns the layer that averages the networks, until held-out rows weigh all."""
    shares = np.array([not kind.is_linear for kind in plan.members])
    links = [kind.log_link for kind in plan.members]
    variation = (
        np.divide(plan.targets.scale, plan.targets.mean).tolist() if any(links) else []
    )
    return Mixture(
        (shares / shares.sum()).tolist(),
        prior.tolist(),
        links,
        variation,
        seeds(),
        name="mixture",
    )


def kind_of_each(model: keras.Model, plan: Plan) -> list[np.ndarray | None]:
    """Returns, for each of the model's weights, the kind that owns each of its rows."""
    is_linear = np.array([kind.is_linear for kind in plan.members])
    owners = {
        id(weight): np.flatnonzero(is_linear == (layer.name == "linear")).repeat(
            plan.folds
        )
        for layer in model.layers
        if isinstance(layer, MemberDense)
        for weight in layer.weights
    }
    return [owners.get(id(weight)) for weight in model.weights]
