"""Chooses the noise that training adds, and the use of unlabelled rows."""

import math
from typing import Any

import numpy as np

from hinton_recipes import rules
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft

# Classes are well apart if their margin is this share of the rows' spacing.
_CLEAR_MARGIN = 0.1
# The longest adversarial step, as a share of that spacing.
_LONGEST_STEP = 0.35


def _between(
    value: float, ends: tuple[float, float], rates: tuple[float, float]
) -> float:
    return round(float(np.interp(value, ends, rates)), 2)


def _table(draft: Draft, data: Description) -> None:
    # A few columns cannot stand in for each other, however alike they are.
    many = min(1, math.prod(draft.input_shape) / 100)
    spare = _between(data.redundancy, (0.6, 0.85), (0, many))
    reason = f"the other columns explain {data.redundancy:.0%} of a column"
    draft.choose(reason, input_dropout=round(0.15 * spare, 2))
    draft.choose(
        "in place of any weight penalty", dropout=_between(spare, (0, 1), (0.3, 0.1))
    )
    if draft.task != "classification":
        return
    draft.choose("in training only; calibration undoes it", label_smoothing=0.1)
    if spare > 0.5 and data.margin > _CLEAR_MARGIN * data.spacing:
        step = min(2 * data.margin, _LONGEST_STEP * data.spacing)
        reason = f"the classes lie apart, by a margin of {data.margin:.2g}"
        draft.choose(reason, adversarial_step=float(f"{step:.2g}"))


def _frontend(draft: Draft) -> None:
    if draft.task == "regression":
        draft.choose("a shift could change the target", augment=False)
        draft.choose("in place of any weight penalty", dropout=0.1)
        return

    def by_rows(few: float, many: float) -> float:
        return _between(math.log10(draft.num_examples), (3, 4.7), (few, many))

    draft.choose("small shifts; no mirroring or colour change", augment=True)
    reason = "on the frontend's features; more for fewer examples"
    draft.choose(reason, input_dropout=by_rows(0.5, 0.2))
    draft.choose("in place of any weight penalty", dropout=by_rows(0.3, 0.1))
    if draft.task == "classification":
        reason = "in training only; calibration undoes it"
        draft.choose(reason, label_smoothing=by_rows(0.3, 0.1))


def _unlabeled(draft: Draft, data: Description) -> None:
    counts = (
        f"{draft.num_examples:,} labelled and {data.num_unlabeled:,} unlabelled rows"
    )
    few = draft.num_examples <= min(rules.FEW_LABELS, data.num_unlabeled)
    draft.choose(
        f"{counts}: {'labels are few' if few else 'little to gain'}", pretrain=few
    )
    if few and draft.task == "classification":
        draft.choose("unlabelled rows must get one answer under noise", consistency=2.0)
        step = float(f"{_LONGEST_STEP * data.spacing:.2g}")
        reason = f"neighbouring rows lie {data.spacing:.2g} apart"
        draft.choose(reason, adversarial_step=step)


def choose(draft: Draft, data: Description, augment: Any) -> None:
    """Chooses dropout, augmentation, smoothing and the stages of training."""
    if draft.modality == "table":
        _table(draft, data)
    else:
        _frontend(draft)
    if augment is not None:
        draft.choose("as asked", augment=augment)
    _unlabeled(draft, data)
