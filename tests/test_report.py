import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from cases import blobs, quick, small
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hinton_recipes as hr

RNG = np.random.default_rng(0)
HOSTILE = "<script>$x$</script>"


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """Of three classes, two are the same thing, and one column is an id."""
    x, y = blobs(300, spread=0.3)
    x[y == 2] = x[y == 1] + RNG.normal(0, 0.3, (100, 6))
    frame = pd.DataFrame(x).assign(**{HOSTILE: [f"k{n}" for n in RNG.permutation(300)]})
    folder, names = tmp_path_factory.mktemp("logs"), np.array(["a", "b", HOSTILE])
    model = quick(frame, names[y], changes={"folds": 8, "seed": 0}, log_dir=folder)
    return model.history.report, folder


def test_the_report_has_what_is_true_by_construction(logged):
    report, _ = logged

    assert report.rows == 300
    assert report.score == pytest.approx(1 / 3, abs=0.1)
    assert report.linear == pytest.approx(1 / 3, abs=0.1)
    assert report.constant == pytest.approx(2 / 3)
    assert report.uncertainty == pytest.approx(np.sqrt(2 / 9 / 300), abs=0.003)
    assert report.beats_constant
    assert report.left_out == [HOSTILE]
    names = {report.class_names[label] for label in report.confusions[0][:2]}
    assert names == {"b", HOSTILE}
    assert hr.Report.from_config(json.loads(json.dumps(report.get_config()))) == report


def test_it_renders_plots_and_logs_with_the_users_text_as_text(logged):
    report, folder = logged
    events = EventAccumulator(str(folder / "recipes")).Reload()
    text = events.Tensors("report/text_summary")[0].tensor_proto.string_val[0].decode()

    assert HOSTILE in str(report)
    assert "<script>" not in report._repr_html_()
    assert "&lt;script&gt;" in report._repr_html_()
    assert all(line.startswith("    ") for line in text.splitlines())
    logged = events.Scalars("held_out_error/model")[0].value
    assert logged == pytest.approx(report.score)
    assert report.plot().patches[2].get_width() == pytest.approx(100 * report.constant)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_model_of_noise_warns_even_when_quiet(task, capsys):
    x, y = RNG.normal(size=(200, 8)), RNG.integers(0, 2, 200)

    with pytest.warns(hr.NoSkillWarning):
        model = quick(x, y, planned={"task": task})

    assert "not clearly better" in str(model.history.report)
    assert not capsys.readouterr().out


def test_a_run_opens_shows_one_bar_and_closes_with_its_report(capsys):
    x, y = blobs(200)
    changes = {"members": (), "validation_fraction": 0.1, "trial_steps": 32}

    with warnings.catch_warnings(action="error", category=hr.NoSkillWarning):
        model = quick(x, y, changes=changes, verbose="auto")

    task, data, network, bar, *report = capsys.readouterr().out.split("\n")
    assert "classification, 3 classes" in task
    assert "200 rows" in data
    assert f"{model.count_params():,} parameters" in network
    percents = [int(state.split("%")[0][-3:]) for state in bar.split("\r")[1:]]
    assert percents == sorted(percents)
    assert percents[-1] == 100
    assert " left" in bar
    assert "\n".join(report).strip() == str(model.history.report)


def test_a_regression_is_scored_in_its_own_units_and_the_report_is_pickled():
    x = RNG.normal(size=(400, 3))
    y = 1000 * x[:, 0] + RNG.normal(0, 100, 400)
    y[7] = 1e9

    with pytest.warns(UserWarning, match="row 7"):
        estimator = hr.estimators.RecipeRegressor(effort="fast").fit(x, y)

    report = pickle.loads(pickle.dumps(estimator)).report_
    assert report == estimator.report_
    assert "row 7" in str(report)
    assert 90 < report.score < report.constant / 2


def test_one_network_is_set_beside_a_linear_model():
    x = RNG.normal(size=(900, 2))
    plan = hr.plan(x, y := 1 * (x[:, 0] * x[:, 1] > 0))

    report = hr.train(x, y, plan=small(plan, members=()), verbose=0).history.report

    assert report.score < 0.15 < 0.3 < report.linear
