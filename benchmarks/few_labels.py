"""Few labels, with the rest of the training rows unlabelled."""

import harness
import numpy as np
from sklearn import ensemble, metrics, preprocessing, semi_supervised
from sklearn.model_selection import train_test_split

import hinton_recipes as hr

DRAWS = range(3)
TABLES = ("letter", "pendigits", "magic", "spambase", "splice_dna", "mammography")


def _draws(folder, name, count, modality, target, seeds=DRAWS, **options):
    label, errors = f"{name} ({modality}), {count} labels", []
    for seed in seeds:
        data, rest = folder.load(name).few_labels(count, seed)
        arguments = {"unlabeled": rest, "modality": modality, "seed": seed} | options
        errors.append(harness.score(f"{label}, draw {seed}", data, **arguments))
    print(f"{label}: mean {np.mean(errors):.2f}; target {target}")


def table_1000(folder):
    _draws(folder, "mnist", 1000, "table", "2.0 in 240 s")


def table_100(folder):
    _draws(folder, "mnist", 100, "table", "3.0 in 240 s")


def best_1000(folder):
    _draws(folder, "mnist", 1000, "table", "1.3 in 1,500 s", [0], effort="best")


def best_100(folder):
    _draws(folder, "mnist", 100, "table", "1.8 in 1,500 s", [0], effort="best")


def mnist_100(folder):
    _draws(folder, "mnist", 100, "image", "2.0 in 240 s")


def fashion_1000(folder):
    _draws(folder, "fashion_mnist", 1000, "image", "14.5 in 240 s")


def foreign(folder):
    """Unlabelled rows that have nothing to do with the task."""
    data, rest = folder.load("mnist").few_labels(1000, 0)
    noise = np.random.default_rng(0).integers(0, 256, rest.shape, dtype="uint8")
    others = {
        "none": None,
        "fashion_mnist": folder.load("fashion_mnist").x,
        "noise": noise,
    }
    for name, unlabeled in others.items():
        label = f"1,000 labels, unlabelled: {name}"
        harness.score(label, data, unlabeled=unlabeled, modality="table")


def _peers(data, rest):
    scaler = preprocessing.StandardScaler().fit(np.r_[data.x, rest])
    x, y = (
        scaler.transform(np.r_[data.x, rest]),
        np.r_[data.y, -np.ones(len(rest), int)],
    )
    trees = ensemble.HistGradientBoostingClassifier(random_state=0)
    for model in (
        semi_supervised.SelfTrainingClassifier(trees, max_iter=3),
        semi_supervised.LabelSpreading("knn"),
    ):
        found = model.fit(x, y).predict_proba(scaler.transform(data.x_test))
        yield type(model).__name__, np.nan_to_num(found)


def tables(folder):
    """Five percent of the labels, drawn in proportion to the classes."""
    for name in TABLES:
        scores = {}
        for seed in DRAWS:
            data = folder.load(name)
            x, rest, y, _ = train_test_split(
                data.x, data.y, train_size=0.05, stratify=data.y, random_state=seed
            )
            data = data._replace(x=x, y=y)
            for who, found in (
                ("labels alone", harness.ours(data, seed=seed)[0]),
                ("ours", harness.ours(data, rest, seed=seed)[0]),
                *_peers(data, rest),
            ):
                row = {"error": data.error(found)}
                if name == "mammography":
                    balanced = metrics.balanced_accuracy_score(
                        data.y_test, found.argmax(1)
                    )
                    precision = metrics.average_precision_score(
                        data.y_test, found[:, 1]
                    )
                    row = {
                        "balanced accuracy": 100 * balanced,
                        "precision": 100 * precision,
                    }
                for measure, value in row.items():
                    scores.setdefault(f"{name}, {measure}, {who}", []).append(value)
        for label, values in scores.items():
            print(
                f"{label:<56}{np.mean(values):6.2f} ± {np.std(values, ddof=1):.2f}",
                flush=True,
            )


def curve(folder):
    """Draws docs/few_labels.png, at fast effort and from one draw."""
    from matplotlib import pyplot

    counts, errors = (100, 300, 1000, 3000), {}
    for count in counts:
        data, rest = folder.load("mnist").few_labels(count, 0)
        ways = {
            "labels alone": {},
            "with pretraining": {
                "unlabeled": rest,
                "pretraining_alone": True,
            },
            "with both stages": {"unlabeled": rest},
        }
        for name, way in ways.items():
            error = harness.score(
                f"{count}, {name}", data, modality="table", effort="fast", **way
            )
            errors.setdefault(name, []).append(error)
    figure, axes = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
    for name, values in errors.items():
        axes.semilogx(counts, values, "o-", label=name)
    axes.set(xlabel="labelled rows", ylabel="test error (%)", title="MNIST as a table")
    axes.set_xticks(counts, map(str, counts))
    axes.set_ylim(bottom=0)
    axes.minorticks_off()
    axes.legend()
    figure.savefig("docs/few_labels.png", dpi=110)


def monte_carlo(folder):
    data, _ = folder.load("mnist").few_labels(5000, 0)
    model = hr.train(data.x, data.y, modality="table", effort="fast", seed=0, verbose=0)
    x, y = data.x_test[:2000], data.y_test[:2000]
    mean, std = hr.mc_predict(model, x, seed=0)
    guesses, spread = mean.argmax(axis=1), std.max(axis=1)
    same = guesses == model.predict(x, verbose=0).argmax(axis=1)
    strange = hr.mc_predict(model, folder.load("fashion_mnist").x_test[:2000], seed=0)[
        1
    ]
    print(f"50 samples agree with `predict` on {same.mean():.2%} of rows")
    for name, values in {
        "right answers": spread[guesses == y],
        "wrong answers": spread[guesses != y],
        "Fashion-MNIST": strange.max(axis=1),
    }.items():
        print(f"Mean spread on {name}: {values.mean():.3f}")


if __name__ == "__main__":
    harness.main(
        __doc__,
        *(table_1000, table_100, best_1000, best_100, mnist_100, fashion_1000),
        *(foreign, tables, curve, monte_carlo),
    )
