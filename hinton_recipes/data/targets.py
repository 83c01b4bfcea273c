"""What the labels say: the task, the classes and their shares, or the scale."""

import dataclasses
from typing import NoReturn

import numpy as np

MAX_CLASSES = 50_000
# Up to this many distinct whole numbers look like classes, whatever they are.
FEW_VALUES = 20


@dataclasses.dataclass(frozen=True)
class Targets:
    """A description of `y`.

    Attributes:
        mean: One value an output: each class's or label's share of the rows, or
            each regression target's mean.
        scale: For regression, the spread that the network has to explain.
        one_hot: Whether classes come as rows of zeros and a one.
        shape: Of one row's targets, if they have axes for both steps and channels.
    """

    mean: tuple[float, ...]
    scale: tuple[float, ...] = ()
    one_hot: bool = False
    shape: tuple[int, ...] = ()

    @property
    def absent(self) -> list[int]:
        """For classes, those that no row has."""
        return [label for label, share in enumerate(self.mean) if not share]


def rarity(described: Targets, task: str) -> float:
    """Returns 0 if no class is 5 times rarer than another, rising to 1 at 12 times.

    >>> rarity(Targets((0.9, 0.1)), "classification")
    0.57
    """
    shares = [share for share in described.mean if share]
    ratio = max(shares) / min(shares) if task == "classification" else 1
    return round(float(np.interp(ratio, (5, 12), (0, 1))), 2)


def has_channels(y: np.ndarray) -> bool:
    """Returns whether `y` is more than a matrix, as `(rows, steps, channels)` is."""
    return y.shape[2:] > (1,)


def refuse_shape(y: np.ndarray) -> NoReturn:
    """Raises the error for labels with too many axes, or with no values."""
    raise ValueError(
        "`y` must have shape `(rows,)` or `(rows, outputs)`, or for a forecast by a "
        f"network that we build `(rows, steps, channels)`. Received: {y.shape}."
    )


def as_columns(y: np.ndarray) -> np.ndarray:
    """Returns `y` as a matrix, or refuses it."""
    if y.ndim > 3 or not y.size:
        refuse_shape(y)
    if not np.isfinite(y).all():
        raise ValueError(
            f"`y` must be finite. Received: {(~np.isfinite(y)).sum()} missing or "
            "infinite values. Pass rows that have no label as `unlabeled=`. For a "
            "forecast, leave out the windows whose targets have gaps, or fill those."
        )
    return y.reshape(len(y), -1)


def is_binary(y: np.ndarray) -> bool:
    """Returns whether every value is 0 or 1."""
    return bool(((y == 0) | (y == 1)).all())


def is_one_hot(y: np.ndarray) -> bool:
    """Returns whether each row of a matrix is zeros and a single one."""
    return y.shape[1] > 1 and is_binary(y) and bool((y.sum(axis=1) == 1).all())


def infer_task(y: np.ndarray) -> tuple[str, str]:
    """Returns the task that `y` suggests, and the reason.

    >>> infer_task(np.array([0.5, 1.25, 3.0]))
    ('regression', 'the targets are not whole numbers')
    """
    if has_channels(y):
        return "regression", f"targets of shape {y.shape[1:]}"
    y = as_columns(y)
    if is_one_hot(y):
        return "classification", "one 1 in each row; else pass task='multilabel'"
    if y.shape[1] > 1:
        if is_binary(y):
            return "multilabel", "rows of 0 and 1 that are not one-hot"
        return "regression", f"{y.shape[1]} numeric targets"
    values, counts = np.unique(y.astype("float64"), return_counts=True)
    if (values % 1).any():
        return "regression", "the targets are not whole numbers"

    found = f"{len(values):,} whole numbers from {values[0]:.0f} to {values[-1]:.0f}"
    # One wild label among codes is an error to report, not a quantity.
    codes = values[:-1] if values[-1] >= MAX_CLASSES and len(values) > 2 else values
    repeated = len(y) >= 2 * len(values)
    gapless = codes[-1] - codes[0] < 1.1 * len(codes)
    numbered = gapless and -1 <= codes[0] <= 1
    few = len(values) <= FEW_VALUES
    scores = gapless and len(values) > 4 and counts[[0, -1]].max() < counts.max() / 4
    if (numbered and (repeated or few)) or (few and repeated and not scores):
        return "classification", f"{found}; for scores pass task='regression'"
    return "regression", f"{found}; for classes pass task='classification'"


def class_labels(y: np.ndarray) -> np.ndarray:
    """Returns integer or one-hot labels as a vector of class numbers."""
    y = as_columns(y)
    if is_one_hot(y):
        return y.argmax(axis=1)
    if y.shape[1] > 1 or (y % 1).any():
        raise ValueError(
            "Class labels must be whole numbers, or one-hot rows. Received: shape "
            f"{y.shape}, starting {y[:3].tolist()}. Otherwise pass "
            "`task='regression'` or `task='multilabel'`."
        )
    if y.min() < 0:
        raise ValueError(
            f"Class labels must be 0 or more. Received: {y.min():g}. Recode -1 and "
            "+1 as 0 and 1. If -1 means 'no label', pass those rows as `unlabeled=`. "
            "For scores, pass `task='regression'`."
        )
    if float(y.max()) >= MAX_CLASSES:
        raise ValueError(
            f"Class labels must be below {MAX_CLASSES:,}, since label `k` is output "
            f"column `k`. Received: {y.max():,.0f}. Renumber them with "
            "`np.unique(y, return_inverse=True)`, or pass `task='regression'`."
        )
    return y[:, 0].astype("int64")


def strata(y: np.ndarray, task: str) -> np.ndarray:
    """Returns what a split must keep in proportion: each row's class, or zeros."""
    return class_labels(y) if task == "classification" else np.zeros(len(y), int)


def describe(y: np.ndarray, task: str) -> Targets:
    """Returns the description of `y`, or refuses labels that do not fit `task`."""
    y = as_columns(y)
    if task == "classification":
        counts = np.bincount(class_labels(y), minlength=y.shape[1])
        if np.count_nonzero(counts) < 2:
            raise ValueError(
                "Classification needs examples of two or more classes. Received: "
                f"one class, {counts.argmax()}."
            )
        return Targets(tuple((counts / len(y)).tolist()), one_hot=y.shape[1] > 1)
    mean = tuple(y.mean(axis=0, dtype="float64").tolist())
    if task == "multilabel":
        as_matrix(y, task, Targets(mean))
        return Targets(mean)
    spread = y.std(axis=0, dtype="float64")
    return Targets(mean, tuple(np.where(np.ptp(y * 1.0, 0), spread, 1.0).tolist()))


def as_matrix(y: np.ndarray, task: str, targets: Targets) -> np.ndarray:
    """Returns `y` in the shape of the model's output, having checked it."""
    y = check(y, task, targets)
    if task == "classification":
        y = class_labels(y)[:, None] == np.arange(len(targets.mean))
    return y.astype("float64")


def check(y: np.ndarray, task: str, targets: Targets) -> np.ndarray:
    """Returns `y` as columns, or refuses labels that the model cannot take."""
    if has_channels(y) and y.shape[1:] != targets.shape:
        raise ValueError(
            "The plan was made for targets of shape "
            f"{targets.shape or (len(targets.mean),)}. Received: {y.shape[1:]}."
        )
    y = as_columns(y)
    outputs = len(targets.mean)
    numbered = task == "classification" and not targets.one_hot
    if y.shape[1] != (1 if numbered else outputs):
        expected = "class numbers" if numbered else f"{outputs} columns"
        raise ValueError(
            f"The plan was made for labels with {expected}. Received: shape {y.shape}."
        )
    if task == "classification" and (top := class_labels(y).max()) >= outputs:
        raise ValueError(
            f"The plan was made for classes 0 to {outputs - 1}. Received: label "
            f"{top}. Make the plan from rows that include every class."
        )
    if task == "multilabel" and not is_binary(y):
        raise ValueError(
            "Multi-label targets must be 0 or 1. Received values from "
            f"{y.min():g} to {y.max():g}."
        )
    return y
