"""Few labels, with the rest of the training rows unlabelled."""

import harness
import numpy as np
import pandas as pd
import series
from sklearn import metrics

import hinton_recipes as hr

DRAWS = range(3)
# Labels for each class: ten, or a twentieth of the rows where classes are few.
TWELVE = {
    **{"letter": 10, "pendigits": 10, "spambase": 92, "splice_dna": 33},
    **{"series/SwedishLeaf": 10, "series/CricketX": 10, "japanese_vowels": 10},
    **{"fsdd": 10, "esc10": 10},
    **{"mnist": 10, "fashion_mnist": 10, "cifar10_small": 10},
}
# These are quick, and get more draws: 20 rows tell an accuracy only to within 0.1.
TINY_TABLES = ("noisy", "pendigits", "spambase", "splice_dna")
SAMPLE_RATES = {"fsdd": 8000, "esc10": 16_000}


def _load(folder, name):
    return next(series.esc10(folder))[1] if name == "esc10" else folder.load(name)


def _outcome(data, unlabeled, **options):
    """Returns the error, the confidence over the accuracy, and the seconds."""
    found, seconds = harness.ours(data, unlabeled, **options)
    error = data.error(found)
    return error, found.max(axis=1).mean() - (1 - error / 100), seconds


def twelve(folder):
    """Labels alone against unlabelled rows too, at fast effort."""
    rows = []
    for name in folder.chosen(TWELVE):
        whole, options = _load(folder, name), {"sample_rate": SAMPLE_RATES.get(name)}
        for seed in DRAWS:
            data, rest = whole.few_labels(TWELVE[name] * len(set(whole.y)), seed)
            for way, unlabeled in (("alone", None), ("unlabelled", rest)):
                found = _outcome(data, unlabeled, seed=seed, effort="fast", **options)
                rows.append((name, way, *found))
                print(name, seed, way, *np.round(found, 3), flush=True)
    table = pd.DataFrame(rows, columns=["set", "way", "error", "gap", "seconds"])
    runs = table.groupby(["set", "way"], sort=False)
    means = runs.mean().assign(spread=runs.error.std()).unstack()
    print(means.round(2).to_string())
    ratios = means["error", "unlabelled"] / means["error", "alone"]
    print(f"Geometric mean of the ratios: {np.exp(np.log(ratios).mean()):.2f}")


def tiny(folder):
    """Confidence over accuracy on 20 and 40 rows, with no unlabelled ones."""
    for name in folder.chosen(("noisy", *TWELVE)):
        for count in (20, 40):
            found = []
            for seed in range(10 if name in TINY_TABLES else 3):
                whole = _noisy(seed) if name == "noisy" else _load(folder, name)
                if count >= 2 * len(set(whole.y)):
                    data = whole.few_labels(count, seed)[0]
                    options = {"sample_rate": SAMPLE_RATES.get(name), "seed": seed}
                    found.append(_outcome(data, None, effort="fast", **options))
            if found:
                error, gap, _ = np.mean(found, axis=0)
                print(f"{name:<20}{count:3} rows{error:7.1f}{gap:+7.2f}", flush=True)


def _noisy(seed):
    """Thirty normal columns, of which one tells the label, and only roughly."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3000, 30))
    y = 1 * (x[:, 0] + rng.normal(size=3000) > 0)
    return harness.Data(x[:1000], y[:1000], x[1000:], y[1000:])


def _draws(folder, name, count, modality, target, seeds=DRAWS, **options):
    label, errors = f"{name} ({modality}), {count} labels", []
    for seed in seeds:
        data, rest = folder.load(name).few_labels(count, seed)
        arguments = {"unlabeled": rest, "modality": modality, "seed": seed} | options
        errors.append(harness.score(f"{label}, draw {seed}", data, **arguments))
    print(f"{label}: mean {np.mean(errors):.2f}; target {target}")


def table_1000(folder):
    _draws(folder, "mnist", 1000, "table", "2.0")


def table_100(folder):
    _draws(folder, "mnist", 100, "table", "2.0, and none above 4", range(10))


def best_1000(folder):
    _draws(folder, "mnist", 1000, "table", "1.2", [0], effort="best")


def best_100(folder):
    _draws(folder, "mnist", 100, "table", "1.5", [0], effort="best")


def mnist_100(folder):
    _draws(folder, "mnist", 100, "image", "1.3", [0])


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


def regressions(folder):
    """A twentieth of the targets, with the other rows unlabelled."""
    for name in harness.REGRESSIONS:
        errors = []
        for seed in DRAWS:
            data = folder.load(name)
            is_known = np.random.default_rng(seed).random(len(data.y)) < 0.05
            rest, options = data.x[~is_known], {"effort": "fast", "seed": seed}
            data = data._replace(x=data.x[is_known], y=data.y[is_known])
            runs = (harness.ours(data, u, **options)[0] for u in (None, rest))
            errors.append(list(map(data.error, runs)))
        alone, both = np.mean(errors, axis=0)
        print(
            f"{name:<22}alone {alone:.1f}, with unlabelled rows {both:.1f}", flush=True
        )


def monte_carlo(folder):
    """How well the deviation and the top probability spot wrong answers."""
    data, _ = folder.load("mnist").few_labels(5000, 0)
    model = hr.train(data.x, data.y, modality="table", effort="fast", seed=0, verbose=0)
    x, y = data.x_test[:2000], data.y_test[:2000]
    found, std = model.predict(x, verbose=0), hr.mc_predict(model, x, seed=0)[1]
    for name, doubt in (("deviation", std.max(1)), ("top probability", -found.max(1))):
        print(f"{name}: AUC {metrics.roc_auc_score(found.argmax(1) != y, doubt):.2f}")


if __name__ == "__main__":
    harness.main(
        __doc__,
        *(twelve, tiny, table_1000, table_100, best_1000, best_100, mnist_100),
        *(regressions, foreign, monte_carlo),
    )
