"""Plans the training of a network that the user built."""

import math
import warnings
from typing import Any

import keras
import numpy as np
from keras import tree

from hinton_recipes import _optimizers, backend
from hinton_recipes.data import modality as modalities
from hinton_recipes.data.sources import Mapped, Source
from hinton_recipes.data.statistics.columns import Scaling
from hinton_recipes.inspection import (
    compiled,
    cost,
    loss_functions,
    model_inputs,
    output_layer,
)
from hinton_recipes.inspection.graph import (
    Graph,
    all_layers,
    graph_of,
    has_graph,
    inputs_of,
)
from hinton_recipes.inspection.hidden_layers import dropout_rate
from hinton_recipes.inspection.network_record import OwnNetwork
from hinton_recipes.inspection.training_state import is_trained
from hinton_recipes.models import frontends, output_head
from hinton_recipes.planning import defaults, own_outputs, regularization, scheduling
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft
from hinton_recipes.pretraining import choosing

_LOOKUPS = ("Embedding", "Lookup", "CategoryEncoding", "Hashing")


def _noisy_input(model: keras.Model, x: Any) -> int | None:
    """Returns the position of the largest input that holds measurements, not ids."""
    kinds = [type(layer).__name__ for layer in all_layers(model)]
    looks_up = any(word in kind for kind in kinds for word in _LOOKUPS)
    sizes = {}
    for position, array in enumerate(tree.flatten(x)):
        if array.dtype.kind != "f" and not (array.dtype == "uint8" and array.ndim > 2):
            continue
        # Keras's default dtype makes floats of ids.
        if array.ndim > 3 or not looks_up or (array % 1 > 0).any():
            sizes[position] = array[0].size
    return max(sizes, key=sizes.__getitem__, default=None)


def _modality(x: np.ndarray, sample_rate: int | None) -> tuple[str, str]:
    try:
        modality, reason = modalities.infer(x, sample_rate)
        if modality != "table":
            modalities.with_channels(x.shape[1:], modality)
    except ValueError:  # What our own frontends refuse is the user's to read.
        return "table", "not an image, a video or a series with its channels last"
    return modality, reason


def _check_gaps(model: keras.Model, x: Any) -> None:
    arrays = [a.reshape(len(a), -1) for a in tree.flatten(x) if a.dtype.kind == "f"]
    gaps = np.flatnonzero(sum(np.isnan(a).any(axis=1) for a in arrays))[:8]
    if len(gaps):
        rows = tree.map_structure(lambda a: a[gaps], x)
        if np.isnan(tree.flatten(backend.to_numpy(model(rows)))[0]).any():
            raise ValueError(
                "`x` has missing values (NaN), which the model passes on. Inputs reach "
                "your own network as they are, so fill them in first."
            )


def _augmentation(draft: Draft, data: Description, augment: Any) -> tuple[int, ...]:
    """Chooses the augmentation, and returns how far shifts go along each axis."""
    frontend = data.frontend
    shifts: tuple[int, ...] = ()
    if isinstance(frontend, frontends.Convolutional) and not draft.sample_rate:
        shifts = tuple(
            math.ceil(limit * defaults.OWN_SHIFT_SHARE)
            for limit in frontend.shift_limits()
        )
    if augment is not None:
        draft.choose("as asked", augment=augment)
    elif not any(shifts):
        draft.choose("no input is an image, a video or a series", augment=False)
    elif draft.task != "classification":
        draft.choose("a shift could change the target", augment=False)
    elif not data.shifts_keep_class(shifts):
        draft.choose("shifted rows lie nearer to other classes", augment=False)
    else:
        draft.choose(f"shifts of up to {shifts}, which keep the class", augment=True)
    return shifts


def _scaling_obstacle(model: keras.Model, dense: Any, activation: str) -> str | None:
    if dense is None or activation not in ("linear", "relu"):
        return "that needs a plain Dense output layer; scale them yourself"
    if is_trained(dense):
        return "the output layer is trained, so it knows their units"
    if dense.compute_dtype != "float32":
        return "that needs an output layer with dtype='float32'"
    if isinstance(compiled.optimizer_of(model), keras.optimizers.SGD):
        return "SGD's steps would grow with the square of their scale"
    return None


def _start(draft: Draft, model: keras.Model, graph: Graph | None, x: Any) -> None:
    """Suits an untrained output layer to the sizes of its inputs and its targets."""
    call = output_layer.plain_dense(graph)
    dense = call.layer if call else None
    if draft.task == "regression":
        obstacle = _scaling_obstacle(model, dense, draft.own_network.activation)
        reason = obstacle or "in training; it then predicts in their own units"
        draft.choose(reason, scale_targets=not obstacle)
        if offset := draft.encoding and draft.encoding.labels.offset:
            warnings.warn(
                "Float32 cannot hold the targets' variation, so your network learns "
                f"them less an offset. Add {offset} to its outputs, in float64, or use "
                "the `predict` of the model that `train` returns.",
                stacklevel=2,
            )
    if not (graph and call) or is_trained(dense):
        return
    # The first steps would shrink large outputs too, but by killing ReLUs.
    size = output_layer.initial_size(graph, call, x)
    if 1 < size < math.inf:
        reason = f"its first outputs have a size of {size:.2g}; small ones learn better"
        gain = float(f"{1 / size:.2g}")
        draft.choose(reason, output_gain=gain)


def pretraining_obstacle(model: keras.Model) -> str | None:
    """Returns why the user's network cannot be pretrained, or `None` if it can."""
    if is_trained(model):
        return "its weights are trained, and are never pretrained over"
    return choosing.obstacle_in(model)


def _stages(
    draft: Draft, data: Description, model: keras.Model, is_measured: bool
) -> None:
    regularization.choose_stages(draft, data)
    if draft.pretrain and (obstacle := pretraining_obstacle(model)):
        draft.choose(obstacle, pretrain=False)
    elif draft.pretrain and (skipped := choosing.choose(Graph(model), None)[1]):
        reason = (
            f"labels are few; only trainable Dense and Conv layers, so not {[*skipped]}"
        )
        draft.choose(reason, pretrain=True)
    if data.has_few_labels and draft.task != "classification":
        draft.choose(f"it is for classification, not {draft.task}", consistency=0.0)
    if draft.task != "classification":
        return
    if not is_measured:
        reason = "ids and text cannot be moved a little"
        draft.choose(reason if draft.consistency else "", adversarial_step=0.0)
        if draft.consistency and not any(map(dropout_rate, all_layers(model))):
            draft.choose(
                "it needs noise, and the model has no dropout", consistency=0.0
            )
    elif not data.frontend.is_convolutional:
        regularization.choose_table_moves(draft, data)
    elif draft.consistency:
        step = defaults.OWN_SPATIAL_STEP * data.spacing
        reason = f"neighbouring rows lie {data.spacing:.2g} apart"
        draft.choose(reason, adversarial_step=float(f"{step:.2g}"))


def _kept(draft: Draft, model: keras.Model) -> None:
    loss, optimizer = compiled.loss_of(model), compiled.optimizer_of(model)
    config = model.get_compile_config() or {}
    kept = {}
    if loss is not None:
        kept["loss"] = loss_functions.loss_name(loss)
    if config.get("metrics") or config.get("weighted_metrics"):
        kept["metrics"] = "its metrics"
    if optimizer is not None:
        kept["optimizer"] = type(_optimizers.inner(optimizer)).__name__
    reason = f"as you compiled: {', '.join(kept.values())}"
    draft.choose(reason if kept else "the model is not compiled", kept=tuple(kept))
    if loss is None or loss_functions.is_plain_crossentropy(loss):
        regularization.choose_smoothing(draft)
    elif draft.task == "classification":
        draft.choose("your own loss is kept as it is", label_smoothing=0.0)
    if optimizer is None or _optimizers.has_default_rate(optimizer):
        draft.choose("a short trial will find it", learning_rate=None)
    elif _optimizers.has_schedule(optimizer):
        draft.choose("your optimizer's own schedule is kept", learning_rate=None)
    else:
        reason = "as you compiled; it is the peak of a warm-up and decay"
        draft.choose(
            reason, learning_rate=float(f"{float(optimizer.learning_rate):.7g}")
        )


def _schedule(draft: Draft, data: Description, flops: float) -> None:
    """Chooses a run that takes about as long as some passes of a stock `fit`."""
    rows = max(draft.num_examples, defaults.FEWEST_ROWS)
    if draft.consistency:
        rows += min(data.num_unlabeled, defaults.OWN_MAX_UNLABELED)
    growth = (defaults.OWN_ROWS / rows) ** defaults.OWN_PASS_EXPONENT
    passes = draft.limits.stock_passes * max(growth, defaults.OWN_LEAST_PASS_SHARE)
    budget = passes * rows * (flops + defaults.STOCK_STEP_FLOPS / defaults.LEAST_BATCH)
    budget *= defaults.OWN_UNLABELED_BUDGET if draft.consistency else 1
    most = draft.limits.max_passes * defaults.OWN_MAX_PASS_FACTOR
    most = scheduling.labeled_rows(draft, data, most)
    flops *= scheduling.step_cost(draft)
    # A larger batch spreads a step's overhead, but must leave enough steps.
    efficient = defaults.FUSED_STEP_FLOPS / flops / defaults.OWN_OVERHEAD_SHARE
    roomy = min(budget / flops, most) / defaults.OWN_WANTED_STEPS
    batch_size = scheduling.batch_size_for(
        draft, min(efficient, roomy), defaults.TABLE_BATCH
    )
    total = min(budget / (flops + defaults.FUSED_STEP_FLOPS / batch_size), most)
    scheduling.choose_pretraining_steps(
        draft, data, budget / flops * scheduling.step_cost(draft)
    )
    groups, epochs = scheduling.groups_and_epochs(draft, total, batch_size)
    each = math.ceil(groups / epochs)
    scheduling.choose_epochs(draft, max(round(groups / each), 1), each, batch_size)


def draft_for(
    model: keras.Model,
    labeled: Source,
    unlabeled: Source | None,
    asked: dict[str, Any],
    augment: Any,
) -> Draft:
    """Returns every choice but the split, for rows from `model_inputs.read`.

    `asked` has the `task`, `modality`, `effort`, `sample_rate` and `seed` of `hr.plan`.
    """
    x = labeled.sample(defaults.ROUGH_TEST_ROWS)[0]
    inputs = inputs_of(model) if has_graph(model) else model_inputs.like(x)
    columns = output_head.output_columns(model, inputs)
    graph = graph_of(model, inputs)
    few = labeled.sample(defaults.OUTPUT_TEST_ROWS)[0]
    activation = output_layer.activation_of(model, graph, few)
    reasons = dict.fromkeys(("task", "modality", "effort"), "as asked")
    task, reasons["task"], described = own_outputs.task_and_targets(
        labeled.labels, asked["task"], columns, activation, compiled.loss_of(model)
    )
    _check_gaps(model, x)

    position = _noisy_input(model, x)

    def measured(x: Any) -> np.ndarray:
        array = tree.flatten(x)[position or 0]
        if position is None:
            return np.zeros((len(array), 1), "float32")
        return array if array.ndim > 1 else array[:, None]

    if unlabeled:
        labeled, unlabeled = model_inputs.alike(inputs, labeled, unlabeled)
    rate = asked["sample_rate"]
    data = Description(
        Mapped(labeled, measured), unlabeled and Mapped(unlabeled, measured), rate
    )
    modality = asked["modality"]
    if modality is None:
        modality, reasons["modality"] = _modality(data.x, rate)
    # Raw waveforms reach the user's network, so they are measured as they are.
    kind = "series" if rate else modality
    scaling, _ = data.measure(frontends.for_input(kind, data.shape, None, False))
    draft = Draft(
        reasons,
        **asked | {"task": task, "modality": modality},
        input_shape=data.shape,
        num_examples=labeled.num_rows,
        num_unlabeled=data.num_unlabeled,
        targets=described,
        scaling=Scaling(scaling.center, scaling.scale),
        units=(),
        model=model,
    )
    data.drop_foreign_rows()
    shifts = _augmentation(draft, data, augment)
    own = OwnNetwork.of(model, inputs, activation, position, shifts)
    draft.choose("trained in place; inputs reach it as they are", own_network=own)
    _stages(draft, data, model, position is not None)
    _start(draft, model, graph, few)
    _kept(draft, model)
    _schedule(draft, data, cost.flops_per_row(model, graph, x))
    return draft
