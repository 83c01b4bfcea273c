"""Our time beside the usual way's, in one run. Planning and compiling count.

Set AUTOKERAS_PYTHON to the Python of an environment with `autokeras` for `images`.
"""

import subprocess
import sys

import harness
import keras
import numpy as np
from budget import table
from harness import timed
from keras import layers

import hinton_recipes as hr

GOAL = 1.55
WIDTHS = (784, 1024, 1024, 1024, 10)


def _compare(label, ours, theirs, unit="s"):
    ratio = theirs / ours if unit == "s" else ours / theirs
    print(
        f"{label}: {ours:,.2f} {unit} against {theirs:,.2f}: {ratio:.2f}x", flush=True
    )


def _textbook(max_norm=3):
    """Three 1,024-unit layers with the usual dropout rates."""
    keras.utils.set_random_seed(0)
    stack = [keras.Input((28, 28)), layers.Flatten(), layers.Rescaling(1 / 255)]
    for rate in (0.2, 0.5, 0.5):
        limit = max_norm and keras.constraints.MaxNorm(max_norm)
        dense = layers.Dense(
            1024, "relu", kernel_initializer="he_normal", kernel_constraint=limit
        )
        stack += [layers.Dropout(rate), dense]
    model = keras.Sequential([*stack, layers.Dropout(0.5), layers.Dense(10, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def time_to_error(folder):
    """Draws docs/speed.png."""
    from matplotlib import pyplot

    data, ours, curve = folder.load("mnist"), [], [(0, 100)]
    for seed in range(3):
        found, seconds = harness.ours(data, modality="table", effort="fast", seed=seed)
        ours.append((seconds, data.error(found)))
        harness.report(f"ours, fast, seed {seed}", *ours[-1][::-1])
    model = _textbook()
    while curve[-1][1] > GOAL and len(curve) <= 40:
        seconds = timed(model.fit, data.x, data.y, batch_size=128, verbose=0)[1]
        error = data.error(model.predict(data.x_test, batch_size=1000, verbose=0))
        curve.append((curve[-1][0] + seconds, error))
        harness.report(f"textbook Keras, epoch {len(curve) - 1}", *curve[-1][::-1])
    _compare(f"Time to {GOAL}%", np.mean(ours, axis=0)[0], curve[-1][0])

    figure, axes = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
    axes.plot(
        *np.transpose(curve[1:]), ".-", color="grey", label="textbook Keras, by epoch"
    )
    axes.plot(*np.transpose(ours), "o", label='hr.train(effort="fast"), three seeds')
    axes.axhline(GOAL, color="black", linestyle=":", linewidth=1)
    axes.set(xlabel="seconds", ylabel="test error (%)", title="MNIST as a table")
    axes.set(xlim=0, ylim=0)
    axes.legend()
    figure.savefig("docs/speed.png", dpi=110)


def _our_rows_a_second(data, passes, **changes):
    def run():
        plan = hr.plan(data.x, data.y, modality="table").replace(
            units=WIDTHS[1:-1],
            input_dropout=0.2,
            dropout=0.5,
            adversarial_step=0,
            epochs=passes,
            rows_per_epoch=61_440,
            **changes,
        )
        hr.train(data.x, data.y, plan=plan, verbose=0)

    return passes * 61_440 / timed(run)[1]


def throughput(folder):
    data = folder.load("mnist")
    a = np.ones((2048, 2048), "float32")
    peak = 2 * 2048**3 / min(timed(np.matmul, a, a)[1] for _ in range(10))
    # The first layer needs no gradient for its inputs.
    flops = 6 * np.dot(WIDTHS[:-1], WIDTHS[1:]) - 2 * WIDTHS[0] * WIDTHS[1]

    ours = _our_rows_a_second(data, 6, batch_size=1024)
    stock = len(data.x) / timed(_textbook(None).fit, data.x, data.y, verbose=0)[1]
    _compare("Batches of 1,024 against the default 32", ours, stock, "rows/s")
    print(f"{ours * flops / peak:.0%} of NumPy's {peak / 1e9:.0f} GFLOP/s")

    ours = _our_rows_a_second(data, 3, batch_size=128, max_norm=3)
    seconds = timed(_textbook().fit, data.x, data.y, 128, epochs=3, verbose=0)[1]
    _compare("Batches of 128, max-norm", ours, 3 * len(data.x) / seconds, "rows/s")


def _stack(depth):
    hidden = [layers.Dense(256, "relu") for _ in range(depth)]
    return keras.Sequential([keras.Input((784,)), *hidden, layers.Dense(10)])


def _usual_pretraining(x, goals):
    """Freeze, add a layer, `fit` again, until each layer's loss is down to ours."""
    below = []
    for goal in goals:
        dense = layers.Dense(256, "relu")
        wanted = keras.Sequential(below).predict(x, 1000, verbose=0) if below else x
        top = layers.Dense(wanted.shape[1], None if below else "sigmoid")
        model = keras.Sequential([*below, layers.Dropout(0.5), dense, top])
        model.compile("adam", "mse")
        for _ in range(12):
            model.fit(x, wanted, 128, verbose=0)
            loss = (
                np.square(model(x[:2000]) - wanted[:2000]).mean() / wanted.var(0).mean()
            )
            if loss <= goal:
                break
        print(f"  usual way: relative loss {loss:.3f} for our {goal:.3f}")
        dense.trainable = False
        below.append(dense)


def pretraining(folder):
    x = folder.load("mnist").x.reshape(-1, 784).astype("float32") / 255
    result, ours = timed(hr.pretrain, _stack(4), x, verbose=0)
    goals = [layer.relative_loss for layer in result.layers]
    _compare("Pretraining four layers", ours, timed(_usual_pretraining, x, goals)[1])
    for depth in (4, 8, 16):
        seconds = timed(hr.pretrain, _stack(depth), x[:20_000], verbose=0)[1]
        print(f"{depth} layers on 20,000 rows: {seconds / depth:.2f} s a layer")


def _shortened(data, epochs):
    plan = hr.plan(data.x, data.y, modality="image", effort="fast", seed=0)
    plan = plan.replace(epochs=min(epochs, plan.epochs))
    return hr.train(data.x, data.y, plan=plan, verbose=0)


def images(folder):
    """The whole fast plan, then the fewest epochs of it that match AutoKeras."""
    for name in ("mnist", "fashion_mnist", "cifar10_small"):
        data = folder.load(name)
        data = data._replace(x=data.x[:1000], y=data.y[:1000])
        found, theirs = harness.in_own_environment("autokeras", *data[:3])
        goal = data.error(found)
        found, ours = harness.ours(data, modality="image", effort="fast")
        _compare(f"{name}: {data.error(found):.2f}% for {goal:.2f}%", ours, theirs)
        for epochs in (1, 2, 3, 4, 6, 8, 12, 16):
            model, ours = timed(_shortened, data, epochs)
            error = data.error(model.predict(data.x_test, 250, verbose=0))
            if error <= goal:
                _compare(f"  {error:.2f}% after {epochs} epochs", ours, theirs)
                break


def monte_carlo(folder):
    data = folder.load("mnist")
    x = data.x_test[:1000].astype("float32")

    def loop(model, size):
        for batch in np.split(x, len(x) // size):
            draws = np.stack([model(batch, training=True) for _ in range(50)])
            draws.mean(axis=0), draws.std(axis=0)

    frontend = hr.models.conv_frontend((28, 28), "image")
    head = hr.models.dropout_mlp(frontend.output_shape[1:], 10, units=[256] * 3)
    convolutional = keras.Sequential([keras.Input((28, 28)), frontend, head])
    for name, model, sizes in (
        ("dense", _textbook(), (1000, 40)),
        ("convolutional", convolutional, (1000,)),
    ):
        ours = timed(hr.mc_predict, model, x)[1]
        for size in sizes:
            label = f"{name}, 1,000 rows, looping {size} at a time"
            _compare(label, ours, timed(loop, model, size)[1])


def _small_mlp(columns):
    hidden = [layers.Dense(64, "relu") for _ in range(2)]
    model = keras.Sequential(
        [keras.Input((columns,)), *hidden, layers.Dense(2, "softmax")]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def tiny(folder):
    x, y = table(150, 4)
    ours = timed(hr.train, x, y, effort="fast", verbose=0)[1]
    _compare("150 rows", ours, timed(_small_mlp(4).fit, x, y, epochs=100, verbose=0)[1])


def million(folder):
    x, y = table(1_000_000)
    plan, planning = timed(hr.plan, x, y)
    model = hr.build(plan)
    auditing = timed(hr.audit, model, x, y)[1]
    epoch = timed(model.fit, x, y, plan.batch_size, verbose=0)[1]
    _compare("plan against an epoch", planning, epoch)
    _compare("audit against an epoch", auditing, epoch)


def importing(folder):
    code = (
        "import time; a = time.perf_counter(); import keras; b = time.perf_counter(); "
        "import hinton_recipes; print(b - a, time.perf_counter() - a)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code]) for _ in range(3)]
    theirs, ours = np.median([np.array(run.split(), float) for run in runs], axis=0)
    print(f"import: {ours:.2f} s against {theirs:.2f}: {ours / theirs - 1:.1%} more")


if __name__ == "__main__":
    harness.main(
        __doc__,
        *(time_to_error, throughput, pretraining, images, monte_carlo),
        *(tiny, million, importing),
    )
