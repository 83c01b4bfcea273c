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


if __name__ == "__main__":
    harness.main(__doc__, mnist_fast, mnist, mnist_best, fashion, pretraining)
