"""Measures the data, once, for the planner to decide from."""

import dataclasses
import functools
import math

import numpy as np

from hinton_recipes import backend, layers, rules
from hinton_recipes.data import examples, named, targets
from hinton_recipes.data import modality as modalities
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import columns, neighbours
from hinton_recipes.data.statistics.columns import Scaling

_SAMPLE_ROWS = 10_000
_NEIGHBOUR_ROWS = 2000
# Classes are well apart if their margin is this share of the rows' spacing.
_CLEAR_MARGIN = 0.1
# With fewer labels than this in a class, even distinct classes show no margin.
_TELLING_LABELS = 50


@dataclasses.dataclass
class Description:
    """Labelled and unlabelled rows, with measurements of a fixed sample of them."""

    labeled: Source
    unlabeled: Source | None
    sample_rate: int | None

    def __post_init__(self) -> None:
        self.layout = named.layout_of(self.labeled)
        self.labeled = named.joined(self.labeled, self.layout, "x")
        self.x, self.y, *_ = self.labeled.sample(_SAMPLE_ROWS)
        self.shape = self.x.shape[1:]
        self.num_unlabeled = 0
        if self.unlabeled:
            audio = self.sample_rate is not None
            self.unlabeled = examples.conform(
                self.unlabeled, self.shape, self.layout, audio, "unlabeled"
            )
            self.num_unlabeled = self.unlabeled.num_rows

    @property
    def has_few_labels(self) -> bool:
        """Whether the unlabelled rows are worth using."""
        return self.labeled.num_rows <= min(rules.FEW_LABELS, self.num_unlabeled)

    def _arranged(self, x: np.ndarray, modality: str) -> np.ndarray:
        """Returns `x` as it reaches the model's scaling layer."""
        if modality == "table":
            return x.reshape(len(x), -1)
        x = x.reshape(len(x), *modalities.with_channels(x.shape[1:], modality))
        if self.sample_rate:
            clips = x[:: len(x) // 128 + 1].astype("float32")
            return backend.to_numpy(layers.LogMel(self.sample_rate)(clips))
        return x

    def measure(self, modality: str) -> tuple[Scaling, str]:
        """Returns the scaling, and its reason. The measurements below need it."""
        self._modality, x = modality, self._arranged(self.x, modality)
        if modality == "table":
            self._scaling, reason = columns.table_scaling(x)
        else:
            self._scaling, reason = columns.channel_scaling(x), "each channel's own"
        return self._scaling, reason

    def drop_foreign_rows(self) -> None:
        """Forgets the unlabelled rows if they are nothing like the labelled ones."""
        # Clips differ in length and timing, so their distances say little.
        if not self.unlabeled or self.sample_rate:
            return
        others = self.scaled(self.unlabeled.sample(_NEIGHBOUR_ROWS // 4)[0])
        if neighbours.are_foreign(others, self._scaled_sample):
            self.unlabeled, self.num_unlabeled = None, 0

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """Returns `x` as the network will see it."""
        x = self._arranged(x, self._modality).astype("float32")
        return backend.to_numpy(layers.Standardize(**vars(self._scaling))(x))

    @functools.cached_property
    def redundancy(self) -> float:
        """The share of a table's column that the other columns explain."""
        x = self.x
        if self.unlabeled and len(x) < 4000:
            x = np.concatenate([x, self.unlabeled.sample(4000)[0]])
        return columns.redundancy(self.scaled(x[:: len(x) // 6000 + 1]))

    @property
    def spare(self) -> float:
        """How far, from 0 to 1, a table's columns can stand in for each other."""
        most = min(1, math.prod(self.shape) / 100)  # A few cannot, however alike.
        return round(float(np.interp(self.redundancy, (0.6, 0.85), (0, most))), 2)

    def _some(self, array: np.ndarray) -> np.ndarray:
        return array[:: (len(array) - 1) // _NEIGHBOUR_ROWS + 1]

    @functools.cached_property
    def _scaled_sample(self) -> np.ndarray:
        return self.scaled(self._some(self.x))

    @functools.cached_property
    def margin(self) -> float:
        """How much nearer most rows are to their own class than to another."""
        labels = self._some(targets.class_labels(self.y))
        return neighbours.margin(self._scaled_sample, labels)

    @functools.cached_property
    def spacing(self) -> float:
        """The usual distance between a row and its nearest neighbour."""
        rows = (self.unlabeled or self.labeled).sample(_NEIGHBOUR_ROWS)
        return neighbours.spacing(self.scaled(rows[0]))

    @property
    def classes_lie_apart(self) -> bool:
        return self.margin > _CLEAR_MARGIN * self.spacing

    @functools.cached_property
    def classes_mingle(self) -> bool:
        """Whether a table's classes overlap, and few labels are not why they seem to.

        Among spare columns, as among pixels, distances miss gaps that are there.
        """
        if self._modality != "table" or self.spare > 0.5 or self.classes_lie_apart:
            return False
        labels = targets.class_labels(self.y)
        if np.unique(labels, return_counts=True)[1].min() < _TELLING_LABELS:
            return False
        return neighbours.votes_help(self._scaled_sample, self._some(labels))
