"""Recognizes synthetic vowels from raw clips of different lengths."""

import keras
import numpy as np
from matplotlib import pyplot

import hinton_recipes as hr

RATE = 8000
FORMANTS = {"a": (730, 1090), "e": (530, 1840), "i": (270, 2290), "u": (300, 870)}
rng = np.random.default_rng(0)


def say(vowel):
    """Returns a voice of random pitch whose harmonics peak at the vowel's formants."""
    time = np.arange(rng.integers(RATE // 4, RATE // 2)) / RATE
    harmonics = rng.uniform(90, 220) * np.arange(1, 18)
    peaks = np.array(FORMANTS[vowel]) * rng.uniform(0.9, 1.1)
    gains = np.exp(-(((harmonics[:, None] - peaks) / 150) ** 2)).sum(axis=1)
    voice = np.hanning(len(time)) * (
        np.sin(2 * np.pi * np.outer(time, harmonics)) @ gains
    )
    return (3000 * voice + rng.normal(0, 60, len(time))).astype("int16")


vowels = list(FORMANTS)
y = np.arange(500) % len(vowels)
clips = [say(vowels[label]) for label in y]

model = hr.train(
    clips[:400], y[:400], sample_rate=RATE, effort="fast", seed=0, verbose=0
)

# Trailing zeros change nothing, so clips are padded to make one batch.
x_test = keras.utils.pad_sequences(clips[400:], padding="post")
guesses = model.predict(x_test, verbose=0).argmax(axis=1)
print(f"Test error: {np.mean(guesses != y[400:]):.1%}")

features = keras.Model(model.input, model.get_layer("log_mel").output)
figure, axes = pyplot.subplots(
    1, 4, figsize=(9, 2.2), sharey=True, layout="constrained"
)
for panel, vowel, frames in zip(
    axes, vowels, features.predict(x_test[:4], verbose=0), strict=True
):
    panel.imshow(frames.T, origin="lower", aspect="auto")
    panel.set(title=f"/{vowel}/", xlabel="10 ms frames")
axes[0].set_ylabel("mel band")
figure.savefig("vowels.png")
print("Saved vowels.png")
