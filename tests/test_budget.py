"""Numeric effort, time limits and Ctrl-C, mostly by a simulated clock."""

import json
import signal
import types

import keras
import numpy as np
import pytest
from cases import KINDS, accuracy, bars, blobs, predict, same_weights, small
from keras.layers import Dense

import hinton_recipes as hr
from hinton_recipes.backend import replicas
from hinton_recipes.planning import architecture
from hinton_recipes.training import short_runs, time_limit


def work(plan):
    return plan.epochs * plan.rows_per_epoch


@pytest.mark.parametrize("kind", ["table", "image", "series", "audio"])
def test_a_number_gives_the_plan_of_its_name_and_more_gives_more(kind):
    x, y, planned = KINDS[kind]()

    tiny, fast, middle, best, huge, named = (
        hr.plan(x, y, effort=effort, **planned)
        for effort in (0.01, 0.15, 0.5, 4, 64, "best")
    )

    assert best.get_config() | {"effort": "best"} == named.get_config()
    plans = tiny, fast, middle, best, huge
    costs = [work(plan) * architecture.flops_per_row(plan) for plan in plans]
    assert costs == sorted(costs)
    assert costs[1] < costs[2] < costs[3] < costs[4] / 4
    assert sum(huge.filters or huge.units) > sum(best.filters or best.units)
    assert huge.folds > best.folds or not best.members
    assert hr.Plan.from_config(json.loads(json.dumps(huge.get_config()))) == huge


@pytest.mark.parametrize(
    "options",
    [
        {"effort": 0},
        {"effort": True},
        {"effort": "2"},
        {"effort": np.nan},
        {"time_limit": 0},
        {"time_limit": "1m"},
        {"time_limit": 9, "effort": -1},
    ],
)
def test_a_budget_that_is_no_budget_is_refused(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        hr.train(*blobs(), **options)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only in training steps, `clock.step` seconds for each."""
    clock = types.SimpleNamespace(now=0.0, step=0.01)
    clock.monotonic, fit = lambda: clock.now, keras.Model.fit

    class Tick(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            clock.now += clock.step * self.model.steps_per_execution

    def ticking(model, *args, callbacks, **kwargs):
        return fit(model, *args, callbacks=[*callbacks, Tick()], **kwargs)

    monkeypatch.setattr(time_limit, "time", clock)
    monkeypatch.setattr(keras.Model, "fit", ticking)
    return clock


def lone(plan):
    return plan.replace(members=(), units=(16,), batch_size=32, trial_steps=0)


def test_the_effort_fits_the_limit_and_the_plan_repeats_the_run(clock):
    x, y = blobs(2000)

    model = hr.train(x, y, plan=lone, time_limit=15, seed=0, verbose=0)

    assert 11 < clock.now < 15
    plan = hr.Plan.from_config(model.history.plan.get_config())
    assert isinstance(plan.effort, float)
    again = hr.train(x, y, plan=plan, verbose=0)
    assert same_weights(model.get_weights(), again.get_weights())


@pytest.mark.contract
def test_a_machine_that_slows_down_still_ends_in_time_and_decayed(clock):
    x, y = blobs(1000)
    plan = small(lone(hr.plan(x, y)), epochs=30)  # 9.6 seconds, at first.
    slow = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: setattr(clock, "step", 0.03)
    )

    model = hr.train(x, y, plan=plan, time_limit=12, callbacks=[slow], verbose=0)

    rates = model.history.history["learning_rate"]
    assert 10 < clock.now <= 12
    assert max(rates) > 0.8 * plan.learning_rate > 8 * rates[-1]
    assert "clock" in model.history.plan.reasons["epochs"]
    assert predict(model, x).max(axis=1).mean() > 0.95  # Smoothing is undone.


def test_a_limit_that_is_far_too_short_still_gives_a_whole_model():
    x, y = bars()

    model = hr.train(x, y, modality="series", time_limit=0.01, verbose=0)

    assert sum(one.share > 0 for one in model.history.members) <= 2
    assert accuracy(model, x, y) > 0.8


def test_compare_and_the_estimators_keep_to_the_limit(clock):
    x, _ = blobs(200)
    y = 1.7e9 + 100.0 * x[:, 0].astype("float64")  # Its offset must not count as error.
    mine = keras.Sequential([keras.Input((6,)), Dense(16, "relu"), Dense(1)])
    mine.compile(keras.optimizers.Adam(0.02))
    clock.step = 0.1

    hr.estimators.RecipeRegressor(time_limit=20).fit(x, y)
    first, clock.step = clock.now, 1
    with pytest.warns(UserWarning, match="offset"):
        result = hr.compare(x[:99], y[:99], x, model=mine, folds=2, time_limit=700)

    assert result["labels alone"].error < 0.2
    assert first <= 20
    assert clock.now - first <= 700


@pytest.mark.contract
@pytest.mark.parametrize("change", [lone, lambda plan: plan], ids=["lone", "members"])
def test_ctrl_c_is_raised_with_the_calibrated_model_so_far(change):
    x, y = blobs(1000)
    plan = small(change(hr.plan(x, y)), epochs=20)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's `&` drops it.
    press = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda epoch, logs: (
            epoch == 4 and signal.raise_signal(signal.SIGINT)
        )
    )

    with pytest.raises(KeyboardInterrupt) as caught:
        hr.train(x, y, plan=plan, callbacks=[press], verbose=0)

    model = caught.value.model
    assert model.history.epoch == [0, 1, 2, 3]
    assert accuracy(model, x, y) > 0.98
    assert predict(model, x).max(axis=1).mean() > 0.96
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_is_raised_at_once():
    x, y = blobs(1000)
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def press(epoch, logs):
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)

    twice = keras.callbacks.LambdaCallback(on_epoch_end=press)
    with pytest.raises(KeyboardInterrupt) as caught:
        hr.train(x, y, plan=small(hr.plan(x, y)), callbacks=[twice], verbose=0)

    assert caught.value.model is None
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_resumed_run_ends_on_every_row_and_ctrl_c_there_keeps_the_model(
    tmp_path, monkeypatch
):
    x, y = blobs(60)
    plan = small(lone(hr.plan(x, y, seed=0)), epochs=3, trial_steps=32)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    fit = short_runs.fit

    def press(*_):
        signal.raise_signal(signal.SIGINT)

    def pressed_in_the_last_stage(trainer, batches, steps, peak, theirs, **options):
        more = [keras.callbacks.LambdaCallback(on_epoch_end=press)]
        more *= "ramp_from" in options
        fit(trainer, batches, steps, peak, [*theirs, *more], **options)

    monkeypatch.setattr(short_runs, "fit", pressed_in_the_last_stage)
    for more in ([keras.callbacks.LambdaCallback(on_epoch_end=press)], []):
        callbacks = [keras.callbacks.BackupAndRestore(tmp_path), *more]
        with pytest.raises(KeyboardInterrupt) as caught:
            hr.train(x, y, plan=plan, callbacks=callbacks, verbose=0)

    history = caught.value.model.history
    assert history.epoch == [1, 2]
    assert history.report.beats_constant


def test_the_batch_and_the_rate_follow_the_devices(monkeypatch):
    x, y = bars(2000)
    alone = hr.plan(x, y, effort="fast")
    monkeypatch.setattr(replicas, "count", lambda: 4)
    monkeypatch.setattr(replicas, "are_accelerators", lambda: True)

    shared = hr.plan(x, y, effort="fast")

    assert shared.batch_size == 4 * 128 > alone.batch_size
    assert shared.learning_rate > alone.learning_rate
    assert work(alone) < work(shared) < work(alone) * 512 / alone.batch_size


def test_ctrl_c_before_there_is_a_model_leaves_none():
    def press(plan):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        hr.train(*blobs(), plan=press)

    assert caught.value.model is None
