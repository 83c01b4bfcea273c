"""`train` on images and video."""

import keras
import numpy as np
from cases import accuracy, bars, quick, small

import hinton_recipes as hr


def test_grey_images_with_no_channel_axis_train_with_pretraining():
    x, y = bars()

    model = quick(x[:64], y[:64], unlabeled=x[..., None])

    assert accuracy(model, *bars(seed=1)) > 0.95


def test_video_tells_directions_that_no_frame_shows():
    rng = np.random.default_rng(0)
    y = np.arange(128) % 2
    columns = (rng.integers(0, 8, (128, 1)) + np.outer(2 * y - 1, range(4))) % 8
    x = np.eye(8)[columns][:, :, None, :, None].repeat(6, axis=2)

    assert accuracy(quick(x, y, changes={"rows_per_epoch": 512}), x, y) > 0.95


def layer_types(plan):
    return {type(layer).__name__ for layer in hr.build(small(plan)).layers}


def test_augmentation_is_on_for_classes_off_for_regression_and_replaceable():
    x, y = bars()
    own = layer_types(hr.plan(x, y, augment=keras.layers.RandomFlip()))

    assert "RandomShift" in layer_types(hr.plan(x, y))
    assert "RandomShift" not in layer_types(hr.plan(x, y, augment=False))
    assert "RandomShift" not in layer_types(hr.plan(x, y + 0.5))
    assert {"RandomFlip", "RandomShift"} & own == {"RandomFlip"}
