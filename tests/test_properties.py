"""What holds for any shape, dtype, plan and stack of layers."""

import json

import hypothesis
import keras
import numpy as np
from cases import Batches, hold_out, predict, same_weights, small
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import hinton_recipes as hr
from hinton_recipes.data import reading, sources
from hinton_recipes.inspection.graph import Graph


def given(examples, *strategies):
    settings = hypothesis.settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=["generate"],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda test: settings(hypothesis.given(*strategies)(test))


@st.composite
def problems(draw):
    rows = draw(st.integers(4, 70))
    shape = draw(
        st.sampled_from(
            [(), (1,), (5,), (40,), (9, 1), (7, 3), (6, 8, 3), (5, 6, 6, 1)]
        )
    )
    dtype = np.dtype(
        draw(st.sampled_from(["bool", "uint8", "int32", "float16", "float64"]))
    )
    bounds = {"allow_infinity": False} if dtype.kind == "f" else {}
    if dtype == "float64":
        bounds |= {"min_value": -1e30, "max_value": 1e30}
    x = draw(arrays.arrays(dtype, (rows, *shape), elements=bounds))
    classes = np.arange(rows) % draw(st.integers(2, 4))
    task, y = draw(
        st.sampled_from(
            [
                ("classification", classes),
                ("classification", np.eye(4)[classes]),
                ("multilabel", np.eye(4)[classes] + np.eye(4)[[0] * rows] > 0),
                ("regression", classes * 1e6 + 0.5),
                ("regression", np.ones((rows, 2))),
            ]
        )
    )
    return x, y, task


@given(60, problems(), st.booleans())
def test_any_plan_survives_json_and_is_the_same_for_a_data_set(problem, unlabeled):
    x, y, task = problem

    plan = hr.plan(x, y, x if unlabeled else None, task)

    text = json.dumps(plan.get_config(), allow_nan=False)
    assert hr.Plan.from_config(json.loads(text)) == plan
    assert hr.plan(Batches(x, y, size=7), None, x if unlabeled else None, task) == plan


@given(5, problems(), st.sampled_from([None, 0.5]), st.integers(0, 9))
def test_any_problem_trains_to_one_finite_model_for_each_seed(problem, max_norm, seed):
    x, y, task = problem
    plan = small(
        hr.plan(x, y, task=task), epochs=1, rows_per_epoch=64, max_norm=max_norm
    )

    first, again = (hr.train(x, y, plan=plan, seed=seed, verbose=0) for _ in range(2))

    assert np.isfinite(predict(first, x)).all()
    assert same_weights(first.get_weights(), again.get_weights())


@given(100, st.lists(st.integers(0, 5), min_size=2, max_size=60), st.floats(0, 0.9))
def test_any_split_keeps_every_row_once_and_every_class_in_training(labels, fraction):
    y = np.array(labels)
    source = reading.read(np.arange(len(y))[:, None], y)

    parts = hold_out(source, fraction, y, "shuffled", None, seed=0)

    found = sources.join(chunk for part in parts if part for chunk in part.chunks())
    assert sorted(found[0][:, 0]) == list(range(len(y)))
    assert set(parts[0].labels) == set(labels)


LAYERS = [
    lambda: keras.layers.Dense(5, "relu"),
    lambda: keras.layers.Dense(3, "tanh", use_bias=False),
    lambda: keras.layers.Dense(4),
    lambda: keras.layers.Dropout(0.3),
    lambda: keras.Sequential([keras.layers.Dense(4), keras.layers.LeakyReLU()]),
    keras.layers.BatchNormalization,
    keras.layers.LayerNormalization,
    keras.layers.ReLU,
]


@given(15, st.lists(st.sampled_from(LAYERS), max_size=6))
def test_any_stack_is_followed_exactly_and_audited_without_a_trace(makers):
    x = np.random.default_rng(0).normal(size=(40, 4)).astype("float32")
    stack = [make() for make in makers]
    model = keras.Sequential([keras.Input((4,)), *stack, keras.layers.Dense(2)])
    before, graph = [v.numpy() for v in model.variables], Graph(model)

    hr.audit(model, x)
    repaired = hr.repair(model, x, verbose=0)

    np.testing.assert_allclose(graph.run(graph.output, graph.input, x), model(x))
    assert same_weights(before, [v.numpy() for v in model.variables])
    assert np.isfinite(predict(repaired, x)).all()
