"""Chooses a table's members. Held-out rows then weigh them and stop them."""

import dataclasses
import math
import warnings

import numpy as np

from hinton_recipes import rules
from hinton_recipes.data import targets
from hinton_recipes.data.statistics import columns, outliers
from hinton_recipes.models import stacks
from hinton_recipes.planning import architecture, defaults, regularization, scheduling
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft
from hinton_recipes.plans import Member


def _are_pixels(draft: Draft) -> bool:
    return len(draft.scaling.scale) < math.prod(draft.input_shape)


def suit(draft: Draft, data: Description) -> bool:
    """Returns whether to train members. Adversarial noise needs one long run."""
    if data.frontend.is_convolutional or draft.consistency:
        return False
    has_rows = draft.num_examples > math.prod(draft.input_shape)
    is_dense = (
        has_rows
        and data.is_redundant
        and draft.task == "classification"
        and data.classes_lie_apart
    )
    return draft.task != "classification" or not (_are_pixels(draft) or is_dense)


def _by_rows(draft: Draft, ends: tuple[float, float]) -> float:
    rows = np.log(defaults.MEMBER_ROWS_RANGE)
    return float(np.interp(math.log(draft.num_examples), rows, ends))


def _tame_targets(draft: Draft, data: Description) -> np.ndarray:
    """Returns a regression's targets, with wild ones that nothing foretells clipped."""
    y = targets.as_columns(data.labeled.labels).astype("float64")
    low, high = outliers.tame_range(y)
    sampled = targets.as_columns(data.y)
    rows = np.flatnonzero(((y < low) | (y > high)).any(axis=1))
    is_wild = ((sampled < low) | (sampled > high)).any(axis=1)
    if outliers.are_a_tail(y, low, high) or outliers.are_foreseeable(
        data.scaled(data.x), np.ravel(is_wild)
    ):
        return y
    found = ", ".join(f"row {row} ({np.squeeze(y[row]).tolist()})" for row in rows[:5])
    found += f" and {len(rows) - 5:,} more" * (len(rows) > 5)
    reason = f"far beyond the other targets, and so clipped: {found}"
    warnings.warn(f"Some targets lie {reason}. Rows are counted from 0.", stacklevel=2)
    y = np.clip(y, low, high)
    draft.choose(
        reason, target_range=(low, high), targets=targets.describe(y, draft.task)
    )
    return y


def _choose_kinds(draft: Draft, data: Description) -> None:
    effort = defaults.at(draft.effort, defaults.MEMBER_EFFORTS)
    kinds = [Member(*network) for network in effort.networks]
    kinds.append(Member(bin_scale=defaults.LINEAR_BIN_SCALE, is_linear=True))
    if draft.task == "regression":
        y = _tame_targets(draft, data)
        third_moment = ((y - y.mean(axis=0)) ** 3).mean(axis=0)
        is_skewed = third_moment > defaults.SKEWED * y.std(axis=0) ** 3
        if y.min() >= 0 and is_skewed.all():
            kinds[1] = dataclasses.replace(kinds[1], log_link=True)
            kinds.append(dataclasses.replace(kinds[-1], log_link=True))
    reason = f"held-out rows weigh and stop each: {' '.join(map(repr, kinds))}"
    draft.choose(reason, members=kinds, dropout=max(kind.dropout for kind in kinds))
    folds = round(_by_rows(draft, effort.folds))
    draft.choose("members of each kind, each holding out other rows", folds=folds)
    share = _by_rows(draft, (1 / effort.folds[0], 1 / defaults.HELD_OUT_ONE_IN))
    enough = defaults.MEMBER_HELD_OUT_ROWS / draft.num_examples
    share = min(share, max(enough, defaults.MEMBER_LEAST_HELD_OUT_SHARE))
    reason = "by each member, unless you pass validation_data"
    draft.choose(reason, validation_fraction=float(f"{share:.3g}"))


def _choose_bins(draft: Draft, data: Description) -> None:
    x = data.scaled(data.x)
    varied = columns.non_binary_columns(data.frontend.before_scaling(data.x))
    count = min(defaults.BINS, defaults.BIN_BUDGET // max(len(varied), 1))
    if count >= defaults.BINS / 4 and not _are_pixels(draft):
        bins = columns.quantile_bins(x, varied, count)
        draft.choose("to follow sharp changes along one column" * bool(bins), bins=bins)


def _choose_units(draft: Draft, networks: int) -> None:
    rows, depth = draft.num_examples, rules.MIN_HIDDEN_LAYERS
    affordable = draft.limits.table_flops / (6 * defaults.MEMBER_LEAST_PASSES * rows)
    wanted = int(min(rules.min_parameters(rows, draft.effort), affordable))
    inputs, outputs = architecture.dense_inputs(draft), len(draft.targets.mean)
    width = stacks.width_for(wanted / networks, inputs, outputs, depth)
    least = defaults.at(draft.effort, defaults.MEMBER_EFFORTS).units
    width = max(width, 16 * round(least / 16))
    draft.choose(architecture.reason_for_units(draft, wanted), units=(width,) * depth)


def _choose_schedule(draft: Draft, data: Description, networks: int) -> None:
    flops = architecture.flops_per_row(draft)
    affordable = draft.limits.table_flops / flops / networks
    growth = math.sqrt(max(draft.num_examples / defaults.MEMBER_ROWS_RANGE[1], 1))
    batch_size = _by_rows(draft, defaults.MEMBER_BATCH_RANGE)
    effort = defaults.at(draft.effort, defaults.MEMBER_EFFORTS)
    steps = effort.steps * _by_rows(draft, defaults.MEMBER_STEP_SHARE_RANGE)
    total = min(batch_size * steps * growth, affordable)
    batch_size = scheduling.batch_size_for(
        draft, min(batch_size * growth**0.5, total / steps), 2**10
    )
    scheduling.choose_pretraining_steps(draft, data, total * networks)
    groups = max(total / batch_size / defaults.STEP_GROUP, 1)
    each = math.ceil(groups / effort.epochs)
    scheduling.choose_epochs(draft, round(groups / each), each, batch_size)
    rate = defaults.MEMBER_RATE * math.sqrt(
        defaults.MEMBER_EFFORTS["standard"].units / draft.units[0]
    )
    rate *= scheduling.easing(draft)
    draft.choose(
        "Adam's peak, with warm-up and decay", learning_rate=float(f"{rate:.2g}")
    )


def choose(draft: Draft, data: Description) -> None:
    """Chooses the members, what they read, their folds and the longest run."""
    draft.set(scaling=data.unbend())
    _choose_kinds(draft, data)
    _choose_bins(draft, data)
    networks = draft.folds * sum(not kind.is_linear for kind in draft.members)
    _choose_units(draft, networks)
    if data.is_redundant:
        regularization.choose_input_dropout(draft, data)
    regularization.choose_smoothing(draft)
    _choose_schedule(draft, data, networks)
