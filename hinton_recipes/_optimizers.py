"""The one place where an optimizer is made."""

import inspect
import math

import keras


def inner(optimizer: keras.Optimizer) -> keras.Optimizer:
    """Returns `optimizer` without the loss scaling that `compile` may have added."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def make(
    learning_rate: float | None = None, like: keras.Optimizer | None = None
) -> keras.Optimizer:
    """Returns a new, unbuilt optimizer: Adam, or one with the settings of `like`."""
    like = keras.optimizers.Adam() if like is None else inner(like)
    rate = {} if learning_rate is None else {"learning_rate": learning_rate}
    optimizer = type(like).from_config(like.get_config() | rate)
    for name, value in vars(like).items():
        if name.startswith("_exclude_from_weight_decay"):  # No config holds these.
            setattr(optimizer, name, value)
    return optimizer


def has_schedule(optimizer: keras.Optimizer) -> bool:
    """Returns whether the rate is computed, and so cannot be set."""
    return not isinstance(inner(optimizer).learning_rate, keras.Variable)


def default_rate(optimizer: keras.Optimizer) -> float:
    """Returns the rate that this class of optimizer has when it is given none."""
    signatures = map(inspect.signature, type(inner(optimizer)).__mro__[:-1])
    rates = (one.parameters.get("learning_rate") for one in signatures)
    defaults = (rate.default for rate in rates if rate)
    return next((rate for rate in defaults if isinstance(rate, float)), 1e-3)


def has_default_rate(optimizer: keras.Optimizer) -> bool:
    """Returns whether nobody seems to have chosen the rate."""
    rate = float(inner(optimizer).learning_rate)
    is_default = math.isclose(rate, default_rate(optimizer), rel_tol=1e-6)
    return is_default and not has_schedule(optimizer)
