import copy
import csv

import keras
import planted
import pytest
from cases import Batches, bars, quick, same_weights
from keras import layers
from planted import TABLE
from tensorboard import plugin_util
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hinton_recipes.callbacks import NetworkMonitor
from hinton_recipes.inspection import tensorboard_logs

KEYS = {"dead_fraction", "sparsity", "signal_size", "gradient_size"}


def fit(model, *callbacks, epochs=2):
    model.compile("adam", "sparse_categorical_crossentropy")
    return model.fit(*TABLE, epochs=epochs, callbacks=callbacks, verbose=0).history


def events(log_dir):
    return EventAccumulator(str(log_dir / "recipes")).Reload()


def text(log_dir, tag):
    (event,) = events(log_dir).Tensors(f"{tag}/text_summary")
    return event.tensor_proto.string_val[0].decode()


@pytest.mark.contract
def test_history_csv_and_early_stopping_see_the_measurements(tmp_path):
    stop = keras.callbacks.EarlyStopping(
        "sparsity", min_delta=1, mode="max", patience=1
    )
    logger = keras.callbacks.CSVLogger(tmp_path / "log.csv")

    history = fit(planted.mlp(), NetworkMonitor(*TABLE), logger, stop, epochs=9)

    assert set(history) >= KEYS
    assert len(history["loss"]) == 2
    assert history["gradient_size"][1] < history["gradient_size"][0]
    assert (
        set(next(csv.reader((tmp_path / "log.csv").read_text().splitlines()))) >= KEYS
    )


@pytest.mark.contract
def test_monitoring_changes_no_variable():
    def run(*callbacks):
        keras.utils.set_random_seed(0)
        model = planted.separate(layers.BatchNormalization, layers.ReLU)
        fit(model, *callbacks)
        return [keras.ops.convert_to_numpy(v) for v in model.variables]

    assert same_weights(run(), run(NetworkMonitor(*TABLE)))


@pytest.mark.parametrize("name", ["dead layer", "dead behind a norm"])
def test_a_dying_layer_is_named_once_with_its_share_and_a_remedy(name):
    with pytest.warns(
        UserWarning, match=r"'hidden_\d' is dying: 100%.*Lower"
    ) as caught:
        history = fit(planted.STOP_LEARNING[name][0](), NetworkMonitor(TABLE[0]))

    assert sum("dying" in str(warning.message) for warning in caught) == 1
    assert history["dead_fraction"] == [1, 1]
    assert "gradient_size" not in history


def test_it_takes_data_sets_survives_copying_and_a_second_fit(tf):
    dataset, model = tf.data.Dataset.from_tensor_slices(TABLE).batch(50), planted.mlp()

    for data in (dataset, Batches(*TABLE)):
        monitor = copy.deepcopy(NetworkMonitor(data))
        assert set(fit(model, monitor)) == set(fit(model, monitor)) >= KEYS


def test_it_runs_on_two_replicas(mirrored):
    with mirrored.scope():
        history = fit(planted.mlp(), NetworkMonitor(*TABLE))

    assert 0.2 < history["sparsity"][-1] < 0.8


def test_nested_layers_of_one_name_get_their_own_tags_and_names_stay_text(tmp_path):
    name, title = "a.__b__.c", "<script>\n\n[link](x)"
    parts = [keras.Sequential([layers.Dense(8, "tanh", name=name)]) for _ in range(2)]
    model = keras.Sequential([keras.Input((12,)), *parts, layers.Dense(3, "softmax")])
    stock = keras.callbacks.TensorBoard(str(tmp_path))

    history = fit(model, NetworkMonitor(*TABLE, log_dir=tmp_path), stock)

    tensorboard_logs.write_text(tmp_path, "title", title)

    found = events(tmp_path)
    curves = sorted(tag for tag in found.Tags()["scalars"] if "signal_size" in tag)
    page = "".join(
        plugin_util.markdown_to_safe_html(text(tmp_path, t)) for t in ("audit", "title")
    )
    assert len(found.Tags()["histograms"]) == len(curves) == 2
    assert [e.value for e in found.Scalars(curves[1])] == pytest.approx(
        history["signal_size"]
    )
    assert name in page
    assert "&lt;script&gt;" in page
    assert "<a " not in page
    assert (tmp_path / "train").is_dir()


def test_train_with_a_log_dir_writes_everything(tmp_path):
    x, y = bars()

    quick(x[:64], y[:64], unlabeled=x, changes={"epochs": 2}, log_dir=tmp_path)

    tags = events(tmp_path).Tags()
    assert {tag.split("/")[0] for tag in tags["scalars"]} == {
        *KEYS,
        "pretraining_loss",
        "held_out_error",
    }
    assert sorted(tags["images"]) == ["filters", "reconstructions/01_conv_1"]
    assert "activations/01_conv_1" in tags["histograms"]
    assert "learning_rate" in text(tmp_path, "plan")
    assert "overparameterization" in text(tmp_path, "audit")
    assert (tmp_path / "validation").is_dir()


def test_only_the_chief_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"task": {"type": "worker", "index": 1}}')

    fit(planted.mlp(), NetworkMonitor(*TABLE, log_dir=tmp_path), epochs=1)

    assert not list(tmp_path.iterdir())
