"""Models and plans open in other processes, backends, runtimes and releases."""

import json
import pathlib
import pickle
import pickletools

import keras
import numpy as np
import pytest
from cases import IS_OLD_KERAS, KINDS, every_kind_of_column, predict, run_python, small
from own_networks import mlp
from sklearn.base import clone

import hinton_recipes as hr

FIXTURES = pathlib.Path(__file__).with_name("fixtures")


def stored(suffix):
    return sorted(FIXTURES.glob(f"*/*.{suffix}"))


def release_and_name(path):
    return f"{path.parent.name}-{path.stem}"


PICKLES = stored("pickle")
reads_fixtures = pytest.mark.skipif(
    IS_OLD_KERAS,
    reason="Keras cannot open the files of a later Keras",
)

RELOAD = """
import pathlib, keras, numpy as np, hinton_recipes
for path in pathlib.Path().glob("*.keras"):
    x, y, wanted = np.load(path.with_suffix(".npz")).values()
    model = keras.saving.load_model(path, safe_mode=True)
    found = model.predict_on_batch(x)
    np.testing.assert_allclose(found, wanted, 1e-3, 1e-4, err_msg=path.stem)
    if path.stem in ("table", "image", "audio", "forecast"):  # Compiling is slow.
        before = model.get_layer("logits").get_weights()[0]
        assert np.isfinite(model.train_on_batch(x, y)).all()
        assert not np.array_equal(model.get_layer("logits").get_weights()[0], before)
    print(path.stem)
"""
SERVE = """
import pathlib, sys, numpy as np, tensorflow as tf
for path in pathlib.Path().glob("*.npz"):
    x, _, wanted = np.load(path).values()
    saved = tf.saved_model.load(path.stem)
    np.testing.assert_allclose(saved.serve(x), wanted, 1e-4, 1e-5, err_msg=path.stem)
    runner = tf.lite.Interpreter(f"{path.stem}.tflite").get_signature_runner()
    (found,) = runner(**dict.fromkeys(runner.get_input_details(), x)).values()
    np.testing.assert_allclose(found, wanted, 1e-3, 1e-4, err_msg=path.stem)
    print(path.stem)
assert "hinton_recipes" not in sys.modules
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A folder with each kind of model, and rows with its answers to them."""
    folder, found = tmp_path_factory.mktemp("models"), {}
    for name, make in KINDS.items():
        x, y, planned = make()
        plan = small(hr.plan(x, y, **planned, seed=0), max_norm=3)
        model = hr.build(plan, metrics=["auc"] if name == "image" else None)
        x, y = x[:4].astype("float32"), y[:4].astype("float32")
        np.savez(folder / name, x, y, predict(model, x))
        model.save(folder / f"{name}.keras")
        found[name] = model
    return folder, found


def test_every_kind_of_model_reloads_on_the_other_backend_and_trains_on(models):
    backend = "jax" if keras.backend.backend() == "tensorflow" else "tensorflow"
    pytest.importorskip(backend)

    printed = run_python("-c", RELOAD, cwd=models[0], KERAS_BACKEND=backend)

    assert set(printed.split()) == set(KINDS)


def test_exports_take_raw_inputs_and_run_without_the_library(models, tf):
    folder, found = models
    for name, model in found.items():
        model.export(folder / name, verbose=False)
        model.export(str(folder / f"{name}.tflite"), "litert", verbose=False)

    assert set(run_python("-c", SERVE, cwd=folder).split()) == set(KINDS)


@reads_fixtures
@pytest.mark.parametrize("path", stored("keras"), ids=release_and_name)
def test_a_model_from_a_release_gives_the_answers_that_it_gave(path):
    x, y, wanted = np.load(path.with_suffix(".npz")).values()

    model = keras.saving.load_model(path)

    np.testing.assert_allclose(predict(model, x), wanted, 1e-3, 1e-4)
    assert np.isfinite(model.test_on_batch(x, y)).all()


@reads_fixtures
def test_a_stored_model_still_reads_its_table_by_name():
    path = FIXTURES / "0.2.0" / "frame.keras"
    wanted = np.load(path.with_suffix(".npz"))["arr_2"]

    model = keras.saving.load_model(path)

    found = model.predict_on_batch(every_kind_of_column()[:4].iloc[:, ::-1])
    np.testing.assert_allclose(found, wanted, 1e-3, 1e-4)
    assert hr.class_names(model) == ["apple", "pear"]


@reads_fixtures
@pytest.mark.parametrize("path", stored("json"), ids=release_and_name)
def test_a_plan_from_a_release_opens_whole_and_fits_its_models_weights(path):
    config = json.loads(path.read_text())
    x, _, wanted = np.load(path.with_suffix(".npz")).values()

    plan = hr.Plan.from_config(config)

    model = hr.build(
        plan.for_model(plan.own_network and mlp(), plan.pretrained and mlp())
    )
    model.set_weights(keras.saving.load_model(path.with_suffix(".keras")).get_weights())
    np.testing.assert_allclose(predict(model, x), wanted, 1e-3, 1e-4)
    kept = json.loads(json.dumps(plan.get_config()))
    for name in config.keys() - {"format_version"}:
        is_record = isinstance(config[name], dict)
        assert kept[name] == (kept[name] | config[name] if is_record else config[name])


@reads_fixtures
@pytest.mark.parametrize("path", PICKLES, ids=release_and_name)
def test_an_estimator_from_a_release_predicts_the_same_and_pickles_again(path):
    inputs, wanted = np.load(path.with_suffix(".npz")).values()
    rows = every_kind_of_column()[:60].iloc[:, ::-1]

    opened = hr.estimators.load(path)

    for estimator in (opened, pickle.loads(pickle.dumps(opened))):
        found = getattr(estimator, "predict_proba", estimator.predict)(rows)
        np.testing.assert_array_equal(estimator.transform_inputs(rows), inputs)
        np.testing.assert_allclose(found, wanted, 1e-3, 1e-4)
        assert estimator.encoder_.kinds[7] == "number"
        assert estimator.plan_.units == clone(estimator).units == (8,)
        assert "set by you" in str(estimator.plan_)


@reads_fixtures
def test_a_pickle_names_none_of_our_classes_but_the_estimator():
    content = pickle.dumps(hr.estimators.load(PICKLES[0]), protocol=2)

    named = [arg for op, arg, _ in pickletools.genops(content) if op.name == "GLOBAL"]

    assert [name for name in named if not name.startswith(("numpy", "_"))] == [
        "hinton_recipes.estimators.recipes RecipeClassifier"
    ]


def test_an_estimator_from_a_newer_release_is_refused():
    estimator = hr.estimators.RecipeRegressor()

    with pytest.raises(ValueError, match="newer"):
        estimator.__setstate__(estimator.__getstate__() | {"format_version": 99})
