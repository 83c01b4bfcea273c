"""What 15 trials of random search gain over the plan."""

import tempfile

import harness
import keras_tuner
from sklearn.model_selection import train_test_split

import hinton_recipes as hr

TABLES = ("concrete", "spambase", "splice_dna", "wine_quality_white", "pendigits")


@harness.suite("Table", TABLES, is_timed=False)
def searches(folder, name):
    data = folder.load(name)
    x, x_held, y, y_held = train_test_split(*data[:2], test_size=0.2, random_state=0)
    rows = {"x": x, "y": y, "validation_data": (x_held, y_held), "verbose": 0}
    plan = hr.plan(x, y, task=data.task, effort="fast", seed=0)

    def error(model):
        return data.error(model.predict(data.x_test, verbose=0))

    def planned():
        models = (hr.train(plan=plan, seed=seed, **rows) for seed in range(3))
        return harness.mean_and_spread(list(map(error, models)))

    def searched():
        with tempfile.TemporaryDirectory() as directory:
            space = hr.tuning.RecipeHyperModel(plan)
            tuner = keras_tuner.RandomSearch(
                space, "val_loss", 15, seed=1, directory=directory
            )
            tuner.search(**rows)
            return {"value": error(tuner.get_best_models()[0])}

    return {"The plan": planned, "The search's winner": searched}
