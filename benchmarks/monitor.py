"""The share of a run that `NetworkMonitor` takes."""

import tempfile
import time

import harness
import keras

import hinton_recipes as hr


class Timed(hr.callbacks.NetworkMonitor):
    """Counts its own time, which is steadier than the gap between two runs."""

    seconds = 0.0

    def _timed(self, method, *args):
        start = time.perf_counter()
        method(*args)
        self.seconds += time.perf_counter() - start

    def on_train_begin(self, logs=None):
        self._timed(super().on_train_begin, logs)

    def on_epoch_end(self, epoch, logs=None):
        self._timed(super().on_epoch_end, epoch, logs)

    def on_train_end(self, logs=None):
        self._timed(super().on_train_end, logs)


def overhead(folder):
    data = folder.load("mnist")
    x = data.x.astype("float32") / 255
    with tempfile.TemporaryDirectory() as logs:
        for log_dir in (None, logs):
            model = hr.models.dropout_mlp((28, 28), 10, units=[512] * 3)
            model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True))
            monitor, start = Timed(x, data.y, log_dir), time.perf_counter()
            model.fit(x, data.y, 128, epochs=10, callbacks=[monitor], verbose=0)
            whole = time.perf_counter() - start
            share = monitor.seconds / whole
            print(f"{share:.1%} of {whole:.0f} s, TensorBoard logs: {bool(log_dir)}")


if __name__ == "__main__":
    harness.main(__doc__, overhead)
