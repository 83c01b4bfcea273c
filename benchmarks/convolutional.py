"""Images and video, with every choice left to the planner."""

import harness
import numpy as np


def mnist(folder):
    harness.score("mnist", folder.load("mnist"), "target 0.32")


def fashion(folder):
    harness.score("fashion_mnist", folder.load("fashion_mnist"), "target 6.1")


def fashion_best(folder):
    data = folder.load("fashion_mnist")
    harness.score("fashion_mnist, best", data, "target 5.2", effort="best")


def thousand(folder):
    for name, target in (("mnist", 1.71), ("fashion_mnist", 15.07)):
        data = folder.load(name)
        data = data._replace(x=data.x[:1000], y=data.y[:1000])
        harness.score(f"{name}, first 1,000 rows", data, f"target {target}")


def cifar(folder):
    data = folder.load("cifar10_small")
    harness.score("cifar10_small, fast", data, "target 29.65", effort="fast")
    harness.score("cifar10_small", data, "target 24")


def _moving(digits, rng, frames=8, size=32):
    """Returns clips of half-size digits moving in one of four directions.

    The frame wraps round, so every position is equally likely in every frame.
    """
    y = rng.integers(0, 4, len(digits))
    canvas = np.pad(digits[:, ::2, ::2], [(0, 0), (0, size - 14), (0, size - 14)])
    velocities = np.array([(0, 2), (0, -2), (2, 0), (-2, 0)])[y]
    starts = rng.integers(0, size, (len(digits), 2))
    clips = [
        [np.roll(image, start + step * velocity, (0, 1)) for step in range(frames)]
        for image, start, velocity in zip(canvas, starts, velocities, strict=True)
    ]
    return np.array(clips)[..., None], y


def video(folder):
    digits, rng = folder.load("mnist"), np.random.default_rng(0)
    data = harness.Data(
        *_moving(digits.x[:2000], rng), *_moving(digits.x_test[:1000], rng)
    )
    harness.score("moving digits (synthetic motion)", data, "target 2.0 in 40 s")
    frame = data._replace(x=data.x[:, 4], x_test=data.x_test[:, 4])
    harness.score("one frame of them", frame, "chance is 75", effort="fast")


if __name__ == "__main__":
    harness.main(__doc__, mnist, fashion, fashion_best, thousand, cifar, video)
