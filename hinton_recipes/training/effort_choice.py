"""Chooses the effort that fits a time limit, by timing the real step."""

import math
from collections.abc import Callable

import numpy as np

from hinton_recipes import _efforts
from hinton_recipes.planning import defaults
from hinton_recipes.plans import SET_BY_USER
from hinton_recipes.training.fit_loop import Run
from hinton_recipes.training.time_limit import Deadline


def _network_seconds(run: Run) -> float:
    """Returns about how long all of a run's steps will take, those on folds too."""
    plan = run.plan
    has_folds = plan.pretrain or plan.consistency or run.needs_folds
    short = plan.trial_steps * defaults.TRIAL_FOLDS * bool(has_folds)
    return run.step_seconds * (plan.epochs * run.steps_per_epoch + short)


def fitting_run(
    run_at: Callable[[float], Run], deadline: Deadline, most: _efforts.Effort | None
) -> Run:
    """Returns a run that about fills the time. It will then fit its length to that.

    Args:
        run_at: Plans and builds the run of an effort.
        deadline: Of the whole call.
        most: The user's own effort, if any, which is not passed.
    """
    if most is not None:
        _efforts.check(most)
    highest = _efforts.multiple(most) if most else math.inf
    effort = min(deadline.seconds / defaults.STANDARD_SECONDS, highest, 1)
    tried: list[tuple[float, float]] = []
    while True:
        before = deadline.left()
        run = run_at(effort := float(f"{effort:.2g}"))
        tried.append((effort, seconds := _network_seconds(run)))
        left = deadline.left()
        is_planned_for_more = run.plan.readouts or run.plan.pretrain
        wanted = max(left, 0) * defaults.NETWORK_TIME_SHARES[bool(is_planned_for_more)]
        # Small data takes less than its budget, so time is not in step with effort.
        power = 1.0
        if tried[1:]:
            slope = np.divide(*np.log(np.divide(tried[-1], tried[-2]))[::-1])
            power = float(np.clip(slope, 0.7, 2))
        better = min(effort * (wanted / seconds) ** (1 / power), highest)
        better = min(better, effort * defaults.MOST_EFFORT_FACTOR)
        is_near = (
            1 / defaults.EFFORT_TOLERANCE < better / effort < defaults.EFFORT_TOLERANCE
        )
        can_afford = before - left < defaults.REPLANNING_SHARE * left
        if is_near or not can_afford or len(tried) == defaults.MOST_PLANS:
            is_free = run.plan.reasons.get("epochs") != SET_BY_USER
            stretch = np.clip(highest / effort, 1, defaults.MOST_STRETCH)
            run.most_stretch = float(stretch) if is_free else None
            return run
        effort = better
