"""What the user compiled a model with."""

from typing import Any

import keras
from keras import ops, tree


def optimizer_of(model: keras.Model | None) -> keras.Optimizer | None:
    """Returns the optimizer, if there is one."""
    return getattr(model, "optimizer", None)


def loss_of(model: keras.Model) -> Any:
    """Returns the loss that a model with one output was compiled with, or `None`."""
    listed = tree.flatten(getattr(model, "loss", None))
    if len(listed) != 1 or listed[0] in (None, "crossentropy", "ce"):
        return None
    return keras.losses.get(listed[0])


def _count(listed: Any) -> int:
    """Returns how many metrics a compile config lists, in whatever container."""
    if isinstance(listed, dict) and listed.get("class_name") == "__tuple__":
        listed = listed["config"]["value"]
    elif isinstance(listed, dict) and "class_name" not in listed:
        listed = list(listed.values())
    return sum(map(_count, listed)) if isinstance(listed, list) else int(bool(listed))


def metrics_of(model: keras.Model, labels: int, outputs: int) -> list[list[Any]]:
    """Returns the `metrics` and `weighted_metrics`, for sides of so many columns."""
    # The config says how many there are, but cannot give back a custom function.
    holder = next((m for m in model.metrics if m.name == "compile_metrics"), None)
    if holder is None:
        return [[], []]
    if not holder.built:
        holder.build(ops.zeros((1, labels)), ops.zeros((1, outputs)))
    found = [m.name if m.name in ("accuracy", "acc") else m for m in holder.metrics]
    count = _count(model.get_compile_config()["metrics"])
    return [found[:count], found[count:]]


def execution_options(model: keras.Model | None) -> dict[str, bool]:
    """Returns the arguments of `compile` that say how a step is run, if it was."""
    if model is None or not model.compiled:
        return {}
    return {"run_eagerly": model.run_eagerly, "jit_compile": model.jit_compile}


def check_stock_step(model: keras.Model) -> None:
    """Refuses a model whose own way of training we would pass over in silence."""
    for name in ("train_step", "compute_loss"):
        if getattr(type(model), name) is not getattr(keras.Model, name):
            raise ValueError(
                f"The recipe runs Keras's own `{name}`, which {type(model).__name__} "
                "replaces. Keep your `fit`, and add `hr.callbacks.WarmUpAndDecay()` "
                "and `hr.calibrate`."
            )
