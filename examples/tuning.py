"""Two ways to use keras-tuner: our search space, and our parts in your own.

See the trials with `tensorboard --logdir searches/logs`.
"""

import keras
import keras_tuner
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import hinton_recipes as hr

x, y = load_digits(return_X_y=True)
x, x_held, y, y_held = train_test_split(x / 16, y, test_size=400, random_state=0)
x, unlabeled, y, _ = train_test_split(x, y, train_size=100, stratify=y, random_state=0)
held_out = {"validation_data": (x_held, y_held), "verbose": 0}
board = keras.callbacks.TensorBoard("searches/logs")
options = {"max_trials": 3, "directory": "searches", "overwrite": True}

# Around a plan. Every trial pretrains if it is told to, fine-tunes and calibrates.
recipe = hr.tuning.RecipeHyperModel(hr.plan(x, y, unlabeled, effort="fast"))
tuner = keras_tuner.RandomSearch(recipe, "val_accuracy", project_name="ours", **options)
tuner.search(x, y, unlabeled=unlabeled, callbacks=[board], **held_out)
print(recipe.get_plan(tuner.get_best_hyperparameters()[0]))
print(f"Around the plan: {tuner.oracle.get_best_trials()[0].score:.1%}")


def build_model(hp):
    model = hr.models.dropout_mlp(
        (64,),
        10,
        units=[hp.Choice("width", [128, 256])] * hp.Int("depth", 3, 5),
        dropout=hp.Float("dropout", 0.1, 0.5, step=0.1),
        output_activation="softmax",
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


tuner = keras_tuner.RandomSearch(
    build_model, "val_accuracy", project_name="own", **options
)
pretraining = hr.callbacks.GreedyPretraining(unlabeled, verbose=0)
tuner.search(x, y, epochs=30, callbacks=[pretraining], **held_out)
print(f"In a space of your own: {tuner.oracle.get_best_trials()[0].score:.1%}")
