"""Solves the linear members in closed form, where a few hundred steps fall short.

Ridge regression is, on average, dropout on a linear model's inputs (Srivastava et al.,
2014). For classes it fits their 0/1 columns, and a temperature does the rest.
"""

import numpy as np
from keras import ops

from hinton_recipes import backend
from hinton_recipes.backend import replicas
from hinton_recipes.data import targets
from hinton_recipes.data.sources import Source
from hinton_recipes.models.planned_parts import MemberParts
from hinton_recipes.plans import Plan
from hinton_recipes.training import calibration, ensemble

_PENALTIES = np.logspace(-3, 5, 17)
# The sample is kept within about this many multiplications.
_MOST_WORK = 4e8
_ROWS_RANGE = (1000, 10_000)


def _solved(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns a kernel, with the bias as its last row."""
    from sklearn.linear_model import RidgeCV  # Slow to import.

    if (kept := weights > 0).sum() < 3:
        return np.zeros((x.shape[1] + 1, y.shape[1]))
    fit = RidgeCV(_PENALTIES).fit(
        x[kept], y[kept], weights[kept] / weights[kept].mean()
    )
    return np.vstack([fit.coef_.reshape(y.shape[1], -1).T, fit.intercept_])


def _solved_in_logs(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, plan: Plan
) -> np.ndarray:
    y = y / plan.targets.mean
    found = _solved(x, np.log(y + (y <= 0).mean(axis=0)), weights)
    # The mean of the logarithms is less than the logarithm of the mean.
    means = weights @ np.exp(x @ found[:-1] + found[-1])
    found[-1] += np.log((weights @ y + 1e-30) / (means + 1e-30))
    return found / np.minimum(np.divide(plan.targets.scale, plan.targets.mean), 1)


def weights_for(parts: MemberParts, plan: Plan, rows: Source) -> list[np.ndarray]:
    """Returns the model's weights with its linear members solved, bins left out."""
    layer, columns = parts.model.get_layer("linear"), parts.scaled.shape[-1]
    size = int(np.clip(_MOST_WORK / columns**2, *_ROWS_RANGE))
    x, y, *rest = replicas.rows_from_chief(rows.sample(size))
    x = backend.to_numpy(parts.before_noise(ops.convert_to_tensor(x), False)).astype(
        "float64"
    )
    y = targets.as_matrix(y, plan.task, plan.targets)
    scaled = (y - plan.targets.mean) / (
        plan.targets.scale or 1 / calibration.LOGIT_SIZE
    )
    by_fold = ensemble.fold_weights(rest, len(x), plan.folds).T
    found = np.stack(
        [
            _solved_in_logs(x, y, weights, plan)
            if kind.log_link
            else _solved(x, scaled, weights)
            for kind in plan.members
            if kind.is_linear
            for weights in by_fold
        ]
    )
    kernels = np.zeros(layer.kernel.shape, "float32")
    kernels[:, :columns] = found[:, :-1]
    solved = dict(
        zip(
            map(id, layer.weights),
            layer.weights_for(kernels, found[:, -1]),
            strict=True,
        )
    )
    pairs = zip(parts.model.weights, parts.model.get_weights(), strict=True)
    return [solved.get(id(variable), value) for variable, value in pairs]
