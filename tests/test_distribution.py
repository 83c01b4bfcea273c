"""One device, two devices and two worker processes give the same result."""

import contextlib
import itertools
import json
import pathlib
import socket
import subprocess
import sys
from unittest import mock

import keras
import numpy as np
import pytest
from cases import KINDS, accuracy, bars, blobs, fruit, predict, quick, small

import hinton_recipes as hr
from hinton_recipes.backend import fit_adapter, replicas
from hinton_recipes.inspection import tensorboard_logs

NO_NOISE = {"dropout": 0, "input_dropout": 0, "corruption": 0, "augment": False}
# Adam turns a rounding error in a gradient near zero into a whole step.
GENTLE = {"learning_rate": 1e-3, "epochs": 2, "rows_per_epoch": 128}


class Counted(keras.metrics.Sum):
    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(keras.ops.ones_like(y_pred[:, 0]))


@pytest.mark.parametrize(
    "make", [pytest.param(blobs, marks=pytest.mark.contract), bars]
)
def test_two_devices_match_one_when_they_cannot_divide_the_rows(make, two_devices):
    x, y = make(271)
    plan = hr.plan(x[:101], y[:101], x[140:], seed=0)
    plan = small(plan, **NO_NOISE, **GENTLE, pretrain_steps=4)
    assert plan.pretrain
    assert plan.consistency

    def run(scope):
        with scope:
            return hr.train(
                *(x[:101], y[:101], x[140:], plan, (x[101:140], y[101:140])),
                metrics=[Counted(name="rows")],
                verbose=0,
            )

    one, two = run(contextlib.nullcontext()), run(two_devices.scope())

    np.testing.assert_allclose(predict(two, x), predict(one, x), atol=1e-4)
    for name in ("loss", "val_loss"):
        found, wanted = two.history.history[name], one.history.history[name]
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert two.history.history["val_rows"] == [39, 39]


@pytest.mark.parametrize("kind", ["table", "image", "audio"])
def test_replicas_given_the_same_rows_draw_different_noise(kind, mirrored):
    x, y, planned = KINDS[kind]()
    with mirrored.scope():
        model = hr.build(small(hr.plan(x, y, **planned)))

    outputs = mirrored.run(lambda: model(x[:8].astype("float32"), training=True))

    assert not np.allclose(*outputs.values, atol=1e-7, rtol=0)


@pytest.mark.parametrize("kind", ["table", "image", "audio", "forecast"])
def test_every_stage_compiles_under_xla_in_bfloat16(kind, policy, monkeypatch, tf):
    x, y, planned = KINDS[kind]()
    policy("mixed_bfloat16")
    fit, seen = keras.Model.fit, []

    def spy(model, batches, *args, **kwargs):
        specs = keras.tree.flatten(batches.element_spec)
        seen.append(
            model.jit_compile and all(s.shape.is_fully_defined() for s in specs)
        )
        return fit(model, batches, *args, **kwargs)

    monkeypatch.setattr(
        fit_adapter, "compile_options", lambda *_: {"jit_compile": True}
    )
    monkeypatch.setattr(keras.Model, "fit", spy)
    plan = small(hr.plan(x, y, x, **planned), epochs=1, rows_per_epoch=256)
    model = hr.train(x, y, x, plan, verbose=0)

    assert len(seen) > plan.pretrain
    assert all(seen)
    assert model.output.dtype == "float32"
    assert np.isfinite(predict(model, x)).all()


def test_few_label_training_works_in_float16(policy):
    x, y = blobs(400)
    policy("mixed_float16")

    model = quick(x[:60] * 1e5, y[:60], x[60:] * 1e5)

    assert accuracy(model, x * 1e5, y) > 0.97


def test_without_a_cluster_the_strategy_is_the_default(tf, monkeypatch):
    monkeypatch.delenv("TPU_NAME", raising=False)
    monkeypatch.delenv("TF_CONFIG", raising=False)
    monkeypatch.delattr(tf.distribute.cluster_resolver, "TPUClusterResolver")

    assert hr.distribute.get_strategy() is tf.distribute.get_strategy()


def test_parameter_servers_are_refused_with_the_alternative(tf, monkeypatch):
    cluster = {"worker": ["127.0.0.1:1"], "ps": ["127.0.0.1:2"]}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster}))

    with pytest.raises(ValueError, match="MultiWorkerMirroredStrategy"):
        hr.distribute.get_strategy()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def test_two_workers_agree_share_the_rows_and_log_once(tf, tmp_path, monkeypatch):
    cluster, workers = {"worker": [free_address(), free_address()]}, []
    for index in range(2):
        task = {"type": "worker", "index": index}
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
        (tmp_path / str(index)).mkdir()
        script = pathlib.Path(__file__).with_name("child_worker.py")
        workers.append(
            subprocess.Popen([sys.executable, script], cwd=tmp_path / str(index))
        )
    try:
        assert [worker.wait(timeout=240) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()

    chief, other = (json.loads((tmp_path / n / "found.json").read_text()) for n in "01")
    for key in ("plan", "weights", "plain_weights", "timed_weights", "val_rows"):
        assert chief[key] == other[key]
    assert chief["accuracy"] > 0.95
    assert chief["plain_losses"][-1] < chief["plain_losses"][0]
    assert chief["val_rows"] == 11
    assert len(chief["first_rows"]) == len(other["first_rows"]) == 16
    assert not set(chief["first_rows"]) & set(other["first_rows"])
    assert [(tmp_path / n / "logs").exists() for n in "01"] == [True, False]


def _own(dtype):
    inputs = keras.Input((12, 12), dtype=dtype)
    x = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(inputs))
    x = keras.layers.Dropout(0.1)(keras.layers.Dense(16, "relu")(x))
    return keras.Model(inputs, keras.layers.Dense(2, dtype="float32")(x))


def _backbone():
    layers = [
        keras.layers.Rescaling(1 / 255),
        keras.layers.Conv2D(8, 3, padding="same"),
    ]
    return keras.Sequential([keras.Input((12, 12, 1)), *layers, keras.layers.ReLU()])


# Each is called inside the scope, and returns inputs, labels and arguments.
MATRIX = {
    "frame": lambda: (fruit(), fruit()["size"] > 500, {}),
    "skewed": lambda: (blobs()[0].astype("float64"), np.exp(blobs()[0][:, 0]), {}),
    "bytes": lambda: (*bars(), {}),
    "series": lambda: (bars()[0].astype("int16"), bars()[1], {"modality": "series"}),
    "model": lambda: (*bars(), {"model": _own("uint8")}),
    "backbone": lambda: (*bars(), {"backbone": _backbone()}),
}


# Every kind meets two devices and a mixed policy at once, which is where faults hid.
@pytest.mark.contract
@pytest.mark.parametrize(
    ("kind", "precision"),
    list(zip(MATRIX, itertools.cycle(["mixed_bfloat16", "mixed_float16"]))),
)
def test_each_kind_learns_on_two_devices_in_mixed_precision(
    kind, precision, policy, two_devices
):
    policy(precision)

    with two_devices.scope():
        x, y, planned = MATRIX[kind]()
        plan = small(hr.plan(x, y, **planned), epochs=1, batch_size=16)
        model = hr.train(x, y, plan=plan, verbose=0)

    report = model.history.report
    assert report.score < report.constant * 0.6
    assert all(np.isfinite(weights).all() for weights in model.get_weights())


def test_an_overflow_on_the_second_replica_alone_skips_the_step(mirrored, tf):
    with mirrored.scope():
        weight = keras.Variable([1.0])
        optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD())
        optimizer.build([weight])
        replicas.agree_on_overflow(optimizer)

    def step():
        is_second = tf.distribute.get_replica_context().replica_id_in_sync_group == 1
        optimizer.apply([tf.where(is_second, [np.inf], [1.0])], [weight])

    tf.function(lambda: mirrored.run(step))()

    assert weight.numpy().tolist() == [1.0]


def test_the_autoencoder_of_a_mirrored_model_fits_outside_the_scope(mirrored):
    x, _ = blobs(64)
    with mirrored.scope():
        model = hr.models.dropout_mlp((6,), 3, units=[8, 8, 8])
        result = hr.pretrain(model, x, ["hidden_1"], 1, 0, steps_per_epoch=2)

    losses = result.autoencoder.fit(x, x, epochs=3, verbose=0).history["loss"]

    assert losses[-1] < losses[0]


def test_a_tpu_is_initialized_once_and_a_remote_one_is_refused(tf, monkeypatch):
    calls, fake = [], mock.Mock(spec=tf.distribute.TPUStrategy)
    fake.cluster_resolver.master.return_value = "grpc://far"
    with monkeypatch.context() as patch:
        patch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", str)
        patch.setattr(tf.config, "experimental_connect_to_cluster", str)
        patch.setattr(tf.tpu.experimental, "initialize_tpu_system", calls.append)
        patch.setattr(tf.distribute, "TPUStrategy", lambda _: fake)

        assert hr.distribute.get_strategy("mock") is hr.distribute.get_strategy("mock")
        assert calls == ["mock"]
    monkeypatch.setattr(tf.distribute, "get_strategy", lambda: fake)

    with pytest.raises(ValueError, match="TPU VM"):
        replicas.count()


on_jax = pytest.mark.skipif(keras.backend.backend() != "jax", reason="about JAX")


@on_jax
@pytest.mark.contract
def test_several_jax_hosts_are_refused(monkeypatch):
    monkeypatch.setattr("jax.process_count", lambda: 2)

    with pytest.raises(ValueError, match="several JAX hosts"):
        hr.train(*blobs())


@on_jax
@pytest.mark.contract
def test_closed_form_weights_are_multiplied_in_full_precision():
    x, y, _ = KINDS["forecast"]()
    model = hr.build(small(hr.plan(x, y)))

    program = str(sys.modules["jax"].make_jaxpr(model)(x.astype("float32")))

    assert "Precision.HIGHEST" in program


def test_an_address_as_log_dir_stays_as_it_is(monkeypatch):
    monkeypatch.setattr("tensorboardX.SummaryWriter", opened := mock.MagicMock())

    tensorboard_logs.write_text("gs://bucket/run", "tag", "text")

    assert opened.call_args.args == ("gs://bucket/run/recipes",)
