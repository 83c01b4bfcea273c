"""Finds a network's learning rate by a few short runs from the same weights.

The rates lie on a grid, in steps of `TRIAL_RATIO`. A place is a whole number of such
steps from the first rate that is tried.
"""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from hinton_recipes import _optimizers
from hinton_recipes.backend import fit_adapter
from hinton_recipes.planning import defaults
from hinton_recipes.training import short_runs
from hinton_recipes.training.time_limit import Deadline


def best_place(losses: dict[int, float]) -> int:
    """Returns the place whose loss is least, by enough for its distance from place 0.

    A network may learn nothing in so few steps. Chance would then choose the rate.

    >>> best_place({0: 1.0, -1: 0.99}), best_place({0: 1.0, -1: 0.9})
    (0, -1)
    """
    if not math.isfinite(least := min(losses.values())):
        return min(losses)
    pull = defaults.TRIAL_PULL * abs(least)
    return min(losses, key=lambda place: losses[place] + pull * place**2)


def next_place(losses: dict[int, float]) -> int | None:
    """Returns the place to try next, or `None` once the best has both neighbours.

    >>> next_place({0: 1}), next_place({0: 1, -1: 2}), next_place({0: 1, -1: 2, 1: 3})
    (-1, 1, None)
    """
    best = best_place(losses)
    wanted = [best - 1, best + 1]
    # Rates that are far too high all end alike, at a constant prediction.
    if losses.get(best - 1, math.inf) < losses[best] * (1 + defaults.TRIAL_PULL):
        wanted.append(best - 2)
    return next((place for place in wanted if place not in losses), None)


def peak_for(best: float, usual: float) -> float:
    """Returns the peak rate of a whole run, given a short run's best.

    A short run favours haste, so a rate above the `usual` one is brought half way
    back, on a log scale.

    >>> peak_for(0.03, usual=0.003), peak_for(0.0001, usual=0.003)
    (0.0095, 0.0001)
    """
    least = best / defaults.TRIAL_MOST_CORRECTION
    return float(f"{np.clip(math.sqrt(best * usual), least, best):.2g}")


class _Trials(keras.callbacks.Callback):
    """Makes each epoch a short run at one rate, and climbs to the best of them."""

    def __init__(
        self,
        restore: Callable[[], None],
        first: float,
        score: Callable[[], float],
        deadline: Deadline | None,
    ) -> None:
        super().__init__()
        self._restore, self._score, self._deadline = restore, score, deadline
        self._first, self._place = first, 0
        self.losses: dict[int, float] = {}

    def rate_at(self, place: int) -> float:
        return self._first * defaults.TRIAL_RATIO**place

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        done = (batch + self.model.steps_per_execution / 2) / self.params["steps"]
        share = 2 * min(done, 1 - done)
        self.model.optimizer.learning_rate = self.rate_at(self._place) * share

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        model = self.model  # On JAX, reading it brings the trained values back.
        loss = self._score() if math.isfinite(logs["loss"]) else math.inf
        self.losses[self._place] = loss if math.isfinite(loss) else math.inf
        place = next_place(self.losses)
        is_late = self._deadline and self._deadline.left() < 0 and math.isfinite(loss)
        model.stop_training, self._place = place is None or bool(is_late), place or 0
        self._restore()


def find_rate(
    model: keras.Model,
    batches: fit_adapter.Batches,
    score: Callable[[], float],
    run_steps: int,
    is_trained: bool,
    deadline: Deadline | None = None,
) -> tuple[float, str]:
    """Returns the peak rate for a run of a compiled model, and the reason.

    One `fit` serves all the trials, so the step is traced once, for the run too. The
    model and its optimizer are left as they were. `score` gives the held-out loss.
    """
    # With a warm-up and decay, most networks do best one place above the default.
    usual = _optimizers.default_rate(model.optimizer) * defaults.TRIAL_RATIO
    usual *= defaults.FINE_TUNING_RATE_SHARE if is_trained else 1
    fused = model.steps_per_execution
    wanted = np.clip(run_steps * defaults.TRIAL_SHARE, *defaults.TRIAL_STEPS_RANGE)
    steps = fused * math.ceil(wanted / fused)
    with short_runs.undone(model) as restore:
        trials = _Trials(restore, usual * defaults.TRIAL_RATIO, score, deadline)
        fit_adapter.fit(
            model,
            batches,
            [trials],
            epochs=defaults.TRIAL_MAX_RATES,
            steps_per_epoch=steps,
            verbose=0,
        )
    if not math.isfinite(min(trials.losses.values())):
        raise FloatingPointError(
            "The loss was not finite at any learning rate. Check the inputs for "
            "missing values, and any loss of your own."
        )
    best = trials.rate_at(best_place(trials.losses))
    tried = f"{len(trials.losses)} trials of {steps} steps"
    return peak_for(best, usual), f"the peak; in {tried}, {best:.2g} did best"
