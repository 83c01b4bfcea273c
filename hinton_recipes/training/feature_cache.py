"""Computes a model's fixed prefix once a row, and not at every step."""

import dataclasses

import keras

from hinton_recipes.data import sources
from hinton_recipes.data.sources import Source
from hinton_recipes.models.backbone_parts import BackboneParts
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.training.run_data import RunData

_AUGMENTED_COPIES = 2


def features(parts: ModelParts, rows: Source) -> Source:
    """Returns `rows` after the fixed prefix. They are stored if they fit."""
    if not parts.stores_prefix:
        return rows
    return rows.map(parts.prefix(), room=parts.storable_bytes)


def for_run(parts: ModelParts, data: RunData, uses_unlabeled: bool) -> RunData:
    """Returns the features of the rows that the steps of a run read."""
    unlabeled = data.unlabeled if uses_unlabeled else None
    return dataclasses.replace(
        data,
        training=features(parts, data.training),
        validation=data.validation and features(parts, data.validation),
        unlabeled=unlabeled and features(parts, unlabeled),
    )


def with_augmented(parts: ModelParts, data: RunData, stored: RunData) -> RunData:
    """Returns `stored`, with copies of the rows if a backbone reads augmented ones."""
    if not (
        isinstance(parts, BackboneParts) and isinstance(parts.plan.augment, keras.Layer)
    ):
        return stored
    changed = sources.Mapped(
        sources.Mapped(data.training, parts.augmented), parts.prefix()
    )
    every = [stored.training, *[changed] * _AUGMENTED_COPIES]
    rows = sources.join(chunk for one in every for chunk in one.chunks())
    return dataclasses.replace(stored, training=sources.Arrays(rows))
