"""Plans a head for the user's backbone, and the fine-tuning that may follow."""

import dataclasses
import math
from typing import Any

import keras
from keras import tree

from hinton_recipes.data import targets
from hinton_recipes.data.sources import Mapped, Source
from hinton_recipes.inspection import cost, model_inputs
from hinton_recipes.inspection.graph import Graph, has_graph, inputs_of
from hinton_recipes.inspection.network_record import Pretrained
from hinton_recipes.models import backbones, frontends
from hinton_recipes.planning import (
    architecture,
    defaults,
    pictures,
    regularization,
    scheduling,
)
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft
from hinton_recipes.plans import Plan, Readouts


def _inputs(backbone: keras.Model, x: Any) -> Any:
    if not backbones.takes_pictures(backbone):
        return inputs_of(backbone) if has_graph(backbone) else model_inputs.like(x)
    shapes = [array.shape[1:] for array in tree.flatten(x)]
    if shapes[1:] or len(shapes[0]) not in (2, 3):
        raise ValueError(
            "The backbone takes pictures, so a row must have shape `(height, width)` "
            f"or `(height, width, channels)`. Received: {', '.join(map(str, shapes))}."
        )
    return keras.Input(shapes[0], name="inputs")


def _head(draft: Draft, data: Description) -> None:
    effort = defaults.at(draft.effort, defaults.BACKBONE_EFFORTS)
    architecture.choose_units(draft, defaults.FRONTEND_UNITS, depth=1)
    reason = "solved in closed form beside the network, and weighed by unseen rows"
    rows = defaults.at(draft.effort, defaults.READOUT_EFFORTS).rows
    draft.choose(reason, readouts=Readouts(("features",), 1, 1, rows))
    draft.set(network_share=defaults.BACKBONE_NETWORK_SHARES[bool(draft.consistency)])
    draft.choose("on the features", input_dropout=defaults.BACKBONE_INPUT_DROPOUT)
    draft.choose("in place of any weight penalty", dropout=defaults.BACKBONE_DROPOUT)
    regularization.choose_smoothing(draft)
    passes = effort.passes * min(
        1, math.sqrt(defaults.BACKBONE_ROWS / draft.num_examples)
    )
    scheduling.choose_run(
        draft,
        scheduling.labeled_rows(draft, data, passes),
        float(f"{defaults.BACKBONE_RATE * scheduling.easing(draft):.2g}"),
        defaults.TABLE_BATCH,
    )


def _fine_tuning(draft: Draft, extractor: backbones.Extractor, x: Any) -> None:
    rows = draft.num_examples
    effort = defaults.at(draft.effort, defaults.BACKBONE_EFFORTS)
    groups = effort.fine_tuning_passes * min(
        rows, math.sqrt(rows * defaults.BACKBONE_ROWS)
    )
    groups /= defaults.LEAST_BATCH * defaults.STEP_GROUP
    flops = cost.flops_per_row(extractor.model, Graph(extractor.model), x)
    if flops >= effort.fine_tuning_flops:
        groups, reason = 0, "for this backbone, that takes more effort"
    elif not extractor.upper_layers:
        groups, reason = 0, "found no upper layers with kernels to train"
    elif rows < defaults.FINE_TUNING_LEAST_ROWS:
        groups, reason = 0, "too few rows to judge it by"
    else:
        reason = f"from {extractor.upper_layers[0].name!r} up, if it is a gain"
    draft.choose(reason, fine_tuning_steps=math.ceil(groups) * defaults.STEP_GROUP)


def for_fine_tuning(plan: Plan) -> Plan:
    """Returns the plan of the run that follows the head's, on labelled rows alone."""
    return dataclasses.replace(
        plan,
        epochs=1,
        rows_per_epoch=plan.fine_tuning_steps * defaults.LEAST_BATCH,
        batch_size=defaults.LEAST_BATCH,
        learning_rate=defaults.BACKBONE_RATE * defaults.FINE_TUNING_RATE_SHARE,
        consistency=0.0,
        adversarial_step=0.0,
        self_training=0,
    )


def draft_for_backbone(
    labeled: Source, unlabeled: Source | None, asked: dict[str, Any], augment: Any
) -> Draft:
    """Returns every choice but the split. `asked` has the first fields of the plan."""
    backbone, task, modality = (asked[k] for k in ("backbone", "task", "modality"))
    reasons = dict.fromkeys(("task", "modality", "effort"), "as asked")
    if task is None:
        task, reasons["task"] = targets.infer_task(labeled.labels)
    described = targets.describe(labeled.labels, task)
    inputs = _inputs(backbone, labeled.first[0])
    labeled = model_inputs.arranged(labeled, inputs)
    if unlabeled:
        labeled, unlabeled = model_inputs.alike(inputs, labeled, unlabeled)
    if backbones.takes_pictures(backbone):
        modality, reasons["modality"] = "image", "the backbone takes pictures"
    elif modality is None:
        modality = "audio" if asked["sample_rate"] else "table"
        reasons["modality"] = ""
    extractor = backbones.Extractor(backbone, inputs)
    memo = backbones.Memo(extractor.model, asked["known_features"])
    data = Description(
        Mapped(labeled, memo), unlabeled and Mapped(unlabeled, memo), None
    )
    draft = Draft(
        reasons,
        **asked | {"task": task, "modality": modality},
        input_shape=tree.flatten(labeled.first[0])[0].shape[1:],
        num_examples=labeled.num_rows,
        num_unlabeled=data.num_unlabeled,
        targets=described,
    )
    reason = (
        f"{backbone.name!r} is copied and frozen, and gives {data.shape[0]:,} features"
    )
    draft.choose(reason, pretrained=Pretrained.of(backbone, inputs, data.shape[0]))
    scaling, reason = data.measure(frontends.of(draft))
    draft.choose(reason, scaling=scaling)
    data.drop_foreign_rows()
    regularization.choose_stages(draft, data, has_readouts=True)
    draft.choose("the backbone has had its pretraining", pretrain=False)
    may_mirror = backbones.takes_pictures(backbone) and task != "regression"
    if augment is not None:
        draft.choose("as asked", augment=augment)
    elif may_mirror and defaults.at(draft.effort, defaults.BACKBONE_EFFORTS).mirrors:
        draft.choose("by mirroring alone, since features are stored", augment=True)
    else:
        draft.choose("each row goes through the backbone once", augment=False)
    if may_mirror and draft.augment is True:
        pictures.choose_mirror(draft, labeled, memo)
    _head(draft, data)
    _fine_tuning(draft, extractor, labeled.first[0])
    return draft
