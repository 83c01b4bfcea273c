"""Measures the data, once, for the planner to decide from."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from hinton_recipes import backend, layers, rules
from hinton_recipes.data import named, shapes, targets
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import columns, neighbours
from hinton_recipes.data.statistics.columns import Scaling
from hinton_recipes.models.frontends import Frontend
from hinton_recipes.planning import defaults


@dataclasses.dataclass
class Description:
    """Labelled and unlabelled rows, with measurements of a fixed sample of them."""

    labeled: Source
    unlabeled: Source | None
    sample_rate: int | None

    def __post_init__(self) -> None:
        self.rows_as_given = self.labeled
        self.layout = named.layout_of(self.labeled)
        self.labeled = named.joined(self.labeled, self.layout, "x")
        self.x, self.y, *_ = self.labeled.sample(defaults.SAMPLE_ROWS)
        self.shape = self.x.shape[1:]
        self.num_unlabeled = 0
        if self.unlabeled:
            audio = self.sample_rate is not None
            self.unlabeled = shapes.conform(
                self.unlabeled, self.shape, self.layout, audio, "unlabeled"
            )
            self.num_unlabeled = self.unlabeled.num_rows

    @property
    def has_few_labels(self) -> bool:
        """Whether the unlabelled rows are worth trying."""
        return self.labeled.num_rows <= rules.FEW_LABELS and self.unlabeled_weight > 0

    @property
    def unlabeled_weight(self) -> float:
        """From 0 for a handful of unlabelled rows, to 1 for as many as are labelled."""
        share = self.num_unlabeled / self.labeled.num_rows
        return round(float(np.interp(share, defaults.UNLABELED_SHARE_RANGE, (0, 1))), 2)

    def measure(self, frontend: Frontend) -> tuple[Scaling, str]:
        """Returns the scaling, and its reason. The measurements below need it."""
        self.frontend = frontend
        is_whole = len(self.x) == self.labeled.num_rows
        chunks = (x for rows in [self.labeled][is_whole:] for x, *_ in rows.chunks())
        self._scaling, reason = frontend.scaling(self.x, chunks)
        return self._scaling, reason

    def drop_foreign_rows(self) -> None:
        """Forgets the unlabelled rows if they are nothing like the labelled ones."""
        # Clips differ in length and timing, so their distances say little.
        if not self.unlabeled or self.sample_rate:
            return
        others = self.scaled(self.unlabeled.sample(defaults.ROUGH_TEST_ROWS)[0])
        if neighbours.are_foreign(others, self._scaled_sample):
            self.unlabeled, self.num_unlabeled = None, 0

    def unbend(self) -> Scaling:
        """Returns a table's scaling without its soft clipping, and measures by it."""
        self._scaling = columns.unbent(
            self._scaling, self.frontend.before_scaling(self.x)
        )
        return self._scaling

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """Returns `x` as the network will see it."""
        x = self.frontend.before_scaling(x).astype("float32")
        return backend.to_numpy(layers.Standardize(**vars(self._scaling))(x))

    @functools.cached_property
    def redundancy(self) -> float:
        """The share of a table's column that the other columns explain."""
        x = self.x
        if self.unlabeled and (room := defaults.REDUNDANCY_ROWS - 1 - len(x)) > 0:
            x = np.concatenate([x, self.unlabeled.sample(room)[0]])
        stride = len(x) // defaults.REDUNDANCY_ROWS + 1
        return columns.redundancy(self.scaled(x[::stride]))

    @property
    def redundancy_score(self) -> float:
        """How far, from 0 to 1, a table's columns can stand in for each other."""
        most = min(1, math.prod(self.shape) / defaults.REDUNDANT_COLUMNS)
        score = np.interp(self.redundancy, defaults.REDUNDANCY_RANGE, (0, most))
        return round(float(score), 2)

    @property
    def is_redundant(self) -> bool:
        has_enough = (
            math.prod(self.shape) > defaults.REDUNDANT * defaults.REDUNDANT_COLUMNS
        )
        return has_enough and self.redundancy_score > defaults.REDUNDANT

    def _some(self, array: np.ndarray) -> np.ndarray:
        return array[:: (len(array) - 1) // defaults.NEIGHBOUR_ROWS + 1]

    @functools.cached_property
    def _scaled_sample(self) -> np.ndarray:
        return self.scaled(self._some(self.x))

    @functools.cached_property
    def margin(self) -> float:
        """How much nearer most rows are to their own class than to another."""
        labels = self._some(targets.class_labels(self.y))
        return neighbours.margin(self._scaled_sample, labels)

    def shifts_keep_class(self, limits: Sequence[int]) -> bool:
        """Returns whether shifted neighbours tell a row's class nearly as well."""
        stride = len(self._scaled_sample) // defaults.TEST_ROWS + 1
        x = self._scaled_sample[::stride]
        labels = self._some(targets.class_labels(self.y))[::stride]
        shift = layers.RandomShift(limits, seed=0, dtype="float32")
        copies = [
            backend.to_numpy(shift(x, training=True))
            for _ in range(defaults.SHIFT_TEST_COPIES)
        ]
        plain, shifted = (neighbours.hits(x, some, labels) for some in ([x], copies))
        losses, chance = plain - shifted, np.square(np.bincount(labels) / len(x)).sum()
        allowed = defaults.SHIFT_TOLERANCE * (plain.mean() - chance)
        return bool(losses.mean() <= max(allowed, losses.std() / math.sqrt(len(x))))

    @functools.cached_property
    def spacing(self) -> float:
        """The usual distance between a row and its nearest neighbour."""
        rows = (self.unlabeled or self.labeled).sample(defaults.NEIGHBOUR_ROWS)
        return neighbours.spacing(self.scaled(rows[0]))

    @property
    def classes_lie_apart(self) -> bool:
        return self.margin > defaults.CLEAR_MARGIN * self.spacing
