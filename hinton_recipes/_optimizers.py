"""The one place where an optimizer is made."""

import keras


def make(learning_rate: float = 1e-3) -> keras.Optimizer:
    """Returns a new, unbuilt optimizer with a plain rate."""
    return keras.optimizers.Adam(learning_rate)


def _inner(optimizer: keras.Optimizer) -> keras.Optimizer:
    """Returns `optimizer` without the loss scaling that `compile` may have added."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def has_schedule(optimizer: keras.Optimizer) -> bool:
    """Returns whether the rate is computed, and so cannot be set."""
    return not isinstance(_inner(optimizer).learning_rate, keras.Variable)
