"""Reads the rows of a run through an encoding that is fitted to them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from hinton_recipes import _checks
from hinton_recipes.data import encoding as encodings
from hinton_recipes.data.encoding import Encoding
from hinton_recipes.data.padding import Padding, refuse_panel
from hinton_recipes.inspection.graph import has_graph
from hinton_recipes.plans import Plan
from hinton_recipes.tables import frames
from hinton_recipes.tables.features import Folds
from hinton_recipes.tables.target_encoding import FOLDS
from hinton_recipes.training import run_data
from hinton_recipes.training.run_data import RawInputs


def _folds(y: Any, groups: Any, split: str | None) -> Folds:
    """Returns the folds of target encoding, which keep apart what the split does."""
    rows = len(y) if hasattr(y, "__len__") else 0
    if groups is not None and np.shape(groups) == (rows,):  # Others are refused later.
        return np.unique(np.asarray(groups).astype(str), return_inverse=True)[1] % FOLDS
    return np.arange(rows) * FOLDS // rows if split == "ordered" and rows else "auto"


def before_planning(
    given: tuple[Any, Any, Any, Any],
    asked: Mapping[str, Any],
    groups: Any,
    sample_weight: Any = None,
    steps: int | None = None,
) -> tuple[Encoding, RawInputs]:
    """Returns a new encoding, and the rows.

    Args:
        given: `x`, `y`, `unlabeled` and `validation_data`.
        asked: The given `model`, `task`, `modality`, `sample_rate` and `split`.
        groups: As in `hr.train`.
        sample_weight: Likewise.
        steps: Its `steps_per_epoch`.
    """
    x, y, unlabeled, validation = given
    model, task, audio = (
        asked.get("model"),
        asked.get("task"),
        bool(asked.get("sample_rate")),
    )
    _checks.one_of("task", task, (None, *_checks.TASKS))
    folds = _folds(y, groups, asked.get("split"))
    modality, padding = asked.get("modality"), None
    refuse_panel(x, y)
    if model is None and modality in (None, "series") and not audio:
        padding = Padding.of(x, are_series=bool(modality))
    if padding:
        encoding = Encoding.for_series(padding, y, task)
    elif not (encoding := encodings.of(model)):
        is_table = model is None and modality in (None, "table") and not audio
        # Several inputs have names of their own.
        has_one_input = model is None or (has_graph(model) and len(model.inputs) == 1)
        others = [
            unlabeled,
            *(validation[:1] if isinstance(validation, tuple | list) else ()),
        ]
        x = x if has_one_input or not frames.is_frame(x) else None
        encoding = Encoding.fit(x, y, others, task, folds, sample_weight, not is_table)
    options = {
        "sample_weight": sample_weight,
        "model": model,
        "audio": audio,
        "steps": steps,
    }
    return encoding, run_data.read(*given, encoding=encoding, folds=folds, **options)


def by_plan(
    given: tuple[Any, Any, Any, Any],
    plan: Plan,
    groups: Any,
    sample_weight: Any,
    steps: int | None,
) -> tuple[Plan, RawInputs]:
    """Returns `plan` with its encoding fitted to these rows, and the rows.

    The plan may have seen the labels of rows that will judge the model.
    """
    x, y, *_ = given
    folds = _folds(y, groups, plan.split)
    if plan.encoding and plan.model is None:
        encoding = plan.encoding.refitted(x, y, plan.task, folds, sample_weight)
        plan = dataclasses.replace(plan, encoding=encoding)
    return plan, run_data.read(
        *given,
        encoding=plan.encoding,
        folds=folds,
        sample_weight=sample_weight,
        model=plan.model,
        audio=bool(plan.sample_rate),
        steps=steps,
    )
