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
        can_finish: Whether training has reached its first step, and has had no second
            Ctrl-C.
    """

    def __init__(self) -> None:
        super().__init__()
        self.can_finish = self._is_asked = self._is_held = False

    def _ask(self, *_: Any) -> None:
        if self._is_asked:
            self.can_finish = False
            raise KeyboardInterrupt
        self._is_asked = True

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._is_asked:
            raise KeyboardInterrupt
        is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if is_usual and threading.current_thread() is threading.main_thread():
            self._is_held = True
            signal.signal(signal.SIGINT, self._ask)
        self.can_finish = True

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Returns the context of the `fit`."""
        try:
            yield
        finally:
            if self._is_held:
                signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._is_asked:  # In the last step.
            raise KeyboardInterrupt


@contextlib.contextmanager
def always_with_model() -> Iterator[None]:
    """Returns the context in which a Ctrl-C that leaves no model says so by `None`."""
    try:
        yield
    except KeyboardInterrupt as error:
        vars(error).setdefault("model", None)
        raise
