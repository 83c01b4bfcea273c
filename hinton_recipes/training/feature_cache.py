"""Computes a model's fixed prefix once a row, and not at every step."""

import dataclasses

from hinton_recipes import backend
from hinton_recipes.data.sources import Source
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.training.run_data import RunData


def features(parts: ModelParts, rows: Source) -> Source:
    """Returns `rows` after the fixed prefix. They are stored if they fit."""
    if not parts.stores_prefix:
        return rows
    return rows.map(lambda x: backend.to_numpy(parts.fixed_prefix(x)))


def for_run(parts: ModelParts, data: RunData, uses_unlabeled: bool) -> RunData:
    """Returns the features of the rows that the steps of a run read."""
    unlabeled = data.unlabeled if uses_unlabeled else None
    return dataclasses.replace(
        data,
        training=features(parts, data.training),
        validation=data.validation and features(parts, data.validation),
        unlabeled=unlabeled and features(parts, unlabeled),
    )
