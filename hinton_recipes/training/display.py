"""What a run prints: a few opening lines, one progress bar, and its report."""

import contextlib
import datetime
import time
from collections.abc import Iterator
from typing import Any

import keras

from hinton_recipes.backend import replicas
from hinton_recipes.plans import Plan

_BAR, _LINE = 24, 72


def _count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{plural * (number != 1)}"


def opening(plan: Plan, model: keras.Model) -> str:
    """Returns the task as it was read, the data and the network."""
    noun = {"classification": "class", "multilabel": "label"}.get(plan.task, "target")
    outputs = len(plan.targets.mean) - len(plan.targets.absent) * (noun == "class")
    task = f"{plan.task}, {_count(outputs, noun)} ({plan.reasons.get('task', 'given')})"
    table = plan.encoding and plan.encoding.table
    shape = _count(len(table.columns), "column") if table else plan.input_shape
    data = f"{plan.modality}, {_count(plan.num_examples, 'row')} of {shape}"
    data += f", and {plan.num_unlabeled:,} unlabelled" * bool(plan.num_unlabeled)
    layers = [
        "yours" * bool(plan.own_network),
        "your backbone" * bool(plan.pretrained),
        f"convolutions {plan.filters}" * bool(plan.filters),
        f"{plan.networks} members, each of" * bool(plan.members)
        + f" dense layers {plan.units}" * (not plan.own_network),
        f"read-outs of {plan.readouts}" * bool(plan.readouts),
        _count(model.count_params(), "parameter"),
    ]
    network = ", ".join(part.strip() for part in layers if part)
    if plan.num_unlabeled and plan.tries_stages and not (plan.model or plan.backbone):
        network += "\n         unless a trial prefers the one for your labels alone"
    return f"Task     {task}\nData     {data}\nNetwork  {network}"


class Display:
    """One bar for all the stages of a run. With `verbose=2`, `fit` prints instead."""

    def __init__(self, verbose: Any) -> None:
        self._speaks = bool(verbose) and replicas.is_chief()
        self._has_bar = self._speaks and verbose != 2
        self.fit_verbose = 2 if verbose == 2 else 0
        self._label, self._done, self._end = "", 0.0, 1.0
        self._begun, self._shown = time.monotonic(), ("", -1)

    def say(self, text: str) -> None:
        """Prints lines of text, after closing any bar."""
        if self._shown[1] >= 0:
            self._draw("done", 1.0, f"in {self._clock(time.monotonic() - self._begun)}")
            self._shown = ("", -1)
            print()
        if self._speaks and text:
            print(text, flush=True)

    @staticmethod
    def _clock(seconds: float) -> str:
        return str(datetime.timedelta(seconds=round(seconds))).removeprefix("0:")

    def _draw(self, label: str, done: float, note: str = "") -> None:
        # At most once a percent, or a log file would fill up.
        if not self._has_bar or self._shown == (now := (label, int(100 * done))):
            return
        self._shown, bar = now, ("#" * round(_BAR * done)).ljust(_BAR, ".")
        line = f"[{bar}] {now[1]:3}% {label} {note}"
        print(f"\r{line:<{_LINE}}", end="", flush=True)

    @contextlib.contextmanager
    def stage(self, label: str, share: float) -> Iterator[None]:
        """Returns the context of a stage that takes this `share` of what is left."""
        outer = self._label, self._end
        self._label, self._end = label, self._done + share * (self._end - self._done)
        self._draw(label, self._done)
        yield
        self._done = self._end
        self._label, self._end = outer

    def callbacks(self, share: float = 1.0) -> list[keras.callbacks.Callback]:
        """Returns what moves the bar through this `share` of the rest of a stage."""
        start, span = self._done, share * (self._end - self._done)
        self._done += span

        def show(part: float, seconds_for_all: float) -> None:
            done = start + part * span
            left = self._clock(seconds_for_all / span * (1 - done))
            self._draw(self._label, done, f"{left} left")

        return [_Steps(show)] if self._has_bar and span else []


class _Steps(keras.callbacks.Callback):
    """Tells `show` the part of a `fit` that is done, and how long the whole takes."""

    def __init__(self, show: Any) -> None:
        super().__init__()
        self._show, self._epoch = show, 0
        self._marks: list[tuple[float, float]] = []

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        part = (self._epoch + batch / self.params["steps"]) / self.params["epochs"]
        if len(self._marks) < 2:  # The first step includes tracing.
            self._marks.append((part, time.monotonic()))
            return
        first, since = self._marks[1]
        self._show(part, (time.monotonic() - since) / (part - first))
