"""Trains on a folder of labelled photos and a folder of unlabelled ones.

    python examples/photo_folders.py labelled/ unlabelled/

`labelled/` holds one folder for each class. With `--backbone file.keras`, a
frozen pretrained network takes the place of our frontend. With real photos and
few labels, that is usually the better choice.
"""

import argparse

import keras
import numpy as np

import hinton_recipes as hr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("labelled")
parser.add_argument("unlabelled")
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--effort", default="standard")
parser.add_argument("--backbone", help="a saved model from 0..255 pixels to a vector")
arguments = parser.parse_args()

options = {"image_size": (arguments.size, arguments.size), "seed": 0}
photos, held_out = keras.utils.image_dataset_from_directory(
    arguments.labelled, validation_split=0.2, subset="both", **options
)
unlabeled = keras.utils.image_dataset_from_directory(
    arguments.unlabelled, labels=None, **options
)

if arguments.backbone is None:
    model = hr.train(photos, unlabeled=unlabeled, effort=arguments.effort, verbose=2)
else:
    backbone = keras.saving.load_model(arguments.backbone)
    backbone.trainable = False
    # Each photo passes through the backbone once. Its features are then a table.
    batches = [(backbone.predict_on_batch(x), y) for x, y in photos]
    features, labels = map(np.concatenate, zip(*batches, strict=True))
    others = backbone.predict(unlabeled, verbose=0)
    head = hr.train(features, labels, others, effort=arguments.effort, verbose=2)
    model = keras.Sequential([backbone, head])
    model.compile(loss=head.loss, metrics=["accuracy"])

print(f"Held-out accuracy: {model.evaluate(held_out, verbose=0)[1]:.1%}")
print("Classes:", photos.class_names)
model.save("photos.keras")
