"""What our callbacks share."""

import copy
import os
from typing import Any, Self

import keras

from hinton_recipes.inspection import tensorboard_logs


class DataCallback(keras.callbacks.Callback):
    """A callback that holds data, and may write logs. keras-tuner can copy it."""

    def __init__(self, log_dir: tensorboard_logs.LogDir) -> None:
        super().__init__()
        self._log_dir = log_dir
        self._copied_with: dict[int, Any] = {}

    @property
    def network(self) -> keras.Model:
        """The model being fitted, out of any wrapper that `hr.train` put round it."""
        return getattr(self.model, "inner_model", self.model)

    @property
    def log_dir(self) -> tensorboard_logs.LogDir:
        """The folder for logs. In a search, that of the trial's own TensorBoard."""
        for other in self._copied_with.values():
            if self._log_dir and isinstance(other, keras.callbacks.TensorBoard):
                return os.fspath(other.log_dir)
        return self._log_dir

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # The data is shared: a `tf.data.Dataset` cannot be copied. `memo` gets the
        # trial's other callbacks, and the tuner then redirects its TensorBoard.
        shallow = copy.copy(self)
        shallow._copied_with = memo
        return shallow
