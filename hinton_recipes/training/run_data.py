"""Reads the rows of a run, checks them against its plan, and holds some out."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np

from hinton_recipes import _checks
from hinton_recipes.backend import replicas
from hinton_recipes.data import copies, reading, shapes, sources, splitting, targets
from hinton_recipes.data import encoding as encodings
from hinton_recipes.data.encoding import Encoding
from hinton_recipes.data.sources import Mapped, Rows, Source
from hinton_recipes.data.streaming import datasets
from hinton_recipes.inspection import compiled, model_inputs
from hinton_recipes.models import backbones
from hinton_recipes.plans import Plan
from hinton_recipes.training import holding_out

_WEIGHED_ROWS = 10_000


class RawInputs(NamedTuple):
    """The user's rows, before there is a plan, and any copies among a table's."""

    labeled: Source
    unlabeled: Source | None
    validation: Source | None
    copies: np.ndarray | None = None


@dataclasses.dataclass
class RunData:
    """Sources whose rows have been checked against a plan.

    Attributes:
        splitter: It has all the labelled rows.
        unlabeled: Rows without labels.
        class_weights: One for each class, already part of the rows' weights.
        is_validation_given: Whether `validation` is the user's, and not split off.
        training: This and the rest are as in `holding_out.Split`.
    """

    splitter: holding_out.Splitter
    unlabeled: Source | None
    class_weights: np.ndarray | None
    is_validation_given: bool
    training: Source
    validation: Source | None = None
    between: Source | None = None
    folds: np.ndarray | None = None
    places: np.ndarray | None = None

    def with_split(self, split: holding_out.Split) -> RunData:
        """Returns the same rows, with others held out."""
        split = split._replace(validation=on_every_worker(split.validation))
        return dataclasses.replace(self, **split._asdict())

    def with_pseudo_labels(self, x: Any, classes: np.ndarray) -> RunData:
        """Returns these rows with more to train on, labelled in the same form."""
        _, y, *rest = self.training.first
        labels = np.eye(y.size)[classes] if y.size > 1 else classes
        labels = labels.astype(y.dtype).reshape(-1, *y.shape[1:])
        more = x, labels, *(np.ones(len(labels), "float32") for _ in rest)
        rows = sources.join([*self.training.chunks(), more])
        return dataclasses.replace(self, training=sources.Arrays(rows))

    def class_shares(self, described: targets.Targets) -> list[float]:
        """Returns each class's share of the loss."""
        shares = np.array(described.mean)
        if self.class_weights is not None:
            shares = shares * self.class_weights
        return (shares / shares.sum()).tolist()


def on_every_worker(rows: Source | None) -> Source | None:
    """Returns the chief's `rows`: shares of what each worker shuffles would overlap."""
    if not (rows and replicas.several_workers()):
        return rows
    return sources.Arrays(replicas.rows_from_chief(sources.join(rows.chunks())))


def read(
    x: Any,
    y: Any = None,
    unlabeled: Any = None,
    validation_data: Any = None,
    *,
    encoding: Encoding | None = None,
    folds: Any = encodings.by_labels,
    sample_weight: Any = None,
    model: keras.Model | None = None,
    backbone: keras.Model | None = None,
    audio: bool = False,
    steps: int | None = None,
) -> RawInputs:
    """Returns the rows of `hr.train`'s arguments, as numbers in `x`'s column order."""
    reader: Callable[..., Source] = functools.partial(reading.read, audio=audio)
    if model is not None:
        _checks.model(model)
        compiled.check_stock_step(model)
        reader = functools.partial(model_inputs.read, model)
    if backbone is not None and not backbones.takes_pictures(backbone):
        reader = functools.partial(model_inputs.read_encoded, backbone)
        folds = None  # Any target encodings are of the backbone's own labels.
    encoding = encoding or Encoding()
    if encodings.of(model):  # Its reader encodes the labels.
        x, encoding = encoding.rows((x, y), folds)[0], Encoding(encoding.table)

    def further(name: str, other: Any, *args: Any, **kwargs: Any) -> Source:
        other = other if encoding.table else reading.in_order_of(x, other, name)
        rows = encoding.rows((other, *args)) if args else (encoding.inputs(other),)
        return reader(*rows, name=name, **kwargs)

    labeled = reader(*encoding.rows((x, y, sample_weight), folds), steps=steps)
    rows = RawInputs(labeled, None, None)
    if not reading.is_empty(unlabeled):
        enough = datasets.enough(unlabeled)
        rows = rows._replace(
            unlabeled=further("unlabeled", unlabeled, labeled=False, steps=enough)
        )
    if validation_data is None:
        return rows
    is_dataset = reading.is_dataset(validation_data)
    ours, theirs = map(datasets.class_names, (x, validation_data))
    if ours and theirs and ours != theirs:
        raise ValueError(
            f"`validation_data` must number the classes as `x` does: {ours!r:.300}. "
            f"Received: {theirs!r:.300}. Give both the same folders."
        )
    parts = (validation_data,) if is_dataset else validation_parts(validation_data)
    return rows._replace(validation=further("validation_data", *parts))


def validation_parts(validation_data: Any) -> tuple[Any, ...]:
    """Returns the two or three arrays of `validation_data`, or refuses it."""
    is_sequence = isinstance(validation_data, tuple | list)
    if not is_sequence or len(validation_data) not in (2, 3):
        raise ValueError(
            "`validation_data` must be `(x, y)`, `(x, y, sample_weight)` or, outside "
            f"the estimators, a data set. Received: {type(validation_data).__name__}."
        )
    return tuple(validation_data)


def _class_weights(class_weight: Any, described: targets.Targets) -> np.ndarray:
    """Returns one weight for each class, from `"balanced"` or from a dict.

    >>> _class_weights("balanced", targets.Targets((0.8, 0.2)))
    array([0.625, 2.5  ])
    """
    shares = np.array(described.mean)
    if not isinstance(class_weight, Mapping):
        _checks.one_of("class_weight", class_weight, ("balanced", None))
        return 1 / np.where(shares > 0, shares * np.count_nonzero(shares), 1)
    present = set(np.flatnonzero(shares).tolist())
    if not present <= set(class_weight) <= set(range(len(shares))):
        raise ValueError(
            f"`class_weight` must have one key for each class: {sorted(present)}. "
            f"Received: {list(class_weight)}."
        )
    for label, weight in class_weight.items():
        _checks.number(f"class_weight[{label}]", weight)
    return np.array([class_weight.get(label, 1.0) for label in range(len(shares))])


def _prepared(source: Source, weights: np.ndarray | None, plan: Plan) -> Source:
    """Returns `source` with tame float32 labels, and weights with a mean near 1."""
    unit = 1.0

    def convert(rows: Rows) -> Rows:
        x, *rest = rows
        if rest and plan.target_range:
            rest[0] = targets.as_columns(rest[0]).clip(*np.array(plan.target_range))
        if rest and plan.targets.shape:
            rest[0] = rest[0].reshape(-1, *plan.targets.shape)
        if rest and weights is not None:
            weight = weights[targets.class_labels(rest[0])]
            rest = [rest[0], weight * rest[1] if rest[1:] else weight]
        rest[1:] = [weight / np.float64(unit) for weight in rest[1:]]
        return (x, *(array.astype("float32", copy=False) for array in rest))

    if weights is not None or source.first[2:]:
        # Their scale would set the balance with consistency, and with Adam's epsilon.
        mean = convert(source.sample(_WEIGHED_ROWS))[2].mean(dtype="float64")
        unit = replicas.from_chief(float(mean)) or 1.0
    return Mapped(source, convert, whole_rows=True)


def _checked_groups(plan: Plan, source: Source, groups: Any) -> np.ndarray | None:
    if groups is None and plan.split == "groups":
        raise ValueError("This plan holds out whole groups. Pass `groups=` again.")
    return (
        None if groups is None else splitting.check_groups(groups, source, plan.split)
    )


def gather(plan: Plan, raw: RawInputs, groups: Any, class_weight: Any) -> RunData:
    """Returns the rows of a run, checked against `plan` and split as it says."""
    labeled, unlabeled, validation, repeated = raw
    audio, inputs = plan.modality == "audio", None
    if plan.own_network:
        inputs = plan.own_network.inputs_of(plan.model)
    elif plan.pretrained:
        inputs = backbones.inputs_for(plan.backbone, plan.pretrained)
    weights = None
    if class_weight is not None:
        _checks.one_of("With class_weight, the task", plan.task, ("classification",))
        if plan.encoding:
            class_weight = plan.encoding.labels.class_weight(class_weight)
        weights = _class_weights(class_weight, plan.targets)

    def with_known_labels(rows: Rows) -> Rows:
        targets.check(rows[1], plan.task, plan.targets)
        return rows

    def checked(source: Source, name: str) -> Source:
        if source.labels is not None:
            targets.check(source.labels, plan.task, plan.targets)
            # A stream may yet bring labels that its first pass did not.
            source = Mapped(source, with_known_labels, whole_rows=True)
        if inputs is not None:
            return model_inputs.arranged(source, inputs)
        source = shapes.conform(
            source, plan.input_shape, plan.input_layout, audio, name
        )
        # Bytes are a quarter of the traffic, and the model converts them.
        return Mapped(
            source,
            lambda x: x if x.dtype == "uint8" else x.astype("float32", copy=False),
        )

    if (expected := replicas.from_chief(labeled.num_rows)) != labeled.num_rows:
        raise ValueError(
            "Give every worker all the rows: each takes its own share. Received: "
            f"{labeled.num_rows:,} here and {expected:,} on the chief."
        )
    training = _prepared(checked(labeled, "x"), weights, plan)
    is_given = validation is not None
    if validation is None or (plan.readouts and groups is not None):
        groups = _checked_groups(plan, training, groups)
    else:
        groups = None
    if validation is not None:
        validation = _prepared(checked(validation, "validation_data"), weights, plan)
    if unlabeled:
        unlabeled = checked(unlabeled, "unlabeled")
        if inputs is not None:
            training, unlabeled = model_inputs.alike(inputs, training, unlabeled)
        elif audio:  # One batch holds clips of both kinds.
            every = training, unlabeled, validation or training
            training, unlabeled, padded = reading.equally_long(*every)
            validation = validation and padded
    is_split = not is_given and (plan.validation_fraction or plan.trial_steps)
    if is_split or plan.split != "shuffled":
        training = training.with_stable_order()
    if is_split and repeated is None:
        repeated = copies.in_rows(training)
    splitter = holding_out.Splitter(plan, training, groups, repeated)
    if is_given:
        split = splitter.split(0)._replace(validation=validation)
    elif holding_out.has_own_folds(plan, labeled):
        split = splitter.by_member()
    else:
        split = splitter.split(plan.validation_fraction)
    return RunData(splitter, unlabeled, weights, is_given, training).with_split(split)
