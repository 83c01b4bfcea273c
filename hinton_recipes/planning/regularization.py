"""Chooses the noise that training adds, and the use of unlabelled rows."""

import math
from typing import Any

import numpy as np

from hinton_recipes import rules
from hinton_recipes.data.targets import has_rare_class
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft

# Classes are well apart if their margin is this share of the rows' spacing.
_CLEAR_MARGIN = 0.1
# The longest adversarial step, as a share of that spacing.
_LONGEST_STEP = 0.35
# A quarter of one column's scale.
_SAFE_STEP = 0.25
_MANY_ROWS = 50_000


def _between(value: float, ends: Any, rates: tuple[float, float]) -> float:
    return round(float(np.interp(value, ends, rates)), 2)


def _smoothing(draft: Draft, amount: float) -> None:
    if has_rare_class(draft.targets, draft.task):
        draft.choose("it would swamp a rare class's probabilities", label_smoothing=0.0)
    else:
        draft.choose("in training only; calibration undoes it", label_smoothing=amount)


def _adversarial(draft: Draft, data: Description, spare: float) -> None:
    longest = _LONGEST_STEP * data.spacing
    if draft.consistency:
        # Where no column has stand-ins, a long step can cross into another class.
        step = min(longest, max(_SAFE_STEP, spare * longest))
        reason = f"neighbouring rows lie {data.spacing:.2g} apart"
    elif data.margin > _CLEAR_MARGIN * data.spacing:
        step = min(longest, 2 * data.margin)
        reason = f"the classes lie apart, by a margin of {data.margin:.2g}"
    else:
        return
    draft.choose(reason, adversarial_step=float(f"{step:.2g}"))


def _table(draft: Draft, data: Description) -> None:
    # How far columns can stand in for each other. A few cannot, however alike.
    many = min(1, math.prod(draft.input_shape) / 100)
    spare = _between(data.redundancy, (0.6, 0.85), (0, many))
    reason = f"the other columns explain {data.redundancy:.0%} of a column"
    most = 0.15
    if draft.consistency:
        # Under less noise, very few labels can split look-alike classes wrongly.
        most += 0.2 * rules.scarcity(draft.num_examples)
    draft.choose(reason, input_dropout=round(most * spare, 2))
    rate = _between(spare, (0, 1), (0.15 if draft.task == "regression" else 0.25, 0.1))
    draft.choose("in place of any weight penalty", dropout=rate)
    if draft.task == "classification":
        _smoothing(draft, 0.1)
        if draft.consistency or spare > 0.5:
            _adversarial(draft, data, spare)


def _frontend(draft: Draft) -> None:
    if draft.task == "regression":
        draft.choose("a shift could change the target", augment=False)
        draft.choose("in place of any weight penalty", dropout=0.1)
        return

    def by_rows(few: float, many: float) -> float:
        ends = np.log([1000, _MANY_ROWS])
        return _between(math.log(draft.num_examples), ends, (few, many))

    draft.choose("small shifts; no mirroring or colour change", augment=True)
    reason = "on the frontend's features; more for fewer examples"
    draft.choose(reason, input_dropout=by_rows(0.5, 0.2))
    draft.choose("in place of any weight penalty", dropout=by_rows(0.3, 0.1))
    if draft.task == "classification":
        _smoothing(draft, 0.1 if draft.consistency else by_rows(0.3, 0.1))


def _unlabeled(draft: Draft, data: Description) -> None:
    counts = f"{draft.num_examples:,} labelled, {draft.num_unlabeled:,} unlabelled rows"
    few = data.has_few_labels
    verdict = "labels are few" if few else "little to gain"
    if draft.num_unlabeled > data.num_unlabeled:
        verdict = "the two are nothing alike"
    draft.choose(f"{counts}: {verdict}", pretrain=few)
    if few and draft.task == "classification":
        eased = (draft.modality != "table") * rules.scarcity(draft.num_examples)
        reason = "one answer for an unlabelled row under noise"
        draft.choose(reason, consistency=round(2 - eased, 1))


def choose(draft: Draft, data: Description, augment: Any) -> None:
    """Chooses dropout, augmentation, smoothing and the stages of training."""
    _unlabeled(draft, data)
    if draft.modality == "table":
        _table(draft, data)
    else:
        _frontend(draft)
    if augment is not None:
        draft.choose("as asked", augment=augment)
