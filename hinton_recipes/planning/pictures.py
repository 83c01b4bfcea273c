"""What is particular to pictures: their symmetries, resolution and augmentation."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hinton_recipes.data import sources, targets
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import symmetry
from hinton_recipes.layers.pictures import SYMMETRIES, orientations, possible_symmetries
from hinton_recipes.models import frontends
from hinton_recipes.models.frontends.images import SHORT_SIDE
from hinton_recipes.planning import architecture, defaults
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft


def _keep_safe(
    draft: Draft, names: list[str], features: np.ndarray, y: np.ndarray
) -> None:
    """`features` has those of the plain rows, and then of each change in `names`."""
    y = targets.as_matrix(y, draft.task, draft.targets)
    # Folds must not follow a pattern in the rows' order.
    order = np.argsort(y.argmax(axis=1), kind="stable")
    verdicts = symmetry.keep_class(features[0, order], features[1:, order], y[order])
    safe = tuple(name for name, keeps in zip(names, verdicts, strict=True) if keeps)
    reason = "keep the class: trained on, and averaged over"
    if not safe:
        reason = f"no evidence that a {' or '.join(names)} keeps the class"
    draft.choose(reason, symmetries=safe)


def choose_mirror(draft: Draft, rows: Source, features: Callable[[Any], Any]) -> None:
    """Chooses whether a backbone sees mirrored pictures. It knows no turned ones."""

    def both(x: np.ndarray) -> np.ndarray:
        return np.stack([features(x), features(SYMMETRIES["mirror"].of(x))], axis=1)

    found, y, *_ = sources.reduced_sample(rows, defaults.TEST_ROWS, both)
    _keep_safe(draft, ["mirror"], found.swapaxes(0, 1), y)


def choose_symmetries(draft: Draft, data: Description) -> None:
    """Chooses the changes that keep the class, and whether position matters."""
    height, width = draft.input_shape[:2]
    factor = math.ceil(math.sqrt(height * width) / defaults.SYMMETRY_TEST_SIDE)
    shrunk = frontends.Image(data.shape, factor).shrunk
    x, y, *_ = sources.reduced_sample(data.labeled, defaults.TEST_ROWS, shrunk)
    x = (x - draft.scaling.center) / draft.scaling.scale
    x = np.nan_to_num(x).astype("float32")
    names = possible_symmetries(draft.input_shape)
    features = symmetry.template_features(x)
    views = [x, *(SYMMETRIES[name].of(x) for name in names)]
    _keep_safe(draft, names, np.array(list(map(features, views))), y)
    if len(orientations(draft.symmetries)) > 2:
        draft.choose("no side of a picture differs from another", global_pooling=True)


def choose_layers(draft: Draft, data: Description, budget: float) -> None:
    """Chooses the largest resolution and network that leave the run enough passes."""
    sizes, limits = data.shape[:2], draft.limits
    enough = max(architecture.enough_rows(draft, data), defaults.PICTURE_LEAST_ROWS)
    # Pooling after a first convolution fits more detail, which few rows only memorize.
    is_small = draft.num_examples * limits.least_passes < limits.least_rows
    for side, widest in defaults.PICTURE_SIZES:
        factor = round(math.sqrt(math.prod(sizes)) / side)
        factor = max(min(factor, min(sizes) // SHORT_SIDE), 1)
        reason = "to leave the run enough passes; more effort keeps more detail"
        draft.choose(reason * (factor > 1), downsampling=factor)
        halvings = math.ceil(math.log2(max(sizes) / factor / defaults.LAST_SIDE))
        stages = range(np.clip(halvings, 3, 6))
        widest = 32 * round(widest * limits.size / 32)
        filters = [widest // 2 ** min(stage, 3) for stage in reversed(stages)]
        if is_small:
            draft.choose("filters of a first, strided convolution", stem=filters.pop(0))
        draft.choose("convolutions first, sized to the effort", filters=tuple(filters))
        draft.choose("in each stage", convolutions=2)
        architecture.choose_units(draft, defaults.FRONTEND_UNITS, depth=1)
        if budget / architecture.flops_per_row(draft) >= enough:
            break


def choose_strength(draft: Draft) -> None:
    """Chooses how far pictures are changed: the more passes, the further."""
    passes = math.log(draft.epochs * draft.rows_per_epoch / draft.num_examples)
    shift, cutout = (
        float(np.interp(passes, np.log(ends), (0, most)))
        for ends, most in (defaults.SHIFT_BY_PASSES, defaults.CUTOUT_BY_PASSES)
    )
    reason = "of a picture's size; more in a run of more passes"
    draft.choose(reason, shift=round(shift, 2))
    draft.choose("likewise, the side of a box that is blanked", cutout=round(cutout, 1))
