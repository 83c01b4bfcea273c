import dataclasses
import json

import keras
import numpy as np
import pytest
from cases import Batches, bars, blobs
from sklearn.datasets import load_digits

import hinton_recipes as hr

X, Y = blobs()
RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (Y, "classification"),
        (Y + 1.0, "classification"),
        (Y[:, None], "classification"),
        (np.eye(3)[Y], "classification"),
        (Y > 0, "classification"),
        (X[:, :3] > 0, "multilabel"),
        (X[:, 0], "regression"),
        (X[:, :2], "regression"),
        (np.arange(300) * 1000, "regression"),
    ],
)
def test_the_task_is_read_from_the_labels(y, task):
    assert hr.plan(X, y).task == task


def test_images_and_series_of_one_shape_are_told_apart():
    walks = RNG.normal(size=(192, 12, 12)).cumsum(axis=1)
    images, y = bars()

    assert hr.plan(images, y).modality == "image"
    assert hr.plan(walks, y).modality == "series"
    assert hr.plan(images, y, modality="series").modality == "series"
    assert "modality='series'" in str(hr.plan(images, y))


def test_only_redundant_columns_get_input_dropout():
    independent = RNG.normal(size=(3000, 120))
    redundant = independent[:, :5] @ RNG.normal(size=(5, 120))
    y = np.arange(3000) % 2

    assert hr.plan(independent, y).input_dropout == 0
    assert hr.plan(redundant, y).input_dropout >= 0.1
    assert hr.plan(redundant[:, :8], y).input_dropout < 0.05


def test_pretraining_is_planned_only_when_labels_are_few():
    many, labels = blobs(30_000)

    assert hr.plan(X, Y, unlabeled=many).pretrain
    assert not hr.plan(X, Y).pretrain
    assert not hr.plan(many, labels, unlabeled=many).pretrain


@pytest.mark.parametrize("shape", [(3,), (8, 8, 1)])
def test_there_are_ten_parameters_an_example(shape):
    x = RNG.integers(0, 255, (90_000, *shape), dtype="uint8")

    assert hr.build(hr.plan(x, np.arange(90_000) % 2)).count_params() >= 900_000


def test_the_cap_on_parameters_is_stated_when_it_applies():
    x, y = blobs(150_000)

    assert "cap of 555,555" in str(hr.plan(x, y, effort="fast"))
    assert "cap" not in str(hr.plan(x, y))


def test_a_plan_is_frozen_and_replace_says_who_chose():
    plan = hr.plan(X, Y)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.epochs = 5

    assert plan.replace(epochs=5).epochs == 5
    assert "set by you" in str(plan.replace(epochs=5))
    assert "set by you" not in str(plan)


@pytest.mark.parametrize("augment", [None, keras.layers.RandomFlip("horizontal")])
def test_a_plan_survives_json(augment):
    plan = hr.plan(*bars(), augment=augment)

    again = hr.Plan.from_config(json.loads(json.dumps(plan.get_config())))

    assert again.get_config() == plan.get_config()
    assert str(again) == str(plan)
    assert augment is not None or again == plan


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        keras.ops.convert_to_tensor,
        lambda x: x.astype("float64"),
    ],
)
def test_other_containers_give_the_same_plan(convert):
    assert hr.plan(convert(X), Y.tolist()) == hr.plan(X, Y)


def test_a_data_set_gives_the_same_plan_as_its_arrays(tf):
    dataset = tf.data.Dataset.from_tensor_slices((X, Y)).batch(7)

    assert hr.plan(dataset) == hr.plan(Batches(X, Y)) == hr.plan(X, Y)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epochs": 0}, "epochs"),
        ({"dropout": 1.5}, "dropout"),
        ({"epoch": 3}, "epochs"),
        ({"task": "regression"}, "hr.plan"),
    ],
)
def test_bad_changes_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        hr.plan(X, Y).replace(**changes)


@pytest.mark.parametrize(
    "others",
    [np.eye(50)[np.arange(500) % 50], np.tile(np.linspace(0, 1, 500)[:, None], 50)],
)
def test_a_column_of_small_values_keeps_a_scale_of_its_own(others):
    rate = np.random.default_rng(0).random(500) / 1000

    plan = hr.plan(np.c_[rate, others], rate > 5e-4)

    assert plan.scaling.scale[0] < 1e-3


def test_a_few_passes_get_less_noise_and_very_wide_rows_a_lower_rate():
    x, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    x = np.tile(x, (6, 4)) + rng.uniform(0, 1, (6 * len(x), 256))
    y = np.tile(y, 6)

    fast, standard = (hr.plan(x, y, effort=e) for e in ("fast", "standard"))
    wide = hr.plan(np.tile(x[:50], 16), y[:50], np.tile(x[50:100], 16))

    assert 0 < fast.input_dropout < standard.input_dropout
    assert wide.learning_rate == pytest.approx(standard.learning_rate / 2, rel=0.05)
