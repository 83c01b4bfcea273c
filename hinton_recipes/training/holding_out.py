"""Chooses the rows that a run holds out, and the folds that judge its read-outs."""

from typing import Any, NamedTuple

import numpy as np

from hinton_recipes.data import sources, splitting, targets, windows
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import ridge
from hinton_recipes.plans import Plan

# Members that together hold out less than this lose nothing by sharing those rows.
_SHARED_BELOW = 0.05
# In time, each fold trains on the past alone. It judges up to the next of these.
_LATEST_SHARES = (0.6, 0.4, 0.2, 0.0)
_GROUP_FOLDS = 5


class Split(NamedTuple):
    """The labelled rows of a run.

    Attributes:
        training: Those that the network trains on.
        validation: Those that it holds out.
        between: Those that are neither, since they share targets with held-out ones.
        folds: For all three in turn, each row's part in each fold, if rows depend on
            each other.
    """

    training: Source
    validation: Source | None = None
    between: Source | None = None
    folds: np.ndarray | None = None


def group_folds(groups: np.ndarray) -> np.ndarray:
    """Returns the folds that leave out whole groups."""
    numbers = np.unique(groups, return_inverse=True)[1]
    # In their own order, groups could follow the classes.
    numbers = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers]
    count = min(numbers.max() + 1, _GROUP_FOLDS)
    is_judged = numbers[:, None] % count == np.arange(count)
    return np.where(is_judged, ridge.JUDGED, ridge.TRAINED)


def _forward_folds(places: np.ndarray, strata: np.ndarray) -> np.ndarray:
    later = np.column_stack(
        [splitting.latest(places, s, strata) for s in _LATEST_SHARES]
    )
    return np.select(
        [later[:, 1:], later[:, :-1]], [ridge.LEFT_OUT, ridge.JUDGED], ridge.TRAINED
    )


def _folds(
    plan: Plan, strata: np.ndarray, groups: Any, times: Any
) -> np.ndarray | None:
    if groups is not None:
        folds = group_folds(groups)
    elif plan.split == "windows" and times is not None:
        folds = _forward_folds(times, strata)
    elif plan.split == "ordered":
        folds = _forward_folds(np.arange(len(strata)), strata)
    else:
        return None
    for fold in folds.T if times is not None else ():
        fold[windows.near(times, fold == ridge.JUDGED, plan.horizon)] = ridge.LEFT_OUT
    return folds


def split(plan: Plan, source: Source, groups: Any, holds_out: bool) -> Split:
    """Returns `source` split by `plan`. No held-out window shares a trained target."""
    times = None
    if plan.horizon and plan.split != "shuffled":
        times = windows.times(source, plan.channels_first)
    strata = targets.strata(source.labels, plan.task)
    folds = _folds(plan, strata, groups, times) if plan.readouts else None
    fraction = plan.validation_fraction if holds_out else 0
    if plan.split == "windows" and times is not None:
        held = splitting.latest(times, fraction, strata)
    else:
        # Never a fresh seed: a resumed run must hold out the same rows.
        held = splitting.held_out_rows(
            source, fraction, strata, plan.split, groups, plan.seed or 0
        )
    between = np.zeros_like(held)
    if times is not None:
        # A class that would be left with no rows to train on is not held out.
        left = strata[~held & ~windows.near(times, held, plan.horizon)]
        held &= np.isin(strata, left)
        between = windows.near(times, held, plan.horizon)
    if not held.any():
        return Split(source, folds=folds)
    found = Split(*source.split(held))
    if between.any():
        training, spare = found.training.split(between[~held])
        found = found._replace(training=training, between=spare)
    order = np.argsort(held + 2 * between, kind="stable")
    return found._replace(folds=None if folds is None else folds[order])


def has_own_folds(plan: Plan, source: Source) -> bool:
    """Returns whether each of a table's members can hold out other rows."""
    is_much = plan.validation_fraction * plan.folds >= _SHARED_BELOW
    size = sources.row_bytes(source.first) * source.num_rows
    fits = isinstance(source, sources.Arrays) and size <= sources.MAX_STORED_BYTES
    return bool(plan.members) and plan.split != "ordered" and is_much and fits


def by_fold(plan: Plan, source: Source, groups: Any) -> Split:
    """Returns rows with a weight for each fold: to train on, and held out."""
    x, y, *rest = sources.join(source.chunks())
    strata = targets.strata(y, plan.task)
    held = splitting.own_folds(
        plan.folds, plan.validation_fraction, strata, groups, plan.seed or 0
    )
    weights = (rest[0] if rest else np.ones(len(y), "float32"))[:, None]
    judged = np.flatnonzero((weights * held).any(axis=1))
    validation = sources.Arrays((x, y, weights * held), judged) if len(judged) else None
    return Split(sources.Arrays((x, y, weights * ~held)), validation)
