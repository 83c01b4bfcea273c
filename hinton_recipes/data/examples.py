"""The rows of one training run: labelled, held out and unlabelled."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from hinton_recipes import _checks
from hinton_recipes.data import named, targets
from hinton_recipes.data.sources import Mapped, Rows, Source


@dataclasses.dataclass
class Examples:
    """Sources whose rows have been checked against a plan.

    Attributes:
        training: Labelled rows to train on.
        validation: Labelled rows to choose an epoch and to calibrate on.
        unlabeled: Rows without labels.
        class_weights: One for each class, already part of the rows' weights.
    """

    training: Source
    validation: Source | None
    unlabeled: Source | None
    class_weights: np.ndarray | None

    def class_shares(self, described: targets.Targets) -> list[float]:
        """Returns each class's share of the loss."""
        shares = np.array(described.mean)
        if self.class_weights is not None:
            shares = shares * self.class_weights
        return (shares / shares.sum()).tolist()


def conform(
    source: Source, shape: tuple[int, ...], layout: named.Layout, audio: bool, name: str
) -> Source:
    """Returns `source` with examples of `shape`, or refuses it.

    A missing or spare channel axis is put right. Audio may have any length.
    """
    source = named.joined(source, layout, name)
    found = source.first[0].shape[1:]
    wanted = (found[0], *shape[1:]) if audio and found else shape
    if found == wanted:
        return source
    if (*found, 1) != wanted and found != (*wanted, 1):
        raise ValueError(
            f"Each row of `{name}` must have shape {shape}, as the labelled rows "
            f"have. Received: {found}. A data set must yield batches of them."
        )
    return Mapped(source, lambda x: x.reshape(-1, *wanted))


def class_weights(class_weight: Any, described: targets.Targets) -> np.ndarray:
    """Returns one weight for each class, from `"balanced"` or from a dict.

    >>> class_weights("balanced", targets.Targets((0.8, 0.2)))
    array([0.625, 2.5  ])
    """
    shares = np.array(described.mean)
    if not isinstance(class_weight, Mapping):
        _checks.one_of("class_weight", class_weight, ("balanced", None))
        return 1 / np.where(shares > 0, shares * np.count_nonzero(shares), 1)
    present = set(np.flatnonzero(shares).tolist())
    if not present <= set(class_weight) <= set(range(len(shares))):
        raise ValueError(
            f"`class_weight` must have one key for each class: {sorted(present)}. "
            f"Received: {list(class_weight)}."
        )
    for label, weight in class_weight.items():
        _checks.number(f"class_weight[{label}]", weight)
    return np.array([class_weight.get(label, 1.0) for label in range(len(shares))])


def prepared(source: Source, weights: np.ndarray | None) -> Source:
    """Returns `source` in the dtypes that `fit` takes, with class weights applied."""

    def convert(rows: Rows) -> Rows:
        x, *rest = rows
        if rest and weights is not None:
            weight = weights[targets.class_labels(rest[0])]
            rest = [rest[0], weight * rest[1] if rest[1:] else weight]
        # Bytes are a quarter of the traffic, and the model converts them.
        x = x if x.dtype == "uint8" else x.astype("float32", copy=False)
        return (x, *(array.astype("float32", copy=False) for array in rest))

    return Mapped(source, convert, whole_rows=True)
