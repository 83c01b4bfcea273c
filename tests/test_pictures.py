"""Pictures from scratch: symmetries, resolution, augmentation and the optimizer."""

import json

import keras
import numpy as np
import pytest
from cases import accuracy, bars, predict, small

import hinton_recipes as hr
from hinton_recipes.backend import to_numpy

LETTER = np.array([[1, 1, 1, 1], [1, 0, 0, 0], [1, 1, 1, 0], [1, 0, 0, 0]]) * 200


def scattered(glyphs, size=12):
    """Each glyph at a random place, on noise."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 30, (len(glyphs), size, size))
    for picture, glyph in zip(x, glyphs, strict=True):
        top, left = rng.integers(1, size - 4, 2)
        picture[top : top + 4, left : left + 4] += glyph
    return x.astype("uint8"), np.arange(len(x)) % 2


def letters(rows=400, turned=False):
    """An F, or its mirror image."""
    turns = np.random.default_rng(1).integers(0, 4, rows) * turned
    return scattered(
        [np.rot90(LETTER[:, :: 1 - k % 2 * 2], turn) for k, turn in enumerate(turns)]
    )


def rings_and_blocks(rows=200):
    ring = np.pad(np.zeros((2, 2), int), 1, constant_values=200)
    return scattered([200 - ring, ring] * (rows // 2))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (bars, ("mirror", "flip")),
        (rings_and_blocks, ("mirror", "flip", "turn")),
        (
            lambda: [a[..., 1:] if a.ndim > 1 else a for a in rings_and_blocks()],
            ("mirror", "flip"),
        ),
        (lambda: letters(1000, turned=True), ("turn",)),
        (letters, ()),
        (lambda: (bars()[0], np.random.default_rng(0).integers(0, 2, 192)), ()),
        (lambda: (bars()[0], bars()[1] + 0.5), ()),
    ],
)
def test_the_plan_finds_the_changes_that_keep_the_class(data, expected):
    plan = hr.plan(*data(), modality="image")

    assert plan.symmetries == expected
    assert all(name in str(plan) for name in expected)


@pytest.mark.contract
def test_a_model_averages_over_its_symmetries_also_after_reloading(tmp_path):
    x, y = bars()
    plan = small(hr.plan(x, y), symmetries=("mirror", "flip"), epochs=1, cutout=0.3)

    hr.train(x, y, plan=plan, verbose=0, seed=0).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")

    assert accuracy(model, x, y) > 0.95
    for changed in (x[:, ::-1], x[:, :, ::-1]):
        np.testing.assert_allclose(
            predict(model, changed), predict(model, x), atol=1e-5
        )
    assert "(2)" not in str(hr.audit(model, x))


def test_held_out_rows_undo_the_averaging_if_a_mirror_changes_the_class_after_all():
    x, y = letters()
    changes = {"symmetries": ("mirror",), "shift": 0.0, "cutout": 0.0}
    plan = small(hr.plan(x, y, modality="image"), **changes)

    assert accuracy(hr.train(x, y, plan=plan, verbose=0, seed=0), x, y) > 0.9


def test_symmetries_can_be_set_without_shifts_and_go_with_our_augmentation():
    x, y = bars(32)
    plan = small(hr.plan(x, y + 0.5), symmetries=["mirror"])
    model = hr.build(plan)

    np.testing.assert_allclose(predict(model, x[:, :, ::-1]), predict(model, x), 1e-5)
    assert plan.replace(augment=False).symmetries == ()


def test_random_orientations_are_those_of_the_symmetries_and_often_none():
    square = np.tile(np.arange(4.0).reshape(1, 2, 2, 1), (900, 1, 1, 1))
    layer = hr.layers.RandomOrientation(["turn"], seed=0)

    found, counts = np.unique(
        to_numpy(layer(square, training=True)), axis=0, return_counts=True
    )

    turned = [np.rot90(square[0], k) for k in range(4)]
    np.testing.assert_array_equal(found, np.unique(turned, axis=0))
    assert counts[0] / 900 == pytest.approx(1 / 2, abs=0.06)


def test_cutout_blanks_one_box_in_training_alone():
    x, layer = np.ones((200, 20, 20, 2), "float32"), hr.layers.Cutout(0.4, seed=0)

    blank = to_numpy(layer(x, training=True)) == 0

    assert blank.sum(axis=(1, 2)).max() == 8 * 8
    assert blank.any(axis=0).all()
    assert to_numpy(layer(x)).all()


def test_few_large_pictures_get_a_lower_resolution_and_enough_steps():
    x, y = bars(60, size=16)
    x = np.stack([x.repeat(32, 1).repeat(32, 2)] * 3, -1)

    plan = hr.plan(x, y, effort="fast")
    model = hr.train(x, y, plan=small(plan, epochs=1), verbose=0, seed=0)

    assert plan.downsampling > 4
    assert plan.epochs * plan.rows_per_epoch / plan.batch_size > 100
    assert accuracy(model, x[:20], y[:20]) > 0.9


def test_the_users_augmentation_sees_whole_pictures_and_keeps_its_weights():
    x, y = bars(8, size=256)
    own = keras.layers.Normalization(axis=None, name="own")
    own.adapt(x[..., None].astype("float32"))
    plan = hr.plan(x, y, modality="image", effort="fast", augment=own)
    stored = hr.Plan.from_config(json.loads(json.dumps(plan.get_config())))

    copy = hr.build(stored).get_layer("own")

    assert plan.downsampling > 1
    assert copy.input.shape[1:] == (256, 256, 1)
    np.testing.assert_allclose(copy(x[..., None]), own(x[..., None]), rtol=1e-5)


@pytest.mark.contract
def test_muon_moves_a_kernel_evenly_keeps_its_norm_and_leaves_the_rest_to_adam():
    rng = np.random.default_rng(0)
    start = rng.normal(size=(3, 3, 4, 8)).astype("float32")
    uneven = (rng.normal(size=start.shape) * np.geomspace(1, 0.1, 8)).astype("float32")
    steps = {}
    for keep_norm in (False, True):
        kernel, bias = keras.Variable(start), keras.Variable(np.zeros(2, "float32"))
        gradients = map(keras.ops.convert_to_tensor, (uneven, np.float32([5, -0.1])))
        optimizer = hr.optimizers.ConvMuon(0.1, keep_norm=keep_norm)
        optimizer.apply(list(gradients), [kernel, bias])
        steps[keep_norm] = kernel.numpy() - start

    sizes = np.linalg.svd(steps[False].reshape(36, 8), compute_uv=False)
    assert sizes.max() / sizes.min() < 2
    assert np.sum(steps[False] * uneven) < 0
    assert np.linalg.norm(start + steps[True]) == pytest.approx(np.linalg.norm(start))
    np.testing.assert_allclose(bias.numpy(), [-0.1, 0.1], rtol=1e-3)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="it is tf.data")
@pytest.mark.parametrize("label_mode", ["int", "binary", "categorical"])
def test_folder_names_are_the_class_names(tmp_path, label_mode):
    for number, (picture, label) in enumerate(zip(*bars(8), strict=True)):
        (folder := tmp_path / ["1", "2"][label]).mkdir(exist_ok=True)
        keras.utils.save_img(folder / f"{number}.png", picture[..., None], scale=False)

    def read(**options):
        return keras.utils.image_dataset_from_directory(
            tmp_path, label_mode=label_mode, image_size=(12, 12), **options
        )

    model = hr.build(plan := small(hr.plan(read())))

    assert hr.class_names(model) == ["1", "2"]
    assert list(model.encoding.labels.transform(np.array([1, 0]))) == [1, 0]
    assert list(model.encoding.labels.transform(["1", "2"])) == [0, 1]
    with pytest.raises(ValueError, match="made for the classes"):
        hr.train(read(class_names=["2", "1"]), plan=plan)
    with pytest.raises(ValueError, match="number the classes as `x` does"):
        hr.train(read(), validation_data=read(class_names=["2", "1"]))
