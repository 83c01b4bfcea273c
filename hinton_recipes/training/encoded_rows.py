"""Reads the rows of a run through an encoding that is fitted to them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from hinton_recipes import _checks
from hinton_recipes.data import copies, targets
from hinton_recipes.data import encoding as encodings
from hinton_recipes.data.encoding import Encoding
from hinton_recipes.data.padding import Padding, refuse_panel
from hinton_recipes.data.statistics import whole_numbers
from hinton_recipes.data.streaming import datasets
from hinton_recipes.inspection.graph import check_built, has_graph
from hinton_recipes.plans import Plan
from hinton_recipes.tables import frames
from hinton_recipes.tables.features import Folds
from hinton_recipes.tables.labels import LabelEncoder
from hinton_recipes.tables.target_encoding import FOLDS
from hinton_recipes.training import run_data
from hinton_recipes.training.run_data import RawInputs

_FEW_COPIES = 0.02


def _copies(x: Any, y: Any) -> np.ndarray | None:
    if not (encodings.needs_encoder(x) and hasattr(y, "__len__")):
        return None
    frame = frames.as_frame(x)
    # Labels of any other form are refused later.
    is_sound = frame.size and np.shape(y)[:1] == (len(frame),)
    return copies.in_table(frame, np.asarray(y, object)) if is_sound else None


def _folds(y: Any, groups: Any, split: str | None, repeated: Any) -> Folds:
    """Returns the folds of target encoding, which keep apart what the split does."""
    rows = len(y) if hasattr(y, "__len__") else 0
    if groups is not None and np.shape(groups) == (rows,):  # Others are refused later.
        return np.unique(np.asarray(groups).astype(str), return_inverse=True)[1] % FOLDS
    if split == "ordered" and rows:
        return np.arange(rows) * FOLDS // rows
    # A later `fit` finds only the automatic folds again, so a few copies do not count.
    if repeated is not None and repeated.max() < (1 - _FEW_COPIES) * rows:
        return np.random.default_rng(0).permutation(rows)[repeated] % FOLDS
    return encodings.by_labels


def _with_names(names: list[str]) -> Encoding:
    return Encoding(labels=LabelEncoder(names, is_numbered=True))


def _names_in_use(names: list[str], y: np.ndarray) -> Encoding:
    """Returns the encoding that has a data set's name for each of a model's outputs."""
    columns = targets.as_columns(y)
    count = columns.shape[1] if columns.shape[1] > 1 else columns.max() + 1
    # With a list of its own as `labels=`, the names are only that list's values.
    if len(names) < max(count, 2) or (columns % 1).any() or columns.min() < 0:
        return Encoding()
    return _with_names(names[: int(count)])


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
        asked: Any `model`, `backbone`, `task`, `modality`, `sample_rate` and `split`.
        groups: As in `hr.train`.
        sample_weight: Likewise.
        steps: Its `steps_per_epoch`.
    """
    x, y, unlabeled, validation = given
    model, task = asked.get("model"), asked.get("task")
    audio = bool(asked.get("sample_rate"))
    _checks.one_of("task", task, (None, *_checks.TASKS))
    refuse_panel(x, y)
    repeated = _copies(x, y)
    folds = _folds(y, groups, asked.get("split"), repeated)
    modality, padding = asked.get("modality"), None
    backbone = asked.get("backbone")
    if backbone is not None:
        check_built(backbone)
        if model is not None:
            raise ValueError("Pass `model=` or `backbone=`, but not both.")
    theirs = backbone if model is None else model
    if theirs is None and modality in (None, "series") and not audio:
        padding = Padding.of(x, are_series=bool(modality))
    if padding:
        encoding = Encoding.for_series(padding, y, task)
    elif not (encoding := encodings.of(model)):
        is_table = theirs is None and modality in (None, "table") and not audio
        # Several inputs have names of their own.
        has_one_input = theirs is None or (
            has_graph(theirs) and len(theirs.inputs) == 1
        )
        others = [
            unlabeled,
            *(validation[:1] if isinstance(validation, tuple | list) else ()),
        ]
        inherited = encodings.of(backbone)
        if frames.is_frame(x) and (inherited.table or not has_one_input):
            x = None  # Its columns are not ours to encode.
        encoding = Encoding.fit(x, y, others, task, folds, sample_weight, not is_table)
        if inherited.table or inherited.padding:
            encoding = dataclasses.replace(inherited, labels=encoding.labels)
    options = {
        "sample_weight": sample_weight,
        "model": model,
        "backbone": backbone,
        "audio": audio,
        "steps": steps,
    }
    names = datasets.class_names(x)
    if encoding or not names or task not in (None, "classification"):
        rows = run_data.read(*given, encoding=encoding, folds=folds, **options)
        if not (task or encoding.task or theirs) and (encoding.table or padding):
            # The encoding went by the labels' form, which the rows may overrule.
            task = whole_numbers.task_of(rows.labeled)[0]
            if task != targets.infer_task(rows.labeled.labels)[0]:
                asked = {**asked, "task": task}
                return before_planning(given, asked, groups, sample_weight, steps)
        return encoding, rows._replace(copies=repeated)
    rows = run_data.read(*given, encoding=_with_names(names), **options)
    return _names_in_use(names, rows.labeled.labels), rows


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
    repeated = _copies(x, y)
    folds = _folds(y, groups, plan.split, repeated)
    planned, names = (
        plan.encoding and plan.encoding.labels.names,
        datasets.class_names(x),
    )
    if planned and names and names[: len(planned)] != planned:
        raise ValueError(
            f"The plan was made for the classes {planned!r:.300}. Received: "
            f"{names!r:.300}. Call `hr.plan` again."
        )
    if plan.encoding and not (plan.own_network or plan.pretrained):
        encoding = plan.encoding.refitted(x, y, plan.task, folds, sample_weight)
        plan = dataclasses.replace(plan, encoding=encoding)
    return plan, run_data.read(
        *given,
        encoding=plan.encoding,
        folds=folds,
        sample_weight=sample_weight,
        model=plan.model,
        backbone=plan.backbone,
        audio=bool(plan.sample_rate),
        steps=steps,
    )._replace(copies=repeated)
