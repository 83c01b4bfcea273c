"""Lets a trial of a search beat the plan only by more than luck."""

import pathlib
from typing import Any

import numpy as np

from hinton_recipes.training import held_out

# In standard errors. The luckiest of fifteen equal trials leads by about 1.7.
_LEAST_GAIN = 2.0


def weighed(
    logs: dict[str, Any], score: held_out.Score, tuner: Any, is_plan: bool
) -> dict[str, Any]:
    """Returns `logs`, with a lead over the plan taken away unless it is clear.

    What was measured stays under the objective's name, with "measured_" before it.
    """
    objective = tuner.oracle.objective
    folder = pathlib.Path(tuner.project_dir)
    name, is_local = objective.name, "://" not in tuner.project_dir
    if not (name.startswith("val_") and name in logs and is_local):
        return logs
    value, logs = logs[name], logs | {f"measured_{name}": logs[name]}
    records = [dict(np.load(path)) for path in folder.glob("plan_*.npz")]
    if is_plan:  # In a file, for a resumed search and for other workers.
        np.savez(folder / f"plan_{len(records)}", value=value, losses=score.losses)
    if is_plan or not records:
        return logs
    # One for each of `executions_per_trial`, whose mean the tuner ranks by.
    planned, losses = (
        np.mean([one[key] for one in records], axis=0) for key in ("value", "losses")
    )
    if losses.shape != score.losses.shape:
        return logs
    if held_out.standard_errors(losses - score.losses) > _LEAST_GAIN:
        return logs
    # Just behind, so that the search still counts it among the good ones.
    behind = 1e-6 * (abs(planned) or 1) * (1 if objective.direction == "min" else -1)
    is_behind = objective.better_than(planned + behind, value)
    return logs if is_behind else logs | {name: float(planned + behind)}
