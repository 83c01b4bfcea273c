"""One frontend for each kind of input: the layers from raw rows to a vector."""

from collections.abc import Sequence
from typing import Any

import keras

from hinton_recipes.models.frontends.backbone import Backbone
from hinton_recipes.models.frontends.base import Frontend
from hinton_recipes.models.frontends.convolutional import Convolutional
from hinton_recipes.models.frontends.forecast import Forecast
from hinton_recipes.models.frontends.images import Image, Video
from hinton_recipes.models.frontends.series import Series, SeriesRegression
from hinton_recipes.models.frontends.sound import Sound
from hinton_recipes.models.frontends.table import Table

__all__ = [
    "Backbone",
    "Convolutional",
    "Forecast",
    "Frontend",
    "Image",
    "Series",
    "SeriesRegression",
    "Sound",
    "for_input",
    "of",
]


def for_input(
    modality: str,
    shape: Sequence[int],
    sample_rate: int | None,
    keep_position: bool,
    categories: Sequence[Sequence[int]] = (),
) -> Frontend:
    """Returns the plainest frontend for raw examples of this modality and shape."""
    if modality == "table":
        return Table(shape, categories)
    if sample_rate:
        return Sound(shape, sample_rate)
    series = SeriesRegression if keep_position else Series
    return {"series": series, "image": Image, "video": Video}[modality](shape)


def of(plan: Any) -> Frontend:
    """Returns the frontend of a plan, or of a draft of one."""
    shape, is_regression = plan.input_shape, plan.task == "regression"
    if plan.pretrained:
        return Backbone(plan)
    if plan.modality == "image":
        is_own = isinstance(plan.augment, keras.Layer)
        return Image(
            shape, plan.downsampling, plan.stem, plan.global_pooling, not is_own
        )
    if plan.modality == "audio":
        return Sound(shape, plan.sample_rate, plan.full_scale)
    if plan.modality != "series":
        return for_input(plan.modality, shape, None, is_regression, plan.categories)
    if is_regression:
        kind = Forecast if plan.shares_channels else SeriesRegression
        return kind(shape, plan.channels_first)
    return Series(shape, plan.channels_first, plan.dilated)
