"""`plan`: describes the data, then has each choice made."""

from typing import Any

import keras

from hinton_recipes import _checks, rules
from hinton_recipes.backend import replicas
from hinton_recipes.data import modality as modalities
from hinton_recipes.data import reading, splitting, targets
from hinton_recipes.models import frontends
from hinton_recipes.planning import architecture, regularization, scheduling
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft
from hinton_recipes.plans import Plan


def plan(
    x: Any,
    y: Any = None,
    unlabeled: Any = None,
    task: str | None = None,
    modality: str | None = None,
    sample_rate: int | None = None,
    effort: str = "standard",
    *,
    augment: bool | keras.Layer | None = None,
    split: str | None = None,
    groups: Any = None,
    steps_per_epoch: int | None = None,
    seed: int | None = None,
) -> Plan:
    """Measures the data, and returns every choice for a network that suits it.

    Args:
        x: An array with NaN for missing values, a dict of columns, a batched
            `tf.data.Dataset` or a `keras.utils.PyDataset`. Audio may be a list of
            clips of any lengths.
        y: Labels or targets, unless `x` is a data set.
        unlabeled: More rows like `x`, without labels.
        task: `"classification"`, `"multilabel"` or `"regression"`. By default it
            is read from `y`.
        modality: `"table"`, `"series"`, `"audio"`, `"image"` or `"video"`. By
            default it is read from `x`. A table's further axes are flattened.
        sample_rate: Samples a second of raw waveforms. It implies audio.
        effort: `"fast"`, `"standard"` or `"best"`: how much work to spend.
        augment: `False` for no augmentation, or a layer in place of our shifts.
        split: `"ordered"` holds out the last rows, as time series need.
        groups: One value a row. No group is both trained on and held out.
        steps_per_epoch: For a data set that repeats, the batches in one pass.
        seed: Makes building and training from this plan repeatable. Planning
            itself draws no random numbers.

    Example:

    >>> plan([[0.1, 5], [0.3, 7], [0.2, 9]], [1.5, 2.5, 4.0]).task
    'regression'
    """
    _checks.one_of("effort", effort, rules.MAX_PARAMETERS)
    _checks.one_of("task", task, (None, *_checks.TASKS))
    _checks.one_of("modality", modality, (None, *_checks.MODALITIES))
    _checks.one_of("split", split, (None, "shuffled", "ordered"))
    if modality or sample_rate is not None:
        modalities.check_sample_rate(modality or "audio", sample_rate)
    audio = sample_rate is not None
    labeled = reading.read(x, y, audio=audio, steps=steps_per_epoch)
    if groups is not None:
        splitting.check_groups(groups, labeled, split)
        split = "groups"

    reasons = dict.fromkeys(("task", "modality", "effort"), "as asked")
    if task is None:
        task, reasons["task"] = targets.infer_task(labeled.labels)
    described = targets.describe(labeled.labels, task)
    data = Description(
        labeled, reading.read_unlabeled(unlabeled, audio, x), sample_rate
    )
    if modality is None:
        modality, reasons["modality"] = modalities.infer(data.x, sample_rate)
    scaling, reasons["scaling"] = data.measure(
        frontends.for_input(modality, data.shape, sample_rate, task == "regression")
    )
    draft = Draft(
        reasons,
        task=task,
        modality=modality,
        effort=effort,
        sample_rate=sample_rate,
        input_shape=data.shape,
        input_layout=data.layout,
        num_examples=labeled.num_rows,
        num_unlabeled=data.num_unlabeled,
        targets=described,
        scaling=scaling,
        seed=seed,
    )
    data.drop_foreign_rows()
    architecture.choose(draft, data, scheduling.budget(draft, data))
    regularization.choose(draft, data, augment)
    scheduling.choose(draft, data, split or "shuffled")
    planned = draft.finish()
    if replicas.several_workers():  # Each may have sampled other rows of a stream.
        return Plan.from_config(replicas.from_chief(planned.get_config()))
    return planned
