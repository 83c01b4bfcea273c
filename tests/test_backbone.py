"""`backbone=`: a pretrained model as the frontend."""

import json

import keras
import keras_tuner
import numpy as np
import pytest
from cases import bars, blobs, fruit, predict, same_weights
from keras import layers

import hinton_recipes as hr
from hinton_recipes.data.sources import Arrays
from hinton_recipes.models import backbones


def tiny_backbone(shape=(16, 16, 3), pooled=False):
    """Random filters, which are enough to tell bars apart."""
    stack = [keras.Input(shape), layers.Rescaling(1 / 255)]
    for seed in range(3):
        start = keras.initializers.HeNormal(seed)
        stack += [layers.Conv2D(8, 3, kernel_initializer=start, name=f"conv_{seed}")]
        stack += [layers.BatchNormalization(), layers.ReLU()]
    return keras.Sequential(stack + [layers.GlobalMaxPooling2D()] * pooled)


def brief(**changes):
    return lambda plan: plan.replace(
        **{"units": (32,), "epochs": 1, "rows_per_epoch": 256} | changes
    )


def train(x, y=None, unlabeled=None, effort="fast", changes=None, **options):
    plan = brief(**changes or {})
    return hr.train(x, y, unlabeled, plan, effort=effort, verbose=0, seed=0, **options)


def accuracy(model, x, y):
    return np.mean(keras.ops.convert_to_numpy(model(x)).argmax(axis=1) == y)


@pytest.fixture
def rows_read(monkeypatch):
    """Counts the rows that go through any copy of a backbone."""
    counts, make = [], hr.backend.on_arrays

    def counting(*arguments):
        run = make(*arguments)
        return lambda x: counts.append(len(x)) or run(x)

    monkeypatch.setattr(hr.backend, "on_arrays", counting)
    return counts


@pytest.mark.contract
def test_small_grey_pictures_and_names_train_on_a_colour_backbone(tmp_path, rows_read):
    (x, y), backbone = bars(96), tiny_backbone()
    before, names = backbone.get_weights(), np.array(["across", "down"])

    model = train(x[:20], names[y[:20]], x[20:], backbone=backbone)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")

    assert sum(rows_read) == len(x)
    assert "after a trial" in model.history.plan.reasons["consistency"]
    assert accuracy(model, *bars(seed=1)) > 0.85
    assert hr.class_names(loaded) == ["across", "down"]
    np.testing.assert_allclose(predict(loaded, x), predict(model, x), atol=1e-5)
    assert same_weights(before, backbone.get_weights())
    assert all(layer.trainable for layer in backbone.layers)
    assert not set(map(id, backbone.weights)) & set(map(id, model.weights))


def test_a_mirror_is_averaged_over_only_if_it_keeps_the_class():
    (x, y), backbone = bars(64), tiny_backbone((None, None, 3))
    slopes = np.clip(x // 8 + np.arange(12) * 18, 0, 255)
    slopes[y == 1] = slopes[y == 1, :, ::-1]

    model = hr.build(plan := hr.plan(x, y, backbone=backbone))

    assert plan.symmetries == ("mirror",)
    np.testing.assert_allclose(model(x), model(x[:, :, ::-1]), atol=1e-5)
    assert hr.plan(slopes, y, backbone=backbone).symmetries == ()


def blind_backbone():
    """Once its `upper` kernel is symmetric, its features cannot tell bars apart."""
    ones = keras.initializers.Constant(1 / 255)
    return keras.Sequential(
        [
            keras.Input((12, 12, 1)),
            layers.Conv2D(1, 1, kernel_initializer=ones, name="lower"),
            layers.Conv2D(8, 3, kernel_initializer="he_normal", name="upper"),
            layers.BatchNormalization(name="norm"),
            layers.ReLU(),
            layers.GlobalAveragePooling2D(),
            layers.Dense(4),
        ]
    )


@pytest.mark.contract
@pytest.mark.parametrize("is_gain", [True, False])
def test_fine_tuning_moves_upper_kernels_alone_and_stays_only_as_a_gain(
    is_gain, monkeypatch
):
    monkeypatch.setattr(hr.planning.defaults, "FINE_TUNING_RATE_SHARE", 5)
    keras.utils.set_random_seed(0)
    (x, y), backbone = bars(256), blind_backbone()
    upper = backbone.get_layer("upper")
    upper.kernel.assign(upper.kernel + keras.ops.swapaxes(upper.kernel, 0, 1))
    held = bars(128, seed=1)
    # Nothing can be gained on labels that have nothing to do with the pictures.
    validation = held if is_gain else (held[0], np.arange(128) // 2 % 2)
    changes = {"fine_tuning_steps": 64, "augment": False}

    model = train(x, y, changes=changes, backbone=backbone, validation_data=validation)
    copy = model.get_layer("backbone")

    moved = [
        name
        for name in ("lower", "upper", "norm")
        if not same_weights(
            backbone.get_layer(name).get_weights(), copy.get_layer(name).get_weights()
        )
    ]
    assert moved == ["upper"] * is_gain
    assert ("kept:" if is_gain else "undone:") in str(model.history.plan)
    assert len(model.trainable_weights) == 4
    assert np.isfinite(model.train_on_batch(x[:8], y[:8])).all()
    assert accuracy(model, *held) > 0.9 or not is_gain


def test_fine_tuning_keeps_the_mask_of_padded_sequences():
    keras.utils.set_random_seed(0)
    start = keras.initializers.Constant(0.05)
    stack = [
        keras.Input((None,), dtype="int32"),
        layers.Embedding(21, 8, mask_zero=True),
    ]
    stack += [layers.Dense(8, "relu", bias_initializer=start) for _ in range(4)]
    backbone = keras.Sequential([*stack, layers.GlobalAveragePooling1D()])
    rng, y = np.random.default_rng(0), np.arange(16) % 2
    x = rng.integers(1, 11, (16, 30)) + 10 * y[:, None]
    x *= np.arange(30) < rng.integers(4, 30, (16, 1))
    plan = hr.plan(x, y, backbone=backbone)
    parts = hr.models.from_plan.network(plan).for_fine_tuning()

    rows = hr.training.feature_cache.features(parts, Arrays((x.astype("int32"),)))
    found = parts.before_noise(rows.sample(len(x))[0], training=True)

    whole = keras.Model(parts.model.input, parts.model.get_layer("scaled").output)
    np.testing.assert_allclose(found, whole(x), atol=1e-4)


def test_layers_that_a_config_holds_as_objects_are_not_shared_with_the_user():
    class Wrapper(layers.Layer):
        def __init__(self, inner, **kwargs):
            super().__init__(**kwargs)
            self.inner = inner

        def call(self, x):
            return self.inner(x)

        def get_config(self):
            return {**super().get_config(), "inner": self.inner}

    stack = [keras.Input((6,)), layers.Lambda(lambda x: x), Wrapper(layers.Dense(4))]
    backbone, x = keras.Sequential(stack), blobs()[0]

    copy = backbones.Extractor(backbone, backbone.inputs[0]).model

    assert not set(map(id, backbone.weights)) & set(map(id, copy.weights))
    assert len(backbone.trainable_weights) == 2
    assert all(layer.trainable for layer in backbone.layers)
    np.testing.assert_allclose(copy(x), backbone(x), atol=1e-6)


def test_features_come_from_each_stage_that_no_shortcut_goes_round():
    x = inputs = keras.Input((8, 8, 3))
    for width in (2, 4, 8, 16):
        x = layers.Conv2D(width, 1)(x)
        x = layers.ReLU()(x + layers.Conv2D(width, 1)(x))
    backbone = keras.Model(inputs, layers.Dense(5, "softmax")(layers.Flatten()(x)))

    extractor = backbones.Extractor(backbone, inputs)

    assert extractor.model.output_shape == (None, 2 + 4 + 8 + 16 + 5)
    assert len(extractor.upper_layers) == 3


def test_an_earlier_result_is_a_backbone_for_other_classes_and_sizes():
    x, y = bars(64)
    earlier = train(x, np.where(y, "b", "a"), backbone=tiny_backbone(), augment=True)
    large, y = bars(64, size=30)

    model = train(large, np.where(y, "a", "z"), backbone=earlier)

    assert hr.class_names(model) == ["a", "z"]
    assert accuracy(model, large, 1 - y) > 0.9


def test_an_earlier_result_on_a_table_brings_its_columns():
    frame = fruit()
    earlier = hr.build(hr.plan(frame, frame["size"]))

    model = train(frame, frame["colour"], backbone=earlier)
    found = model.predict(frame[frame.columns[::-1]], verbose=0).argmax(axis=1)

    assert np.mean(np.take(hr.class_names(model), found) == frame["colour"]) > 0.9


def test_a_text_encoder_with_named_inputs_and_several_outputs_is_a_backbone():
    ids, mask = (keras.Input((None,), dtype="int32", name=n) for n in ("ids", "mask"))
    words = layers.Embedding(20, 16)(ids) * keras.ops.cast(mask, "float32")[..., None]
    backbone = keras.Model({"ids": ids, "mask": mask}, [words, words[:, 0]])
    y = np.arange(64) % 2
    x = np.random.default_rng(0).integers(0, 10, (64, 5)) + 10 * y[:, None]
    x = {"mask": np.ones_like(x), "ids": x}

    assert accuracy(train(x, y, backbone=backbone), x, y) > 0.95


def test_a_subclassed_backbone_serves_a_regression():
    class Doubling(keras.Model):
        def call(self, x):
            return 2 * x

    x = blobs()[0]
    y = 1000 + 50 * x[:, 0]

    backbone = Doubling()
    with pytest.raises(ValueError, match="not built"):
        train(x, y, backbone=backbone)
    backbone(x)

    with pytest.raises(ValueError, match="Set it to 0"):
        train(x, y, changes={"fine_tuning_steps": 8}, backbone=backbone)
    model = train(x, y, effort="standard", backbone=backbone)

    assert np.std(model.predict(x, verbose=0)[:, 0] - y) < 0.15 * y.std()


def test_the_users_augmentation_adds_stored_views(rows_read):
    x, y = bars(40)
    own = layers.RandomBrightness(0.1)

    train(x, y, backbone=tiny_backbone(), augment=own)

    assert 3 * 32 <= sum(rows_read) <= 3 * 40 + 2


def test_compare_and_the_tuner_compute_each_rows_features_once(tmp_path, rows_read):
    (x, y), backbone = bars(96), tiny_backbone()
    plan = brief()(hr.plan(x[:60], y[:60], effort="fast", backbone=backbone))
    stored = hr.Plan.from_config(json.loads(json.dumps(plan.get_config())))
    rows_read.clear()
    space = hr.tuning.RecipeHyperModel(stored, backbone=backbone)
    tuner = keras_tuner.RandomSearch(space, "val_loss", 2, directory=tmp_path)

    tuner.search(x[:60], y[:60], verbose=0)

    assert stored == plan
    assert sum(rows_read) == 60
    assert accuracy(tuner.get_best_models()[0], x, y) > 0.9
    rows_read.clear()
    found = hr.compare(x[:16], y[:16], x[16:], backbone=backbone, folds=2, verbose=0)
    assert list(found) == ["labels alone", "self-training", "consistency"]
    assert sum(rows_read) == len(x)


def test_what_cannot_work_is_refused():
    (x, y), backbone = bars(16), tiny_backbone((12, 12, 1))
    plan = hr.plan(x, y, effort="fast", backbone=backbone)

    with pytest.raises(ValueError, match="not both"):
        hr.train(x, y, model=backbone, backbone=backbone)
    with pytest.raises(ValueError, match=r"Expected a `keras\.Model`"):
        hr.train(x, y, backbone="resnet")
    with pytest.raises(ValueError, match="Only grey ones"):
        hr.train(np.stack([x] * 3, -1), y, backbone=backbone)
    with pytest.raises(ValueError, match="takes pictures"):
        hr.train(x[:, 0], y, backbone=backbone)
    with pytest.raises(ValueError, match="same `backbone=`"):
        hr.build(hr.Plan.from_config(plan.get_config()))
    with pytest.raises(ValueError, match="cannot `pretrain`"):
        plan.replace(pretrain=True)
    with pytest.raises(ValueError, match="missing values"):
        hr.train(np.where(x > 200, np.nan, x), y, backbone=backbone)


@pytest.mark.parametrize("gain", [np.inf, -np.inf])
def test_consistency_stays_only_if_its_trial_speaks_for_it(gain, monkeypatch):
    monkeypatch.setattr(hr.training.held_out, "gain", lambda *scores: gain)
    x, y = bars(96)

    model = train(x[:20], y[:20], x[20:], backbone=tiny_backbone())

    assert ("consistency" in model.history.report.unlabeled.stages) == (gain > 0)
    assert model.history.plan.self_training
    assert accuracy(model, *bars(seed=1)) > 0.85
