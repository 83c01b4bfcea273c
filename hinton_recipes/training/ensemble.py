"""Several short runs, averaged in one model.

On a small table they beat one long run, and each holds out different rows, so
none is wasted.
"""

import math

import keras

from hinton_recipes import _checks, _optimizers
from hinton_recipes.models import compiling
from hinton_recipes.plans import Plan

_NETWORKS = 4
_LARGE = 100_000
# The share of a single run's epochs that each network gets.
_SHARE = 0.4


def share(plan: Plan, count: int | None) -> tuple[int, Plan]:
    """Returns how many networks to train, and the plan for each."""
    if count is None:
        alone = plan.effort == "fast" or plan.pretrain or plan.num_examples > _LARGE
        count = 1 if alone else _NETWORKS
    _checks.count("n_networks", count)
    epochs = math.ceil(plan.epochs * _SHARE)
    return count, plan if count == 1 else plan.replace(epochs=epochs)


def average(networks: list[keras.Model], plan: Plan) -> keras.Model:
    """Returns a compiled model that gives the mean of the networks' outputs."""
    if len(networks) == 1:
        return networks[0]
    inputs = keras.Input(plan.input_shape, name="inputs")
    members = [
        keras.Model(network.input, network.output, name=f"network_{number}")(inputs)
        for number, network in enumerate(networks, 1)
    ]
    outputs = keras.layers.Average(dtype="float32", name="average")(members)
    model = keras.Model(inputs, outputs, name="recipes")
    optimizer = _optimizers.make(float(networks[0].optimizer.learning_rate))
    model.compile(optimizer, **compiling.objective(plan).compile_arguments)
    # Or loading would warn of its state.
    model.optimizer.build(model.trainable_variables)
    return model
