"""Trains on photos in one folder for each class, and draws the mistakes.

    python examples/photo_folders.py labelled/ unlabelled/ --backbone backbone.keras

Without `--backbone` it starts from scratch, which needs far more labels.
"""

import argparse

import keras
from matplotlib import pyplot

import hinton_recipes as hr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("labelled")
parser.add_argument("unlabelled", nargs="?")
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--effort", default="standard")
parser.add_argument("--backbone", type=keras.saving.load_model, help="takes 0..255")
args = parser.parse_args()

read = keras.utils.image_dataset_from_directory
options = {"image_size": (args.size, args.size), "seed": 0}
photos, held_out = read(args.labelled, validation_split=0.2, subset="both", **options)
others = args.unlabelled and read(args.unlabelled, labels=None, **options)

model = hr.train(photos, unlabeled=others, backbone=args.backbone, effort=args.effort)
model.save("photos.keras")

names, mistakes = hr.class_names(model), []
for x, y in held_out.as_numpy_iterator():
    for photo, label, guess in zip(x, y, model.predict_on_batch(x), strict=True):
        if guess.argmax() != label:
            title = f"{names[guess.argmax()]} ({guess.max():.0%})\nis {names[label]}"
            mistakes.append((guess.max(), title, photo.astype("uint8")))
print(f"Held-out accuracy: {1 - len(mistakes) / len(held_out.file_paths):.1%}")

figure, grid = pyplot.subplots(3, 6, figsize=(10, 6.4), layout="constrained")
for axes in grid.flat:
    axes.axis("off")
surest = sorted(mistakes, key=lambda mistake: -mistake[0])
for axes, (_, title, photo) in zip(grid.flat, surest, strict=False):
    axes.imshow(photo)
    axes.set_title(title, fontsize=10, parse_math=False)
figure.savefig("mistakes.png")
print("Saved photos.keras, and the surest mistakes as mistakes.png")
