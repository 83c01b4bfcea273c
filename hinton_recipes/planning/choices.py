"""Chooses the regularization, the use of unlabelled rows, and the schedule.

The numbers here were chosen on validation splits: see docs/benchmarks.md.
"""

import math
from typing import Any

import numpy as np

from hinton_recipes.planning import architecture
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft
from hinton_recipes.plans import Plan

# Floating-point operations for a whole run, and at most for each example.
_BUDGET = {"fast": 4e12, "standard": 3e13, "best": 2.2e14}
_BUDGET_PER_EXAMPLE = {"fast": 1e9, "standard": 6e9, "best": 4e10}
_MAX_PASSES = {"fast": 30, "standard": 100, "best": 300}
_MAX_EPOCHS = 30
_FEW_LABELS = 10_000
_MAX_HELD_OUT = 2000


def _validation(draft: Draft, split: str | None) -> None:
    rows = draft.num_examples
    if rows < 50:
        draft.choose("too few rows to spare any", validation_fraction=0.0)
    else:
        held = min(max(rows // 10, 10), _MAX_HELD_OUT)
        reason = "to calibrate and to pick an epoch, unless you pass validation_data"
        draft.choose(reason, validation_fraction=round(held / rows, 6))
    reasons = {
        "shuffled": "at random, class by class; else pass groups= or split='ordered'",
        "ordered": "the last rows are held out",
        "groups": "whole groups are held out",
    }
    draft.choose(reasons[split or "shuffled"], split=split or "shuffled")


def _noise(draft: Draft, data: Description, augment: Any) -> None:
    if augment is not None:
        draft.choose("as asked", augment=augment)
    elif draft.modality != "table":
        if draft.task == "regression":
            draft.choose("a shift could change the target", augment=False)
        else:
            draft.choose("small shifts; no mirroring or colour change", augment=True)
    if draft.modality == "table":
        rate = np.interp(data.redundancy, [0.6, 0.9], [0, 0.3])
        rate *= min(1, math.prod(draft.input_shape) / 100)
        reason = f"the other columns explain {data.redundancy:.0%} of a column"
        draft.choose(reason, input_dropout=round(float(rate), 2))
        draft.choose("in place of any weight penalty", dropout=0.15)
    else:
        draft.choose("on the frontend's features", input_dropout=0.1)
        draft.choose("in place of any weight penalty", dropout=0.2)
    if draft.task == "classification":
        draft.choose("in training only; calibration undoes it", label_smoothing=0.1)


def _unlabeled(draft: Draft, data: Description) -> None:
    counts = f"{draft.num_examples:,} labelled, {data.num_unlabeled:,} unlabelled rows"
    few = draft.num_examples <= min(_FEW_LABELS, data.num_unlabeled)
    verdict = "labels are few" if few else "little to gain"
    draft.choose(f"{counts}: {verdict}", pretrain=few, pretrain_steps=1600)


def _schedule(draft: Draft, budget: float) -> None:
    rows = draft.num_examples
    affordable = budget / architecture.flops_per_row(draft)
    total = min(affordable, _MAX_PASSES[draft.effort] * max(rows, 300))
    largest = 256 if draft.modality == "table" else 128
    batch_size = int(np.clip(2 ** round(math.log2(total / 2000)), 32, largest))
    steps = max(total / batch_size, 16)
    epochs = int(np.clip(min(total / rows, steps / 16), 1, _MAX_EPOCHS))
    rows_per_epoch = 16 * round(steps / epochs / 16) * batch_size
    passes = rows_per_epoch * epochs / rows
    draft.choose("Adam's peak, with warm-up and decay", learning_rate=2e-3)
    draft.choose("the largest that leaves enough steps", batch_size=batch_size)
    draft.choose(
        f"of {rows_per_epoch:,} rows: {passes:.3g} passes over the labels in all",
        epochs=epochs,
        rows_per_epoch=rows_per_epoch,
    )


def decide(draft: Draft, data: Description, augment: Any, split: str | None) -> Plan:
    """Returns the finished plan."""
    rows = draft.num_examples + data.num_unlabeled
    budget = min(_BUDGET[draft.effort], _BUDGET_PER_EXAMPLE[draft.effort] * rows)
    architecture.choose(draft, data, budget)
    _noise(draft, data, augment)
    _unlabeled(draft, data)
    _schedule(draft, budget)
    _validation(draft, split)
    return draft.finish()
