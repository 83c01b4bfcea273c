"""Dense networks on flattened images."""

import harness
import numpy as np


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


def _pretraining_alone(plan):
    return plan.replace(consistency=0, adversarial_step=0, trial_steps=0)


def pretraining(folder):
    """What pretraining adds to one plan, at 1,000 labels."""
    ways = {
        "with": _pretraining_alone,
        "without": lambda plan: _pretraining_alone(plan).replace(pretrain=False),
    }
    for way, change in ways.items():
        errors = []
        for seed in range(3):
            data, rest = folder.load("mnist").few_labels(1000, seed)
            options = {"modality": "table", "seed": seed, "plan": change}
            errors.append(data.error(harness.ours(data, rest, **options)[0]))
        print(f"{way} pretraining: {np.mean(errors):.2f}")


if __name__ == "__main__":
    harness.main(__doc__, mnist_fast, mnist, mnist_best, fashion, pretraining)
