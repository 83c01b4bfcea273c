"""Classifies small grey images. It needs no download."""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import hinton_recipes as hr

digits = load_digits()
x, x_test, y, y_test = train_test_split(digits.images, digits.target, random_state=0)

plan = hr.plan(x, y, effort="fast", seed=0)
print(plan)
model = hr.train(x, y, plan=plan, verbose=0)

probabilities = model.predict(x_test, verbose=0)
guesses, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
print(f"Test error: {np.mean(guesses != y_test):.1%}")

figure, axes = pyplot.subplots(1, 8, figsize=(9, 1.9), layout="constrained")
figure.suptitle("The test images that the model is least sure of")
for panel, row in zip(axes, confidence.argsort(), strict=False):
    panel.imshow(x_test[row], cmap="gray_r")
    panel.set_title(
        f"{guesses[row]} at {confidence[row]:.0%}\ntruly {y_test[row]}", size=9
    )
    panel.axis("off")
figure.savefig("least_sure.png")
print("Saved least_sure.png")
