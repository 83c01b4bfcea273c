"""Trains on a CSV file, and predicts the rows whose target is empty.

    python examples/csv_file.py penguins.csv species

A fifth of the labelled rows is set aside to measure the result. The rows with an
empty target serve as unlabelled rows.
"""

import argparse
import csv

import pandas as pd
from sklearn.model_selection import train_test_split

import hinton_recipes as hr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path")
parser.add_argument("target", help="the name of the column to predict")
parser.add_argument("--task", choices=["classification", "regression"])
parser.add_argument("--effort", default="standard")
for option, default in {"sep": None, "decimal": ".", "thousands": None}.items():
    parser.add_argument(f"--{option}", default=default, help="as in pandas.read_csv")
parser.add_argument("--encoding", help="as in pandas.read_csv")
options = vars(parser.parse_args())
path, target, task, effort = map(options.pop, ("path", "target", "task", "effort"))

# By default pandas also takes "None", which may be a class, for a gap.
options |= {"keep_default_na": False, "na_values": ["", "?", "NA", "N/A", "NaN"]}
try:
    table = pd.read_csv(
        path, engine="python", index_col=False, skipinitialspace=True, **options
    )
except (OSError, ValueError, csv.Error) as error:
    parser.error(f"Expected a header line and then rows of data: {error}")
names = {name.strip().casefold(): name for name in table.columns}
if target.strip().casefold() not in names:
    parser.error(
        f"There is no column {target!r} among {list(table.columns)}. The first line "
        "must be the header. If the separator was misread, pass --sep."
    )
table = table.dropna(how="all").reset_index(drop=True)
# " >50K." and ">50k" are one label.
y = (
    table.pop(names[target.strip().casefold()])
    .astype("string")
    .str.strip()
    .str.rstrip(".")
)
y = y.groupby(y.str.casefold()).transform("first").replace(["", "?"], pd.NA)
table, unlabeled, y = table[y.notna()], table[y.isna()], y.dropna()
if y.empty:
    parser.error(f"No row has a value for {target!r}.")

numbers = pd.to_numeric(y, errors="coerce")
if task is None:
    task = (
        "regression" if y.nunique() > 20 and numbers.notna().any() else "classification"
    )
    print(f"Task: {task}, as the target has {y.nunique()} values. --task overrules it.")
if task == "regression" and numbers.isna().any():
    parser.error(f"The target must be a number. Found: {y[numbers.isna()].iloc[0]!r}.")
if task == "regression":
    y, estimator = numbers.astype(float), hr.estimators.RecipeRegressor()
else:
    y, estimator = y.astype(object), hr.estimators.RecipeClassifier()

x, x_test, y, y_test = train_test_split(table, y, test_size=0.2, random_state=0)
estimator.set_params(effort=effort, random_state=0).fit(x, y, unlabeled=unlabeled)

print(f"{len(table):,} labelled rows and {len(unlabeled):,} unlabelled")
for name, kind in estimator.encoder_.kinds.items():
    print(f"  {kind:<9}{name!r}")
measure = "R²" if task == "regression" else "accuracy"
print(f"Held-out {measure}: {estimator.score(x_test, y_test):.3f}")
if len(unlabeled):
    print(pd.Series(estimator.predict(unlabeled), unlabeled.index, name=target))
