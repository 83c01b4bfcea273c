import json

import keras
import numpy as np
import planted
import pytest
from cases import Batches, bars, blobs, same_weights, tones
from keras import layers
from planted import DEPARTURES, HEALTHY, STOP_LEARNING, TABLE

import hinton_recipes as hr
from hinton_recipes.inspection.health import dead_fraction
from hinton_recipes.inspection.training_state import is_trained


def failed(report):
    return [rule for rule, finding in report.items() if finding.status == "fail"]


def variables(model):
    return [keras.ops.convert_to_numpy(v).copy() for v in model.variables]


@pytest.mark.parametrize("name", STOP_LEARNING)
def test_a_fault_is_found_under_its_rule_and_comes_first(name):
    build, data, rule = STOP_LEARNING[name]

    report = hr.audit(build(), *data)

    assert report[rule].fault
    assert report[rule].layers
    assert report[rule].remedy
    assert next(iter(report.values())).fault
    # Sigmoids are no ReLUs, and alike units kill many of those above.
    both = name in ("deep sigmoids", "zero weights", "equal weights", "positive He")
    assert set(failed(report)) <= {rule, "relu" if both else rule}


@pytest.mark.parametrize("name", DEPARTURES)
def test_a_departure_is_found_alone_and_is_no_fault(name):
    build, data, rule = DEPARTURES[name]

    report = hr.audit(build(), *data)

    assert failed(report) == [rule]
    assert not report.faults


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_model_has_no_fault_and_stays_identical(name):
    build, data = HEALTHY[name]
    model = build()
    before = variables(model)

    report = hr.audit(model, *data)

    assert not report.faults
    assert not {"relu", "initialization", "convolution"} & set(failed(report))
    assert same_weights(before, variables(model))


def test_a_dead_layer_is_named_with_its_share_and_those_above_are_not():
    finding = hr.audit(STOP_LEARNING["dead layer"][0](), *TABLE)["relu"]

    assert finding.layers == ("hidden_1",)
    assert "100%" in finding.evidence


def test_a_sparse_layer_is_not_a_dead_one():
    health = hr.audit(HEALTHY["sparse"][0](), *TABLE).layers["hidden_0"]
    activations = np.zeros((8, 5, 5, 4))
    activations[3, 2, 2, 0] = 0.1

    assert health.sparsity > 0.85
    assert health.dead_fraction < 0.4
    assert dead_fraction(activations) == 3 / 4


@pytest.mark.contract
def test_the_gradient_is_that_of_the_compiled_loss():
    stack = [layers.Dense(4, "relu", name="hidden"), layers.Dense(1, use_bias=False)]
    model = keras.Sequential([keras.Input((2,)), *stack])
    model.set_weights([np.zeros((2, 4)), np.ones(4), np.full((4, 1), 0.5)])
    model.compile("sgd", "mse")

    report = hr.audit(model, np.eye(2), [5.0, 5.0])

    # The error is 3, its square's slope 6, and the weights' length 1.
    assert report.layers["hidden"].gradient_size == pytest.approx(6)


@pytest.mark.parametrize(
    ("data", "planned"),
    [(blobs(), {}), (bars(), {}), (tones(), {"sample_rate": 8000})],
    ids=["table", "image", "audio"],
)
def test_what_we_build_breaks_no_rule_before_or_after_training(data, planned):
    plan = hr.plan(*data, effort="fast", **planned).replace(
        epochs=2, rows_per_epoch=256, trial_steps=0
    )

    before = hr.audit(hr.build(plan), *data)
    after = hr.audit(hr.train(*data, plan=plan, verbose=0), *data)

    assert not failed(before) + failed(after)
    assert (before["initialization"].status, after["initialization"].status) == (
        "pass",
        "skipped",
    )
    assert "hr.pretrain" in after["pretraining"].remedy


def test_a_data_set_gives_the_same_report():
    model = planted.mlp()

    assert (
        hr.audit(model, Batches(*TABLE)).to_json() == hr.audit(model, *TABLE).to_json()
    )


class Subclassed(keras.Model):
    def __init__(self, symbolic):
        super().__init__()
        self.inner, self.symbolic = STOP_LEARNING["dead layer"][0](), symbolic

    def call(self, x):
        if not self.symbolic and isinstance(x, keras.KerasTensor):
            raise TypeError("Backend operations take no symbolic tensors.")
        return self.inner(x)


@pytest.mark.parametrize(("symbolic", "status"), [(True, "fail"), (False, "skipped")])
def test_a_subclassed_model_is_judged_as_far_as_it_can_be(symbolic, status):
    model = Subclassed(symbolic)
    model(TABLE[0][:1])

    report = hr.audit(model, *TABLE)

    assert report["relu"].status == status
    assert report["depth"].status == report["dropout"].status == "pass"


def test_a_sequential_with_two_inputs_is_audited_and_not_pretrained():
    x, y = TABLE
    halves = (x[:, :6], x[:, 6:])
    model = keras.Sequential([layers.Concatenate(), STOP_LEARNING["dead layer"][0]()])
    model(halves)

    assert hr.audit(model, halves, y)["relu"].fault
    with pytest.raises(ValueError, match="Sequential with one input"):
        hr.pretrain(model, halves)


def test_a_report_is_text_html_and_json_and_names_stay_text():
    stack = [layers.Dense(8, "tanh", name="<img src=x>{}"), layers.Dense(3)]
    report = hr.audit(
        keras.Sequential([keras.Input((12,)), *stack], name="<b>"), *TABLE
    )

    assert "<img src=x>{}" in str(report)
    assert "&lt;img src=x&gt;" in report._repr_html_()
    assert not any(tag in report._repr_html_() for tag in ("<img", "<b>"))
    assert json.loads(report.to_json())["findings"]["relu"]["layers"] == [
        "<img src=x>{}"
    ]
    assert len(report) == 7


@pytest.mark.parametrize(
    "options",
    [
        {"units": 1, "activation": "softmax"},
        # The same on a processor whose softmax of one unit is not exactly 1.
        {"units": 1, "activation": lambda x: 1 + 1e-7 * x},
        {"units": 3, "activation": "relu", "bias_initializer": planted.constant(-50)},
        {"units": 3, "kernel_initializer": planted.normal(1000)},
        {"units": 3, "kernel_initializer": planted.constant(np.nan)},
    ],
)
@pytest.mark.filterwarnings("ignore:.*softmax")
def test_an_output_layer_that_stops_learning_is_a_fault(options):
    stack = [layers.Dense(16, "relu"), layers.Dense(**options, name="last")]

    (fault,) = hr.audit(keras.Sequential([keras.Input((12,)), *stack]), *TABLE).faults

    assert fault.layers == ("last",)


def test_narrow_layers_on_one_input_raise_no_alarm():
    x = np.linspace(0, 1, 200)[:, None]

    for _ in range(6):
        stack = [layers.Dense(32, "relu") for _ in range(3)]
        model = keras.Sequential([keras.Input((1,)), *stack, layers.Dense(1)])
        assert hr.audit(model, x)["relu"].status == "pass"


def test_a_nested_model_called_by_name_gets_its_inputs_in_order():
    user, item = keras.Input((2,), name="user"), keras.Input((2,), name="item")
    inner = keras.Model([user, item], layers.Dense(3)(user - item))
    x = keras.Input((2,))
    model = keras.Model(x, inner({"user": x, "item": x * 3}))
    graph, rows = hr.inspection.graph.Graph(model), np.eye(2, dtype="float32")

    assert np.allclose(graph.run(graph.output, graph.input, rows), model(rows))


def ending_in(*last, loss=None):
    stack = [keras.Input((12,)), layers.Dense(32, "relu"), layers.Dropout(0.1), *last]
    model = keras.Sequential(stack)
    model.compile(keras.optimizers.Adam(0.01), loss)
    return model


SPARSE = "sparse_categorical_crossentropy"
LOGITS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
MISMATCHES = {
    "logits read as probabilities": (lambda: [layers.Dense(3)], SPARSE, TABLE[1]),
    "ReLUs": (lambda: [layers.Dense(3, "relu")], SPARSE, TABLE[1]),
    "ReLUs as logits": (lambda: [layers.Dense(3), layers.ReLU()], LOGITS, TABLE[1]),
    "a tanh": (lambda: [layers.Dense(1, "tanh")], "binary_crossentropy", TABLE[1] % 2),
    "a softmax of one": (
        lambda: [layers.Dense(1), layers.Softmax()],
        "binary_crossentropy",
        TABLE[1] % 2,
    ),
    "a bounded regressor": (
        lambda: [layers.Dense(1, "sigmoid")],
        "mse",
        TABLE[1] - 2.0,
    ),
}


@pytest.mark.parametrize("name", MISMATCHES)
@pytest.mark.filterwarnings("ignore:.*softmax")
def test_an_output_that_does_not_suit_its_loss_is_a_fault_that_repair_mends(name):
    last, loss, y = MISMATCHES[name]
    model = ending_in(*last(), loss=loss)
    model.fit(TABLE[0], y, verbose=0)

    (fault,) = hr.audit(model, TABLE[0], y).faults
    better = hr.repair(model, TABLE[0], y, verbose=0)

    assert fault.layers == (model.layers[-1].name,)
    better.compile(keras.optimizers.Adam(0.01), loss)
    assert not hr.audit(better, TABLE[0], y).faults
    assert better.fit(TABLE[0], y, 16, epochs=4, verbose=0).history["loss"][-1] < 0.1


@pytest.mark.parametrize(
    ("last", "loss"),
    [
        (lambda: [layers.Dense(3)], LOGITS),
        (lambda: [layers.Dense(3), layers.Lambda(keras.ops.softmax)], SPARSE),
        (lambda: [layers.Dense(3, lambda x: keras.ops.softmax(2 * x))], SPARSE),
        (lambda: [layers.Dense(1, "relu", bias_initializer="ones")], "mse"),
    ],
)
def test_an_output_that_suits_its_loss_is_no_fault(last, loss):
    assert not hr.audit(ending_in(*last(), loss=loss), *TABLE).faults


@pytest.mark.parametrize(
    ("units", "loss", "y", "message"),
    [
        (3, "binary_crossentropy", TABLE[1], r"rows of shape \(3,\), from 0 to 1"),
        (1, "binary_crossentropy", TABLE[1], "from 0 to 2"),
        (3, "mse", TABLE[0][:, :2], r"rows of shape \(3,\)"),
        (3, SPARSE, TABLE[1] / 2, "class numbers"),
        (3, lambda y, p: y * p, TABLE[0][:, :2], r"fails on `y` of shape \(600, 2\)"),
    ],
)
def test_labels_that_do_not_fit_the_loss_are_refused_by_name(units, loss, y, message):
    with pytest.raises(ValueError, match=message):
        hr.audit(ending_in(layers.Dense(units, "sigmoid"), loss=loss), TABLE[0], y)


def test_the_remedy_for_weight_decay_is_another_optimizer():
    model = planted.with_weight_decay()

    remedy = hr.audit(model, *TABLE)["dropout"].remedy

    assert "Adam()" in remedy
    assert "repair" not in remedy


@pytest.mark.parametrize(
    "first",
    [
        lambda: layers.LSTM(8),
        lambda: layers.Bidirectional(layers.GRU(8)),
        lambda: layers.SimpleRNN(8, use_bias=False),
    ],
)
def test_a_model_counts_as_trained_only_once_it_is_even_if_compiled_again(first):
    head = layers.Dense(2, "softmax", use_bias=False)
    model = keras.Sequential([keras.Input((12, 12)), first(), head])
    assert not is_trained(model)

    model.compile(keras.optimizers.Adam(0.01), SPARSE)
    model.fit(*planted.SERIES, verbose=0)
    model.compile("adam", SPARSE)

    assert is_trained(model)
    assert is_trained(keras.Sequential([keras.Input((12, 12)), model, layers.Dense(2)]))
