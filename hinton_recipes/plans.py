"""`Plan`: every choice that building and training a model needs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import tree

from hinton_recipes import _checks, _efforts, rules
from hinton_recipes.data.encoding import Encoding
from hinton_recipes.data.named import Layout
from hinton_recipes.data.statistics.columns import Bins, Scaling
from hinton_recipes.data.statistics.forecasts import LinearForecast
from hinton_recipes.data.targets import Targets
from hinton_recipes.inspection.network_record import OwnNetwork, Pretrained
from hinton_recipes.layers.pictures import possible_symmetries

FORMAT_VERSION = 2
# A config of version 1 lacks these, and gets their defaults.
_SINCE_VERSION_2 = (
    *("own_network", "kept", "output_gain", "scale_targets", "encoding"),
    *("target_range", "bins", "members", "folds", "channels_first", "horizon"),
    *("full_scale", "dilated", "shares_channels", "readouts", "network_share"),
    *("pretrained", "downsampling", "stem", "symmetries", "shift", "cutout"),
    *("global_pooling", "optimizer", "fine_tuning_steps", "self_training"),
    "trial_steps",
)
_NOT_STORED = ("model", "backbone", "known_features")
SET_BY_USER = "set by you"


def _frozen(value: Any) -> Any:
    """Returns `value` with lists as tuples and NumPy's numbers as Python's."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


@dataclasses.dataclass(frozen=True)
class Readouts:
    """The members of a model that are solved in closed form, beside its network.

    Each is a linear read-out of one fixed view of the inputs.

    Attributes:
        views: Their names.
        width: The random filters, or for a forecast the random units, in a view.
        stride: Steps between the filters' outputs.
        rows: The most that they are solved on.
    """

    views: tuple[str, ...]
    width: int
    stride: int
    rows: int

    def __str__(self) -> str:
        return f"{len(self.views)} view{'s' * (len(self.views) > 1)}"


_RECORDS = {
    "scaling": Scaling,
    "targets": Targets,
    "forecast": LinearForecast,
    "own_network": OwnNetwork,
    "pretrained": Pretrained,
    "bins": Bins,
    "readouts": Readouts,
}


@dataclasses.dataclass(frozen=True, repr=False)
class Member:
    """One kind of member of a table's model.

    Attributes:
        dropout: The rate after each hidden layer.
        bin_scale: The size at which it reads the columns' bins. The smaller it is, the
            smoother the functions that it learns first.
        is_linear: Whether it has no hidden layer.
        log_link: Whether it learns the logarithm of the target's mean.
    """

    dropout: float = 0.0
    bin_scale: float = 1.0
    is_linear: bool = False
    log_link: bool = False

    def __repr__(self) -> str:
        name = "linear" if self.is_linear else f"dropout {self.dropout:g}"
        name += ", smooth" * (self.bin_scale < 1 and not self.is_linear)
        return f"<{name}{', log link' * self.log_link}>"


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class DataSpec:
    """What was measured of the rows, and what was asked for."""

    task: str
    modality: str
    effort: _efforts.Effort
    sample_rate: int | None = None
    input_shape: tuple[int, ...]
    input_layout: Layout = ()
    num_examples: int
    num_unlabeled: int = 0
    targets: Targets
    scaling: Scaling
    encoding: Encoding | None = None
    target_range: tuple[tuple[float, ...], ...] = ()
    channels_first: bool = False
    horizon: int = 0


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class NetworkSpec:
    """The layers."""

    own_network: OwnNetwork | None = None
    pretrained: Pretrained | None = None
    forecast: LinearForecast | None = None
    periodic_columns: tuple[int, ...] = ()
    periodic_features: int = 0
    bins: Bins | None = None
    members: tuple[Member, ...] = ()
    folds: int = 1
    full_scale: float | None = None
    shares_channels: bool = False
    readouts: Readouts | None = None
    network_share: float = 1.0
    dilated: bool = False
    downsampling: int = 1
    stem: int = 0
    global_pooling: bool = False
    filters: tuple[int, ...] = ()
    convolutions: int = 1
    units: tuple[int, ...] = (256,) * rules.MIN_HIDDEN_LAYERS
    positive_weights: bool = True
    input_dropout: float = 0.0
    dropout: float = 0.0
    max_norm: float | None = None


_NETWORK_FIELDS = {field.name for field in dataclasses.fields(NetworkSpec)}


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class TrainingSpec:
    """The stages of training, and their schedule."""

    kept: tuple[str, ...] = ()
    output_gain: float = 1.0
    scale_targets: bool = False
    augment: bool | keras.Layer = False
    symmetries: tuple[str, ...] = ()
    shift: float | None = None
    cutout: float = 0.0
    pretrain: bool = False
    pretrain_steps: int = 1
    corruption: float | None = None
    consistency: float = 0.0
    adversarial_step: float = 0.0
    self_training: int = 0
    trial_steps: int = 0
    label_smoothing: float = 0.0
    optimizer: str = "adam"
    learning_rate: float | None = 1e-3
    batch_size: int = 256
    unlabeled_batch_size: int = 256
    epochs: int = 1
    rows_per_epoch: int = 1
    fine_tuning_steps: int = 0
    validation_fraction: float = 0.0
    split: str = "shuffled"
    seed: int | None = None


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class Plan(TrainingSpec, NetworkSpec, DataSpec):
    """What `hr.plan` decided. Print it for the reasons, and change it by `replace`.

    Attributes:
        task: `"classification"`, `"multilabel"` or `"regression"`.
        modality: `"table"`, `"series"`, `"audio"`, `"image"` or `"video"`.
        effort: What the plan was made for: a name, or a multiple of standard.
        sample_rate: Of audio, in samples a second.
        input_shape: One raw example's shape.
        input_layout: For a dict of inputs, each key and its shape. They are joined
            in this order.
        num_examples: Labelled rows.
        num_unlabeled: Unlabelled rows.
        targets: The classes' shares, or the targets' means and scales.
        scaling: How inputs are centred and scaled.
        encoding: How a table's columns and the labels' names become numbers.
        target_range: The least and the greatest value of each target, if wild ones
            beyond them are to count as those.
        channels_first: Whether a series comes as `(channels, steps)`.
        horizon: For windows of a series, how many steps their targets may span.
        own_network: For `model=`, what was found of that network. The attributes
            from here to `max_norm`, but for `augment`, then do not apply.
        pretrained: For `backbone=`, what was found of that model.
        forecast: For series regression, the linear fit that the network corrects.
        periodic_columns: The columns of a table that get `periodic_features`.
        periodic_features: Learned sums of cosines for each of those.
        bins: The piecewise-linear bins of a table's columns.
        members: The kinds of network, and then of linear model, that a table's model
            trains side by side. With none it is one plain network.
        folds: How many members there are of each kind. Each holds out other rows.
        full_scale: What clips are divided by, if not each by its own peak.
        shares_channels: Whether one network forecasts each channel from its own window.
        readouts: For series, sound or a backbone, the closed-form members beside the
            network.
        network_share: The network's weight beside them, before any evidence.
        dilated: Whether a series' later convolutions are dilated, and not pooled.
        augment: `True` for ours, `False`, or a layer of your own, which sees raw
            inputs with a channel axis, or for audio the log-mel frames.
        symmetries: Which of `"mirror"`, `"flip"` and `"turn"` keep a picture's class.
            The model trains on them and averages over them. Replacing `augment` by
            `False` or a layer clears them.
        shift: How far that moves a picture, as a share of its size. `None` is 1/14.
        cutout: The side of the box that it blanks in a picture, likewise.
        downsampling: Pictures are first shrunk by this factor.
        stem: The filters of a strided convolution before a picture's stages, or 0.
        global_pooling: Whether a picture's last feature map is averaged, not flattened.
        filters: Of each convolution stage.
        convolutions: In each stage.
        units: Of each hidden dense layer.
        positive_weights: Whether layers that read ReLUs start from `HePositive`.
        input_dropout: The dropout rate before the first dense layer.
        dropout: The rate after each hidden dense layer. Members have rates of their
            own, and replacing this one replaces them all.
        max_norm: If given, the longest that a unit's weight vector may grow.
        kept: Which of its loss, metrics and optimizer the user's network brings.
        output_gain: What the kernel of its output layer is multiplied by at the
            start, if it is untrained.
        scale_targets: Whether that layer learns targets of unit size, and is
            rescaled afterwards.
        pretrain: Whether to pretrain greedily first.
        pretrain_steps: Batches that each layer is pretrained on.
        corruption: The share of a layer's inputs that pretraining corrupts.
            `None` suits it to each layer's inputs.
        consistency: The weight of agreeing with itself on unlabelled rows.
        adversarial_step: How far each scaled row is moved, in training, in the
            direction that most weakens its prediction.
        self_training: How many unlabelled rows a classifier's read-outs may label and
            learn from.
        trial_steps: The length of each short run on a fold of the labels. Those decide
            whether `pretrain` and `consistency` stay, and calibrate one network on few
            rows. With 0 there are none, and both stages run as planned.
        label_smoothing: Used in training only; calibration then undoes it.
        optimizer: `"adam"`, or `"conv_muon"` for `hr.optimizers.ConvMuon`. The user's
            network keeps any that it was compiled with.
        learning_rate: The peak rate. For the user's network, `None` leaves it to a
            trial, or to the optimizer's own schedule.
        batch_size: Labelled rows in a step.
        unlabeled_batch_size: Unlabelled rows in a step, for `consistency`.
        epochs: How many times to train for `rows_per_epoch` and then validate.
        rows_per_epoch: Several passes over small data, part of one over large.
        fine_tuning_steps: Batches for a backbone's upper layers, after the epochs.
        validation_fraction: The share held out, by each member if there are several,
            unless there is `validation_data`.
        split: `"shuffled"`, `"ordered"`, `"groups"`, or `"windows"` for the latest of
            overlapping windows, in whatever order they come.
        seed: Makes building and training repeatable.
        reasons: Why each choice was made, by attribute name.
        model: The user's network. It is no part of `get_config`.
        backbone: The user's backbone. Likewise.
        known_features: What the backbone made of the rows so far, for further runs.
    """

    reasons: Mapping[str, str] = dataclasses.field(default_factory=dict, compare=False)
    model: keras.Model | None = dataclasses.field(default=None, compare=False)
    backbone: keras.Model | None = dataclasses.field(default=None, compare=False)
    known_features: dict[bytes, np.ndarray] = dataclasses.field(
        default_factory=dict, compare=False
    )

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, _frozen(value))
        _checks.one_of("task", self.task, _checks.TASKS)
        _checks.one_of("modality", self.modality, _checks.MODALITIES)
        _efforts.check(self.effort)
        _checks.one_of(
            "split", self.split, ("shuffled", "ordered", "groups", "windows")
        )
        _checks.one_of("pretrain", self.pretrain, (True, False))
        if own := self.own_network:
            can_shift = any(own.shifts)
        else:
            can_shift = self.modality != "table"
            _checks.widths("units", self.units, 1)
            _checks.widths("filters", self.filters, can_shift and not self.pretrained)
        self._check_pictures()
        _checks.one_of("optimizer", self.optimizer, ("adam", "conv_muon"))
        for name in ("fine_tuning_steps", "self_training", "trial_steps"):
            _checks.count(name, getattr(self, name), minimum=0)
        if self.pretrained and (self.pretrain or not self.readouts):
            raise ValueError(
                "A plan with a backbone needs its `readouts`, and cannot `pretrain`."
            )
        if self.fine_tuning_steps and not self.pretrained:
            raise ValueError("`fine_tuning_steps` is for a plan with `backbone=`.")
        if self.learning_rate is not None or not own:
            _checks.number("learning_rate", self.learning_rate, zero=bool(own))
        _checks.count("periodic_features", self.periodic_features, minimum=0)
        _checks.count("seed", self.seed or 0, minimum=0)
        if self.members:
            self._check_members()
        for name in (
            *("convolutions", "pretrain_steps", "epochs", "rows_per_epoch"),
            *("batch_size", "unlabeled_batch_size", "folds"),
        ):
            _checks.count(name, getattr(self, name))
        for name in ("input_dropout", "dropout", "label_smoothing"):
            _checks.number(name, getattr(self, name), below=1)
        _checks.number("validation_fraction", self.validation_fraction, below=1)
        _checks.number("corruption", self.corruption or 0, below=1)
        _checks.number("max_norm", self.max_norm or 0)
        _checks.number("output_gain", self.output_gain)
        if self.readouts is not None:
            _checks.number("network_share", self.network_share, zero=False, below=1)
            has_views = self.pretrained or self.modality in ("series", "audio")
            if not (isinstance(self.readouts, Readouts) and has_views):
                raise ValueError(
                    "`readouts` is for series and audio, and must be `None` or a "
                    f"`Readouts`. Received: {self.readouts}."
                )
        if self.output_gain != 1 and not own:
            raise ValueError("`output_gain` is for a network of your own.")
        for name in ("consistency", "adversarial_step", "self_training"):
            _checks.number(name, getattr(self, name))
            if getattr(self, name) and self.task != "classification":
                raise ValueError(f"`{name}` is for classification, not {self.task}.")
        if not isinstance(self.augment, keras.Layer):
            _checks.one_of("augment", self.augment, (True, False)[not can_shift :])
        elif own and own.noisy_input is None:
            raise ValueError(
                "`augment` needs an input of measurements, not ids or text."
            )
        if own and own.noisy_input is None and self.adversarial_step:
            raise ValueError("`adversarial_step` cannot move ids or text.")

    def _check_pictures(self) -> None:
        _checks.count("downsampling", self.downsampling)
        _checks.count("stem", self.stem, minimum=0)
        _checks.number("shift", self.shift or 0, below=1)
        _checks.number("cutout", self.cutout, below=1)
        possible = possible_symmetries(self.input_shape)
        for name in self.symmetries:
            _checks.one_of("Each of `symmetries`", name, possible)
        ours = ("downsampling", "stem", "global_pooling", "shift", "cutout")
        unused: tuple[str, ...] = ours if self.pretrained else ()
        if self.modality != "image" or self.own_network:
            unused = (*ours, "symmetries")
        for name in unused:
            if getattr(self, name) != getattr(Plan, name):
                raise ValueError(
                    f"`{name}` is for a network that we build for pictures."
                )

    def _check_members(self) -> None:
        kinds = [kind for kind in self.members if isinstance(kind, Member)]
        networks_first = tuple(sorted(kinds, key=lambda kind: kind.is_linear))
        if (
            self.modality != "table"
            or networks_first != self.members
            or kinds[0].is_linear
        ):
            raise ValueError(
                "`members` is for tables, and must hold one or more networks, and "
                f"then any linear models. Received: {self.members}."
            )
        for kind in self.members:
            _checks.number("dropout", kind.dropout, below=1)

    @property
    def categories(self) -> tuple[tuple[int, int], ...]:
        """For each input that is a category's code, its position and its levels."""
        return self.encoding.categories if self.encoding else ()

    @property
    def networks(self) -> int:
        """How many networks the model holds."""
        return self.folds * sum(not kind.is_linear for kind in self.members) or 1

    def replace(self, **changes: Any) -> Plan:
        """Returns a copy with these attributes changed, and no others.

        What describes the data cannot be changed: call `hr.plan` again.
        """
        described = {"task", "modality", "effort", "sample_rate"}
        described |= {"input_shape", "input_layout", "own_network", "kept", "model"}
        described |= {"scale_targets", "encoding", "channels_first", "shares_channels"}
        described |= {"pretrained", "backbone", "known_features", "num_examples"}
        described |= {"num_unlabeled", "targets"}
        if self.own_network and (fixed := set(changes) & _NETWORK_FIELDS):
            raise ValueError(
                f"This plan is for your own network, so {sorted(fixed)} cannot be "
                "replaced. Change the network itself."
            )
        free = [name for name in vars(self) if name not in {*described, "reasons"}]
        for name in changes:
            if name in described:
                raise ValueError(
                    f"The other choices follow from `{name}`, so it cannot be "
                    "replaced. Call `hr.plan` again."
                )
            _checks.one_of("The attribute", name, free)
        reasons = {**self.reasons, **dict.fromkeys(changes, SET_BY_USER)}
        if changes.get("augment", True) is not True:
            changes.setdefault("symmetries", ())
        if "dropout" in changes and "members" not in changes:
            changes["members"] = [
                kind
                if kind.is_linear
                else dataclasses.replace(kind, dropout=changes["dropout"])
                for kind in self.members
            ]
        return dataclasses.replace(self, **changes, reasons=reasons)

    @property
    def tries_stages(self) -> bool:
        """Whether a trial on folds decides on pretraining and consistency."""
        has_stages = self.pretrain or self.consistency
        can_try = self.pretrained or not self.readouts
        return bool(has_stages and self.trial_steps and can_try)

    @property
    def reads_ids(self) -> bool:
        """Whether the user's network takes ids or text, and no measurements."""
        return bool(self.own_network and self.own_network.noisy_input is None)

    def for_model(
        self, model: keras.Model | None, backbone: keras.Model | None = None
    ) -> Plan:
        """Returns this plan with the user's network or backbone, or refuses it."""
        plan = self
        for name, given, record in (
            ("model", model, self.own_network),
            ("backbone", backbone, self.pretrained),
        ):
            theirs = getattr(self, name) if given is None else given
            if (theirs is None) != (record is None):
                raise ValueError(f"Pass the same `{name}=` here and to `hr.plan`.")
            if theirs is None or record is None:
                continue
            _checks.model(theirs)
            if theirs.built and theirs.count_params() != record.parameters:
                raise ValueError(
                    f"The plan was made for a network of {record}. Received: one "
                    f"of {theirs.count_params():,}. Call `hr.plan` again."
                )
            if theirs is not getattr(self, name):
                changes: dict[str, Any] = {name: theirs, "known_features": {}}
                plan = dataclasses.replace(plan, **changes)
        return plan

    def get_config(self) -> dict[str, Any]:
        """Returns the plan as a dict that `json` can write."""
        config: dict[str, Any] = {"format_version": FORMAT_VERSION}
        config |= {k: v for k, v in vars(self).items() if k not in _NOT_STORED}
        for name in _RECORDS:
            config[name] = config[name] and vars(config[name]).copy()
        config["members"] = [vars(kind).copy() for kind in self.members]
        config["encoding"] = self.encoding and self.encoding.to_json()
        if isinstance(self.augment, keras.Layer):
            config["augment"] = keras.saving.serialize_keras_object(self.augment)
            if weights := [array.tolist() for array in self.augment.get_weights()]:
                config["augment_weights"] = weights
        return tree.map_structure(lambda value: value, config)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Plan:
        """Returns the plan that `get_config` described."""
        fields = dict(config)
        version = fields.pop("format_version", None)
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"Expected a plan of format version 1 to {FORMAT_VERSION}. Received: "
                f"{version}. A later one needs a newer `hinton_recipes`."
            )
        known = {field.name for field in dataclasses.fields(cls)} | {"augment_weights"}
        needed = known - {*_SINCE_VERSION_2, *_NOT_STORED, "augment_weights"}
        if wrong := (needed - {*fields}) | ({*fields} - known):
            raise ValueError(
                "Expected the keys that `get_config` gave. These are missing or "
                f"unknown: {sorted(wrong)}."
            )
        for name, record in _RECORDS.items():
            if fields.get(name) is not None:
                fields[name] = record(
                    **{k: _frozen(v) for k, v in fields[name].items()}
                )
        fields["members"] = [Member(**kind) for kind in fields.get("members", ())]
        if fields.get("encoding"):
            fields["encoding"] = Encoding.from_json(fields["encoding"])
        if isinstance(fields["augment"], Mapping):
            fields["augment"] = keras.saving.deserialize_keras_object(fields["augment"])
        if weights := fields.pop("augment_weights", None):
            fields["augment"].set_weights(list(map(np.array, weights)))
        return cls(**fields)

    def __repr__(self) -> str:
        lines = [f"Plan for {self.num_examples:,} rows of shape {self.input_shape}"]
        for name, value in vars(self).items():
            if self.reasons.get(name):
                shown = value.name if isinstance(value, keras.Layer) else str(value)
                are_words = name in ("kept", "symmetries")
                shown = ", ".join(value) or "nothing" if are_words else shown
                shown = f"{len(value)} kinds" if name == "members" else shown
                lines.append(f"  {name:<21}{shown:<17} {self.reasons[name]}")
        return "\n".join(lines)


def check_plan(plan: Plan) -> None:
    """Refuses anything but a plan."""
    if not isinstance(plan, Plan):
        raise ValueError(f"Expected a plan from `hr.plan`. Received: {plan!r:.80}.")
