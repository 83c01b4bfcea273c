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
        source: Labelled rows.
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
        held[-size:] = True
    else:
        held[_stratified(strata, size, rng)] = True
    held &= np.isin(strata, strata[~held])
    return source.split(held, strata) if held.any() else (source, None)
