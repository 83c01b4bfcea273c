"""Chooses the layers and their sizes, and counts the work of a training step."""

import math

import numpy as np

from hinton_recipes import rules
from hinton_recipes.data.statistics import forecasts
from hinton_recipes.data.statistics.columns import non_binary_columns
from hinton_recipes.models import frontends, stacks
from hinton_recipes.planning import defaults
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft
from hinton_recipes.plans import Plan

# One spatial axis gains nothing from the larger ones.
_SIZES_1D = defaults.FRONTEND_SIZES[-2:]


def dense_inputs(draft: Draft | Plan) -> int:
    """Returns how many values the first dense layer reads."""
    return frontends.of(draft).cost(draft)[0]


def flops_per_row(draft: Draft) -> float:
    """Returns the arithmetic of one row's forward and backward pass."""
    inputs, multiplications = frontends.of(draft).cost(draft)
    widths = [inputs, *draft.units, len(draft.targets.mean)]
    return 6 * (multiplications + stacks.weights_in(widths))


def reason_for_units(draft: Draft, wanted: int) -> str:
    """Returns the reason for layers that have so many parameters or more."""
    if wanted < rules.MIN_PARAMETERS_PER_EXAMPLE * draft.num_examples:
        return f"ReLUs; this effort's cap of {wanted:,} parameters applies"
    return "ReLUs, with ten or more parameters an example"


def choose_units(draft: Draft, least: int, depth: int) -> None:
    """Chooses `depth` dense layers, each at least so wide."""
    wanted = rules.min_parameters(draft.num_examples, draft.effort)
    inputs, outputs = dense_inputs(draft), frontends.of(draft).num_outputs(draft)
    width = max(least, stacks.width_for(wanted, inputs, outputs, depth))
    draft.choose(reason_for_units(draft, wanted), units=(width,) * depth)


def _table(draft: Draft, data: Description) -> None:
    x = data.frontend.before_scaling(data.x)
    size, columns = x.shape[1], non_binary_columns(x)
    is_wide = size >= defaults.WIDE_COLUMNS
    draft.choose("", periodic_columns=columns)
    shares_scale = len(draft.scaling.scale) < size
    like_pixels = shares_scale and data.redundancy > defaults.REDUNDANT
    if len(columns) < defaults.WIDE_COLUMNS and not like_pixels:
        reason = "to follow sharp changes along one column"
        draft.choose(reason, periodic_features=defaults.PERIODIC_FEATURES)
    # With few labels, further effort is better spent on steps than on width.
    limits = defaults.EFFORTS["standard"] if data.has_few_labels else draft.limits
    is_plain = is_wide and not draft.periodic_features
    width = limits.wide_table_units if is_plain else limits.table_units
    width = 32 * round(width / 32)
    choose_units(draft, width, rules.MIN_HIDDEN_LAYERS)


def _dilated_filters(draft: Draft, first: int) -> tuple[int, ...]:
    rows = np.log(defaults.FRONTEND_ROWS_RANGE)
    width = np.interp(math.log(draft.num_examples), rows, defaults.SERIES_FILTERS_RANGE)
    width *= first / _SIZES_1D[0][0]
    return (8 * round(width / 8),) * defaults.SERIES_STAGES


def enough_rows(draft: Draft, data: Description) -> float:
    """Returns the rows that a run must afford, or else its frontend is too large."""
    unlabeled = data.num_unlabeled * bool(draft.pretrain or draft.consistency)
    rows = draft.num_examples + unlabeled
    enough = min(draft.limits.least_passes * rows, draft.limits.least_rows)
    return enough * (defaults.UNLABELED_ROW_COST if unlabeled else 1)


def _convolutions(draft: Draft, data: Description, budget: float) -> None:
    frontend = data.frontend
    assert isinstance(frontend, frontends.Convolutional)
    if isinstance(frontend, frontends.SeriesRegression):
        y = data.y.reshape(len(data.y), -1).astype("float64")
        forecast, reason = forecasts.fit(data.scaled(data.x), y)
        draft.choose(reason, forecast=forecast)
    elif type(frontend) is frontends.Series:
        draft.choose("so that the last convolution sees the whole series", dilated=True)
    enough = enough_rows(draft, data)
    is_1d = len(frontend.grid_shape) == 2
    for first, convolutions in _SIZES_1D if is_1d else defaults.FRONTEND_SIZES:
        first = 8 * round(first * draft.limits.size / 8)
        filters = (
            _dilated_filters(draft, first)
            if draft.dilated
            else frontend.default_filters(first)
        )
        draft.choose("convolutions first, sized to the effort", filters=filters)
        draft.choose("in each stage", convolutions=convolutions)
        depth = max(1, rules.MIN_HIDDEN_LAYERS - len(filters) * convolutions)
        choose_units(draft, defaults.FRONTEND_UNITS, depth)
        shortfall = defaults.SMALLEST_FRONTEND_SHORTFALL if convolutions == 1 else 1
        if budget / flops_per_row(draft) >= enough / shortfall:
            break


def choose(draft: Draft, data: Description, budget: float) -> None:
    """Chooses the layers for a run of `budget` floating-point operations."""
    if data.frontend.is_convolutional:
        _convolutions(draft, data, budget)
    else:
        _table(draft, data)
