"""Lets Ctrl-C stop a `fit` between two steps, where the weights are whole."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

import keras


class BetweenSteps(keras.callbacks.Callback):
    """Holds Ctrl-C back until the step has ended. A second one is not held back.

    Inside a step, JAX has given away the arrays that hold the weights.

    Attributes:
        has_begun: Whether training has reached its first step.
    """

    def __init__(self) -> None:
        super().__init__()
        self.has_begun = self._is_asked = self._is_held = False

    def _ask(self, *_: Any) -> None:
        self._is_asked = True
        self._release()

    def _release(self) -> None:
        if self._is_held:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        self._is_held = False

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._is_asked:
            raise KeyboardInterrupt
        is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if is_usual and threading.current_thread() is threading.main_thread():
            self._is_held = True
            signal.signal(signal.SIGINT, self._ask)
        self.has_begun = True

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Returns the context of the `fit`."""
        try:
            yield
        finally:
            self._release()
        if self._is_asked:  # In the last step.
            raise KeyboardInterrupt
