"""Keeps a run within a time limit, however the machine's speed changes."""

import collections
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import keras

from hinton_recipes import _checks
from hinton_recipes.backend import replicas
from hinton_recipes.schedules import Progress

# Workers ask the chief for the time, which costs as much as several steps.
_LEAST_STEPS = 16
_RECENT_GROUPS = 7


class Deadline:
    """A moment by the chief's clock. Every worker must ask for it at the same points.

    Attributes:
        seconds: From when it was made.
        has_cut: Whether it has shortened a run.
    """

    def __init__(self, seconds: float, whole: Deadline | None = None) -> None:
        self.seconds, self.has_cut = seconds, False
        self._end, self.whole = time.monotonic() + seconds, whole or self

    @classmethod
    def of(cls, time_limit: Any) -> Deadline | None:
        """Returns the deadline for a user's `time_limit`, which starts now."""
        if time_limit is None:
            return None
        _checks.number("time_limit", time_limit, zero=False)
        return cls(float(time_limit))

    def left(self) -> float:
        """Returns the seconds that are left, or less than 0."""
        return replicas.from_chief(self._end - time.monotonic())

    def part(self, share: float, spare: float = 0.0) -> Deadline:
        """Returns an earlier one, at `share` of what is left beyond `spare` seconds."""
        return Deadline(share * (self.left() - spare), self.whole)


class Pace(keras.callbacks.Callback):
    """Moves `progress` on as far as it takes for a `fit` to end by a deadline.

    The schedules follow it, so a run that is cut short has still decayed its rate.
    While the steps are on time, it changes nothing.
    """

    def __init__(self, progress: Progress, deadline: Deadline) -> None:
        super().__init__()
        self._progress, self._deadline = progress, deadline
        self._marks: collections.deque[tuple[float, float]] = collections.deque(
            maxlen=_RECENT_GROUPS + 1
        )

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        steps, marks, progress = self.params["steps"], self._marks, self._progress
        step = self._epoch * steps + batch
        if replicas.several_workers() and step % _LEAST_STEPS:
            return
        marks.append((step, left := self._deadline.left()))
        pairs = list(itertools.pairwise(marks))
        if not pairs:
            return
        # The median leaves out tracing and validation. So must the first of few.
        paces = [(a[1] - b[1]) / (b[0] - a[0]) for a, b in pairs]
        pace = statistics.median_low(paces) if paces[1:] else 0
        group = step - marks[-2][0]
        share = min(group * pace / left, 1) if left > 0 else 1
        wanted = share * (1 - progress.at(step / steps))
        progress.skipped = max(
            progress.skipped + wanted - group / steps / progress.epochs, 0
        )
        self._deadline.whole.has_cut |= progress.skipped > 0
        is_last = progress.at((step + group) / steps) >= 1
        self.model.stop_training |= is_last and progress.skipped > 0


def pacing(progress: Progress, deadline: Deadline | None) -> list[Any]:
    """Returns the callbacks, if any, that must come first in a `fit`."""
    return [Pace(progress, deadline)] if deadline else []


def seconds_for_a_step(run: Callable[[list[Any]], Any]) -> float:
    """Returns how long a step takes in the last epoch that `run` gives callbacks."""
    marks: list[tuple[float, int]] = []

    class Timer(keras.callbacks.Callback):
        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            marks.append((time.monotonic(), self.params["steps"]))

    run([Timer()])
    return replicas.from_chief((marks[-1][0] - marks[-2][0]) / marks[-1][1])
