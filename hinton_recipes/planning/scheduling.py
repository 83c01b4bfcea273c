"""Chooses how long to train, in what batches, and what to hold out."""

import math

import numpy as np

from hinton_recipes.backend import replicas
from hinton_recipes.data import sources
from hinton_recipes.data.modality import AXES
from hinton_recipes.data.targets import rarity
from hinton_recipes.models import frontends
from hinton_recipes.planning import architecture, defaults
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft


def _spatial_axes(draft: Draft) -> int:
    return len(AXES.get(draft.modality, ()))


def _whole_budget(draft: Draft, data: Description) -> float:
    if data.frontend.is_convolutional:
        return draft.limits.convolution_flops
    return draft.limits.table_flops


def budget(draft: Draft, data: Description) -> float:
    """Returns the floating-point operations that the run may take."""
    rows = max(draft.num_examples + data.num_unlabeled, defaults.FEWEST_ROWS)
    flops = min(_whole_budget(draft, data), draft.limits.flops_per_row * rows)
    return flops * (defaults.VIDEO_BUDGET_SHARE if _spatial_axes(draft) == 3 else 1)


def _choose_held_out_share(draft: Draft) -> None:
    rows, (least, most) = draft.num_examples, defaults.HELD_OUT_RANGE
    parts = defaults.HELD_OUT_ONE_IN, defaults.MOST_HELD_OUT_ONE_IN
    if rows >= least * parts[1]:
        part = np.interp(rarity(draft.targets, draft.task), (0, 1), parts)
        room = sources.MAX_STORED_BYTES // (4 * math.prod(draft.input_shape))
        held = max(min(rows // part, most, room), least)
        reason = "to calibrate and to pick an epoch, unless you pass validation_data"
        draft.choose(reason, validation_fraction=float(f"{held / rows:.2g}"))
    elif draft.readouts and not draft.consistency and rows >= least:
        reason = "from the network alone: the read-outs train on every row"
        draft.choose(reason, validation_fraction=1 / parts[1])
    else:
        draft.choose("too few rows to spare any", validation_fraction=0.0)


def choose_validation(draft: Draft, split: str) -> None:
    """Chooses the rows to hold out. A table's members came with their share."""
    if not draft.members:
        _choose_held_out_share(draft)
    reasons = {
        "shuffled": "at random, class by class; else pass groups= or split='ordered'",
        "ordered": "the last rows are held out",
        "groups": "whole groups are held out",
        "windows": "the rows overlap, so the latest are held out, past a gap",
    }
    draft.choose(reasons[split], split=split)


def choose_trial(draft: Draft) -> None:
    """Chooses the length of the short runs on folds, where there is a use for them."""
    tries_stages = draft.pretrain or draft.consistency
    if (draft.readouts or draft.members) and not tries_stages:
        return
    steps = draft.epochs * math.ceil(draft.rows_per_epoch / draft.batch_size)
    share, least = defaults.SHORT_RUNS[bool(draft.consistency)]
    groups = max(share * steps, min(least, steps)) / defaults.STEP_GROUP
    is_few = draft.validation_fraction * draft.num_examples < defaults.CALIBRATION_ROWS
    reason = "on each fold of the labels, to calibrate by" * is_few
    if tries_stages:
        reason = "on each fold; unless these do well, the labels alone are trained on"
    draft.choose(reason, trial_steps=math.ceil(groups) * defaults.STEP_GROUP)


def choose_pretraining_steps(
    draft: Draft, data: Description, affordable: float
) -> None:
    """Chooses how long to pretrain, in a run that can afford so many rows."""
    if data.frontend.is_convolutional:
        affordable /= defaults.CONVOLUTION_PRETRAINING_COST
    rows = max(draft.num_examples, data.num_unlabeled, defaults.PRETRAINING_LEAST_ROWS)
    # A step for each layer costs about two such steps of the network.
    affordable *= defaults.PRETRAINING_SHARE / 2
    steps = min(affordable, defaults.PRETRAINING_PASSES * rows)
    steps /= defaults.PRETRAINING_BATCH
    group = defaults.PRETRAINING_EPOCHS * defaults.STEP_GROUP
    steps = int(np.clip(steps, group, defaults.PRETRAINING_MOST_STEPS))
    reason = "batches for each layer" if draft.pretrain else ""
    draft.choose(reason, pretrain_steps=steps // group * group)


def step_cost(draft: Draft) -> float:
    """Returns a labelled row's cost in a step, over that of a plain step."""
    extra_pass = defaults.FORWARD_COST * bool(draft.consistency)
    unlabeled = defaults.UNLABELED_PER_LABELED * bool(draft.consistency)
    return (1 + max(bool(draft.adversarial_step), extra_pass)) * (1 + unlabeled)


def labeled_rows(draft: Draft, data: Description, passes: float) -> float:
    """Returns the labelled rows to train on, in a run of about so many passes."""
    rows = max(draft.num_examples, defaults.FEWEST_ROWS)
    if not draft.consistency:
        return passes * rows
    share = defaults.UNLABELED_PASS_SHARE / defaults.UNLABELED_PER_LABELED
    return passes * max(rows, share * data.num_unlabeled)


def groups_and_epochs(draft: Draft, total: float, batch_size: int) -> tuple[float, int]:
    """Returns the groups of steps in `total` labelled rows, and the most epochs."""
    groups = max(total / batch_size / defaults.STEP_GROUP, 1)
    passes = total / draft.num_examples
    return groups, int(np.clip(min(passes, groups), 1, defaults.MAX_EPOCHS))


def choose_epochs(draft: Draft, epochs: int, groups: int, batch_size: int) -> None:
    """Records a run of `epochs`, each of so many `groups` of steps."""
    rows = draft.num_examples
    rows_per_epoch = groups * defaults.STEP_GROUP * batch_size
    draft.choose("the largest that leaves enough steps", batch_size=batch_size)
    draft.choose(
        "beside each labelled batch" if draft.consistency else "",
        unlabeled_batch_size=defaults.UNLABELED_PER_LABELED * batch_size,
    )
    draft.choose(
        f"of {rows_per_epoch:,} rows: {rows_per_epoch * epochs / rows:,.1f} passes",
        epochs=epochs,
        rows_per_epoch=rows_per_epoch,
    )


def batch_size_for(draft: Draft, wanted: float, largest: int) -> int:
    """Returns the allowed power of two that is nearest to `wanted`."""
    largest *= 2 ** round(2 * math.log2(draft.limits.size))
    largest //= defaults.UNLABELED_PER_LABELED if draft.consistency else 1
    return int(np.clip(2 ** round(math.log2(wanted)), defaults.LEAST_BATCH, largest))


def suit_devices(draft: Draft) -> None:
    """Enlarges a batch that would leave devices idle, and keeps most of the steps."""
    count, batch_size = replicas.count(), draft.batch_size
    rows = batch_size + draft.unlabeled_batch_size * bool(draft.consistency)
    wanted = count * defaults.DEVICE_ROWS[replicas.are_accelerators()]
    factor = 2 ** math.floor(math.log2(max(min(wanted, draft.num_examples) / rows, 1)))
    if factor == 1:
        return
    groups = draft.rows_per_epoch / batch_size / defaults.STEP_GROUP
    groups = draft.epochs * groups / factor**0.5
    epochs = int(np.clip(groups, 1, draft.epochs))
    choose_epochs(draft, epochs, max(round(groups / epochs), 1), batch_size * factor)
    draft.choose(f"enough rows for {count} such device(s)", batch_size=draft.batch_size)
    if draft.learning_rate and not draft.own_network:
        draft.set(learning_rate=float(f"{draft.learning_rate * factor**0.25:.2g}"))


def easing(draft: Draft) -> float:
    """Returns the share of the usual rate that a first layer this wide can take."""
    return min(1, math.sqrt(defaults.RATE_FAN_IN / architecture.dense_inputs(draft)))


def _rate(draft: Draft, data: Description) -> float:
    if draft.periodic_features:
        return defaults.PERIODIC_RATE
    if draft.shares_channels:
        return defaults.FORECAST_RATE
    if draft.readouts and draft.task != "regression" and not draft.pretrain:
        return defaults.SEQUENCE_RATE
    if data.frontend.is_convolutional:
        return defaults.CONVOLUTION_RATE
    return float(f"{easing(draft) * draft.limits.wide_table_rate:.2g}")


def _wanted_rows(draft: Draft, data: Description) -> float:
    limits, rows = draft.limits, draft.num_examples
    share = defaults.AUDIO_PASS_SHARE if draft.sample_rate else 1
    if not draft.readouts or draft.consistency:
        return labeled_rows(draft, data, share * limits.max_passes)
    # On very few rows the read-outs do most of the work.
    passes = share * defaults.at(draft.effort, defaults.READOUT_EFFORTS).passes
    rows += min(draft.self_training, defaults.UNLABELED_PER_LABELED * rows)
    if isinstance(data.frontend, frontends.Sound):
        rows *= data.frontend.excerpts
    passes = max(passes * math.sqrt(defaults.FEWEST_ROWS / rows), limits.least_passes)
    return (
        passes * rows * (defaults.FORECAST_PASS_SHARE if draft.shares_channels else 1)
    )


def choose(draft: Draft, data: Description) -> None:
    """Chooses the schedule that spends the budget, or less on little data."""
    flops = architecture.flops_per_row(draft)
    choose_pretraining_steps(draft, data, _whole_budget(draft, data) / flops)
    left = budget(draft, data) * (1 - defaults.PRETRAINING_SHARE * draft.pretrain)
    wanted = _wanted_rows(draft, data)
    total = min(left / flops / step_cost(draft), wanted)
    if draft.consistency:
        total *= defaults.MAIN_RUN_SHARES[data.frontend.is_convolutional]
    largest = defaults.TABLE_BATCH
    if data.frontend.is_convolutional:
        largest = defaults.CONVOLUTION_BATCH
    if _spatial_axes(draft) > 1:
        reason = "orthogonalized steps for the convolutions, and Adam for the rest"
        draft.choose(reason, optimizer="conv_muon")
    choose_run(draft, total, _rate(draft, data), largest)


def choose_run(draft: Draft, total: float, rate: float, largest: int) -> None:
    """Chooses a run of `total` labelled rows, in batches of up to `largest`."""
    draft.choose("the peak, with warm-up and decay", learning_rate=rate)
    is_adam = draft.optimizer == "adam"
    steps = defaults.WANTED_STEPS if is_adam else defaults.MUON_WANTED_STEPS
    batch_size = batch_size_for(draft, total / steps, largest)
    groups, epochs = groups_and_epochs(draft, total, batch_size)
    choose_epochs(draft, epochs, round(groups / epochs), batch_size)
