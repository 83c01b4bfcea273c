import keras
import numpy as np
import pytest
from cases import predict

from hinton_recipes.models import conv_frontend, dropout_mlp


@pytest.mark.parametrize("shape", [(2,), (784,), (28, 28)])
def test_a_thousand_examples_get_a_million_parameters(shape):
    assert dropout_mlp(shape, 10, num_examples=1000).count_params() >= 1_000_000


def test_the_mlp_is_deep_has_dropout_and_no_penalty_and_ends_in_logits():
    model = dropout_mlp((5,), 3, num_examples=20, max_norm=2)
    *hidden, last = [x for x in model.layers if isinstance(x, keras.layers.Dense)]

    assert [layer.activation.__name__ for layer in hidden] == ["relu"] * 3
    assert all(layer.kernel.constraint.max_value == 2 for layer in hidden)
    assert sum(isinstance(x, keras.layers.Dropout) for x in model.layers) == 3
    assert last.activation.__name__ == "linear"
    assert not model.losses
    assert not model.compiled


@pytest.mark.parametrize(
    ("shape", "modality"),
    [
        ((50, 3), None),
        ((1, 1), None),
        ((5000,), "series"),
        ((28, 28), "image"),
        ((2, 3), "image"),
        ((17, 31, 3), None),
        ((224, 224, 3), None),
        ((5, 12, 12), "video"),
        ((8, 33, 20, 3), None),
    ],
)
def test_the_frontend_gives_a_finite_vector_of_modest_size(shape, modality):
    x = np.random.default_rng(0).integers(0, 256, (2, *shape))

    y = predict(conv_frontend(shape, modality), x)

    assert y.ndim == 2
    assert 32 <= y.shape[1] <= 8192
    assert np.isfinite(y).all()
    assert not np.allclose(y[0], y[1])


def test_a_larger_image_gets_more_stages_and_a_stride():
    def convolutions(size):
        layers = conv_frontend((size, size, 3)).layers
        return [layer for layer in layers if isinstance(layer, keras.layers.Conv2D)]

    assert len(convolutions(224)) > len(convolutions(28))
    assert (convolutions(224)[0].strides, convolutions(28)[0].strides) == (
        (4, 4),
        (1, 1),
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: dropout_mlp((4,), 2, units=[8, 8]), "3 or more"),
        (lambda: dropout_mlp((4,), 2, dropout=1), "dropout"),
        (lambda: dropout_mlp((None, 4), 2), "input_shape"),
        (lambda: conv_frontend((3, 32, 32)), "channels-first"),
        (lambda: conv_frontend((8000, 1), "audio"), "sample_rate"),
        (lambda: conv_frontend((1, 2, 3, 4, 5)), "batch axis"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
