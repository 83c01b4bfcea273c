"""`repair`: a copy of a model with its faults put right."""

import collections
from typing import Any

import keras

from hinton_recipes import _checks, initializers, layers, rules
from hinton_recipes._seeds import Seeds
from hinton_recipes.auditing import judging, outputs
from hinton_recipes.auditing.subject import Subject, listed
from hinton_recipes.inspection.graph import Graph, check_graph, has_kernel
from hinton_recipes.inspection.health import rms
from hinton_recipes.inspection.hidden_layers import (
    NORMALIZATIONS,
    Block,
    activation_below,
    dropout_rate,
)
from hinton_recipes.models.copying import Copier

_DROPOUT = 0.1
_HIGHEST_DROPOUT = 0.5
# Noise adds up from layer to layer, so a very deep stack gets it at the top only.
_MAX_NEW_DROPOUTS = 3


class _Edits(Copier):
    """What to change in each layer, and a list of that for the user."""

    def __init__(self, seeds: Seeds) -> None:
        super().__init__()
        self.seeds = seeds
        self.configs: dict[Any, dict[str, Any]] = collections.defaultdict(dict)
        self.restarted: set[Any] = set()
        self.dropped: set[Any] = set()
        self.notes: dict[str, list[str]] = collections.defaultdict(list)

    def change(self, layer: Any, note: str, /, **config: Any) -> None:
        self.configs[layer] |= config
        self.notes[note].append(layer.name)

    def changes(self, layer: Any) -> dict[str, Any]:
        return self.configs.get(layer, {})

    def added_after(self, layer: Any) -> list[keras.Layer]:
        if layer not in self.dropped:
            return []
        name = f"added_dropout_{keras.backend.get_uid('added_dropout')}"
        return [layers.Dropout(_DROPOUT, seed=self.seeds(), name=name)]


def _rectify(subject: Subject, edits: _Edits) -> None:
    for block in subject.blocks.values():
        layer = block.last.layer if block.activation != "linear" else block.layer
        editable = "activation" in layer.get_config() and block.layer.trainable
        if block.lacks_rectifier and editable:
            edits.change(layer, f"{block.activation} is now ReLU", activation="relu")


def _mend_output(wrong: outputs.Mismatch, edits: _Edits) -> None:
    layer, note = wrong.last_layer, f"The output is now {wrong.activation}"
    if "activation" in layer.get_config():
        edits.change(layer, note, activation=wrong.activation)
    else:
        edits.change(layer, note)
        edits.copies[layer] = keras.layers.Activation(wrong.activation, name=layer.name)


def _will_rectify(block: Block, edits: _Edits) -> bool:
    changed = (edits.configs.get(c.layer, {}) for c in (block.call, block.last))
    return block.activation in rules.RECTIFIERS or any(
        "activation" in config for config in changed
    )


def _restart(subject: Subject, graph: Graph, edits: _Edits, start: int) -> None:
    """Gives new weights to the trainable layers from call number `start` on."""
    blocks = {block.call: block for block in subject.blocks.values()}
    first = next(iter(blocks), None)
    for call in graph.calls[start:]:
        layer, block = call.layer, blocks.get(call)
        if isinstance(layer, NORMALIZATIONS) and layer.trainable:
            edits.configs[layer] |= {"beta_initializer": "zeros"}
            if not isinstance(layer.gamma_initializer, keras.initializers.Zeros):
                edits.configs[layer] |= {"gamma_initializer": "ones"}
            edits.restarted.add(layer)
        sized = hasattr(layer, "kernel_size") or hasattr(layer, "units")
        plain = sized and has_kernel(layer) and not hasattr(layer, "cell")
        if not plain or not layer.trainable:
            continue
        activation = "relu" if block and _will_rectify(block, edits) else "linear"
        # Passing one input on to each unit suits layers of equal width.
        reads_relu = (
            activation_below(graph, call) in ("relu", "sigmoid", "tanh")
            and call.inputs[0].shape[-1] == call.output.shape[-1]
            and getattr(layer, "groups", 1) == 1
        )
        initializer = initializers.matching(activation, reads_relu, edits.seeds())
        if call is first and (size := rms(subject.first_input)) > 3:
            initializer = keras.initializers.VarianceScaling(
                2 / size**2, seed=edits.seeds()
            )
        config = {"bias_initializer": "zeros"}
        for key in layer.get_config():
            if key == "kernel_initializer":
                config[key] = initializer
            elif key in ("depthwise_initializer", "pointwise_initializer"):
                config[key] = "glorot_uniform"
        edits.change(layer, "Weights started afresh", **config)
        edits.restarted.add(layer)


def _without_penalties(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {
        key: None if key in judging.PENALTIES else _without_penalties(value)
        for key, value in config.items()
    }


def _regularize(subject: Subject, graph: Graph, edits: _Edits) -> None:
    for layer in dict.fromkeys(call.layer for call in graph.calls):
        config = layer.get_config() if getattr(layer, "variables", None) else {}
        plain = _without_penalties(config)
        if changes := {key: plain[key] for key in config if plain[key] != config[key]}:
            edits.change(layer, "Penalties removed", **changes)
        if "rate" in config and dropout_rate(layer) >= rules.MAX_DROPOUT:
            note = f"Dropout lowered to {_HIGHEST_DROPOUT}"
            edits.change(layer, note, rate=_HIGHEST_DROPOUT)
    if any(map(dropout_rate, subject.layers)):
        return
    blocks = [block for block in subject.blocks.values() if not block.is_gate]
    flat = [block for block in blocks if len(block.output.shape) == 2]
    for block in flat[-_MAX_NEW_DROPOUTS:] or blocks[-1:]:
        edits.dropped.add(block.last.layer)
        edits.change(block.last.layer, f"Dropout of {_DROPOUT} added after")


def repair(
    model: keras.Model,
    x: Any,
    y: Any = None,
    verbose: Any = "auto",
    *,
    steps_per_epoch: int | None = None,
    seed: int | None = None,
) -> keras.Model:
    """Returns a new, uncompiled model with what `hr.audit` finds put right.

    It swaps in ReLUs, sound initial weights, dropout in place of penalties and an
    output that suits the loss. It prints what it changed and what it could not.
    Depth and width stay.

    After a fault, or in an untrained model, trainable Dense, Conv and
    normalization layers start afresh. In a trained one without faults, only those
    from the first new ReLU upwards do. All other layers keep their weights.

    Args:
        model: A built Sequential or Functional model. It is not changed.
        x: As in `hr.audit`.
        y: As in `hr.audit`.
        verbose: 0 prints nothing.
        steps_per_epoch: As in `hr.audit`.
        seed: Makes the new weights repeatable.

    Example:

    >>> import numpy as np
    >>> stack = [keras.layers.Dense(8, "tanh", name="a"), keras.layers.Dense(1)]
    >>> model = keras.Sequential([keras.Input((2,)), *stack])
    >>> repair(model, np.eye(2), verbose=0).get_layer("a").activation.__name__
    'relu'
    """
    _checks.verbosity(verbose)
    check_graph(model)
    subject, edits = Subject(model, x, y, steps_per_epoch), _Edits(Seeds(seed))
    assert subject.probe
    report = judging.judge(subject)
    _rectify(subject, edits)
    graph = subject.probe.graph
    findings = [report["initialization"], report["relu"]]
    if any(f.fault or (f.status == "fail" and not subject.trained) for f in findings):
        _restart(subject, graph, edits, 0)
    elif edits.configs:  # What was learned below the first new ReLU still holds.
        first = next(
            b.call
            for b in subject.blocks.values()
            if {b.layer, b.last.layer} & {*edits.configs}
        )
        _restart(subject, graph, edits, graph.calls.index(first))
    _regularize(subject, graph, edits)
    if (wrong := outputs.mismatch(subject)) and wrong.last_layer:
        _mend_output(wrong, edits)

    better = edits.copy(model)
    edits.copy_weights(but=edits.restarted)
    if verbose:
        changes = [f"  {note}: {listed(names)}" for note, names in edits.notes.items()]
        left = judging.audit(better, subject.rows).values()
        unfixed = [
            f"  {f.rule}: {f.evidence} {f.remedy}" for f in left if f.status == "fail"
        ]
        if judging.weight_decay(model):
            unfixed.append(f"  dropout: {judging.NO_DECAY}")
        if wrong and not wrong.last_layer:
            unfixed.append(f"  initialization: {wrong.evidence} {wrong.remedy}")
        print("Changed:", *changes or ["  nothing"], sep="\n")
        print("Not fixed:", *unfixed or ["  nothing"], sep="\n")
    return better
