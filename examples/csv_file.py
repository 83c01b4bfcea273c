"""Trains on a CSV file, and predicts the rows whose target is empty.

    python examples/csv_file.py penguins.csv species

A fifth of the labelled rows is set aside to measure the result.
"""

import argparse

import pandas as pd

import hinton_recipes as hr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path")
parser.add_argument("target", help="the name of the column to predict")
for option in ("task", "effort", "sep", "decimal", "thousands", "encoding"):
    parser.add_argument(f"--{option}", help="as in hr.train or pandas.read_csv")
given = vars(parser.parse_args())
path, target, task, effort = map(given.pop, ("path", "target", "task", "effort"))

# By default pandas also takes "None", which may be a class, for a gap.
given |= {"keep_default_na": False, "na_values": ["", "?", "NA", "N/A", "NaN"]}
given |= {"decimal": given["decimal"] or ".", "skipinitialspace": True}
x = pd.read_csv(path, engine="python", index_col=False, **given).dropna(how="all")
x = x.rename(columns=lambda name: name.strip().casefold())
if (target := target.strip().casefold()) not in x:
    parser.error(f"The first line has no {target!r}: {list(x)}. Is --sep needed?")
y = x.pop(target).astype("string").str.strip().replace(["", "?"], pd.NA).dropna()
if y.empty:
    parser.error(f"No row has a value for {target!r}.")
new, test = x.drop(y.index), y.sample(frac=0.2, random_state=0)
print(f"{len(y):,} labelled rows and {len(new):,} unlabelled")
y = y.drop(test.index)

model = hr.train(x.loc[y.index], y, new, task=task, effort=effort, seed=0, verbose=0)

print(model.history.plan)
print("Held out:", model.evaluate(x.loc[test.index], test, verbose=0, return_dict=True))
if len(new):
    guesses = pd.DataFrame(model.predict(new, verbose=0), new.index)
    if model.history.plan.task == "classification":
        guesses = guesses.set_axis(hr.class_names(model), axis=1).idxmax(axis=1)
    print(guesses)
