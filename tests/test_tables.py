"""From a raw table to one saved model, and the members inside it."""

import json

import keras
import keras_tuner
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import blobs, fruit, predict, run_python, small
from sklearn.metrics import r2_score

import hinton_recipes as hr
from hinton_recipes.data import sources
from hinton_recipes.plans import Member
from hinton_recipes.training import run_data

RNG = np.random.default_rng(0)


def train(x, y, changes=None, **kwargs):
    def change(plan):
        return small(
            plan,
            **{"folds": 2, "batch_size": 128, "rows_per_epoch": 4096} | (changes or {}),
        )

    return hr.train(x, y, plan=change, **{"verbose": 0, "seed": 0} | kwargs)


def run(model, x):
    return keras.ops.convert_to_numpy(model(x))


def orchard():
    frame = fruit(240)
    names = np.where(
        frame["colour"] == "red", "apple", np.where(frame["ripe"], "pear", "Quince")
    )
    notes = [f"Lot {n} smells of {name} and of rain" for n, name in enumerate(names)]
    return frame.assign(note=notes, row=range(240)), names


@pytest.fixture(scope="module")
def fitted():
    frame, names = orchard()
    return (
        train(frame, pd.Series(names), class_weight=dict.fromkeys(names, 1)),
        frame,
        names,
    )


@pytest.mark.contract
def test_a_table_and_names_go_in_and_columns_are_matched_by_name(fitted):
    model, frame, names = fitted
    wanted = model.predict(frame, verbose=0)
    other = frame.iloc[:, -2::-1].rename(columns=str.upper).assign(extra=1)

    assert hr.class_names(model) == ["Quince", "apple", "pear"]
    assert (
        np.array(hr.class_names(model))[wanted.argmax(axis=1)].tolist()
        == names.tolist()
    )
    for x in (
        other,
        pl.from_pandas(other),
        pa.Table.from_pandas(other),
        frame.to_numpy(),
        model.encode(frame),
    ):
        np.testing.assert_allclose(model.predict_on_batch(x), wanted, atol=1e-5)
    np.testing.assert_allclose(run(model, other), wanted, atol=1e-5)
    assert model.evaluate(other, np.char.upper(names), verbose=0)[1] == 1
    with pytest.raises(ValueError, match=r"\['ripe'\] are missing"):
        model.predict(frame.drop(columns="ripe"))
    with pytest.raises(ValueError, match="'plum'"):
        model.evaluate(frame[:1], ["plum"])


def test_every_other_part_reads_the_models_table_by_name(fitted):
    model, frame, names = fitted
    other = frame.iloc[:, ::-1]

    mean, spread = hr.mc_predict(model, other, 8, seed=0)
    report = hr.audit(model, other, names)

    np.testing.assert_allclose(mean, run(model, frame), atol=0.2)
    assert spread.max() > 0
    assert hr.calibrate(model, other, names).evaluate(other, names, verbose=0)[1] == 1
    assert [one.rule for one in report.values() if one.status == "fail"] == ["depth"]
    assert hr.class_names(hr.repair(model, other, names, verbose=0)) == hr.class_names(
        model
    )


LOAD = """
import json, keras, numpy as np, hinton_recipes as hr
model = keras.saving.load_model("m.keras", safe_mode=True)
row = json.load(open("row.json"))
print(json.dumps([hr.class_names(model), model.predict(row, verbose=0).tolist()]))
"""


def test_a_fresh_process_on_the_other_backend_predicts_from_one_raw_row(
    fitted, tmp_path
):
    model, frame, _ = fitted
    backend = "jax" if keras.backend.backend() == "tensorflow" else "tensorflow"
    pytest.importorskip(backend)
    model.save(tmp_path / "m.keras")
    frame.iloc[3].to_json(tmp_path / "row.json", date_format="iso")

    names, found = json.loads(
        run_python("-c", LOAD, cwd=tmp_path, KERAS_BACKEND=backend)
    )

    assert names == hr.class_names(model)
    np.testing.assert_allclose(found, run(model, frame[3:4]), atol=1e-4)


def test_a_reloaded_model_goes_on_training_from_raw_rows(fitted, tmp_path):
    model, frame, names = fitted
    model.save(tmp_path / "m.keras")
    again, other = keras.saving.load_model(tmp_path / "m.keras"), frame.iloc[:, ::-1]

    history = again.fit(other, names, validation_data=(other, names), verbose=0)

    assert history.history["val_accuracy"] == [1]
    assert not np.array_equal(run(again, frame), run(model, frame))


def test_an_export_says_which_inputs_it_takes(fitted, tmp_path, tf):
    model, frame, _ = fitted

    with pytest.warns(UserWarning, match=r"(?s)model\.encode.*'colour'"):
        model.export(tmp_path, verbose=False)

    saved = tf.saved_model.load(tmp_path)
    found = saved.serve(model.encode(frame))
    np.testing.assert_allclose(found, run(model, frame), atol=1e-5)
    assert "'picked': weekday" in (tmp_path / "assets.extra" / "inputs.txt").read_text()


def test_a_plan_keeps_its_encoding_and_train_fits_it_to_its_own_rows():
    stores = np.arange(600) % 60
    frame, y = pd.DataFrame({"store": stores}), RNG.normal(size=60)[stores]
    plan = small(hr.plan(frame, y), epochs=1, folds=1)

    again = hr.Plan.from_config(json.loads(json.dumps(plan.get_config())))
    model = hr.train(frame, -y, plan=again, verbose=0)

    mean = model.encoded_inputs.index("'store': target 0's mean for this value")
    assert again == plan
    assert np.corrcoef(model.encode(frame)[:, mean], y)[0, 1] < -0.99


def test_the_users_own_network_gets_its_columns_by_name_too():
    x, y = blobs()
    frame = pd.DataFrame(x, columns=list("abcdef"))
    mine = keras.Sequential([keras.Input((6,)), keras.layers.Dense(3)])

    model = hr.train(
        frame, np.array(["x", "y", "z"])[y], model=mine, plan=small, verbose=0
    )

    assert hr.class_names(model) == ["x", "y", "z"]
    found = model.predict_on_batch(frame.iloc[:, ::-1]).argmax(axis=1)
    assert np.mean(found == y) > 0.95


def test_hours_and_weekdays_are_learned_and_a_later_date_does_no_harm():
    times = pd.Series(pd.date_range("2021", periods=2000, freq="197min"))
    y = np.sin(times.dt.hour / 24 * 2 * np.pi) + (times.dt.day_of_week > 4)
    later = pd.DataFrame({"at": times + pd.Timedelta(weeks=200)})

    model = train(pd.DataFrame({"at": times}), y)

    assert r2_score(y, run(model, later)) > 0.97


def test_the_time_between_two_dates_is_learned_and_holds_later_too():
    start = pd.Timestamp("2021") + pd.to_timedelta(RNG.integers(0, 300, 600), "D")
    days = RNG.integers(0, 30, 600)
    frame = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(days, "D")})

    model = train(frame, days, task="regression")

    assert r2_score(days, run(model, frame + pd.Timedelta(days=60))) > 0.97


def test_a_trend_stays_at_its_last_level_beside_stronger_columns():
    frame = pd.DataFrame(
        {"day": pd.date_range("2018", periods=1500), "a": RNG.normal(size=1500)}
    )
    y = np.arange(1500) / 500 + 2 * frame["a"] + 0.2 * RNG.normal(size=1500)

    model = train(frame[:1400], y[:1400])

    assert np.mean(y[1400:] - run(model, frame[1400:])[:, 0]) < 0.35


def test_names_that_are_numbers_are_never_taken_for_class_numbers():
    x, y = blobs()
    model = train(x, (y + 1).astype(str))

    history = model.fit(x, y + 1.0, validation_split=0.2, verbose=0)

    assert history.history["val_accuracy"][0] > 0.95
    assert model.evaluate(x[y < 2], y[y < 2] + 1, verbose=0)[1] > 0.95


def test_a_search_fits_the_plans_encoding_to_its_own_rows():
    stores = np.arange(600) % 60
    frame, y = pd.DataFrame({"store": stores}), RNG.normal(size=60)[stores]
    space = hr.tuning.RecipeHyperModel(small(hr.plan(frame, y), epochs=1, folds=1))
    hp = keras_tuner.HyperParameters()

    space.fit(hp, model := space.build(hp), frame, -y, verbose=0)

    mean = model.encoded_inputs.index("'store': target 0's mean for this value")
    for one in (model, space.build(hp)):
        assert np.corrcoef(one.encode(frame)[:, mean], y)[0, 1] < -0.99


def test_a_model_with_target_means_trains_on_as_your_own_network():
    stores = np.arange(600) % 60
    frame, names = (
        pd.DataFrame({"store": [f"S{n}" for n in stores]}),
        ["a", "b", "b"] * 200,
    )
    first = hr.build(small(hr.plan(frame, names), members=()))
    first.compile(keras.optimizers.Adam(0.01))

    model = hr.train(frame, names, model=first, plan=small, verbose=0)

    assert any("mean" in line for line in model.encoded_inputs)
    assert model.evaluate(frame, names, verbose=0)[1] > 0.95


def test_a_thousand_stores_in_whole_numbers_each_keep_their_effect():
    stores, effects = RNG.integers(0, 1000, 10_000), RNG.normal(size=1000)
    frame = pd.DataFrame({"n": stores})

    model = train(frame[:9000], effects[stores[:9000]])

    assert r2_score(effects[stores[9000:]], run(model, frame[9000:])) > 0.97


def test_what_never_varied_or_lies_far_out_cannot_throw_a_prediction():
    x = np.c_[RNG.uniform(size=300), np.full(300, 7.0)]
    model = train(x, x[:, 0])

    found = predict(model, [[0.5, 7], [0.5, 1e9], [0.5, np.nan], [1e9, 7]]).ravel()

    assert found[0] == found[1] == found[2] == pytest.approx(0.5, abs=0.01)
    assert 0.9 < found[3] < 1.2


def test_a_column_that_varies_only_in_rare_rows_is_not_taken_for_constant():
    x = np.zeros((200_000, 2), "float32")
    x[:, 0], x[123_456, 1] = RNG.normal(size=200_000), 1

    assert hr.plan(x, x[:, 0] > 0).scaling.high[1] >= 1


def test_one_wild_cell_leaves_a_sparse_column_its_scale():
    x = np.where(RNG.random((500, 1)) < 0.78, 0.0, RNG.integers(1, 11, (500, 1)))
    y, clean = x[:, 0] > 5, x.copy()
    x[y.argmax()] = 999_999

    assert hr.plan(x, y).scaling.scale == pytest.approx(
        hr.plan(clean, y).scaling.scale, rel=0.1
    )


def test_a_wild_target_is_named_and_clipped_unless_the_columns_foretell_it():
    x = RNG.normal(size=(600, 2))
    y = x[:, 0].copy()
    y[17] = 99_999

    with pytest.warns(UserWarning, match=r"row 17 \(99999"):
        model = train(x, y)

    assert np.median(np.abs(predict(model, x)[:, 0] - x[:, 0])) < 0.05
    x[:, 1] = np.arange(600) % 60 == 0
    assert not hr.plan(x, np.where(x[:, 1], 1000, x[:, 0])).target_range
    claims = np.where(x[:, 1], RNG.uniform(5000, 9000, 600), x[:, 0])
    assert not hr.plan(x[:, :1], claims).target_range


def test_a_target_on_a_huge_offset_is_predicted_as_without_it():
    x = RNG.normal(size=(300, 2))
    y = 1.7e9 + 100 * x[:, 0]

    model = train(x, y)

    assert r2_score(y, model.predict(x, verbose=0)) > 0.999
    assert r2_score(y, model(x)) > 0.999
    assert model.evaluate(x, y, verbose=0)[1] < 3


@pytest.mark.contract
def test_eager_batches_count_a_huge_offset_once():
    x = RNG.normal(size=(100, 3))
    y = 1.7e9 + 100 * x[:, 0]
    model = hr.build(small(hr.plan(x, y)))
    model.compile("adam", "mae", run_eagerly=True)

    assert np.max([model.train_on_batch(x, y), model.test_on_batch(x, y)]) < 200
    assert np.abs(model.predict_on_batch(x)[:, 0] - y).mean() < 200


def test_your_own_network_is_told_the_offset_that_it_lacks():
    x = list(RNG.normal(size=(2, 300, 2)))
    y, inputs = 1.7e9 + 100 * x[0][:, 0], [keras.Input((2,)) for _ in x]
    output = keras.layers.Dense(1)(keras.layers.Concatenate()(inputs))
    mine = keras.Model(inputs, output)
    mine.compile(keras.optimizers.Adam(0.05))

    with pytest.warns(UserWarning, match=r"[Aa]dd \[1[67]\d{8}"):
        model = hr.train(x, y, model=mine, plan=small, verbose=0)

    assert r2_score(y, model(x)) > 0.7


def test_a_skewed_target_is_predicted_well_at_its_small_values_too():
    x = RNG.normal(size=(1000, 2))
    mean = np.exp(2 * x[:, 0] + x[:, 1])

    model = train(x, mean * RNG.lognormal(-0.045, 0.3, 1000))

    assert np.median(np.abs(predict(model, x)[:, 0] / mean - 1)) < 0.1


def test_the_linear_member_wins_where_it_is_right_and_loses_where_it_is_not():
    x = RNG.normal(size=(400, 10))
    line = x @ RNG.normal(size=10)

    straight, bent = train(x, line), train(x, x[:, 0] * x[:, 1])

    assert np.abs(predict(straight, x)[:, 0] - line).max() < 0.01
    assert straight.history.members[-1].share == 1
    assert bent.history.members[-1].share < 0.2


def test_noise_stops_the_run_early_and_the_held_out_score_is_honest():
    frame = pd.DataFrame(RNG.normal(size=(800, 20))).assign(
        shop=RNG.integers(0, 99, 800).astype(str)
    )
    y = RNG.normal(size=800)

    model = train(
        frame[:400], y[:400], {"epochs": 40, "folds": 4, "rows_per_epoch": 2048}
    )

    predictions, targets = model.history.held_out
    assert len(model.history.epoch) < 20
    assert r2_score(targets, predictions) < 0.05
    assert r2_score(y[400:], run(model, frame[400:])) > -0.05


@pytest.mark.parametrize("groups", [None, np.arange(300) // 10])
def test_each_member_is_judged_only_on_rows_that_it_never_trains_on(groups):
    x, y = blobs()
    plan = hr.plan(x, y, groups=groups).replace(folds=3, validation_fraction=0.1)

    data = run_data.gather(plan, run_data.read(x, y), groups, None)

    rows, _, trained_on = sources.join(data.training.chunks())
    held, _, judged_by = sources.join(data.validation.chunks())
    is_held = trained_on == 0
    assert is_held.sum(axis=0).tolist() == [30] * 3
    assert np.array_equal(held, rows[is_held.any(axis=1)])
    assert np.array_equal(judged_by > 0, is_held[is_held.any(axis=1)])
    assert len(held) == 90
    if groups is not None:
        assert len(set(groups[is_held.any(axis=1)])) == 9


def test_members_differ_in_dropout_until_one_rate_is_asked_for():
    plan = small(hr.plan(*blobs()), folds=1, members=[Member(0.0), Member(0.5)])

    def dropped(plan):
        masks = hr.build(plan).get_layer("dropout_1")(
            np.ones((999, 2, 32), "float32"), training=True
        )
        return (keras.ops.convert_to_numpy(masks) == 0).mean(axis=(0, 2))

    assert dropped(plan) == pytest.approx([0, 0.5], abs=0.01)
    assert dropped(plan.replace(dropout=0.25)) == pytest.approx([0.25, 0.25], abs=0.01)


def test_members_can_be_pretrained_and_all_start_from_the_result():
    x, y = blobs()
    model = hr.build(small(hr.plan(x, y), folds=2, units=(32, 32)))

    result = hr.pretrain(model, x, epochs=2, verbose=0)

    top = predict(keras.Model(model.input, model.get_layer("hidden_2").output), x)
    np.testing.assert_allclose(top[:, 0], top[:, -1], atol=1e-3)
    assert result.layers[0].relative_loss < 0.8
    assert predict(result.autoencoder, x).shape == x.shape


def test_answers_to_a_survey_are_not_taken_for_pixels():
    answers = RNG.integers(1, 6, (500, 40))

    plan = hr.plan(answers, answers[:, 0] > 3)

    assert plan.members
    assert "pixels" not in str(plan)
