"""Watches the hidden layers during `fit`."""

import warnings
from typing import Any

import numpy as np
from keras import tree

from hinton_recipes import auditing, rules
from hinton_recipes.callbacks.base import DataCallback
from hinton_recipes.data.streaming import datasets
from hinton_recipes.inspection import tensorboard_images, tensorboard_logs
from hinton_recipes.inspection.health import Health
from hinton_recipes.inspection.probe import Probe, read_rows

_SAMPLE_ROWS = 256
_HISTOGRAM_VALUES = 20_000


class NetworkMonitor(DataCallback):
    """Adds the hidden layers' health to each epoch's `logs`, and warns of dying ones.

    The keys are `dead_fraction` (the worst layer's), `sparsity` (the mean),
    `signal_size` (the last hidden layer's) and, given labels, `gradient_size`
    (the first hidden layer's). Put it before callbacks that read them, such as
    `CSVLogger` and `EarlyStopping`. It changes no result.

    Args:
        x: Inputs as `fit` takes them. Up to 256 rows are measured.
        y: Their labels, unless `x` is a data set.
        log_dir: If given, TensorBoard gets each layer's curves and histograms,
            the first layer's filters, and a final audit. It may be the folder of
            a `keras.callbacks.TensorBoard`.
    """

    def __init__(
        self, x: Any, y: Any = None, log_dir: tensorboard_logs.LogDir = None
    ) -> None:
        super().__init__(log_dir)
        self._x, self._y = x, y

    def on_train_begin(self, logs: Any = None) -> None:
        self._probe: Probe | None = None
        self._warned = False
        if self.network.built:  # If not, the first step builds it.
            self._start()

    def _start(self) -> Probe:
        steps = datasets.enough(self._x, self.params.get("steps"))
        self._rows = read_rows(self.network, self._x, self._y, steps)
        labeled = len(self._rows.first) > 1 or self._y is not None
        self._probe = Probe(self.network, self._rows, _SAMPLE_ROWS, labeled)
        if not self._probe.blocks:
            raise ValueError("`NetworkMonitor` needs a model with a hidden layer.")
        self._probe.compile()
        return self._probe

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        probe = self._probe or self._start()
        healths, activations = probe.measure()
        layers = list(healths.values())
        worst = max(healths, key=lambda name: healths[name].dead_fraction)
        logs["dead_fraction"] = dead = healths[worst].dead_fraction
        logs["sparsity"] = float(np.mean([layer.sparsity for layer in layers]))
        logs["signal_size"] = layers[-1].signal_size
        if layers[0].gradient_size is not None:
            logs["gradient_size"] = layers[0].gradient_size
        if healths[worst].is_dying and not self._warned:
            self._warned = True
            warnings.warn(
                f"Layer {worst!r} is dying: {dead:.0%} of its ReLUs never fire after "
                f"epoch {epoch + 1}. {rules.REVIVE}",
                stacklevel=1,
            )
        with tensorboard_logs.writer(self.log_dir) as writer:
            if writer:
                _write_layers(writer, epoch, healths, activations)
                _write_filters(writer, epoch, probe)

    def on_train_end(self, logs: Any = None) -> None:
        if self.log_dir is not None and self._probe:
            report = auditing.audit(self.network, self._rows)
            tensorboard_logs.write_text(self.log_dir, "audit", str(report))


def _write_layers(
    writer: Any, epoch: int, healths: dict[str, Health], activations: dict[str, Any]
) -> None:
    for number, (name, health) in enumerate(healths.items(), 1):
        tag = tensorboard_logs.layer_tag(number, name)
        for key in ("dead_fraction", "sparsity", "signal_size", "gradient_size"):
            if (value := getattr(health, key)) is not None:
                writer.add_scalar(f"{key}/{tag}", value, epoch)
        values = activations[name].ravel()
        values = values[:: values.size // _HISTOGRAM_VALUES * 2 + 1]
        if np.isfinite(values).all():
            writer.add_histogram(f"activations/{tag}", values, epoch, bins=40)


def _write_filters(writer: Any, epoch: int, probe: Probe) -> None:
    first = next(iter(probe.blocks.values())).layer
    kernels = [w for w in first.get_weights() if w.ndim > 1]
    picture = tensorboard_images.filters(
        kernels[0], tree.flatten(probe.sample)[0].shape[1:]
    )
    writer.add_image("filters", picture, epoch, dataformats="HWC")
