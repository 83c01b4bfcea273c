"""Decides whether whole-number labels are classes or quantities, from the rows."""

from typing import Any

import numpy as np
from keras import tree

from hinton_recipes.data import targets
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import ridge

_ROWS, _COLUMNS, _SHUFFLES = 2000, 256, 200
# Up to this many values, their form decides: an order among so few is often chance.
_FEW = 5
_LEAST_ROWS_EACH = 3
# In standard errors.
_EVIDENCE = 3
# Over shuffled codes, in their deviations: a lead that says nothing, and a clear one.
_NO_LEAD, _CLEAR_LEAD = 1.25, 4


def _joined(x: Any) -> np.ndarray:
    first, *others = tree.flatten(x)
    if not others:
        return first
    return np.hstack([part.reshape(len(part), -1) for part in (first, *others)])


def _features(x: np.ndarray) -> np.ndarray:
    """Returns the columns' ranks, and random ReLUs of them for what is not linear."""
    rng, x = np.random.default_rng(0), np.nan_to_num(x.reshape(len(x), -1) * 1.0)
    if x.shape[1] > _COLUMNS:
        x = (x / (x.std(axis=0) + 1e-30)) @ rng.normal(size=(x.shape[1], _COLUMNS))
    x = np.column_stack([np.searchsorted(np.sort(one), one) for one in x.T]) * 1.0
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-30)
    mixed = x @ rng.normal(size=(x.shape[1], 64)) / np.sqrt(x.shape[1])
    return np.hstack([x, np.maximum(mixed + rng.normal(size=64), 0)])


def _task_by_order(x: np.ndarray, y: np.ndarray, by_form: str) -> str | None:
    """Returns "regression" if `x` tells `y` far better than it tells shuffled codes.

    If it tells neither, there is no answer.
    """
    ranks, rng = np.unique(y, return_inverse=True)[1].ravel(), np.random.default_rng(0)
    codes = [rng.permutation(ranks.max() + 1)[ranks] for _ in range(_SHUFFLES)]
    x, wanted = _features(x), np.column_stack([ranks, *codes]) * 1.0
    wanted = (wanted - wanted.mean(axis=0)) / wanted.std(axis=0)
    own, shuffled = (
        np.square(some) - np.square(ridge.fit(x, some, np.ones(len(x))).unseen - some)
        for some in (wanted[:, :1], wanted[:, 1:])
    )

    def is_clear(gains: np.ndarray) -> bool:
        return gains.mean() > _EVIDENCE * gains.mean(axis=1).std() / np.sqrt(len(x))

    if not (is_clear(shuffled) or is_clear(own)):
        return None
    by_shuffle = shuffled.mean(axis=0)
    lead = (own.mean() - by_shuffle.mean()) / by_shuffle.std()
    has_many = bool(ranks.max() >= targets.FEW_VALUES)
    # A quantity leads by more, the more values it has. Classes can lead by chance.
    if own.mean() >= by_shuffle.max():
        return "regression" if lead > _CLEAR_LEAD or not has_many else None
    if (has_many or lead < _NO_LEAD) and is_clear(shuffled):
        return "classification"
    return by_form


def task_of(rows: Source) -> tuple[str, str]:
    """Returns the task and the reason, or asks for it.

    >>> from hinton_recipes.data.sources import Arrays
    >>> x = np.random.default_rng(0).uniform(0, 40, (400, 1))
    >>> task_of(Arrays((x, x.astype(int))))[0]
    'regression'
    """
    by_form, y = targets.infer_task(rows.labels), rows.labels
    values, counts = np.unique(y, return_counts=True)
    are_whole = y.size == len(y) and not (values % 1).any()
    if not (are_whole and _FEW < len(values) <= len(y) / _LEAST_ROWS_EACH):
        return by_form
    if values[0] < 0 or values[-1] >= targets.MAX_CLASSES:
        return by_form
    # Classes are numbered from the start, and often drawn in equal numbers.
    is_numbered = values[0] <= 1 and by_form[0] == "classification"
    is_few = len(values) <= targets.FEW_VALUES
    is_table = _joined(rows.first[0]).ndim <= 2
    is_level = counts.max() <= 3 * counts.min()
    if is_numbered and is_level and (is_few or not is_table):
        return by_form
    found = f"{len(values):,} whole numbers from {values[0]:.0f} to {values[-1]:.0f}"
    x, y, *_ = rows.sample(_ROWS)
    task = _task_by_order(_joined(x), y, by_form[0])
    if task is None and (not is_table or (is_numbered and is_few)):
        return by_form
    if task is None:
        raise ValueError(
            f"`y` has {found}, and `x` does not show whether their order matters. "
            "Pass `task='regression'` or `task='classification'`."
        )
    if task == "regression":
        return task, f"{found}, whose order matters; else pass task='classification'"
    return task, f"{found}, whose order says little; else pass task='regression'"
