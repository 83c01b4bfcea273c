"""Chooses the noise that training adds, and the use of unlabelled rows."""

import math
from typing import Any

import numpy as np

from hinton_recipes import rules
from hinton_recipes.data.targets import rarity
from hinton_recipes.planning import defaults
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft

_AUGMENTATIONS = {
    "series": "small shifts, stretches and changes of gain",
    "audio": "shifts in time and pitch, colouring, noise, other clips and masks",
}


def _between(value: float, ends: Any, rates: tuple[float, float]) -> float:
    return round(float(np.interp(value, ends, rates)), 2)


def choose_smoothing(draft: Draft, amount: float = defaults.SMOOTHING) -> None:
    """Chooses a classifier's label smoothing."""
    if rare := rarity(draft.targets, draft.task):
        reason = "more would swamp a rare class's probabilities"
        draft.choose(reason, label_smoothing=round(amount * (1 - rare), 2))
    elif draft.task == "classification":
        draft.choose("in training only; calibration undoes it", label_smoothing=amount)


def _input_noise(draft: Draft) -> float:
    """Returns how much of the usual noise on the inputs the run has time for."""
    return draft.limits.input_noise if draft.num_examples > rules.FEW_LABELS else 1.0


def _adversarial(draft: Draft, data: Description) -> None:
    if draft.consistency:
        longest = defaults.LONGEST_UNLABELED_STEP * data.spacing
        # Where no column has stand-ins, a long step can cross into another class.
        step = min(longest, max(defaults.SAFE_STEP, data.redundancy_score * longest))
        reason = f"neighbouring rows lie {data.spacing:.2g} apart"
    elif data.classes_lie_apart:
        step = defaults.STEP_PER_MARGIN * data.margin * _input_noise(draft)
        step = min(defaults.LONGEST_STEP * data.spacing, step)
        reason = f"the classes lie apart, by a margin of {data.margin:.2g}"
    else:
        return
    draft.choose(reason, adversarial_step=float(f"{step:.2g}"))


def choose_table_moves(draft: Draft, data: Description) -> None:
    """Chooses how far a classifier's rows are moved against their predictions."""
    if draft.consistency or data.is_redundant:
        _adversarial(draft, data)


def choose_input_dropout(draft: Draft, data: Description) -> None:
    """Chooses a table's input dropout, by how redundant its columns are."""
    rate = defaults.TABLE_INPUT_DROPOUT * _input_noise(draft)
    reason = f"the other columns explain {data.redundancy:.0%} of a column"
    draft.choose(reason, input_dropout=round(rate * data.redundancy_score, 2))
    columns = math.prod(draft.input_shape)
    rates = (0, defaults.TABLE_INPUT_DROPOUT)
    least = _between(columns, defaults.INPUT_DROPOUT_COLUMNS_RANGE, rates)
    if draft.consistency and least > draft.input_dropout:
        reason = f"few labels would single out the wrong ones of {columns:,} columns"
        draft.choose(reason, input_dropout=least)


def _table(draft: Draft, data: Description) -> None:
    choose_input_dropout(draft, data)
    rate = _between(data.redundancy_score, (0, 1), defaults.TABLE_DROPOUT_RANGE)
    draft.choose("in place of any weight penalty", dropout=rate)
    choose_smoothing(draft)
    choose_table_moves(draft, data)


def _convolutions(draft: Draft) -> None:
    if draft.task == "regression":
        draft.choose("a shift could change the target", augment=False)
        rate = defaults.FRONTEND_DROPOUT
        draft.choose("in place of any weight penalty", dropout=rate)
        if draft.shares_channels:
            reason = "overlapping windows are soon memorized"
            draft.choose(reason, input_dropout=defaults.FORECAST_DROPOUT)
            draft.set(dropout=defaults.FORECAST_DROPOUT)
        return

    if draft.modality in _AUGMENTATIONS:
        draft.choose(_AUGMENTATIONS[draft.modality], augment=True)
        rate = defaults.SEQUENCE_DROPOUT
        draft.choose("in place of any weight penalty", dropout=rate, input_dropout=rate)
        choose_smoothing(draft)
        return

    def by_rows(rates: tuple[float, float]) -> float:
        ends = np.log(defaults.FRONTEND_ROWS_RANGE)
        return _between(math.log(draft.num_examples), ends, rates)

    draft.choose("small changes of position, and none of colour", augment=True)
    reason = "on the frontend's features; more for fewer examples"
    rate = defaults.FRONTEND_DROPOUT
    flattened = by_rows(defaults.FRONTEND_INPUT_DROPOUT_RANGE)
    draft.choose(reason, input_dropout=rate if draft.global_pooling else flattened)
    draft.choose("in place of any weight penalty", dropout=rate)
    smoothing = by_rows(defaults.FRONTEND_SMOOTHING_RANGE)
    choose_smoothing(draft, defaults.SMOOTHING if draft.consistency else smoothing)


def _choose_self_training(draft: Draft, data: Description) -> None:
    effort = defaults.at(draft.effort, defaults.READOUT_EFFORTS)
    room = effort.self_trained_rows - draft.num_examples
    if draft.task == "classification" and room > 0:
        reason = (
            "unlabelled rows for the read-outs, if folds of the labels gain by them"
        )
        draft.choose(reason, self_training=min(room, data.num_unlabeled))


def choose_stages(draft: Draft, data: Description, has_readouts: bool = False) -> None:
    """Chooses the uses of unlabelled rows that the run is to try."""
    counts = f"{draft.num_examples:,} labelled, {draft.num_unlabeled:,} unlabelled rows"
    few = data.has_few_labels
    verdict = "labels are few" if few else "little to gain"
    if draft.num_unlabeled > data.num_unlabeled:
        verdict = "the two are nothing alike"
    draft.choose(f"{counts}: {verdict}", pretrain=few)
    if few and has_readouts:
        draft.choose(f"{counts}: it gains nothing beside read-outs", pretrain=False)
        _choose_self_training(draft, data)
    # On series and sound, a network on few labels is too weak to teach itself.
    if (
        few
        and draft.task == "classification"
        and (draft.pretrained or not has_readouts)
    ):
        eased = data.frontend.is_convolutional * rules.scarcity(draft.num_examples)
        reason = "one answer for an unlabelled row under noise"
        weight = (defaults.CONSISTENCY - eased) * data.unlabeled_weight
        draft.choose(reason, consistency=round(weight, 2))


def choose(draft: Draft, data: Description) -> None:
    """Chooses one network's dropout, augmentation and smoothing."""
    if data.frontend.is_convolutional:
        _convolutions(draft)
    else:
        _table(draft, data)
