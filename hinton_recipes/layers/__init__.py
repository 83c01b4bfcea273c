"""The few layers that our models need beyond Keras's own.

Their configs are part of the saved-model format.
"""

from hinton_recipes.layers.general import (
    GAIN_PACE,
    MOMENTUM,
    BatchNormalization,
    Dropout,
    GlobalMaxPooling1D,
    MaxPooling3D,
    PeriodicFeatures,
    PreciseDense,
    RandomShift,
    Shape,
    Standardize,
    our_kind,
)
from hinton_recipes.layers.pictures import Cutout, RandomOrientation, Reorient
from hinton_recipes.layers.random_filters import RandomFilters
from hinton_recipes.layers.series import FillGaps, RandomWarp, RecentSteps, ScaleWindows
from hinton_recipes.layers.sound import LogMel, MixAndMask, RandomExcerpt

__all__ = [
    "GAIN_PACE",
    "MOMENTUM",
    "BatchNormalization",
    "Cutout",
    "Dropout",
    "FillGaps",
    "GlobalMaxPooling1D",
    "LogMel",
    "MaxPooling3D",
    "MixAndMask",
    "PeriodicFeatures",
    "PreciseDense",
    "RandomExcerpt",
    "RandomFilters",
    "RandomOrientation",
    "RandomShift",
    "RandomWarp",
    "RecentSteps",
    "Reorient",
    "ScaleWindows",
    "Shape",
    "Standardize",
    "our_kind",
]
