"""Few labels, with the rest of the training rows unlabelled."""

import functools
from statistics import geometric_mean

import harness
import numpy as np
import series
from harness import Data, suite

# Labels for each class: ten, or a twentieth of the rows where classes are few.
LABELS = {
    **{"letter": 10, "pendigits": 10, "spambase": 92, "splice_dna": 33},
    **{"SwedishLeaf": 10, "CricketX": 10, "japanese_vowels": 10},
    **{"fsdd": 10, "esc10": 10},
    **{"mnist": 10, "fashion_mnist": 10, "cifar10_small": 10},
}
# These are quick, and get more draws: 20 rows tell an accuracy only to within 0.1.
TABLES = ("noisy", "pendigits", "spambase", "splice_dna")


def _load(folder, name, seed=0):
    if name != "noisy":
        return series.esc10(folder) if name == "esc10" else folder.load(name)
    # Thirty normal columns, of which one tells the label, and only roughly.
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3000, 30))
    y = 1 * (x[:, 0] + rng.normal(size=3000) > 0)
    return Data(x[:1000], y[:1000], x[1000:], y[1000:])


def _draws(folder, name, labels, draws, uses_rest, **options):
    """Returns each draw's error, and the mean confidence less the accuracy."""
    errors, confidences = [], []
    options["sample_rate"] = series.SAMPLE_RATES.get(name)
    for seed in range(draws):
        data, rest = _load(folder, name, seed).few_labels(labels, seed)
        found = harness.predictions(data, rest if uses_rest else None, seed, **options)
        errors.append(data.error(found))
        confidences.append(found.max(axis=1).mean())
    return errors, np.mean(confidences) - 1 + np.mean(errors) / 100


@suite("Set", LABELS, geometric_mean, is_timed=False)
def few_labels(folder, name):
    labels = LABELS[name] * len(set(_load(folder, name).y))

    def way(uses_rest):
        errors, gap = _draws(folder, name, labels, 3, uses_rest, effort="fast")
        return harness.mean_and_spread(errors) | {"note": f"gap {gap:+.2f}"}

    return {"Labels alone": lambda: way(False), "Unlabelled too": lambda: way(True)}


@suite("MNIST, 100 labels", ["As a table"], is_timed=False)
def hundred_labels(folder, name):
    def way():
        errors, _ = _draws(folder, "mnist", 100, 5, True, modality="table")
        note = f"at most {max(errors):.2f} in {len(errors)} draws"
        return {"value": np.mean(errors), "note": note}

    return {"Standard": way}


@suite("Set", ("noisy", *list(LABELS)[1:]), is_timed=False)
def confidence(folder, name):
    def way(rows):
        draws = 10 if name in TABLES else 3
        gap = _draws(folder, name, rows, draws, False, effort="fast")[1]
        return {"note": f"{gap:+.2f}"}

    classes = len(set(_load(folder, name).y))
    return {
        f"{rows} rows": functools.partial(way, rows)
        for rows in (20, 40)
        if rows >= 2 * classes
    }
