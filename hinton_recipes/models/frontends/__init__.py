"""One frontend for each kind of input: the layers from raw rows to a vector."""

from collections.abc import Sequence
from typing import Any

from hinton_recipes.models.frontends.base import Frontend
from hinton_recipes.models.frontends.convolutional import Convolutional
from hinton_recipes.models.frontends.images import Image, Video
from hinton_recipes.models.frontends.series import Forecast, Series
from hinton_recipes.models.frontends.sound import Sound
from hinton_recipes.models.frontends.table import Table

__all__ = [
    "Convolutional",
    "Forecast",
    "Frontend",
    "Series",
    "for_input",
    "of",
]

_BY_MODALITY = {kind.modality: kind for kind in (Series, Sound, Image, Video)}


def for_input(
    modality: str,
    shape: Sequence[int],
    sample_rate: int | None,
    keep_position: bool,
    categories: Sequence[Sequence[int]] = (),
) -> Frontend:
    """Returns the frontend for raw examples of this modality and shape."""
    if modality == "table":
        return Table(shape, categories)
    kind = _BY_MODALITY[modality]
    return (Forecast if kind is Series and keep_position else kind)(shape, sample_rate)


def of(plan: Any) -> Frontend:
    """Returns the frontend of a plan, or of a draft of one."""
    is_regression = plan.task == "regression"
    return for_input(
        plan.modality,
        plan.input_shape,
        plan.sample_rate,
        is_regression,
        plan.categories,
    )
