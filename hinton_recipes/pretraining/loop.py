"""The one pretraining loop."""

import contextlib
import functools
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from hinton_recipes import _checks, _optimizers
from hinton_recipes._seeds import Seeds, chosen
from hinton_recipes.backend import Tensor, fit_adapter, replicas
from hinton_recipes.data.sources import Rows, Source
from hinton_recipes.data.streaming import datasets
from hinton_recipes.inspection import model_inputs, tensorboard_images, tensorboard_logs
from hinton_recipes.inspection.graph import Graph
from hinton_recipes.inspection.health import centred_rms, rms, sparsity
from hinton_recipes.inspection.hidden_layers import Block, activation_below
from hinton_recipes.pretraining import choosing, unrolling
from hinton_recipes.pretraining.denoiser import Denoiser
from hinton_recipes.pretraining.features import Features
from hinton_recipes.pretraining.result import LayerResult, PretrainingResult
from hinton_recipes.schedules import WarmUpAndDecay

# An epoch over little data is several passes, or it would learn nothing.
_MIN_STEPS = 48


@contextlib.contextmanager
def _restoring_on_failure(model: keras.Model) -> Iterator[None]:
    weights = model.get_weights()
    try:
        yield
    except BaseException:
        model.set_weights(weights)
        raise


def _finite(values: Any, block: Block) -> Any:
    if not np.isfinite(values).all():
        raise ValueError(
            f"Pretraining {block.layer.name!r} met values that are not finite, so the "
            "model is as it was. Fill in missing inputs, or lower `learning_rate`."
        )
    return values


def _relative_loss(rebuilt: np.ndarray, sample: np.ndarray) -> float:
    spread = centred_rms(sample)
    return (rms(rebuilt - sample) / spread) ** 2 if spread else 1.0


def _row_losses(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return ops.reshape(y_pred, (-1,))


def _fit(
    denoiser: Denoiser,
    rows: Source,
    *,
    batch_size: int,
    steps: int,
    epochs: int,
    learning_rate: float,
    progress: bool,
    seed: int,
) -> tuple[float, ...]:
    def batches() -> Iterator[Rows]:
        for batch in rows.batches(batch_size, seed):
            yield (
                batch[0].astype("float32", copy=False),
                np.zeros(batch_size, "float32"),
            )

    callbacks: list[keras.callbacks.Callback] = [WarmUpAndDecay()]
    if progress:
        bar = keras.utils.Progbar(epochs, unit_name="epoch", stateful_metrics=["loss"])
        callbacks.append(
            keras.callbacks.LambdaCallback(
                on_epoch_end=lambda epoch, logs: bar.update(epoch + 1, logs.items())
            )
        )
    is_dense = rows.first[0].ndim == 2
    size = denoiser.count_params() * is_dense
    denoiser.compile(
        _optimizers.make(learning_rate),
        _row_losses,
        auto_scale_loss=False,
        **fit_adapter.compile_options(steps, epochs, size),
    )
    denoiser.optimizer.build(denoiser.trainable_variables)  # Spares a second trace.
    history = fit_adapter.fit(
        denoiser,
        batches,
        epochs=epochs,
        steps_per_epoch=steps,
        callbacks=callbacks,
        verbose=0,
    )
    return tuple(history.history["loss"])


def _write(
    writer: Any, results: list[LayerResult], rebuilt: Any, sample: Any, raw: Any
) -> None:
    tag = tensorboard_logs.layer_tag(len(results), results[-1].name)
    for epoch, loss in enumerate(results[-1].history):
        writer.add_scalar(f"pretraining_loss/{tag}", loss, epoch)
    if len(results) == 1:
        raw_shape = keras.tree.flatten(raw)[0].shape[1:]
        picture = tensorboard_images.side_by_side(sample, rebuilt, raw_shape)
        writer.add_image(f"reconstructions/{tag}", picture, 0, dataformats="HWC")


def pretrain(
    model: keras.Model,
    x: Any,
    layers: Sequence[str | keras.Layer] | None = None,
    epochs: int = 4,
    verbose: Any = "auto",
    *,
    batch_size: int | None = None,
    steps_per_epoch: int | None = None,
    corruption: float | None = None,
    learning_rate: float = 3e-3,
    log_dir: tensorboard_logs.LogDir = None,
    seed: int | None = None,
) -> PretrainingResult:
    """Pretrains `model`'s hidden layers in place, one at a time, without labels.

    Each Dense or Conv layer learns to rebuild its own input from a corrupted
    copy, with the layers below it fixed. Frozen layers, embeddings and the
    output layer stay as they are. After a failure, all the weights are as before.

    Args:
        model: A built Sequential or Functional model. It may be nested.
        x: Inputs as `fit` takes them: arrays, a dict or list of arrays, a
            `tf.data.Dataset` or a `keras.utils.PyDataset`. Labels are ignored.
        layers: The layers to pretrain, or their names. By default, all hidden ones.
        epochs: For each layer.
        verbose: As in `fit`.
        batch_size: Rows in a step. By default 128, or down to 16 of large ones.
        steps_per_epoch: By default one pass over `x`, or several if it is small.
            For a data set that repeats, 500 of its batches count as a pass.
        corruption: The share of inputs to corrupt. By default, half of pixels and
            activations are masked, and a fifth of a table's cells are swapped
            between rows. Outputs of a tanh get noise of 0.3 times their size.
        learning_rate: Adam's peak rate.
        log_dir: If given, TensorBoard gets each layer's loss, and the first
            layer's reconstructions.
        seed: Makes the result repeatable.

    Returns:
        Each layer's loss and sparsity, and the unrolled `autoencoder`.

    Example:

    >>> import hinton_recipes as hr
    >>> x = np.random.default_rng(0).normal(size=(256, 1)) * np.ones(8)
    >>> model = hr.models.dropout_mlp((8,), 2, units=[16, 16, 16])
    >>> result = pretrain(model, x, layers=["hidden_1"], verbose=0)
    >>> result.layers[0].relative_loss < 0.5
    True
    """
    _checks.verbosity(verbose)
    _checks.count("epochs", epochs)
    _checks.count("batch_size", 1 if batch_size is None else batch_size)
    _checks.count("steps_per_epoch", 1 if steps_per_epoch is None else steps_per_epoch)
    _checks.number("corruption", corruption or 0, below=1)
    _checks.number("learning_rate", learning_rate, zero=False)
    graph = Graph(model)
    blocks, skipped = choosing.choose(graph, layers)
    rows = model_inputs.read(
        model, x, labeled=False, steps=datasets.enough(x, steps_per_epoch)
    )
    for name, reason in skipped.items():
        if reason != choosing.FROZEN:
            warnings.warn(f"Not pretraining {name!r}: {reason}.", stacklevel=2)

    results, decoders = [], {}
    with replicas.scope_of(model), _restoring_on_failure(model):
        seeds = Seeds(replicas.from_chief(chosen(seed)))
        features = Features(graph, rows)
        outputs = features.sampled([block.output for block in blocks])
        sparsities = list(map(sparsity, outputs))
        usual = int(np.clip(rows.chunk_size, 16, 128))
        batch_size = replicas.divisible(batch_size or usual)
        one_pass = 8 * math.ceil(features.num_rows / batch_size / 8)
        steps = steps_per_epoch or max(one_pass, _MIN_STEPS)
        for block, before in zip(blocks, sparsities, strict=True):
            features.settle(graph.upstream(block.input)[0])
            sample = features.sampled(block.input).astype("float32")
            below = activation_below(graph, block.call)
            denoiser = Denoiser(block, _finite(sample, block), below, corruption, seeds)
            history = _fit(
                denoiser,
                features.of(block.input, batch_size * steps * epochs),
                batch_size=batch_size,
                steps=steps,
                epochs=epochs,
                learning_rate=learning_rate,
                progress=verbose in ("auto", 1),
                seed=seeds(),
            )
            rebuilt = _finite(denoiser.rebuild(sample), block)
            loss = _relative_loss(rebuilt, sample)
            decoders[block] = denoiser.hand_back(sample)
            features.settle(block.tail)
            after = sparsity(features.sampled(block.output))
            name, kind = block.layer.name, denoiser.corruption
            results.append(LayerResult(name, kind, loss, before, after, history))
            with tensorboard_logs.writer(log_dir) as writer:
                if writer:
                    _write(writer, results, rebuilt, sample, features.sample)
            if verbose:
                print(f"Pretrained {len(results)}/{len(blocks)} {results[-1]}")
    unroll = functools.partial(unrolling.unroll, graph, decoders, features.sample)
    return PretrainingResult(model, results, skipped, unroll)
