"""Decides how many networks an estimator averages, and trains them."""

import math
from typing import Any

import keras

from hinton_recipes import _checks, _optimizers
from hinton_recipes.models import building, compiling
from hinton_recipes.planning import defaults
from hinton_recipes.plans import Plan
from hinton_recipes.training import ensemble, fit_loop, run_data


def share(plan: Plan, count: int | None) -> tuple[int, Plan]:
    """Returns how many networks to train, and the plan for each."""
    if count is None:
        is_large = plan.num_examples > defaults.MEMBERS_MAX_ROWS
        alone = plan.effort == "fast" or plan.pretrain or is_large
        count = 1 if alone else defaults.MEMBERS
    _checks.count("n_networks", count)
    epochs = math.ceil(plan.epochs * defaults.MEMBER_EPOCH_SHARE)
    return count, plan if count == 1 else plan.replace(epochs=epochs)


def train(
    plan: Plan,
    count: int,
    rows: run_data.RawInputs,
    groups: Any,
    class_weight: Any,
    verbose: Any,
) -> keras.Model:
    """Returns the trained mean of `count` networks of `plan`."""
    _checks.verbosity(verbose)
    if count == 1:
        data = run_data.gather(plan, rows, groups, class_weight)
        parts, objective = building.compiled_parts(plan, None, None)
    else:
        data = run_data.gather(
            plan.replace(validation_fraction=0), rows, groups, class_weight
        )
        data = ensemble.with_own_folds(data, plan, count, groups)
        parts, objective = ensemble.Members(plan, count), compiling.objective(plan)
        parts.model.compile(
            _optimizers.make(plan.learning_rate), **objective.compile_arguments
        )
    fit_loop.Run(parts, objective, plan, data).fit(verbose=verbose)
    return parts.model
