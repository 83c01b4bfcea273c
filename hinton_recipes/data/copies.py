"""Finds the rows that are copies of each other, so that no split parts them."""

from typing import Any

import numpy as np
import pandas as pd
from keras import tree

from hinton_recipes.data.fingerprints import fingerprints, numeric
from hinton_recipes.data.sources import Source

_SAMPLE_ROWS = 4000
_MOST_COLUMNS = 256
# So few distinct rows are the cases of a problem, and cannot be spared.
_LEAST_DISTINCT = 16
# Equal rows that differ in label this often are separate observations.
_CONFLICTS = 0.1


def _repeats(x: np.ndarray) -> int:
    return len(x) - len(np.unique(fingerprints((x,))))


def _repeat_by_nature(x: np.ndarray, y: np.ndarray) -> bool:
    """Returns whether rows coincide by chance, as later rows then will too."""
    repeats, labels = _repeats(x), fingerprints((y,))
    _, firsts, numbers = np.unique(fingerprints((x,)), True, True)
    if (labels != labels[firsts][numbers]).sum() > _CONFLICTS * repeats:
        return True
    if x.shape[1] > _MOST_COLUMNS:
        return False
    return _repeats(np.random.default_rng(0).permuted(x, axis=0)) > repeats / 2


def _numbered(prints: np.ndarray) -> np.ndarray | None:
    numbers, distinct = pd.factorize(prints)
    return numbers if _LEAST_DISTINCT <= len(distinct) < len(prints) else None


def in_rows(rows: Source) -> np.ndarray | None:
    """Returns a number for each row, which its copies share, if there are any.

    >>> from hinton_recipes.data.sources import Arrays
    >>> x = np.random.default_rng(0).normal(size=(20, 3))[[*range(20), 7]]
    >>> in_rows(Arrays((x, x[:, 0])))[-3:]
    array([18, 19,  7])
    """
    if (numbers := _numbered(rows.fingerprints())) is None:
        return None
    x, y, *_ = rows.sample(_SAMPLE_ROWS)
    x = np.hstack([numeric(a).reshape(len(a), -1) for a in tree.flatten(x)])
    return None if _repeat_by_nature(x, y) else numbers


def in_table(frame: pd.DataFrame, y: Any) -> np.ndarray | None:
    """Likewise for raw cells. Target encoding would make their copies differ."""
    prints = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    if (numbers := _numbered(prints)) is None:
        return None
    some = np.random.default_rng(0).permutation(len(frame))[:_SAMPLE_ROWS]
    x, y = (
        np.column_stack([pd.factorize(one.astype(str))[0] for _, one in part.items()])
        for part in (frame.iloc[some], pd.DataFrame(np.reshape(y, (len(y), -1))[some]))
    )
    return None if _repeat_by_nature(x, y) else numbers
