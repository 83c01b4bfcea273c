"""Describes the data, then has each choice made."""

import dataclasses
from typing import Any

import keras

from hinton_recipes import _checks, _efforts
from hinton_recipes.backend import replicas
from hinton_recipes.data import modality as modalities
from hinton_recipes.data import reading, splitting, targets
from hinton_recipes.data.encoding import Encoding
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import whole_numbers
from hinton_recipes.models import frontends
from hinton_recipes.planning import (
    architecture,
    members,
    own_network,
    pictures,
    regularization,
    scheduling,
    sequences,
)
from hinton_recipes.planning.backbone import draft_for_backbone
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft
from hinton_recipes.plans import SET_BY_USER, Plan


def _modality(
    data: Description, encoding: Encoding | None, channels_first: bool | None
) -> tuple[str, str]:
    if encoding and encoding.table and encoding.table.features:
        return "table", "columns with names"
    if encoding and encoding.padding:
        return "series", "the rows differ in length"
    if channels_first is not None and not data.sample_rate:
        return "series", "channels_first was given"
    if targets.has_channels(data.y) and len(data.shape) == 2 and not data.sample_rate:
        return "series", "the targets have steps and channels"
    return modalities.infer(data.x, data.sample_rate)


def _choose_one_network(draft: Draft, data: Description, augment: Any) -> None:
    are_pictures = draft.modality == "image"
    are_changed = (
        are_pictures and augment in (None, True) and draft.task != "regression"
    )
    if are_changed:
        pictures.choose_symmetries(draft, data)
    choose_layers = pictures.choose_layers if are_pictures else architecture.choose
    choose_layers(draft, data, scheduling.budget(draft, data))
    regularization.choose(draft, data)
    sequences.choose_readouts(draft, data)
    scheduling.choose(draft, data)
    if are_changed:
        pictures.choose_strength(draft)


def _draft_for_our_network(
    labeled: Source,
    unlabeled: Source | None,
    asked: dict[str, Any],
    augment: Any,
    channels_first: bool | None,
) -> Draft:
    encoding = asked["encoding"]
    task, modality, sample_rate = asked["task"], asked["modality"], asked["sample_rate"]
    reasons = dict.fromkeys(("task", "modality", "effort"), "as asked")
    if task is None:
        task, reasons["task"] = whole_numbers.task_of(labeled)
    described = targets.describe(labeled.labels, task)
    data = Description(labeled, unlabeled, sample_rate)
    if modality is None:
        modality, reasons["modality"] = _modality(data, encoding, channels_first)
    if channels_first and (modality != "series" or len(data.shape) != 2):
        raise ValueError(
            "`channels_first` is for series of shape `(channels, steps)`. Received: "
            f"{modality} of shape {data.shape}. Move the channels last."
        )
    if targets.has_channels(data.y) and (modality, task) != ("series", "regression"):
        targets.refuse_shape(labeled.labels)
    draft = Draft(
        reasons,
        **asked | {"task": task, "modality": modality},
        input_shape=data.shape,
        input_layout=data.layout,
        num_examples=labeled.num_rows,
        num_unlabeled=data.num_unlabeled,
        targets=described,
        channels_first=channels_first,
    )
    if modality != "table":
        modalities.with_channels(data.shape, modality)
    sequences.choose_reading(draft, data)
    frontend = frontends.of(draft)
    if not (sample_rate or draft.categories):  # Those pass through float32 layers.
        reading.check_precision(frontend.before_scaling(data.x), "x")
    reading.check_precision(targets.as_columns(data.y), "y")
    scaling, reason = data.measure(frontend)
    draft.choose(reason, scaling=scaling)
    sequences.choose_windows(draft, data)
    data.drop_foreign_rows()
    regularization.choose_stages(draft, data, modality in ("series", "audio"))
    if members.suit(draft, data):
        members.choose(draft, data)
    else:
        _choose_one_network(draft, data, augment)
    draft.choose("layers that read ReLUs start from HePositive", positive_weights=True)
    if augment is not None:
        draft.choose("as asked", augment=augment)
    return draft


def make_plan(
    labeled: Source,
    unlabeled: Source | None = None,
    *,
    model: keras.Model | None = None,
    backbone: keras.Model | None = None,
    known_features: dict[bytes, Any] | None = None,
    task: str | None = None,
    modality: str | None = None,
    sample_rate: int | None = None,
    effort: _efforts.Effort = "standard",
    augment: bool | keras.Layer | None = None,
    channels_first: bool | None = None,
    split: str | None = None,
    groups: Any = None,
    seed: int | None = None,
    encoding: Encoding | None = None,
) -> Plan:
    """Returns the plan for rows that have been read. The rest is as in `hr.plan`.

    It trains nothing, so the learning rate of a user's network is left open.
    """
    _efforts.check(effort)
    _checks.one_of("task", task, (None, *_checks.TASKS))
    _checks.one_of("modality", modality, (None, *_checks.MODALITIES))
    _checks.one_of("split", split, (None, "shuffled", "ordered"))
    _checks.one_of("channels_first", channels_first, (None, True, False))
    is_ours = model is None and backbone is None
    if not is_ours and channels_first is not None:
        raise ValueError(
            "Leave out `channels_first`: `model=` and `backbone=` get their inputs as "
            "they are."
        )
    if modality or sample_rate is not None:
        modalities.check_sample_rate(modality or "audio", sample_rate)
    if groups is not None:
        splitting.check_groups(groups, labeled, split)
        split = "groups"
    implied = encoding.task if encoding and task is None else None
    asked: dict[str, Any] = {
        "task": task or implied,
        "modality": modality,
        "effort": effort,
    }
    asked |= {"sample_rate": sample_rate, "seed": seed, "encoding": encoding or None}
    if is_ours:
        draft = _draft_for_our_network(
            labeled, unlabeled, asked, augment, channels_first
        )
    elif targets.has_channels(labeled.labels):
        targets.refuse_shape(labeled.labels)
    elif backbone is not None:
        asked |= {
            "backbone": backbone,
            "known_features": {} if known_features is None else known_features,
        }
        draft = draft_for_backbone(labeled, unlabeled, asked, augment)
    else:
        draft = own_network.draft_for(model, labeled, unlabeled, asked, augment)
    if implied:
        are_names = implied == "classification"
        draft.choose(
            f"the labels are {'names' if are_names else 'quantities'}", task=implied
        )
    if encoding and encoding.table and encoding.table.features:
        draft.choose(encoding.table.summary, encoding=encoding)
    scheduling.choose_validation(draft, split or draft.split)
    scheduling.suit_devices(draft)
    scheduling.choose_trial(draft)
    planned = draft.finish()
    if replicas.several_workers():  # Each may have sampled other rows of a stream.
        planned = Plan.from_config(replicas.from_chief(planned.get_config()))
    return planned.for_model(model, backbone)


def for_labels_alone(plan: Plan, labeled: Source, groups: Any) -> Plan:
    """Returns the plan that `labeled` would get alone, with the user's changes."""
    names = "model", "task", "modality", "sample_rate", "effort", "seed", "encoding"
    asked = {name: getattr(plan, name) for name in names}
    asked |= {"backbone": plan.backbone, "known_features": plan.known_features}
    if plan.reasons.get("augment") in ("as asked", SET_BY_USER):
        asked["augment"] = plan.augment
    asked["split"] = "ordered" if plan.split == "ordered" else None
    alone = make_plan(labeled, groups=groups, **asked)
    stages = "pretrain", "consistency", "adversarial_step"
    changes = {
        name: getattr(plan, name)
        for name, reason in plan.reasons.items()
        if reason == SET_BY_USER and name not in stages
    }
    alone = alone.replace(**changes)
    reasons = {**alone.reasons, **{k: plan.reasons.get(k, "") for k in names}}
    kept: dict[str, Any] = {"num_unlabeled": plan.num_unlabeled}
    if plan.readouts:  # Their self-training has a trial of its own.
        kept |= {"self_training": plan.self_training, "trial_steps": plan.trial_steps}
    return dataclasses.replace(alone, **kept, reasons=reasons)
