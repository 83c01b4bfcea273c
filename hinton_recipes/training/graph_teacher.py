"""Labels unlabelled rows through a graph, for a short start on each fold to learn.

A network that teaches itself can split two classes by style, and never recover. The
graph follows where rows are dense, and seldom does.
"""

from typing import Any, NamedTuple

import numpy as np
from keras import ops, tree

from hinton_recipes import backend
from hinton_recipes.backend import replicas
from hinton_recipes.data import sources, targets
from hinton_recipes.data.statistics import label_spreading, ridge
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.planning import defaults
from hinton_recipes.plans import Plan
from hinton_recipes.training.run_data import RunData

_DIMENSIONS = 64
_FITTED_VALUES = 2**21


class Teacher(NamedTuple):
    """What the graph says.

    Attributes:
        x: The features of some unlabelled rows.
        labels: For each fold, their classes by its training labels alone.
        error: The share of the folds' held-out rows that it gets wrong.
    """

    x: Any
    labels: list[np.ndarray]
    error: float


def _coordinates(parts: ModelParts, features: Any) -> np.ndarray:
    """Returns scaled rows along their first principal components."""
    from sklearn.preprocessing import normalize  # Slow to import.
    from sklearn.utils.extmath import randomized_svd

    def scaled(features: Any) -> np.ndarray:
        x = parts.before_noise(
            tree.map_structure(ops.convert_to_tensor, features), False
        )
        x = np.nan_to_num(backend.to_numpy(x) / parts.noise_scale).astype("float32")
        return x.reshape(len(x), -1)

    rows = sources.Mapped(sources.Arrays((features,)), scaled)
    if (size := rows.first[0].size) > _DIMENSIONS:
        (some,) = rows.sample(_FITTED_VALUES // size + _DIMENSIONS)
        centre = some.mean(axis=0)
        axes = randomized_svd(some - centre, _DIMENSIONS, random_state=0)[2]
        # Among so many values a row's length is mostly its contrast, which says little.
        rows = sources.Mapped(rows, lambda x: normalize((x - centre) @ axes.T))
    return sources.join(rows.chunks())[0]


def of(
    parts: ModelParts, plan: Plan, data: RunData, shares: np.ndarray
) -> Teacher | None:
    """Returns the teacher, unless the rows are ids or text, or too large to hold."""
    assert data.unlabeled
    given = data.splitter.source, data.is_validation_given and data.validation
    labeled = [sources.Mapped(rows, parts.prefix()) for rows in given if rows]
    room = sources.MAX_STORED_BYTES // sources.size_in_bytes(labeled[0].first)
    most = defaults.at(plan.effort, defaults.EFFORTS).graph_rows
    size = min(most * 10 // max(len(shares), 10), room)
    if plan.reads_ids or sum(rows.num_rows for rows in labeled) > size:
        return None
    x, y = sources.join(chunk[:2] for rows in labeled for chunk in rows.chunks())
    others, *_ = sources.reduced_sample(data.unlabeled, size, parts.prefix())
    x, y, others = replicas.rows_from_chief((x, y, others))
    if data.is_validation_given:
        is_judged = np.arange(len(y))[:, None] >= labeled[0].num_rows
        folds = np.where(is_judged, ridge.JUDGED, ridge.TRAINED)
    else:
        folds = data.splitter.folds(defaults.TRIAL_FOLDS)
    (every,) = sources.join([(x,), (others,)])
    nearness = label_spreading.graph(_coordinates(parts, every))
    y, labels, errors = targets.as_matrix(y, plan.task, plan.targets), [], []
    for fold in folds.T:
        known, judged = (
            np.flatnonzero(fold == n) for n in (ridge.TRAINED, ridge.JUDGED)
        )
        found = label_spreading.classes(nearness, known, y[known], shares)
        labels.append(found[len(y) :])
        errors += list(found[judged] != y[judged].argmax(axis=1))
    return Teacher(others, labels, float(np.mean(errors)))
