"""Holds out validation rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import utils

from hinton_recipes.data.sources import Source


def _grouped(groups: np.ndarray, size: int, seed: int) -> np.ndarray:
    from sklearn import model_selection  # Slow to import.

    # The splitter counts groups, not rows, so the nearest of several draws is taken.
    count = len(np.unique(groups))
    wanted = int(np.clip(round(count * size / len(groups)), 1, count - 1))
    splitter = model_selection.GroupShuffleSplit(test_size=wanted, random_state=seed)
    draws = (held for _, held in splitter.split(groups, groups=groups))
    return min(draws, key=lambda held: abs(len(held) - size))


def check_order(source: Source) -> None:
    """Refuses rows whose positions mean nothing."""
    if not source.with_stable_order().keeps_order:
        raise ValueError(
            "`groups=` and `split='ordered'` need rows in a fixed order. Received: a "
            "data set that shuffles. Leave out `.shuffle()`: training shuffles anyway."
        )


def check_groups(groups: Any, source: Source, split: str | None) -> np.ndarray:
    """Returns `groups` as an array, or refuses groups that cannot split the rows."""
    groups, num_rows = np.asarray(groups).astype(str), source.num_rows
    if split == "ordered":
        raise ValueError("Pass `groups=` or `split='ordered'`. Received: both.")
    if groups.shape != (num_rows,) or len(np.unique(groups)) < 2:
        raise ValueError(
            f"`groups` must have one value for each of the {num_rows} rows, and two "
            f"or more groups. Received: shape {groups.shape} with "
            f"{len(np.unique(groups))} groups."
        )
    check_order(source)
    return groups


def by_original(
    flags_for: Callable[[np.ndarray], np.ndarray],
    strata: np.ndarray,
    copies: np.ndarray | None,
) -> np.ndarray:
    """Returns `flags_for(strata)`, where each copy of a row follows the first."""
    if copies is None:
        return flags_for(strata)
    _, firsts, numbers = np.unique(copies, return_index=True, return_inverse=True)
    return flags_for(strata[firsts])[numbers]


def held_out_rows(
    fraction: float,
    strata: np.ndarray,
    split: str,
    groups: np.ndarray | None,
    seed: int,
) -> np.ndarray:
    """Returns a flag for each row, set on about `fraction` of them.

    Args:
        fraction: The share to hold out.
        strata: Each row's class, or zeros. No class is held out entirely.
        split: `"ordered"` holds out the last rows.
        groups: If given, whole groups are held out.
        seed: Fixes the choice.
    """
    size = round(len(strata) * fraction)
    seed %= 2**32
    held = np.zeros(len(strata), bool)
    if not size:
        return held
    if groups is not None:
        held[_grouped(groups, size, seed)] = True
    elif split == "ordered":
        held[-size:] = True
    else:
        # `StratifiedShuffleSplit` refuses a class of one row.
        options = {"replace": False, "stratify": strata, "random_state": seed}
        held[utils.resample(np.arange(len(held)), n_samples=size, **options)] = True
    return held & np.isin(strata, strata[~held])


def latest(places: np.ndarray, fraction: float, strata: np.ndarray) -> np.ndarray:
    """Flags the `fraction` of each stratum's rows whose `places` are greatest.

    >>> latest(np.arange(6), 1 / 3, np.array([0, 0, 0, 1, 1, 1])).astype(int)
    array([0, 0, 1, 0, 0, 1])
    """
    sizes = np.bincount(strata)
    ranks = np.argsort(np.lexsort((places, strata)))
    return ranks >= (sizes.cumsum() - np.round(sizes * fraction))[strata]


def folds(
    count: int, strata: np.ndarray, split: str, groups: np.ndarray | None, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns the positions to train on and to test on, for each of `count` folds.

    >>> folds(2, np.zeros(6), "ordered", None, seed=0)
    [(array([0, 1]), array([2, 3])), (array([0, 1, 2, 3]), array([4, 5]))]
    """
    from sklearn import model_selection  # Slow to import.

    if groups is not None:
        splitter = model_selection.GroupKFold(count, shuffle=True, random_state=seed)
    elif split == "ordered":
        splitter = model_selection.TimeSeriesSplit(count)
    elif np.bincount(strata.astype(int)).max() >= count:
        splitter = model_selection.StratifiedKFold(
            count, shuffle=True, random_state=seed
        )
    else:
        splitter = model_selection.KFold(count, shuffle=True, random_state=seed)
    try:
        return list(splitter.split(strata, strata, groups))
    except ValueError as error:
        raise ValueError(
            f"There are too few rows or groups for {count} `folds`."
        ) from error


def own_folds(
    count: int,
    fraction: float,
    strata: np.ndarray,
    groups: np.ndarray | None,
    seed: int,
) -> np.ndarray:
    """Returns, for each row and each of `count` members, whether it is held out.

    Each holds out about `fraction` of every class, or of the groups, and never a whole
    class. Members hold out different rows for as long as there are any.

    >>> own_folds(2, 1 / 4, np.zeros(8), None, seed=0).sum(axis=0)
    array([2, 2])
    """
    rng = np.random.default_rng(seed)
    if groups is None:
        order = rng.permutation(len(strata))
        places = np.argsort(order[np.argsort(strata[order], kind="stable")])
    else:
        places = np.unique(groups, return_inverse=True)[1]
        places = rng.permutation(places.max() + 1)[places]
    parts = min(max(round(1 / fraction), 2), places.max() + 1)
    held = places[:, None] % parts == np.arange(count) % parts
    return np.column_stack([one & np.isin(strata, strata[~one]) for one in held.T])
