"""Chooses the layers to pretrain, and says why the others are left."""

from collections.abc import Sequence
from typing import Any

import keras

from hinton_recipes.inspection.graph import Call, Graph, has_graph, has_kernel
from hinton_recipes.inspection.hidden_layers import Block, block_of, hidden_calls
from hinton_recipes.models.member_layers import MemberDense

_SUPPORTED = (
    keras.layers.Dense,
    keras.layers.Conv1D,
    keras.layers.Conv2D,
    keras.layers.Conv3D,
    MemberDense,
)
FROZEN = "it is frozen"


def _obstacle(layer: Any) -> str | None:
    if not layer.trainable:
        return FROZEN
    if getattr(layer, "data_format", None) == "channels_first":
        return "it is channels-first; use `data_format='channels_last'`"
    if getattr(layer, "lora_enabled", False):
        return "it has LoRA enabled, which keeps its kernel fixed"
    if not isinstance(layer, _SUPPORTED):
        return (
            f"only plain Dense and Conv1D/2D/3D layers can be pretrained, not "
            f"{type(layer).__name__}; train it in `fit`, or pass any Dense and Conv "
            "layers inside it as a `keras.Sequential`"
        )
    return None


def _named(graph: Graph, layers: Sequence[Any]) -> list[Call]:
    calls = [call for call in graph.calls if has_kernel(call.layer)]

    def matches(call: Call, wanted: Any) -> bool:
        return wanted is call.layer or wanted == call.layer.name

    if not isinstance(layers, list | tuple):
        raise ValueError(f"`layers` must be a list. Received: {layers!r}.")
    for wanted in layers:
        found = [call.layer for call in calls if matches(call, wanted)]
        if not found:
            raise ValueError(
                f"`layers` must list layers of the model, or their names: "
                f"{[call.layer.name for call in calls]}. Received: {wanted!r}."
            )
        if obstacle := _obstacle(found[0]):
            raise ValueError(f"Cannot pretrain {found[0].name!r}: {obstacle}.")
    return [call for call in calls if any(matches(call, w) for w in layers)]


def choose(
    graph: Graph, layers: Sequence[Any] | None
) -> tuple[list[Block], dict[str, str]]:
    """Returns the blocks to pretrain, in order, and why each other one is not."""
    blocks: list[Block] = []
    skipped = {}
    for call in hidden_calls(graph) if layers is None else _named(graph, layers):
        if obstacle := _obstacle(call.layer):
            skipped[call.layer.name] = obstacle
        elif all(block.layer is not call.layer for block in blocks):
            blocks.append(block_of(graph, call))
    if not blocks:
        found = "".join(f" {name!r}: {why}." for name, why in skipped.items())
        raise ValueError(
            "Found no hidden Dense or Conv layer to pretrain. The output layer is "
            f"left alone unless `layers=` names it.{found}"
        )
    return blocks, skipped


def obstacle_in(model: keras.Model) -> str | None:
    """Returns why no layer of `model` can be pretrained, or `None` if one can."""
    if not has_graph(model):
        return "a subclassed model has no graph of layers to follow"
    if all(_obstacle(call.layer) for call in hidden_calls(Graph(model))):
        return "the model has no trainable hidden Dense or Conv layer"
    return None
