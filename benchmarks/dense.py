"""Dense networks on flattened images and on tables, beside their baselines."""

import time

import harness
import keras
import numpy as np
from sklearn import ensemble, metrics, neural_network, pipeline, preprocessing
from sklearn.compose import TransformedTargetRegressor

TABLES = (
    *("letter", "magic", "mammography", "pendigits", "spambase", "splice_dna"),
    *harness.REGRESSIONS,
)


def _flat(folder, name, effort, target):
    data, label = folder.load(name), f"{name} as a table, {effort}"
    harness.score(label, data, f"target {target}", modality="table", effort=effort)


def mnist_fast(folder):
    _flat(folder, "mnist", "fast", "1.55 in 45 s")


def mnist(folder):
    _flat(folder, "mnist", "standard", "1.15 in 240 s")


def mnist_best(folder):
    _flat(folder, "mnist", "best", "0.95 in 1,800 s")


def fashion(folder):
    _flat(folder, "fashion_mnist", "standard", "9.4 in 240 s")


def textbook(folder, epochs=30):
    """Three 1,024-unit layers with the usual dropout rates and max-norm."""
    data, layers = folder.load("mnist"), keras.layers
    model = keras.Sequential(
        [keras.Input((28, 28)), layers.Flatten(), layers.Rescaling(1 / 255)]
    )
    for rate in (0.2, 0.5, 0.5):
        model.add(layers.Dropout(rate))
        limit = keras.constraints.MaxNorm(3)
        model.add(
            layers.Dense(
                1024, "relu", kernel_initializer="he_normal", kernel_constraint=limit
            )
        )
    model.add(layers.Dropout(0.5))
    model.add(layers.Dense(10, "softmax"))
    model.compile("adam", "sparse_categorical_crossentropy")
    seconds = 0
    for epoch in range(1, epochs + 1):
        start = time.perf_counter()
        model.fit(data.x, data.y, batch_size=128, verbose=0)
        seconds += time.perf_counter() - start
        error = data.error(model.predict(data.x_test, batch_size=1000, verbose=0))
        harness.report(f"textbook Keras, epoch {epoch}", error, seconds)


def pretraining(folder):
    """Pretraining alone, at 1,000 labels."""
    errors = {True: [], False: []}
    for seed in range(3):
        data, rest = folder.load("mnist").few_labels(1000, seed)
        for pretrained, found in errors.items():
            label = f"1,000 labels, draw {seed}, pretrained: {pretrained}"
            extra = {"unlabeled": rest, "pretraining_alone": True} if pretrained else {}
            found.append(
                harness.score(label, data, modality="table", seed=seed, **extra)
            )
    with_it, without = np.mean(errors[True]), np.mean(errors[False])
    print(
        f"{without:.2f} -> {with_it:.2f}: {1 - with_it / without:.0%} lower; target 10%"
    )


def _peers(task):
    scaler = preprocessing.StandardScaler()
    if task == "classification":
        trees = ensemble.HistGradientBoostingClassifier(random_state=0)
        mlp = neural_network.MLPClassifier(random_state=0)
    else:
        trees = ensemble.HistGradientBoostingRegressor(random_state=0)
        mlp = neural_network.MLPRegressor(random_state=0)
        mlp = TransformedTargetRegressor(
            mlp, transformer=preprocessing.StandardScaler()
        )
    return {"HistGradientBoosting": trees, "MLP": pipeline.make_pipeline(scaler, mlp)}


def tables(folder, names=TABLES):
    errors = {}
    for name in names:
        data = folder.load(name)
        results = {"ours": harness.ours(data)}
        for peer, model in _peers(data.task).items():
            start = time.perf_counter()
            model.fit(data.x, data.y)
            predict = getattr(model, "predict_proba", model.predict)
            results[peer] = predict(data.x_test), time.perf_counter() - start
        for who, (predictions, seconds) in results.items():
            note = ""
            if name == "mammography":
                note = (
                    f"log-loss {metrics.log_loss(data.y_test, predictions[:, 1]):.4f}, "
                    f"mean {predictions[:, 1].mean():.4f} for {data.y_test.mean():.4f}"
                )
            errors.setdefault(who, []).append(data.error(predictions))
            harness.report(f"{name}, {who}", errors[who][-1], seconds, note)
    for who, values in errors.items():
        print(f"Geometric mean, {who}: {np.exp(np.log(values).mean()):.2f}")


def mammography(folder):
    tables(folder, ["mammography"])


if __name__ == "__main__":
    harness.main(
        __doc__,
        *(mnist_fast, mnist, mnist_best, fashion, textbook),
        *(pretraining, tables, mammography),
    )
