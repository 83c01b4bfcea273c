"""Chooses the layers and their sizes, and counts the work of a training step."""

import math

import numpy as np

from hinton_recipes import rules
from hinton_recipes.data import modality as modalities
from hinton_recipes.data.statistics import forecasts
from hinton_recipes.data.statistics.columns import graded
from hinton_recipes.models import stacks
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft
from hinton_recipes.plans import Plan

# The first stage's filters and the convolutions in a stage, largest first.
_FRONTENDS = ((64, 2), (48, 2), (32, 2), (32, 1), (16, 1))
# A frontend is too large unless the budget allows it this many passes over small
# data, or this many rows of large data.
_PASSES = {"fast": 8, "standard": 30, "best": 40}
_ROWS = {"fast": 3e5, "standard": 6e5, "best": 1.3e6}
# From this many columns on, a table is wide enough without added features.
_WIDE = 200
_TABLE_UNITS = {"fast": 256, "standard": 256, "best": 512}
_WIDE_TABLE_UNITS = {"fast": 384, "standard": 512, "best": 768}


def _frontend_shape(draft: Draft | Plan) -> tuple[int, ...]:
    shape = modalities.with_channels(draft.input_shape, draft.modality)
    if draft.sample_rate:
        return (100 * shape[0] // draft.sample_rate + 40, 40)
    return shape


def _cost(draft: Draft | Plan) -> tuple[int, float]:
    """Returns the first dense layer's inputs, and a row's multiplications below it."""
    if draft.modality == "table":
        columns = math.prod(draft.input_shape) + len(draft.scaling.flagged)
        return columns + len(draft.periodic_columns) * draft.periodic_features, 0
    return stacks.convolutional_cost(
        _frontend_shape(draft),
        draft.filters,
        draft.convolutions,
        draft.modality,
        keep_position=draft.task == "regression",
    )


def dense_inputs(draft: Draft | Plan) -> int:
    """Returns how many values the first dense layer reads."""
    return _cost(draft)[0]


def flops_per_row(draft: Draft) -> float:
    """Returns the arithmetic of one row's forward and backward pass."""
    inputs, multiplications = _cost(draft)
    widths = [inputs, *draft.units, len(draft.targets.mean)]
    return 6 * (multiplications + np.dot(widths[:-1], widths[1:]))


def _choose_units(draft: Draft, least: int, depth: int) -> None:
    wanted = rules.min_parameters(draft.num_examples, draft.effort)
    inputs, outputs = dense_inputs(draft), len(draft.targets.mean)
    width = max(least, stacks.width_for(wanted, inputs, outputs, depth))
    reason = "ReLUs, with ten or more parameters an example"
    if wanted < rules.MIN_PARAMETERS_PER_EXAMPLE * draft.num_examples:
        reason = f"ReLUs; this effort's cap of {wanted:,} parameters applies"
    draft.choose(reason, units=(width,) * depth)


def _table(draft: Draft, data: Description) -> None:
    size = math.prod(draft.input_shape)
    columns = graded(data.x.reshape(len(data.x), size))
    if data.has_few_labels and size < _WIDE:
        # Otherwise pretraining on two-valued columns measures worse than none.
        columns = tuple(range(size))
    draft.choose("", periodic_columns=columns)
    like_pixels = len(draft.scaling.scale) < size and data.redundancy > 0.5
    widths = _WIDE_TABLE_UNITS
    if len(columns) < _WIDE and not like_pixels:
        draft.choose("to follow sharp changes along one column", periodic_features=4)
    if size < _WIDE or draft.periodic_features:
        widths = _TABLE_UNITS
    # With few labels, further effort is better spent on steps than on width.
    width = widths["standard" if data.has_few_labels else draft.effort]
    _choose_units(draft, width, rules.MIN_HIDDEN_LAYERS)


def _frontend(draft: Draft, data: Description, budget: float) -> None:
    if draft.modality == "series" and draft.task == "regression":
        y = data.y.reshape(len(data.y), -1).astype("float64")
        forecast, reason = forecasts.fit(data.scaled(data.x), y)
        draft.choose(reason, forecast=forecast)
    shape = _frontend_shape(draft)
    rows = draft.num_examples + data.num_unlabeled
    # One dimension gains nothing from the larger frontends.
    for first, convolutions in _FRONTENDS if len(shape) > 2 else _FRONTENDS[-2:]:
        filters = stacks.default_filters(shape, draft.modality, first)
        if draft.modality == "series" and draft.task != "regression":
            # On few rows, short patterns generalize and long ones are memorized.
            filters = filters[: max(2, round(math.log2(draft.num_examples / 100)))]
        draft.choose("convolutions first, sized to the effort", filters=filters)
        draft.choose("in each stage", convolutions=convolutions)
        depth = max(1, rules.MIN_HIDDEN_LAYERS - len(filters) * convolutions)
        _choose_units(draft, 256, depth)
        enough = min(_PASSES[draft.effort] * rows, _ROWS[draft.effort])
        if convolutions == 1:  # Only a very short run is worth the smallest frontend.
            enough /= 4
        # Unlabelled rows cost more, and teach less.
        if budget / flops_per_row(draft) >= enough * (2 if data.num_unlabeled else 1):
            break


def choose(draft: Draft, data: Description, budget: float) -> None:
    """Chooses the layers for a run of `budget` floating-point operations."""
    if draft.modality == "table":
        _table(draft, data)
    else:
        _frontend(draft, data, budget)
    if (draft.modality, draft.task) == ("table", "regression"):
        reason = "signed weights measure better for regression on tables"
        draft.choose(reason, positive_weights=False)
    else:
        reason = "layers that read ReLUs start from HePositive"
        draft.choose(reason, positive_weights=True)
