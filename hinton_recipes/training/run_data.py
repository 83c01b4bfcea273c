"""Reads the rows of a run, checks them against its plan, and holds some out."""

from typing import Any, NamedTuple

from hinton_recipes import _checks
from hinton_recipes.backend import replicas
from hinton_recipes.data import examples, reading, sources, splitting, targets
from hinton_recipes.data.sources import Rows, Source
from hinton_recipes.plans import Plan


class Given(NamedTuple):
    """The user's rows, before there is a plan."""

    labeled: Source
    unlabeled: Source | None
    validation: Source | None


def _read_validation(data: Any, x: Any, audio: bool) -> Source | None:
    if data is None:
        return None
    if reading.is_dataset(data):
        return reading.read(data, name="validation_data", audio=audio)
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError(
            "`validation_data` must be `(x, y)`, `(x, y, sample_weight)` or a data "
            f"set. Received: {type(data).__name__}."
        )
    inputs = reading.in_order_of(x, data[0], "validation_data")
    return reading.read(inputs, *data[1:], name="validation_data", audio=audio)


def read(
    x: Any,
    y: Any,
    sample_weight: Any,
    unlabeled: Any,
    validation_data: Any,
    audio: bool,
    steps: int | None,
) -> Given:
    """Returns the rows of `hr.train`'s arguments, all in `x`'s column order."""
    return Given(
        reading.read(x, y, sample_weight, audio=audio, steps=steps),
        reading.read_unlabeled(unlabeled, audio, x),
        _read_validation(validation_data, x, audio),
    )


def _hold_out(plan: Plan, source: Source, groups: Any) -> tuple[Source, Source | None]:
    if plan.validation_fraction:
        source = source.settled()
    if groups is not None:
        groups = splitting.check_groups(groups, source, plan.split)
    elif plan.split == "groups":
        raise ValueError("This plan holds out whole groups. Pass `groups=` again.")
    strata = targets.strata(source.labels, plan.task)
    # Never a fresh seed: a resumed run must hold out the same rows.
    return splitting.hold_out(
        source, plan.validation_fraction, strata, plan.split, groups, plan.seed or 0
    )


def gather(
    plan: Plan, given: Given, groups: Any, class_weight: Any
) -> examples.Examples:
    """Returns the rows of a run, checked against `plan` and split as it says."""
    labeled, unlabeled, validation = given
    audio = plan.modality == "audio"
    weights = None
    if class_weight is not None:
        _checks.one_of("With class_weight, the task", plan.task, ("classification",))
        weights = examples.class_weights(class_weight, plan.targets)

    def with_known_labels(rows: Rows) -> Rows:
        targets.check(rows[1], plan.task, plan.targets)
        return rows

    def checked(source: Source, name: str) -> Source:
        if source.labels is not None:
            targets.check(source.labels, plan.task, plan.targets)
            # A stream may yet bring labels that its first pass did not.
            source = sources.Mapped(source, with_known_labels, whole_rows=True)
        return examples.conform(
            source, plan.input_shape, plan.input_layout, audio, name
        )

    if (expected := replicas.from_chief(labeled.num_rows)) != labeled.num_rows:
        raise ValueError(
            "Give every worker all the rows: each takes its own share. Received: "
            f"{labeled.num_rows:,} here and {expected:,} on the chief."
        )
    training = checked(labeled, "x")
    if validation is None:
        training, validation = _hold_out(plan, training, groups)
    else:
        validation = checked(validation, "validation_data")
    if validation and replicas.several_workers():
        # Shares of a data set that each worker shuffles would overlap.
        rows = replicas.rows_from_chief(sources.join(validation.chunks()))
        validation = sources.Arrays(rows)
    if unlabeled:
        unlabeled = checked(unlabeled, "unlabeled")
        if audio:  # One batch holds clips of both kinds.
            training, unlabeled = reading.equally_long(training, unlabeled)
    return examples.Examples(
        examples.prepared(training, weights),
        validation and examples.prepared(validation, weights),
        unlabeled and examples.prepared(unlabeled, None),
        weights,
    )
