"""The few layers that our models need beyond Keras's own.

Their configs are part of the saved-model format.
"""

from hinton_recipes.layers.general import (
    BatchNormalization,
    Dropout,
    GlobalMaxPooling1D,
    MaxPooling3D,
    PeriodicFeatures,
    PreciseDense,
    RandomShift,
    Standardize,
)
from hinton_recipes.layers.pictures import Cutout, RandomOrientation, Reorient
from hinton_recipes.layers.random_filters import RandomFilters
from hinton_recipes.layers.series import FillGaps, RandomWarp, RecentSteps, ScaleWindows
from hinton_recipes.layers.sound import LogMel, MixAndMask, RandomExcerpt

__all__ = [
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
    "Standardize",
]
