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
        places: Where the held-out rows stand among all.
    """

    training: Source
    validation: Source | None = None
    between: Source | None = None
    folds: np.ndarray | None = None
    places: np.ndarray | None = None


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


def has_own_folds(plan: Plan, source: Source) -> bool:
    """Returns whether each of a table's members can hold out other rows."""
    is_much = plan.validation_fraction * plan.folds >= _SHARED_BELOW
    size = sources.row_bytes(source.first) * source.num_rows
    fits = isinstance(source, sources.Arrays) and size <= sources.MAX_STORED_BYTES
    return bool(plan.members) and plan.split != "ordered" and is_much and fits


class Splitter:
    """Splits labelled rows as a plan says. Groups, and copies of a row, stay whole.

    Args:
        plan: Of the run.
        source: The rows, from `with_stable_order`.
        groups: The user's, if any.
        copies: A number for each row, which its copies share, if there are any.
    """

    def __init__(self, plan: Plan, source: Source, groups: Any, copies: Any) -> None:
        self.source, self._plan, self._groups = source, plan, groups
        self._copies = copies if plan.split == "shuffled" else None
        self._strata, self._times = targets.strata(source.labels, plan.task), None
        if plan.horizon and plan.split != "shuffled":
            self._times = windows.times(source, plan.channels_first)
        # Never a fresh seed: a resumed run must hold out the same rows.
        self._seed = plan.seed or 0

    @property
    def distinct(self) -> float:
        """The share of the rows that are not copies."""
        copies = self._copies
        return 1.0 if copies is None else (int(copies.max()) + 1) / len(copies)

    @property
    def _is_in_time(self) -> bool:
        return self._groups is None and self._plan.split in ("ordered", "windows")

    def _dependent_folds(self) -> np.ndarray | None:
        times, strata = self._times, self._strata
        if self._groups is not None:
            folds = group_folds(self._groups)
        elif self._plan.split == "windows" and times is not None:
            folds = _forward_folds(times, strata)
        elif self._plan.split == "ordered":
            folds = _forward_folds(np.arange(len(strata)), strata)
        else:
            return None
        if times is None:
            return folds
        for fold in folds.T:
            is_near = windows.near(times, fold == ridge.JUDGED, self._plan.horizon)
            fold[is_near] = ridge.LEFT_OUT
        return folds

    def _own_folds(self, count: int, fraction: float) -> np.ndarray:
        def flags(strata: np.ndarray) -> np.ndarray:
            return splitting.own_folds(
                count, fraction, strata, self._groups, self._seed
            )

        return splitting.by_original(flags, self._strata, self._copies)

    def folds(self, count: int) -> np.ndarray:
        """Returns each row's part in about `count` folds, with rows on both sides."""
        if not (self.source.keeps_order or self.source.is_repeatable):
            return np.zeros((len(self._strata), 0), int)
        folds = self._dependent_folds() if self._is_in_time else None
        if folds is None:
            held = self._own_folds(count, 1 / count)
            folds = np.where(held, ridge.JUDGED, ridge.TRAINED)
        sides = [(folds == part).any(axis=0) for part in (ridge.TRAINED, ridge.JUDGED)]
        return np.unique(folds[:, np.all(sides, axis=0)], axis=1)

    def _held(self, fraction: float, among: np.ndarray) -> np.ndarray:
        if self._plan.split == "windows" and self._times is not None:
            return splitting.latest(self._times, fraction, self._strata)
        if self._plan.split == "ordered" and fraction:
            splitting.check_order(self.source)
        groups, copies = (
            None if one is None else one[among] for one in (self._groups, self._copies)
        )
        fraction, held = fraction / among.mean(), among.copy()
        if fraction >= 1 or (groups is not None and len(set(groups)) < 2):
            return held

        def flags(strata: np.ndarray) -> np.ndarray:
            split = self._plan.split
            return splitting.held_out_rows(fraction, strata, split, groups, self._seed)

        held[among] = splitting.by_original(flags, self._strata[among], copies)
        return held if held.any() or among.all() else among

    def split(self, fraction: float, among: np.ndarray | None = None) -> Split:
        """Holds out that `fraction`, from `among` the rows unless time decides.

        No held-out window shares a target with one that is trained on.
        """
        plan, times, strata = self._plan, self._times, self._strata
        if among is None or self._is_in_time:
            among = np.ones(len(strata), bool)
        folds = self._dependent_folds() if plan.readouts else None
        held = self._held(fraction, among)
        between = np.zeros_like(held)
        if times is not None:
            # A class that would be left with no rows to train on is not held out.
            left = strata[~held & ~windows.near(times, held, plan.horizon)]
            held &= np.isin(strata, left)
            between = windows.near(times, held, plan.horizon)
        if not held.any():
            return Split(self.source, folds=folds)
        found = Split(*self.source.split(held), places=np.flatnonzero(held))
        if between.any():
            training, spare = found.training.split(between[~held])
            found = found._replace(training=training, between=spare)
        order = np.argsort(held + 2 * between, kind="stable")
        return found._replace(folds=None if folds is None else folds[order])

    def by_member(self) -> Split:
        """Returns rows with a weight for each fold: to train on, and held out."""
        x, y, *rest = sources.join(self.source.chunks())
        held = self._own_folds(self._plan.folds, self._plan.validation_fraction)
        weights = (rest[0] if rest else np.ones(len(y), "float32"))[:, None]
        training = sources.Arrays((x, y, weights * ~held))
        if not len(judged := np.flatnonzero((weights * held).any(axis=1))):
            return Split(training)
        validation = sources.Arrays((x, y, weights * held), judged)
        return Split(training, validation, places=judged)
