"""Holds out validation rows."""

from typing import Any

import numpy as np

from hinton_recipes.data.sources import Source


def _stratified(strata: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    # Evenly spaced picks from rows sorted by class give each class its share.
    order = np.lexsort((rng.random(len(strata)), strata))
    return order[((np.arange(size) + 0.5) * len(strata) / size).astype(int)]


def _grouped(groups: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    order = rng.permutation(len(counts))
    last = np.abs(np.cumsum(counts[order])[:-1] - size).argmin()
    return np.flatnonzero(np.isin(group, order[: last + 1]))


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


def hold_out(
    source: Source,
    fraction: float,
    strata: np.ndarray,
    split: str,
    groups: np.ndarray | None,
    seed: int,
) -> tuple[Source, Source | None]:
    """Returns the rows to train on, and about `fraction` of them to validate on.

    Args:
        source: Labelled rows, from `with_stable_order`.
        fraction: The share to hold out.
        strata: Each row's class, or zeros. No class is held out entirely.
        split: `"ordered"` holds out the last rows.
        groups: If given, whole groups are held out.
        seed: Fixes the choice.
    """
    size = round(source.num_rows * fraction)
    if not size:
        return source, None
    rng = np.random.default_rng(seed)
    held = np.zeros(source.num_rows, bool)
    if groups is not None:
        held[_grouped(groups, size, rng)] = True
    elif split == "ordered":
        check_order(source)
        held[-size:] = True
    else:
        held[_stratified(strata, size, rng)] = True
    held &= np.isin(strata, strata[~held])
    return source.split(held) if held.any() else (source, None)


def folds(
    count: int, strata: np.ndarray, split: str, groups: np.ndarray | None, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns the positions to train on and to test on, for each of `count` folds.

    >>> folds(2, np.zeros(6), "ordered", None, seed=0)
    [(array([0, 1]), array([2, 3])), (array([0, 1, 2, 3]), array([4, 5]))]
    """
    rng, positions = np.random.default_rng(seed), np.arange(len(strata))
    if groups is not None:
        names, group = np.unique(groups, return_inverse=True)
        fold = rng.permutation(len(names))[group] % count
    elif split == "ordered":
        fold = positions * (count + 1) // len(positions) - 1
    else:
        fold = np.lexsort((rng.random(len(strata)), strata)).argsort() % count
    if not np.isin(range(count), fold).all():
        raise ValueError(f"There are too few rows or groups for {count} `folds`.")
    usable = np.less if split == "ordered" else np.not_equal
    return [(positions[usable(fold, k)], positions[fold == k]) for k in range(count)]
